package locking

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Copies is a locking read that joins broadcast tables. Two transactions
// exclude each other only on the same copy of a row, so it locks the first
// source's copy too. It does so first, as a write does, or the two would
// deadlock across sources.
type Copies struct {
	// Read is the statement with the key of each locked table after its columns.
	// Forecast is that without its locking clauses.
	Read, Forecast exec.Input
	// First locks, for each table, the first source's copies of a list of keys.
	First []exec.Input
}

// keySet is the keys of one table that were met, and those not yet locked.
type keySet struct {
	met     map[driver.Value]bool
	waiting []driver.Value
}

func note(sets []keySet, row []driver.Value) {
	for i, key := range row[len(row)-len(sets):] {
		if text, ok := key.([]byte); ok {
			key = string(text)
		}
		if key != nil && !sets[i].met[key] {
			sets[i].met[key], sets[i].waiting = true, append(sets[i].waiting, key)
		}
	}
}

func (c *Copies) lock(ctx context.Context, call *exec.Call, sets []keySet) error {
	for i := range sets {
		for keys := range slices.Chunk(sets[i].waiting, sqltext.MaxListed) {
			if err := c.First[i].Each(ctx, call, func([]driver.Value) error { return nil }, sqltext.FillList(keys)); err != nil {
				return err
			}
		}
		sets[i].waiting = nil
	}
	return nil
}

// Run implements exec.Node.
func (c *Copies) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	sets := make([]keySet, len(c.First))
	for i := range sets {
		sets[i].met = map[driver.Value]bool{}
	}
	// A temporary table is not seen outside the transaction. The keys are only a
	// forecast, and the read below reports any fault of the statement itself.
	_ = peek(ctx, call, c.Forecast, func(row []driver.Value) error { note(sets, row); return nil })
	if err := c.lock(ctx, call, sets); err != nil {
		return exec.Result{}, err
	}
	result, err := c.Read.Run(ctx, call)
	if err != nil {
		return exec.Result{}, err
	}
	columns := result.Rows.Columns()
	rows := &exec.Buffer{Header: columns[:len(columns)-len(sets)]}
	var size int64
	err = exec.Each(result.Rows, func(row []driver.Value) error {
		note(sets, row)
		rows.Rows = append(rows.Rows, exec.Keep(row))
		if size += exec.Size(row); size > call.Options.MemoryLimit {
			return &fault.MemoryError{Work: "locking the rows of a broadcast table", Limit: call.Options.MemoryLimit}
		}
		return nil
	})
	if err == nil {
		err = c.lock(ctx, call, sets)
	}
	if err != nil {
		return exec.Result{}, err
	}
	return exec.Result{Rows: rows}, nil
}

// Steps implements exec.Node.
func (c *Copies) Steps(_ context.Context, call *exec.Call) ([]exec.Step, error) {
	steps := []exec.Step{c.Forecast.Step(call), exec.LocalStep("materialize", exec.FanOut, "keep the rows as <keys>")}
	for _, first := range c.First {
		steps = append(steps, shown(first.Step(call, someKeys), "<keys>"))
	}
	return append(steps, c.Read.Step(call), exec.LocalStep("lock", exec.FanOut, "lock the first source's copy of any row that is new since")), nil
}
