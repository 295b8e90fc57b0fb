package sqltext

import "strings"

// Span is the tokens From up to, but not including, To.
type Span struct{ From, To int }

// Empty reports whether the span has no tokens.
func (p Span) Empty() bool { return p.From >= p.To }

// All returns the span of the whole statement.
func (s *Statement) All() Span { return Span{0, len(s.Tokens)} }

// Rest returns the span from token i, which may be past the end, to the end.
func (s *Statement) Rest(i int) Span { return Span{min(i, len(s.Tokens)), len(s.Tokens)} }

// Text returns the caller's text of span, with the comments inside it.
func (s *Statement) Text(span Span) string {
	if span.Empty() {
		return ""
	}
	return s.SQL[s.Tokens[span.From].Start:s.Tokens[span.To-1].End]
}

// Phrase returns the tokens of span in upper case, with one space between them.
func (s *Statement) Phrase(span Span) string {
	var words []string
	for i := span.From; i < span.To; i++ {
		words = append(words, strings.ToUpper(s.TextAt(i)))
	}
	return strings.Join(words, " ")
}

// Next returns the token after token i, or after the parentheses that i opens.
func (s *Statement) Next(i int) int { return max(i, s.Tokens[i].Pair) + 1 }

// Inside returns the span between the parenthesis at open and its match.
func (s *Statement) Inside(open int) Span { return Span{open + 1, s.Tokens[open].Pair} }

// Find returns the first token of span, outside parentheses, that Is one of
// words, or span.To.
func (s *Statement) Find(span Span, words ...string) int {
	for i := span.From; i < span.To; i = s.Next(i) {
		if s.Is(i, words...) {
			return i
		}
	}
	return span.To
}

// Has reports whether Find finds one of words.
func (s *Statement) Has(span Span, words ...string) bool { return s.Find(span, words...) < span.To }

// Until is Find from token i to the end of its statement or its parentheses.
func (s *Statement) Until(i int, words ...string) int {
	for i < len(s.Tokens) && !s.Is(i, ";", ")") && !s.Is(i, words...) {
		i = s.Next(i)
	}
	return min(i, len(s.Tokens))
}

// Split cuts span at each separator that stands outside parentheses.
func (s *Statement) Split(span Span, separator string) []Span {
	var parts []Span
	for !span.Empty() {
		at := s.Find(span, separator)
		parts = append(parts, Span{span.From, at})
		span.From = at + 1
	}
	return parts
}

// ParamsBefore counts the placeholders before token i, which may be the end.
func (s *Statement) ParamsBefore(i int) int {
	if i >= len(s.Tokens) {
		return s.Params
	}
	return s.Tokens[i].params
}

// Lead returns the comments and white space before the first token.
func (s *Statement) Lead() string {
	if len(s.Tokens) == 0 {
		return s.SQL[:s.end]
	}
	return s.SQL[:s.Tokens[0].Start]
}

// Gap returns the comments and white space after token i.
func (s *Statement) Gap(i int) string {
	if i+1 >= len(s.Tokens) {
		return s.SQL[s.Tokens[i].End:s.end]
	}
	return s.SQL[s.Tokens[i].End:s.Tokens[i+1].Start]
}
