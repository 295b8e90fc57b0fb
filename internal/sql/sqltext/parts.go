package sqltext

import (
	"slices"
	"strings"
)

// Mentions reports whether a name stands in the spans as an identifier.
func (s *Statement) Mentions(name string, spans ...Span) bool {
	return slices.ContainsFunc(spans, func(in Span) bool {
		for i := in.From; i < in.To; i++ {
			if strings.EqualFold(s.Name(i), name) {
				return true
			}
		}
		return false
	})
}

// With returns the end of the WITH clause at token i, and its definitions.
// Where there is none it returns i.
func (s *Statement) With(i int) (end int, definitions []Span) {
	end = i
	for more, name := s.Is(i, "WITH"), s.Skip(i+1, "RECURSIVE"); more && s.Name(name) != ""; more, name = s.Is(end, ","), end+1 {
		as := name + 1
		if s.Is(as, "(") {
			as = s.Next(as)
		}
		if !s.Is(as, "AS") || !s.Is(as+1, "(") {
			break
		}
		end = s.Next(as + 1)
		definitions = append(definitions, Span{name, end})
	}
	return end, definitions
}

// Verb returns the statement's first token after any WITH clause.
func (s *Statement) Verb() int {
	if s.Is(0, "WITH") {
		return s.Find(s.All(), "SELECT", "UPDATE", "DELETE")
	}
	return 0
}

// IsQuery reports whether the statement is a SELECT, or starts with a query in parentheses.
func (s *Statement) IsQuery() bool { return s.Is(s.Verb(), "SELECT", "(") }

// QueryAt reports whether the parentheses that token i opens start with a query.
func (s *Statement) QueryAt(i int) bool {
	return s.Is(i, "(") && s.Is(i+1, "SELECT", "WITH", "VALUES", "TABLE")
}

// DefinedKind returns the token that says what a CREATE or ALTER in span defines, or span.To.
func (s *Statement) DefinedKind(span Span) int {
	return s.Find(span, "TABLE", "INDEX", "VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT")
}

// Conjuncts cuts a condition at its outermost ANDs. It returns nothing where
// the tokens alone do not tell which those are.
func (s *Statement) Conjuncts(condition Span) []Span {
	if s.Has(condition, "OR", "XOR", "|", "CASE", ":") {
		return nil
	}
	var conjuncts []Span
	for pieces := s.Split(condition, "AND"); len(pieces) > 0; pieces = pieces[1:] {
		piece := pieces[0]
		for s.Has(pieces[0], "BETWEEN") && len(pieces) > 1 {
			pieces = pieces[1:]
			piece.To = pieces[0].To
		}
		inner := []Span{piece}
		if s.Is(piece.From, "(") && s.Next(piece.From) == piece.To && !s.QueryAt(piece.From) && !s.Is(piece.From+1, "(") {
			if parts := s.Conjuncts(s.Inside(piece.From)); parts != nil {
				inner = parts
			}
		}
		conjuncts = append(conjuncts, inner...)
	}
	return conjuncts
}

// ChangeClauses returns the clauses of a parsed UPDATE or DELETE, with the
// table references of either as From.
func (s *Statement) ChangeClauses() Clauses {
	c := s.Clauses(Span{To: s.Returning().From})
	if verb, _ := s.With(0); s.Is(verb, "UPDATE") {
		c.From = Span{s.Skip(verb+1, "LOW_PRIORITY", "IGNORE"), s.Find(c.Head, "SET")}
	} else if using := s.deleteUsing(); using >= 0 {
		c.From.From = using + 1
	}
	return c
}
