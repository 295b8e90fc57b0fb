package plan

import (
	"slices"
	"strconv"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/materialize"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// orderBranches sorts a query that only filters or limits a derived UNION ALL by
// branch, which is how one server gives its rows, and so what a LIMIT with no
// ORDER BY keeps.
func (st statement) orderBranches() (edits []edit) {
	q, s := st.Select(), st.scope
	if len(s.Top.Items) != 1 || !s.Top.Items[0].Sharded() || !scope.KeepsRows(q.Node) || !q.OrderBy.Empty() || !q.Lock.Empty() ||
		s.Settings.SelectLimit != exec.NoLimit {
		return nil
	}
	branches := slices.DeleteFunc(slices.Clone(s.Blocks), func(b *scope.Block) bool {
		return b.Use.Item != s.Top.Items[0] || !b.Use.United || b.Use.Recursive
	})
	if len(branches) == 0 || !st.hasRoom(branches[0]) {
		return nil
	}
	for i, b := range branches {
		edits = append(edits, st.numberBranch(b, i))
	}
	return append(edits, sqltext.Insert(st.Tail(st.All()).From, sqltext.Plain("ORDER BY "+materialize.BranchColumn)))
}

// hasRoom reports whether one more column of a branch's UNION shows nowhere but at the end of the result.
func (st statement) hasRoom(branch *scope.Block) bool {
	columns, listsNames, withQueries := st.scope.Top.Node.GetColumns(), false, 0
	sqltext.Walk(st.AST, func(node sqlparser.SQLNode) bool {
		switch node := node.(type) {
		case *sqlparser.AliasedTableExpr:
			listsNames = listsNames || len(node.Columns) > 0
		case *sqlparser.CommonTableExpr:
			listsNames, withQueries = listsNames || len(node.Columns) > 0, withQueries+1
		}
		return true
	})
	// A WITH query that nothing uses may read the UNION too, and has no Block.
	shared := withQueries > 1 && st.BlockSpan(branch.Node).From < st.Select().Keyword
	return !listsNames && !shared && !st.Mentions(materialize.BranchColumn, st.All()) &&
		!slices.ContainsFunc(columns[:len(columns)-1], func(c sqlparser.SelectExpr) bool { _, star := c.(*sqlparser.StarExpr); return star }) &&
		!slices.ContainsFunc(st.scope.Blocks, func(b *scope.Block) bool { return b != branch && b.Node == branch.Node })
}

// numberBranch returns the edit that gives branch i of a UNION its number.
func (st statement) numberBranch(b *scope.Block, i int) edit {
	at := st.Clauses(st.BlockSpan(b.Node)).Head.To
	return sqltext.Insert(at, sqltext.Plain(", "+strconv.Itoa(i+1)+" AS "+materialize.BranchColumn))
}
