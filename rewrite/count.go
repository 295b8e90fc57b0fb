package rewrite

import (
	"cmp"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Count returns the edit that counts the rows between two cuts, of which from is
// the earlier. Where they are groups, of the edit's fields only Table may be changed.
func (o Order) Count(from, to Cut) Edit {
	bound := Expr(sqltext.Join(" AND ", sqltext.Expr(from.bound(o.Keys, false)), sqltext.Expr(o.before(to))))
	return Edit{
		Columns: Expr{SQL: "COUNT(*)"}, OnlyColumns: true, Index: indexFor(o.Index, bound), Bound: bound,
		OrderBy: Expr{SQL: "NULL"}, Limit: Expr{SQL: "1"},
		count: &subcount{order: o, bound: bound, alone: true},
	}
}

// CountedPage is Page with one more column, _kn, before the edit's Columns: the
// number of rows before the cut. One statement has one snapshot, so the number
// proves where the rows lie, whatever was written since the cut was found.
func (o Order) CountedPage(from Cut, backward bool, limit uint64) Edit {
	edit := o.Page(from, backward, 0, limit)
	edit.count = &subcount{order: o, bound: o.before(from)}
	return edit
}

// CountIfLast stands in for a forward CountedPage that has no row to carry its
// number. Its statement gives that number alone, or NULL if in its own snapshot
// a row follows the cut after all. Of the edit's fields only Table may be set.
func (o Order) CountIfLast(cut Cut) Edit {
	return Edit{count: &subcount{order: o, bound: o.before(cut), unless: new(cut.bound(o.Keys, false))}}
}

func (o Order) before(cut Cut) Expr { return cut.bound(o.keys(true), true) }

// indexFor leaves the server to choose the index for a count of all rows.
func indexFor(index string, bound Expr) string {
	if bound.SQL == "" {
		return ""
	}
	return index
}

// subcount counts the rows within a bound in a subquery. Unlike a UNION, that
// leaves the types of the other columns alone.
type subcount struct {
	order Order
	bound Expr
	// alone says that the count is all that the statement gives.
	alone bool
	// unless, if set, bounds the rows that must not exist.
	unless *Expr
}

func (c *subcount) subquery(q *sqltext.Select, in sqltext.Binding) sqltext.Expr {
	if q.Traits(sqltext.Span{To: q.Keyword}).UserVariable != "" || q.Traits(rowsOf(q)).UserVariable != "" {
		// A subquery that reads a variable runs again for each row; a derived table does not.
		return c.selecting(q, in, "COUNT(*) AS n", c.bound).Wrap("(SELECT n FROM ", " AS _counted)")
	}
	return c.selecting(q, in, "COUNT(*)", c.bound)
}

// statement is that of CountIfLast, or of Count for groups.
func (c *subcount) statement(q *sqltext.Select, in sqltext.Binding) sqltext.Expr {
	var count sqltext.Expr
	if c.alone {
		count = c.source(q, in, c.bound).Wrap("COUNT(*) ", "")
	} else {
		count = sqltext.Join(", NULL, ", c.selecting(q, in, "1", *c.unless), c.subquery(q, in)).Wrap("IF(EXISTS ", ")")
	}
	return q.Edited(in, sqltext.Replace(sqltext.Span{From: q.Keyword + 1, To: len(q.Tokens)}, count.Wrap("", " LIMIT 1")))
}

// selecting returns a subquery for a column of the rows within a bound.
func (c *subcount) selecting(q *sqltext.Select, in sqltext.Binding, column string, bound Expr) sqltext.Expr {
	if !q.GroupBy.Empty() {
		return c.source(q, in, bound).Wrap("(SELECT "+column+" ", ")")
	}
	return c.source(q, in, bound).Wrap("("+hinted(q)+column+" ", ")")
}

// source returns the clauses, from FROM on, that give the rows within a bound.
func (c *subcount) source(q *sqltext.Select, in sqltext.Binding, bound Expr) sqltext.Expr {
	edits := seek(nil, q, indexFor(c.order.Index, bound), bound, c.order.Having)
	if q.GroupBy.Empty() {
		return q.Splice(rowsOf(q), in, edits...)
	}
	columns := groupingColumns(q, in)
	columns.SQL = cmp.Or(columns.SQL, "1")
	return sqltext.Join(" ", columns, q.Splice(groupsOf(q), in, edits...)).Wrap("FROM ("+hinted(q), ") AS _groups")
}

// hinted returns SELECT with the optimizer hints that follow the caller's.
func hinted(q *sqltext.Select) string { return "SELECT" + cmp.Or(q.Gap(q.Keyword), " ") }

// rowsOf returns FROM and WHERE, with their keywords.
func rowsOf(q *sqltext.Select) sqltext.Span {
	return sqltext.Span{From: q.Head.To, To: max(q.From.To, q.Where.To)}
}
