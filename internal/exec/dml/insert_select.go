package dml

import (
	"context"
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// insertSelect is INSERT or REPLACE with a SELECT: the driver runs the query,
// and writes its rows as if the statement had listed them.
type insertSelect struct{ text *insertText }

func (o *insertSelect) newBatch(ctx context.Context, call *exec.Call) (*batch, error) {
	b, err := o.text.newBatch(ctx, call)
	if err != nil {
		return nil, err
	}
	sqltext.Walk(o.text.node.OnDup, func(node sqlparser.SQLNode) bool {
		if column, ok := node.(*sqlparser.ColName); ok {
			if qualifier := column.Qualifier.Name.String(); b.table.Def.Column(column.Name.String()) == nil || qualifier != "" && qualifier != b.Name(b.head.To-1) {
				err = fault.Refuse("use "+sqlparser.String(column)+", a column of the SELECT, in ON DUPLICATE KEY UPDATE across shards", "insert it into a column, and use VALUES(column)")
			}
		}
		_, subquery := node.(*sqlparser.Subquery)
		return !subquery
	})
	return b, err
}

func (b *batch) selection() sqltext.Expr {
	e := b.Render(b.source, b.call.Logical())
	if b.inTransaction {
		return latest(b.call, e, b.table.settings)
	}
	return e
}

func (o *insertSelect) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	b, err := o.newBatch(ctx, call)
	if err != nil {
		return nil, err
	}
	steps, err := call.Explain(ctx, b.selection())
	return append(steps, exec.LocalStep("insert", exec.FanOut, "send each row to its shard of "+b.table.Name)), err
}

func (o *insertSelect) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	b, err := o.newBatch(ctx, call)
	if err != nil {
		return exec.Result{}, err
	}
	source := b.selection()
	return b.atomically(ctx, func() (exec.Result, error) {
		if b.Traits(b.source).Clock != "" {
			if err := holdClock(ctx, call); err != nil {
				return exec.Result{}, err
			}
		}
		// sql_select_limit does not apply to this SELECT, but would to the driver's.
		if query, ok := b.node.Rows.(sqlparser.TableStatement); ok && query.GetLimit() == nil && b.table.settings.SelectLimit != exec.NoLimit {
			return exec.Result{}, fault.Refuse("run INSERT ... SELECT across shards under sql_select_limit", "give the SELECT a LIMIT")
		}
		columns, rows, err := b.reader().values(ctx, source)
		if err != nil {
			return exec.Result{}, err
		}
		if len(columns) != len(b.columns) {
			return exec.Result{}, valueCountError(0)
		}
		if err := b.checkSelected(ctx, source, columns, b.columns, rows); err != nil {
			return exec.Result{}, err
		}
		if len(rows) == 0 {
			return exec.Result{}, nil
		}
		b.evaluated = true
		b.rows, b.args = make([]row, len(rows)), slices.Grow(b.args, len(rows)*len(columns))
		for i, values := range rows {
			for j, value := range values {
				b.set(&b.rows[i], j, argument(columns[j].Column, value))
			}
			rows[i] = nil
		}
		return b.run(ctx)
	})
}
