package sqltext

import (
	"database/sql/driver"
	"slices"
	"strings"
)

// Edit replaces the tokens of a span. With an empty span it inserts.
type Edit struct {
	Span
	By Expr
}

// Replace returns the edit that puts e in place of span.
func Replace(span Span, e Expr) Edit { return Edit{span, e} }

// Insert returns the edit that puts e before token at.
func Insert(at int, e Expr) Edit { return Edit{Span{at, at}, e} }

// Remove returns the edit that leaves span out.
func Remove(span Span) Edit { return Edit{Span: span} }

// Plain returns SQL that holds no placeholder.
func Plain(sql string) Expr { return Expr{SQL: sql} }

// List returns a placeholder for each value, with commas between.
func List(values []driver.Value) Expr {
	return Expr{SQL: strings.TrimPrefix(strings.Repeat(", ?", len(values)), ", "), Args: values}
}

// Splice renders whole with edits made. They must not overlap; insertions at
// one token keep their order.
func (s *Statement) Splice(whole Span, in Binding, edits ...Edit) Expr {
	edits = slices.Clone(edits)
	slices.SortStableFunc(edits, func(a, b Edit) int { return a.From - b.From })
	var pieces []Expr
	for _, e := range edits {
		pieces = append(pieces, s.Render(Span{whole.From, e.From}, in), e.By)
		whole.From = e.To
	}
	return Join(" ", append(pieces, s.Render(whole, in))...)
}

// Edited is Splice for all of the statement, with the comments around it.
func (s *Statement) Edited(in Binding, edits ...Edit) Expr {
	return s.Splice(s.All(), in, edits...).Wrap(s.Lead(), s.Gap(len(s.Tokens)-1))
}

// Restrict returns the edits that add a condition to the WHERE of a block.
func (c Clauses) Restrict(condition Expr) []Edit {
	if c.Where.Empty() {
		return []Edit{Insert(max(c.Head.To, c.From.To), condition.Wrap("WHERE ", ""))}
	}
	return []Edit{Insert(c.Where.From, Plain("(")), Insert(c.Where.To, condition.Wrap(") AND ", ""))}
}
