package rewrite

import (
	"cmp"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Count returns the edit that counts the rows between two cuts, of which from is
// the earlier.
func (o Order) Count(from, to Cut) Edit {
	bound := Expr(sqltext.Join(" AND ", sqltext.Expr(from.bound(o.Keys, false)), sqltext.Expr(o.before(to))))
	return Edit{
		Columns: Expr{SQL: "COUNT(*)"}, OnlyColumns: true, Index: indexFor(o.Index, bound), Bound: bound,
		OrderBy: Expr{SQL: "NULL"}, Limit: Expr{SQL: "1"},
	}
}

// CountedPage is Page with one more column, _kn, before the edit's Columns: the
// number of rows before the cut. One statement has one snapshot, so the number
// proves where the rows lie, whatever was written since the cut was found.
func (o Order) CountedPage(from Cut, backward bool, limit uint64) Edit {
	edit := o.Page(from, backward, 0, limit)
	edit.count = &subcount{index: o.Index, bound: o.before(from)}
	return edit
}

// CountIfLast stands in for a forward CountedPage that has no row to carry its
// number. Its statement gives that number alone, or NULL if in its own snapshot
// a row follows the cut after all. Of the edit's fields only Table may be set.
func (o Order) CountIfLast(cut Cut) Edit {
	return Edit{count: &subcount{index: o.Index, bound: o.before(cut), unless: new(cut.bound(o.Keys, false))}}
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
	index string
	bound Expr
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

// statement is that of CountIfLast.
func (c *subcount) statement(q *sqltext.Select, in sqltext.Binding) sqltext.Expr {
	count := sqltext.Join(", NULL, ", c.selecting(q, in, "1", *c.unless), c.subquery(q, in))
	return q.Edited(in, sqltext.Replace(sqltext.Span{From: q.Keyword + 1, To: len(q.Tokens)}, count.Wrap("IF(EXISTS ", ") LIMIT 1")))
}

// selecting returns a subquery for a column of the rows within a bound. It
// repeats the optimizer hints that follow the caller's SELECT.
func (c *subcount) selecting(q *sqltext.Select, in sqltext.Binding, column string, bound Expr) sqltext.Expr {
	rows := q.Splice(rowsOf(q), in, seek(nil, q, indexFor(c.index, bound), bound)...)
	return rows.Wrap("(SELECT"+cmp.Or(q.Gap(q.Keyword), " ")+column+" ", ")")
}

// rowsOf returns FROM and WHERE, with their keywords.
func rowsOf(q *sqltext.Select) sqltext.Span {
	return sqltext.Span{From: q.Head.To, To: max(q.From.To, q.Where.To)}
}
