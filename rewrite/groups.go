package rewrite

import (
	"slices"
	"strconv"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// The rows of a SELECT with GROUP BY are its groups. They are counted in a derived
// table, which like a probe selects no more than it takes to form and filter them.

// groupsOf returns FROM, WHERE, GROUP BY and HAVING, with their keywords.
func groupsOf(q *sqltext.Select) sqltext.Span {
	return sqltext.Span{From: q.Head.To, To: max(q.From.To, q.Where.To, q.GroupBy.To, q.Having.To)}
}

// restrictGroups returns the edits that add a condition to the HAVING of q.
func restrictGroups(q *sqltext.Select, condition sqltext.Expr) []sqltext.Edit {
	if q.Having.Empty() {
		return []sqltext.Edit{sqltext.Insert(groupsOf(q).To, condition.Wrap("HAVING ", ""))}
	}
	return []sqltext.Edit{sqltext.Insert(q.Having.From, sqltext.Plain("(")), sqltext.Insert(q.Having.To, condition.Wrap(") AND ", ""))}
}

// groupingColumns returns the part of the select list that GROUP BY and HAVING may
// refer to, by name or by position. It is empty if q has no GROUP BY.
func groupingColumns(q *sqltext.Select, in sqltext.Binding) sqltext.Expr {
	if q.Node.GroupBy == nil {
		return sqltext.Expr{}
	}
	names, positions := references(q.Node)
	var kept []sqltext.Expr
	for i, span := range q.Split(q.Columns, ",") {
		item, single := q.Node.GetColumns()[i].(*sqlparser.AliasedExpr)
		switch {
		case !single && (len(names) > 0 || i < positions),
			single && slices.ContainsFunc(namesOf(item, q.Text(span)), func(name string) bool { return sqltext.ContainsName(names, name) }):
			kept = append(kept, q.Render(span, in))
		case i < positions: // a derived table cannot have a name twice
			kept = append(kept, q.Render(q.Items[i], in).Wrap("", " AS _c"+strconv.Itoa(i+1)))
		}
	}
	return sqltext.Join(", ", kept...)
}

// references returns the names by which GROUP BY and HAVING may mean a result
// column, and the highest position by which GROUP BY does.
func references(sel *sqlparser.Select) (names []string, positions int) {
	for _, e := range sel.GroupBy.Exprs {
		if literal, ok := e.(*sqlparser.Literal); ok && literal.Type == sqlparser.IntVal {
			position, _ := strconv.Atoi(literal.Val) // a server rejects one that is out of range
			positions = max(positions, position)
		}
		for _, column := range sqltext.All[*sqlparser.ColName](e) {
			if column.Qualifier.IsEmpty() {
				names = append(names, column.Name.String())
			}
		}
	}
	if sel.Having != nil {
		for _, column := range sqltext.All[*sqlparser.ColName](sel.Having) {
			names = append(names, column.Name.String())
		}
	}
	return names, positions
}

// namesOf returns the names that a result column, written as text, answers to.
func namesOf(item *sqlparser.AliasedExpr, text string) []string {
	names := []string{item.As.String(), text}
	if column, ok := item.Expr.(*sqlparser.ColName); ok {
		names = append(names, column.Name.String())
	}
	return names
}
