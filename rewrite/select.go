// Package rewrite turns a SELECT on logical tables into the SELECT for one
// shard: physical table names, a key bound and a constant limit. It works on
// text alone, and keeps all of the caller's that an edit does not replace.
//
// The driver does this by itself. The package serves tools that want the same
// rewriting without it.
package rewrite

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Expr is a piece of SQL with one argument for each of its placeholders.
type Expr struct {
	SQL  string
	Args []driver.Value
}

// Select is a parsed SELECT. It is safe for concurrent use.
type Select sqltext.Handle

// ParseSelect parses one SELECT block. Tables names the logical tables.
func ParseSelect(sql string, tables ...string) (*Select, error) {
	s := sqltext.Scan(sql, sqltext.Names{Listed: func(name string) string {
		if i := slices.IndexFunc(tables, func(table string) bool { return strings.EqualFold(table, name) }); i >= 0 {
			return tables[i]
		}
		return ""
	}})
	if err := s.Parse(); err != nil {
		return nil, fmt.Errorf("rewrite: %w", err)
	}
	parts := s.Select()
	if parts == nil {
		return nil, errors.New("rewrite: the statement is not one SELECT block")
	}
	return (*Select)(parts.Handle()), nil
}

// Edit is the changes for one shard. A zero field changes nothing.
type Edit struct {
	// Table returns the physical name of a logical table. The logical name
	// stays as its alias.
	Table func(logical string) string
	// Columns are added to the select list or, if OnlyColumns, replace it.
	Columns     Expr
	OnlyColumns bool
	// Index names the index by which to read the last table of FROM.
	Index string
	// Bound is a condition that rows must pass besides the WHERE.
	Bound Expr
	// OrderBy and Limit replace those clauses, less their keywords.
	OrderBy, Limit Expr
}

// Rewrite returns the statement with edit made. Args are the arguments of the
// original, and must be as many as its placeholders.
func (s *Select) Rewrite(args []driver.Value, edit Edit) (Expr, error) {
	q := (*sqltext.Handle)(s).Select()
	if len(args) != q.Params {
		return Expr{}, fmt.Errorf("rewrite: the statement takes %d arguments, not %d", q.Params, len(args))
	}
	in := sqltext.Binding{Args: args, Physical: edit.Table}
	replaced := func(span sqltext.Span, by Expr) sqltext.Expr {
		if by.SQL != "" {
			return sqltext.Expr(by)
		}
		return q.Render(span, in)
	}
	var b sqltext.Builder
	b.Text(q.Lead())
	if edit.OnlyColumns {
		// The gap holds any optimizer hints.
		b.Add(q.Render(sqltext.Span{To: q.Columns.From}, in)).Text(cmp.Or(q.Gap(q.Columns.From-1), " ")).Add(sqltext.Expr(edit.Columns))
	} else {
		b.Add(q.Render(q.Head, in)).Clause(", ", sqltext.Expr(edit.Columns))
	}
	from, where := q.Render(q.From, in), q.Render(q.Where, in)
	if edit.Index != "" {
		from = from.Wrap("", " FORCE INDEX ("+sqltext.Quote(edit.Index)+")")
	}
	if where.SQL != "" && edit.Bound.SQL != "" {
		where = where.Wrap("(", ")")
	}
	for _, clause := range []struct {
		keywords string
		original sqltext.Span
		text     sqltext.Expr
	}{
		{"FROM ", q.From, from},
		{"WHERE ", q.Where, sqltext.Join(" AND ", where, sqltext.Expr(edit.Bound))},
		{"GROUP BY ", q.GroupBy, q.Render(q.GroupBy, in)},
		{"HAVING ", q.Having, q.Render(q.Having, in)},
		{"WINDOW ", q.Window, q.Render(q.Window, in)},
		{"ORDER BY ", q.OrderBy, replaced(q.OrderBy, edit.OrderBy)},
		{"LIMIT ", q.Limit, replaced(q.Limit, edit.Limit)},
		{"", q.Lock, q.Render(q.Lock, in)},
	} {
		if clause.text.SQL != "" {
			b.Text(q.CommentsBefore(clause.original, strings.Count(clause.keywords, " ")), " ", clause.keywords).Add(clause.text)
		}
	}
	return Expr(b.Text(q.Gap(len(q.Tokens) - 1)).Expr()), nil
}
