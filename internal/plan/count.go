package plan

import (
	"slices"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/materialize"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// count answers a pagination library's SELECT COUNT(*) FROM (query) AS t.
func (st statement) count() rewriter {
	q, top, parts := st.Select(), st.scope.Top, st.scope.Parts()
	if len(parts) != 1 || len(top.Items) != 1 || parts[0].Use.Item != top.Items[0] || parts[0].Use.United ||
		q.From.To != len(st.Tokens) || st.DropsClauses() || !st.clauses(parts[0]).Lock.Empty() || !countsRows(top, q.Node) {
		return nil
	}
	return func(header exec.Header) (exec.Node, error) {
		inner, node := parts[0], &materialize.Count{Header: header}
		block := st.BlockSpan(inner.Node)
		with, err := st.with(block)
		if err != nil {
			return nil, err
		}
		query, tail := st.render(block), st.Tail(block)
		// An aggregate in ORDER BY alone makes one group of all rows.
		if aggregate, _ := sqltext.Aggregates(inner.Node.OrderBy); !tail.Empty() && (!aggregate || inner.Node.GroupBy != nil) && !renames(inner) {
			query = st.render(span(block.From, tail.From)).Wrap("SELECT COUNT(*) FROM (", ") AS _counted")
			node.Counted, node.Limit = true, inner.Node.Limit
		}
		node.Input, err = st.input(sqltext.Join(" ", with, query))
		return node, err
	}
}

// renames reports whether a list of names stands for those of a derived table's
// columns, which may then come twice.
func renames(b *scope.Block) bool {
	return !slices.EqualFunc(b.Outputs(b.Node), b.Use.Item.Columns(), func(o scope.Output, name string) bool { return o.Name == name })
}
