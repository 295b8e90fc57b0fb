package aggregate

import (
	"bytes"
	"context"
	"database/sql/driver"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// fold is the stage that turns each run of partials with equal keys into one
// folded row. It holds one group at a time.
type fold struct {
	// helpers is how many columns the shards select last, and the plan counts first.
	helpers int
	// width is that of a folded row.
	width        int
	keys         ranker
	accumulators []newAccumulator

	samples []move
	// samplesDiffer says that a group's partials may differ in their samples. They then
	// come from the one that is least in the column first, and not NULL there:
	// one server most often shows a group's row with the least primary key.
	samplesDiffer bool
	first         int

	// whole says that there are no keys, and so one group even of no rows.
	whole bool
	// ofNoRows selects that group's samples, if the shards would send no partial.
	ofNoRows sqltext.Expr
}

func (f *fold) steps(e *execution) []exec.Step {
	if !f.whole {
		return localStep("merge", "fold the shards' rows, one group at a time")
	}
	steps := localStep("merge", "fold the shards' rows into one")
	if f.ofNoRows.SQL != "" {
		steps = append(steps, exec.Steps("if no rows", exec.FanOut, e.address(f.ofNoRows, e.call, e.places[0]))...)
	}
	return steps
}

func (f *fold) open(ctx context.Context, e *execution, in exec.Rows) (exec.Rows, error) {
	groups := &folding{fold: f, in: in, keys: f.keys, sent: make([]driver.Value, e.width), partial: make([]driver.Value, e.width)}
	for _, start := range f.accumulators {
		groups.running = append(groups.running, start(e))
	}
	rows := &pipe{Header: make(exec.Header, f.width), source: in, next: groups.nextGroup}
	if !f.whole {
		return rows, nil
	}
	row := make([]driver.Value, f.width)
	err := rows.Next(row)
	if exec.IsEOF(err) {
		if err = groups.finish(row); err == nil && f.ofNoRows.SQL != "" {
			err = f.sampleNoRows(ctx, e, row)
		}
	}
	if err != nil {
		_ = in.Close() // the first error is the cause
		return nil, err
	}
	return &exec.Buffer{Header: rows.Header, Rows: [][]driver.Value{row}}, nil
}

func (f *fold) sampleNoRows(ctx context.Context, e *execution, folded []driver.Value) error {
	return e.ask(ctx, e.address(f.ofNoRows, e.call, e.places[0]), func(row []driver.Value) error {
		for i, sample := range f.samples {
			folded[sample.to] = exec.KeepValue(row[i])
		}
		return nil
	})
}

// folding is a fold at work.
type folding struct {
	*fold
	in      exec.Rows
	keys    ranker
	running []accumulator

	sent, partial []driver.Value
	// pending says that partial is the first of the next group, whose rank is next.
	pending     bool
	group, next []byte
}

func (f *folding) nextGroup(dest []driver.Value) error {
	if !f.pending {
		if err := f.read(); err != nil {
			return err
		}
	}
	f.group, f.next = f.next, f.group
	var least driver.Value
	for count := 0; f.pending && (count == 0 || bytes.Equal(f.next, f.group)); count++ {
		if count == 0 || f.samplesDiffer && before(f.partial[f.first], least) {
			for _, sample := range f.samples {
				dest[sample.to] = exec.KeepValue(f.partial[sample.from])
			}
			least = f.partial[f.first]
		}
		for _, a := range f.running {
			if err := a.add(f.partial); err != nil {
				return err
			}
		}
		if err := f.read(); err != nil && !exec.IsEOF(err) {
			return err
		}
	}
	return f.finish(dest)
}

// before orders two values of the column first.
func before(a, b driver.Value) bool {
	x, xOK := a.(int64)
	y, yOK := b.(int64)
	return a != nil && b == nil || xOK && (!yOK || x < y)
}

func (f *folding) read() error {
	f.pending = false
	if err := f.in.Next(f.sent); err != nil {
		return err
	}
	others := len(f.sent) - f.helpers
	copy(f.partial, f.sent[others:])
	copy(f.partial[f.helpers:], f.sent[:others])
	rank, err := f.keys.rank(f.next, f.partial)
	f.next, f.pending = rank.Bytes, err == nil
	return err
}

func (f *folding) finish(folded []driver.Value) error {
	for _, a := range f.running {
		if err := a.finish(folded); err != nil {
			return err
		}
	}
	return nil
}
