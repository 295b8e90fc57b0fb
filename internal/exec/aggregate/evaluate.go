package aggregate

import (
	"context"
	"database/sql/driver"
	"io"
	"strconv"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// evaluate is the stage that has a server apply HAVING to folded rows, and work
// out the expressions over their aggregates, a batch at a time.
type evaluate struct {
	// inputs are the columns of the table that the server reads, and from their
	// places in a folded row.
	inputs []value.Column
	from   []int

	having  sqltext.Expr
	results []result
}

// result is an expression over the inputs, and its place in a folded row.
type result struct {
	sqltext.Expr
	to int
}

// Bounds of a batch.
const (
	batchRows  = 2000
	batchBytes = 1 << 20
)

func (v *evaluate) newTable(e *execution) *value.Table {
	number := value.Column{Name: "_v0", Type: value.Type{Name: "int"}}
	return value.NewTable(e.scope.Settings, e.call.Options.MemoryLimit, append([]value.Column{number}, v.inputs...))
}

func (v *evaluate) target(e *execution, table *value.Table) exec.Target {
	var b sqltext.Builder
	b.Text("SELECT _v0")
	for i, r := range v.results {
		b.Text(", ").Add(r.Expr).Text(" AS _r", strconv.Itoa(i+1))
	}
	b.Text(" FROM ").Add(table.Expr()).Text(" AS _groups").Clause(" WHERE ", v.having).Text(" ORDER BY _v0 LIMIT ", strconv.Itoa(batchRows))
	return e.address(b.Expr(), e.call, e.places[0])
}

func (v *evaluate) explain(e *execution) exec.Step {
	return exec.Step{Name: "evaluate", Technique: exec.FanOut, Target: v.target(e, v.newTable(e))}
}

// open first reads all of in, beyond a few rows to a file: the shards' streams
// may hold the only connection that the server can be asked on.
func (v *evaluate) open(ctx context.Context, e *execution, in exec.Rows) (exec.Rows, error) {
	in, err := exec.Spool(in, 256)
	if err != nil {
		return nil, err
	}
	rows := &evaluating{Rows: in}
	table := v.newTable(e)
	rows.refill = func() error { return v.batch(ctx, e, table, rows) }
	if err := rows.refill(); err != nil {
		_ = rows.Close() // the first error is the cause
		return nil, err
	}
	return rows, nil
}

// evaluating is an evaluate at work.
type evaluating struct {
	exec.Rows
	refill func() error
	ready  [][]driver.Value
	ended  bool
}

func (r *evaluating) Next(dest []driver.Value) error {
	for len(r.ready) == 0 {
		if r.ended {
			return io.EOF
		} else if err := r.refill(); err != nil {
			return err
		}
	}
	copy(dest, r.ready[0])
	r.ready = r.ready[1:]
	return nil
}

// batch evaluates the next rows, and makes those ready that pass HAVING.
func (v *evaluate) batch(ctx context.Context, e *execution, table *value.Table, rows *evaluating) error {
	table.Reset()
	var batch [][]driver.Value
	row, inputs := make([]driver.Value, len(rows.Columns())), make([]driver.Value, 1+len(v.from))
	for size := int64(0); len(batch) < batchRows && size < min(batchBytes, e.memory.limit/8); size += exec.Size(row) {
		if err := rows.Rows.Next(row); exec.IsEOF(err) {
			rows.ended = true
			break
		} else if err != nil {
			return err
		}
		inputs[0] = int64(len(batch))
		for i, column := range v.from {
			inputs[1+i] = row[column]
		}
		if err := table.Add(inputs); err != nil {
			return err
		}
		batch = append(batch, exec.Keep(row))
	}
	if len(batch) == 0 {
		rows.ended = true
		return nil
	}
	results, err := e.call.Evaluate(ctx, v.target(e, table), false)
	if errno.Is(err, errno.BadField) {
		return refuseOperands(err)
	} else if err != nil {
		return err
	}
	return exec.Each(results, func(values []driver.Value) error {
		number, _ := values[0].(int64)
		for i, r := range v.results {
			batch[number][r.to] = keep(values[1+i])
		}
		rows.ready = append(rows.ready, batch[number])
		return nil
	})
}
