package plan

import (
	"slices"
	"strconv"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/materialize"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// union runs a UNION. Where its branches distribute, each shard appends its
// own rows of them, and the shards' rows are merged as they stream. Otherwise
// the branches run one by one, and a server unites their rows. So it runs
// INTERSECT and EXCEPT too.
type union struct {
	statement
	node *sqlparser.Union
}

func (st statement) union() rewriter {
	node, ok := st.AST.(*sqlparser.Union)
	if open, _ := st.With(0); st.FindSetOperator(st.All()) == len(st.Tokens) && st.Is(open, "(") {
		return st.outerParentheses()
	}
	parts := st.scope.Parts()
	switch {
	case !ok:
		return nil
	case len(parts) == 0 && st.scope.Unsharded != "":
		return st.unsharded()
	case len(parts) == 0:
		return nil
	}
	return union{st, node}.rewrite
}

// streams reports whether the UNION can be written as a derived UNION ALL.
func (u union) streams(header exec.Header) bool {
	var names []string
	for _, c := range header {
		name := strings.ToLower(c.Name)
		if name == "" || len(name) > 64 || strings.HasSuffix(name, " ") || strings.HasPrefix(name, "_") || slices.Contains(names, name) ||
			u.node.Distinct && !sorts(c.Type) {
			return false
		}
		names = append(names, name)
	}
	var nestedOK func(sqlparser.TableStatement) bool
	nestedOK = func(query sqlparser.TableStatement) bool {
		inner, ok := query.(*sqlparser.Union)
		return !ok || inner.Limit == nil && (u.node.Distinct || !inner.Distinct) && nestedOK(inner.Left) && nestedOK(inner.Right)
	}
	for i := range u.Tokens {
		if u.LockAt(i) {
			return false
		}
	}
	return u.scope.BranchesDistribute && u.scope.Unsharded == "" && !u.Intersects(u.All()) &&
		nestedOK(u.node.Left) && nestedOK(u.node.Right) &&
		!slices.ContainsFunc(u.node.OrderBy, func(term *sqlparser.Order) bool {
			_, column := term.Expr.(*sqlparser.ColName)
			_, position := scope.Position(term.Expr)
			return !column && !position
		})
}

// sorts reports whether the driver can sort by all of a type's values.
func sorts(name string) bool {
	return !slices.Contains([]string{"JSON", "GEOMETRY", "VECTOR", "NULL"}, name) && !strings.HasSuffix(name, "TEXT") && !strings.HasSuffix(name, "BLOB")
}

// derived returns the edits that make the statement a query on a derived UNION ALL.
func (u union) derived(header exec.Header) []edit {
	start, _ := u.With(0)
	tail := u.Tail(u.All()).From
	head, end := "SELECT * FROM (", ") AS _union"
	if u.node.Distinct {
		head = "SELECT DISTINCT * FROM ("
	}
	edits := []edit{sqltext.Insert(start, sqltext.Plain(head))}
	numbered := !u.node.Distinct && len(u.node.OrderBy) == 0
	for i, b := range u.scope.Branches {
		block := u.BlockSpan(b.Node)
		if numbered {
			edits = append(edits, u.numberBranch(b, i))
		}
		before := block.From - 1
		for before > start && !u.Is(before, "UNION") {
			before--
		}
		if i > 0 && !u.Is(before+1, "ALL") {
			operator := span(before, before+1)
			if u.Is(before+1, "DISTINCT") {
				operator.To++
			}
			edits = append(edits, sqltext.Replace(operator, sqltext.Plain("UNION ALL")))
		}
	}
	if numbered {
		end += " ORDER BY " + materialize.BranchColumn
		for i, c := range header {
			if u.node.Limit != nil && sorts(c.Type) { // so that pages neither repeat nor skip a row
				end += ", " + strconv.Itoa(i+1)
			}
		}
	}
	return append(edits, sqltext.Insert(tail, sqltext.Plain(end)))
}

func (u union) rewrite(header exec.Header) (exec.Node, error) {
	switch {
	case !u.Clauses(u.Tail(u.All())).Lock.Empty():
		return nil, fault.Refuse("lock rows after a UNION across shards", "put each SELECT in parentheses, with its own locking clause")
	case u.streams(header):
		return u.editor(u.derived(header))(header)
	}
	return u.substitute(u.scope.Parts())
}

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
	columns, withQueries := st.scope.Top.Node.GetColumns(), sqltext.All[*sqlparser.CommonTableExpr](st.AST)
	listsNames := slices.ContainsFunc(withQueries, func(w *sqlparser.CommonTableExpr) bool { return len(w.Columns) > 0 }) ||
		slices.ContainsFunc(sqltext.All[*sqlparser.AliasedTableExpr](st.AST), func(t *sqlparser.AliasedTableExpr) bool { return len(t.Columns) > 0 })
	// A WITH query that nothing uses may read the UNION too, and has no Block.
	shared := len(withQueries) > 1 && st.BlockSpan(branch.Node).From < st.Select().Keyword
	return !listsNames && !shared && !st.Mentions(materialize.BranchColumn, st.All()) &&
		!slices.ContainsFunc(columns[:len(columns)-1], func(c sqlparser.SelectExpr) bool { _, star := c.(*sqlparser.StarExpr); return star }) &&
		!slices.ContainsFunc(st.scope.Blocks, func(b *scope.Block) bool { return b != branch && b.Node == branch.Node })
}

// numberBranch returns the edit that gives branch i of a UNION its number.
func (st statement) numberBranch(b *scope.Block, i int) edit {
	at := st.Clauses(st.BlockSpan(b.Node)).Head.To
	return sqltext.Insert(at, sqltext.Plain(", "+strconv.Itoa(i+1)+" AS "+materialize.BranchColumn))
}
