package plan

import (
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// lookup answers a subquery that equates a table's shard key with a column of
// an outer table that is not sharded. In the first table's place it puts the rows
// that any outer row can ask for.
func (st statement) lookup() (found rewriter) {
	for _, b := range st.scope.Blocks {
		if found != nil || !b.Correlated || !b.NeedsMerge() || b.Node == nil || b.Use.United || st.followsAssignment(b) {
			continue
		}
		for _, item := range b.Items {
			b.Equated(item, func(key, other *sqlparser.ColName) {
				inner, outer := st.tableOf(b, key), st.tableOf(b, other)
				if inner.span.Empty() || outer.span.Empty() || !b.Confined([]sqlparser.Expr{key}) || outer.block == b || outer.item.Sharded() {
					return
				}
				var asked sqltext.Builder
				asked.Text(qualified(inner.item.Name, key.Name.String()), " IN (SELECT ", qualified(outer.item.Name, other.Name.String()), " FROM ").
					Add(st.render(outer.span)).Clause(" WHERE ", st.conditions(outer)).Text(")").Clause(" AND ", st.conditions(inner))
				found = func(exec.Header) (exec.Node, error) {
					b := &builder{statement: st, speculative: true}
					if err := b.join(inner, asked.Expr()); err != nil {
						return nil, err
					}
					return b.node()
				}
			})
		}
	}
	return found
}

// tableOf finds the table of a column that b names, unless that is a derived one.
func (st statement) tableOf(b *scope.Block, column *sqlparser.ColName) joined {
	item := b.Resolve(column)
	for b != nil && !slices.Contains(b.Items, item) {
		b = b.Parent
	}
	if b == nil || item.Table == nil && !item.Unsharded {
		return joined{}
	}
	return st.joined(b, item)
}

// followsAssignment reports whether b may see a value that an UPDATE has just assigned.
func (st statement) followsAssignment(b *scope.Block) bool {
	if _, ok := st.AST.(*sqlparser.Update); !ok {
		return false
	}
	c, at := st.ChangeClauses(), st.BlockSpan(b.Node).From
	return st.Find(span(c.From.To, c.Head.To), ",") < at && at < c.Head.To
}
