package rewrite

import (
	"database/sql/driver"
	"errors"
	"fmt"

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
	s := sqltext.Scan(sql, sqltext.Names{Logical: func(name string) string {
		if i := sqltext.IndexName(tables, name); i >= 0 {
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
	// Columns are added to the select list or, if OnlyColumns, replace all of it
	// that a GROUP BY and its HAVING do not refer to.
	Columns     Expr
	OnlyColumns bool
	// Index names the index by which to read the last table of FROM.
	Index string
	// Bound is a condition that rows must pass besides the WHERE.
	Bound Expr
	// OrderBy and Limit replace those clauses, less their keywords.
	OrderBy, Limit Expr

	// having puts Bound in HAVING.
	having bool
	// count is set by the methods of Order that count.
	count *subcount
}

// Rewrite returns the statement with edit made. Args are the arguments of the
// original, and must be as many as its placeholders.
func (s *Select) Rewrite(args []driver.Value, edit Edit) (Expr, error) {
	q := (*sqltext.Handle)(s).Select()
	if len(args) != q.Params {
		return Expr{}, fmt.Errorf("rewrite: the statement takes %d arguments, not %d", q.Params, len(args))
	}
	in := sqltext.Binding{Args: args, Physical: edit.Table}
	if edit.count != nil && (edit.count.unless != nil || edit.count.alone && !q.GroupBy.Empty()) {
		return Expr(edit.count.statement(q, in)), nil
	}

	columns := sqltext.Expr(edit.Columns)
	if edit.count != nil && !edit.count.alone {
		columns = sqltext.Join(", ", edit.count.subquery(q, in).Wrap("", " AS _kn"), columns)
	}
	edits := make([]sqltext.Edit, 0, 6)
	if edit.OnlyColumns {
		edits = append(edits, sqltext.Replace(q.Columns, sqltext.Join(", ", groupingColumns(q, in), columns)))
	} else if columns.SQL != "" {
		edits = append(edits, sqltext.Insert(q.Columns.To, columns.Wrap(", ", "")))
	}
	edits = seek(edits, q, edit.Index, edit.Bound, edit.having)
	end := max(q.Head.To, q.From.To, q.Where.To, q.GroupBy.To, q.Having.To, q.Window.To)
	edits = setClause(edits, q.OrderBy, end, "ORDER BY ", edit.OrderBy)
	edits = setClause(edits, q.Limit, max(end, q.OrderBy.To), "LIMIT ", edit.Limit)
	return Expr(q.Edited(in, edits...)), nil
}

// seek adds the edits that make q read only the rows within bound, by an index.
func seek(edits []sqltext.Edit, q *sqltext.Select, index string, bound Expr, having bool) []sqltext.Edit {
	if index != "" {
		edits = append(edits, sqltext.Insert(q.From.To, sqltext.Plain("FORCE INDEX ("+sqltext.Quote(index)+")")))
	}
	switch {
	case bound.SQL == "":
		return edits
	case having:
		return append(edits, restrictGroups(q, sqltext.Expr(bound))...)
	}
	return append(edits, q.Restrict(sqltext.Expr(bound))...)
}

// setClause adds the edit that replaces a clause, or writes an absent one before token at.
func setClause(edits []sqltext.Edit, clause sqltext.Span, at int, keywords string, by Expr) []sqltext.Edit {
	switch {
	case by.SQL == "":
		return edits
	case clause.Empty():
		return append(edits, sqltext.Insert(at, sqltext.Expr(by).Wrap(keywords, "")))
	}
	return append(edits, sqltext.Replace(clause, sqltext.Expr(by)))
}
