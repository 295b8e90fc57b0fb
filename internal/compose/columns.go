package compose

import (
	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/inline"
	"github.com/shardmysql/shardmysql/internal/run"
	"github.com/shardmysql/shardmysql/internal/scope"
	"github.com/shardmysql/shardmysql/internal/sqltext"
)

// block returns the parts of an inner block's own text, or nil.
func (st statement) block(b *scope.Block) *sqltext.Select {
	return st.SelectIn(b.Node, st.BlockSpan(b.Node))
}

// selectList returns the columns that stand for those of a part, over its table.
func (st statement) selectList(call *run.Call, p part, table *inline.Table) (sqltext.Expr, error) {
	if p.quotient {
		return st.restored(table.Columns[0])
	}
	// A constant yields its type and collation to what it meets. A column does not.
	b := p.uses[0]
	q := st.block(b)
	if q == nil || len(q.Items) != len(table.Columns) || b.Use.Kind == scope.AsTable && !b.Use.United {
		return plain("*"), nil
	}
	columns, constants := make([]sqltext.Expr, len(q.Items)), false
	for i, column := range b.Node.GetColumns() {
		columns[i] = plain(sqltext.Quote(table.Columns[i].Name))
		if item, ok := column.(*sqlparser.AliasedExpr); ok {
			switch item.Expr.(type) {
			case *sqlparser.Literal, *sqlparser.NullVal, *sqlparser.Argument:
				columns[i], constants = st.Render(q.Items[i], call.Logical()).Wrap("", " AS "+columns[i].SQL), true
			}
		}
	}
	if !constants {
		return plain("*"), nil
	}
	return sqltext.Join(", ", columns...), nil
}
