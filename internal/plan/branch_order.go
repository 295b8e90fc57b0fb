package plan

import (
	"context"
	"slices"
	"strconv"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// branchOrder sorts a query on a derived UNION ALL by branch, which is how one
// server gives its rows, and so what a LIMIT with no ORDER BY keeps.
type branchOrder struct {
	statement
	branches []*scope.Block
}

// OrderBranches returns the operator for a local statement that only filters
// or limits the rows of a UNION ALL, or else nil.
func OrderBranches(text *sqltext.Statement, s *scope.Scope) exec.Node {
	q := text.Select()
	if s.NotLocal != nil || q == nil || len(s.Top.Items) != 1 || !scope.KeepsRows(q.Node) || !q.OrderBy.Empty() || !q.Lock.Empty() ||
		s.Settings.SelectLimit != exec.NoLimit {
		return nil
	}
	o := branchOrder{statement: statement{text, s}}
	for _, b := range s.Blocks {
		if b.Use.Item == s.Top.Items[0] && b.Use.United && !b.Use.Recursive {
			o.branches = append(o.branches, b)
		}
	}
	if len(o.branches) == 0 || !s.Top.Items[0].Sharded() || !o.hasRoom() {
		return nil
	}
	return composed{o.statement, o}
}

// hasRoom reports whether one more column of the UNION shows nowhere but at the end of the result.
func (o branchOrder) hasRoom() bool {
	columns, listsNames, withQueries := o.scope.Top.Node.GetColumns(), false, 0
	sqltext.Walk(o.AST, func(node sqlparser.SQLNode) bool {
		switch node := node.(type) {
		case *sqlparser.AliasedTableExpr:
			listsNames = listsNames || len(node.Columns) > 0
		case *sqlparser.CommonTableExpr:
			listsNames, withQueries = listsNames || len(node.Columns) > 0, withQueries+1
		}
		return true
	})
	// A WITH query that nothing uses may read the UNION too, and has no Block.
	shared := withQueries > 1 && o.BlockSpan(o.branches[0].Node).From < o.Select().Keyword
	return !listsNames && !shared && !o.mentions(branchColumn, o.All()) &&
		!slices.ContainsFunc(columns[:len(columns)-1], func(c sqlparser.SelectExpr) bool { _, star := c.(*sqlparser.StarExpr); return star }) &&
		!slices.ContainsFunc(o.scope.Blocks, func(b *scope.Block) bool { return b != o.branches[0] && b.Node == o.branches[0].Node })
}

// numberBranch returns the edit that gives branch i of a UNION its branchColumn.
func (st statement) numberBranch(b *scope.Block, i int) edit {
	at := st.Clauses(st.BlockSpan(b.Node)).Head.To
	return edit{span(at, at), plain(", " + strconv.Itoa(i+1) + " AS " + branchColumn)}
}

func (o branchOrder) sorted(call *exec.Call) sqltext.Expr {
	var edits []edit
	for i, b := range o.branches {
		edits = append(edits, o.numberBranch(b, i))
	}
	tail := o.Tail(o.All()).From
	return o.edited(call, append(edits, edit{span(tail, tail), plain("ORDER BY " + branchColumn)})...)
}

func (o branchOrder) rewrite(_ context.Context, call *exec.Call, _ exec.Header) (sqltext.Expr, error) {
	return o.sorted(call), nil
}

func (o branchOrder) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	return call.Explain(ctx, o.sorted(call))
}
