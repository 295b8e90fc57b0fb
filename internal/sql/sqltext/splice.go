package sqltext

import (
	"cmp"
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
// one token keep their order. Comments between tokens stay, unless an edit
// replaces the tokens on both sides: they may be hints, or SQL that a server runs.
func (s *Statement) Splice(whole Span, in Binding, edits ...Edit) Expr {
	if byPlace := func(a, b Edit) int { return cmp.Or(a.From-b.From, a.To-b.To) }; !slices.IsSortedFunc(edits, byPlace) {
		edits = slices.SortedStableFunc(slices.Values(edits), byPlace)
	}
	var b Builder
	b.sql.Grow(len(s.Text(whole)) + 32*len(edits))
	at := whole.From
	advance := func(to int, by Expr, keepLines bool) {
		if b.spaced(by); at < to && to < whole.To {
			if gap := s.Gap(to - 1); strings.TrimSpace(gap) != "" || keepLines && strings.Contains(gap, "\n") {
				b.Text(gap)
			}
		}
		at = to
	}
	for _, e := range edits {
		advance(e.From, s.Render(Span{at, e.From}, in), !e.Empty())
		advance(e.To, e.By, true)
	}
	b.spaced(s.Render(Span{at, whole.To}, in))
	return b.Expr()
}

// spaced appends e, after a space where one belongs. After two minus signs a
// space would start a comment.
func (b *Builder) spaced(e Expr) {
	sql := b.sql.String()
	if sql != "" && e.SQL != "" && !strings.ContainsAny(sql[len(sql)-1:], "( \n") && !strings.ContainsAny(e.SQL[:1], "), ") && !strings.HasSuffix(sql, "--") {
		b.Text(" ")
	}
	b.Add(e)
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
