package plan

import (
	"context"
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// lookup answers a subquery that equates a table's shard key with a column of
// an outer table that is not sharded. In that table's place it puts a derived
// table of the rows that any outer row can ask for, which is then a part like
// any other.
type lookup struct {
	statement
	inner, outer lookupSide
}

// lookupSide is one side of the equality.
type lookupSide struct {
	block  *scope.Block
	item   *scope.Item
	table  sqltext.Span
	column string
}

func planLookup(st statement) exec.Node {
	for _, b := range st.scope.Blocks {
		if !b.Correlated || !b.Apart() || b.Node == nil || b.Use.United {
			continue
		}
		for _, item := range b.Items {
			var found exec.Node
			b.Equated(item, func(key, other *sqlparser.ColName) {
				inner, innerOK := st.lookupSide(b, key)
				outer, outerOK := st.lookupSide(b, other)
				if innerOK && outerOK && b.Confined([]sqlparser.Expr{key}) && outer.block != b && !outer.item.Sharded() {
					found = composed{st, lookup{st, inner, outer}}
				}
			})
			if found != nil {
				return found
			}
		}
	}
	return nil
}

// lookupSide finds the table of a column that b names, unless that is a derived
// one, or its rows are locked.
func (st statement) lookupSide(b *scope.Block, column *sqlparser.ColName) (lookupSide, bool) {
	item := b.Resolve(column)
	for b != nil && !slices.Contains(b.Items, item) {
		b = b.Parent
	}
	if b == nil || b.Node == nil || item.Table == nil && !item.Unlisted {
		return lookupSide{}, false
	}
	clauses := st.Clauses(st.BlockSpan(b.Node))
	tables := st.tables(clauses.From)
	if len(tables) != len(b.Items) || !clauses.Lock.Empty() {
		return lookupSide{}, false
	}
	name := sqltext.Quote(item.Name) + "." + sqltext.Quote(column.Name.String())
	return lookupSide{b, item, tables[slices.Index(b.Items, item)], name}, true
}

// conditions returns those that the side's own block puts on its table alone.
func (l lookup) conditions(call *exec.Call, side lookupSide) sqltext.Expr {
	if side.item.Optional {
		return sqltext.Expr{}
	}
	return l.conditionsOn(call, side.block, side.item)
}

func (l lookup) rewrite(ctx context.Context, call *exec.Call, _ exec.Header) (sqltext.Expr, error) {
	table := l.Render(l.inner.table, call.Logical())
	columns, err := l.namedColumns(ctx, call, l.inner.block, l.inner.item, table)
	if err != nil {
		return sqltext.Expr{}, err
	}
	// The LIMIT makes the derived table a part.
	var b sqltext.Builder
	b.Text("(SELECT ", columns, " FROM ").Add(table).
		Text(" WHERE ", l.inner.column, " IN (SELECT ", l.outer.column, " FROM ").Add(l.Render(l.outer.table, call.Logical())).
		Clause(" WHERE ", l.conditions(call, l.outer)).Text(")").Clause(" AND ", l.conditions(call, l.inner)).
		Text(" LIMIT 18446744073709551615) AS ", sqltext.Quote(l.inner.item.Name))
	return l.edited(call, edit{l.inner.table, b.Expr()}), nil
}

func (l lookup) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	query, err := l.rewrite(ctx, call, nil)
	if err != nil {
		return nil, err
	}
	return call.Explain(ctx, query)
}
