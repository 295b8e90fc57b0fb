package dml

import (
	"context"
	"database/sql/driver"
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// planSelection plans the SELECT of an INSERT.
func (o *insert) planSelection() (err error) {
	for _, column := range sqltext.Own[*sqlparser.ColName](o.node.OnDup) {
		if qualifier := column.Qualifier.Name.String(); o.table.Def.Column(column.Name.String()) == nil || qualifier != "" && qualifier != o.tableName() {
			return fault.Refuse("use "+sqlparser.String(column)+", a column of the SELECT, in ON DUPLICATE KEY UPDATE across shards", "insert it into a column, and use VALUES(column)")
		}
	}
	// sql_select_limit does not apply to this SELECT, but would to the driver's.
	if query, ok := o.node.Rows.(sqlparser.TableStatement); ok && query.GetLimit() == nil && o.table.settings.SelectLimit != exec.NoLimit {
		return fault.Refuse("run INSERT ... SELECT across shards under sql_select_limit", "give the SELECT a LIMIT")
	}
	if o.selection, err = o.planSource(o.Render(o.source, unbound(o.Statement)), o.named, true); err != nil {
		return err
	}
	if _, united := o.node.Rows.(*sqlparser.Union); united && o.table.settings.MariaDB {
		o.selection.strict = false // MariaDB runs a UNION before strict mode begins
	}
	return nil
}

// runSelection makes the rows of the SELECT those of the batch, and writes them.
func (b *batch) runSelection(ctx context.Context) (exec.Result, error) {
	if b.Traits(b.source).Clock != "" {
		defer b.call.Session.HoldClock()()
	}
	rows, err := b.read(ctx, b.selection)
	if err != nil || len(rows) == 0 {
		return exec.Result{}, err
	}
	b.rows, b.args = mapped(rows, func([]driver.Value) *row { return new(row) }), slices.Grow(b.args, len(rows)*len(b.named))
	for i, values := range rows {
		for j, value := range values {
			b.set(b.rows[i], j, value)
		}
		rows[i] = nil
	}
	defaults, err := b.planEvaluations(mapped(b.rows, func(r *row) []cell { return r.cells }))
	if err != nil {
		return exec.Result{}, err
	}
	return b.run(ctx, defaults)
}
