package aggregate

import (
	"context"
	"database/sql/driver"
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

func (v *evaluate) steps(e *execution) []exec.Step {
	return exec.Steps("evaluate", exec.FanOut, v.target(e, v.newTable(e)))
}

// open first reads all of in, beyond a few rows to a file: the shards' streams
// may hold the only connection that the server can be asked on.
func (v *evaluate) open(ctx context.Context, e *execution, in exec.Rows) (exec.Rows, error) {
	in, err := exec.Spool(in, 256)
	if err != nil {
		return nil, err
	}
	table := v.newTable(e)
	first, more, err := v.batch(ctx, e, table, in)
	if err != nil {
		_ = in.Close() // the first error is the cause
		return nil, err
	}
	ready := exec.Buffer{Rows: first}
	rows := newPipe(in, func(dest []driver.Value) (err error) {
		for len(ready.Rows) == 0 && more {
			if ready.Rows, more, err = v.batch(ctx, e, table, in); err != nil {
				return err
			}
		}
		return ready.Next(dest)
	})
	if more && e.rereads && e.call.View != nil { // which takes no statement once the caller has the rows
		return exec.Spool(rows, e.call.Options.MergeRows)
	}
	return rows, nil
}

// batch evaluates the next rows of in, and returns those that pass HAVING. More
// is false once in has ended.
func (v *evaluate) batch(ctx context.Context, e *execution, table *value.Table, in exec.Rows) (passed [][]driver.Value, more bool, err error) {
	table.Reset()
	var batch [][]driver.Value
	row, inputs := make([]driver.Value, len(in.Columns())), make([]driver.Value, 1+len(v.from))
	for size := int64(0); len(batch) < batchRows && size < min(batchBytes, e.memory.limit/8); size += exec.Size(row) {
		err := in.Next(row)
		if more = err == nil; exec.IsEOF(err) {
			break
		} else if err != nil {
			return nil, false, err
		}
		inputs[0] = int64(len(batch))
		for i, column := range v.from {
			inputs[1+i] = row[column]
		}
		if err := table.Add(inputs); err != nil {
			return nil, false, err
		}
		batch = append(batch, exec.Keep(row))
	}
	if len(batch) == 0 {
		return nil, false, nil
	}
	err = e.ask(ctx, v.target(e, table), func(values []driver.Value) error {
		number, _ := values[0].(int64)
		for i, r := range v.results {
			batch[number][r.to] = exec.KeepValue(values[1+i])
		}
		passed = append(passed, batch[number])
		return nil
	})
	if errno.Is(err, errno.BadField) {
		err = refuseOperands(err)
	}
	return passed, more, err
}

// ask sends a stage's own statement, and visits its rows.
func (e *execution) ask(ctx context.Context, target exec.Target, visit func([]driver.Value) error) error {
	return e.call.Gather(ctx, exec.Fan{Targets: []exec.Target{target}, Hint: !e.rereads}, func(_ int, rows exec.Rows) error {
		return exec.Each(rows, visit)
	})
}

// rereads reports whether what a server evaluates has a subquery, which may read a table.
func (r *regrouping) rereads() bool {
	evaluated := []sqltext.Expr{r.evaluate.having}
	for _, result := range r.evaluate.results {
		evaluated = append(evaluated, result.Expr)
	}
	if r.fold.ofNoRows.SQL != "" {
		for _, sample := range r.fold.samples {
			evaluated = append(evaluated, r.partial[sample.from])
		}
	}
	text := sqltext.Scan(sqltext.Join(", ", evaluated...).SQL, r.call.Names)
	for i := range text.Tokens {
		if text.Is(i, "SELECT", "TABLE") {
			return true
		}
	}
	return false
}
