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
	if !s.Is(i, "WITH") {
		return i, nil
	}
	if s.Is(i+1, "RECURSIVE") {
		i++
	}
	for len(definitions) == 0 || s.Is(i, ",") {
		as := s.Find(Span{i, len(s.Tokens)}, "AS")
		definitions = append(definitions, Span{i + 1, s.Next(as + 1)})
		i = s.Next(as + 1)
	}
	return i, definitions
}

// Conjuncts cuts a condition at its outermost ANDs. It returns nothing where
// the tokens alone do not tell which those are.
func (s *Statement) Conjuncts(condition Span) []Span {
	if s.Find(condition, "OR", "XOR", "|", "CASE") < condition.To {
		return nil
	}
	var conjuncts []Span
	for pieces := s.Split(condition, "AND"); len(pieces) > 0; pieces = pieces[1:] {
		piece := pieces[0]
		if s.Find(piece, "BETWEEN") < piece.To && len(pieces) > 1 {
			pieces = pieces[1:]
			piece.To = pieces[0].To
		}
		inner := []Span{piece}
		if s.Is(piece.From, "(") && s.Next(piece.From) == piece.To && !s.Is(piece.From+1, "SELECT", "WITH", "(") {
			if parts := s.Conjuncts(s.Inside(piece.From)); parts != nil {
				inner = parts
			}
		}
		conjuncts = append(conjuncts, inner...)
	}
	return conjuncts
}

var joinWords = []string{"JOIN", "STRAIGHT_JOIN", "INNER", "CROSS", "NATURAL", "LEFT", "RIGHT"}

// JoinAt reports whether token i is a comma between tables, or a word of a join.
func (s *Statement) JoinAt(i int) bool {
	return s.Is(i, ",") || s.Is(i, joinWords...) && !s.Is(i-1, "FOR") && (!s.Is(i, "LEFT", "RIGHT") || !s.Is(i+1, "("))
}

// FromTables returns the tokens of each table in a FROM clause, with its alias
// and its hints, in the order of the text.
func (s *Statement) FromTables(from Span) []Span {
	var tables []Span
	for i := from.From; i < from.To; {
		end := i
		for end < from.To && !s.JoinAt(end) && !s.Is(end, "ON", "USING") {
			end = s.Next(end)
		}
		if s.Is(i, "(") && s.Next(i) == end { // a derived table would have an alias
			tables = append(tables, s.FromTables(s.Inside(i))...)
		} else {
			tables = append(tables, Span{i, end})
		}
		for i = end; i < from.To && !s.JoinAt(i); {
			i = s.Next(i)
		}
		for i < from.To && (s.JoinAt(i) || s.Is(i, "OUTER")) {
			i++
		}
	}
	return tables
}

// ChangeClauses returns the clauses of a parsed UPDATE or DELETE, with the
// table references of either as From.
func (s *Statement) ChangeClauses() Clauses {
	c := s.Clauses(Span{To: s.Returning().From})
	if verb, _ := s.With(0); s.Is(verb, "UPDATE") {
		for c.From = (Span{verb + 1, s.Find(c.Head, "SET")}); s.Is(c.From.From, "LOW_PRIORITY", "IGNORE"); {
			c.From.From++
		}
	} else if using := s.deleteUsing(); using >= 0 {
		c.From.From = using + 1
	}
	return c
}
