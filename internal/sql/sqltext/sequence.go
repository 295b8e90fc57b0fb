package sqltext

import "strings"

// SequenceUse is a use of one of MariaDB's sequences.
type SequenceUse struct {
	Span
	// Function is NEXTVAL, LASTVAL or SETVAL, however it is spelled.
	Function string
	// Sequence is its name, which may be qualified.
	Sequence Span
}

// Sequences returns the uses of sequences in span.
func (s *Statement) Sequences(span Span) (uses []SequenceUse) {
	for i := span.From; i < span.To; i++ {
		if use, ok := s.sequenceAt(i); ok {
			uses = append(uses, use)
		}
	}
	return uses
}

func (s *Statement) sequenceAt(i int) (use SequenceUse, ok bool) {
	switch {
	case s.Is(i+1, "VALUE") && s.Is(i+2, "FOR") && s.Is(i, "NEXT", "PREVIOUS") && s.Name(i+3) != "":
		use.Function = "NEXTVAL"
		_, _, use.Sequence = s.QualifiedName(i + 3)
		if use.Span = (Span{From: i, To: use.Sequence.To}); s.Is(i, "PREVIOUS") {
			use.Function = "LASTVAL"
		}
		return use, true
	case s.Is(i+1, "(") && s.Is(i, "NEXTVAL", "LASTVAL", "SETVAL") && !s.Is(i-1, "INTO", "TABLE", "EXISTS", "REFERENCES", "KEY", "INDEX", "UNIQUE") && s.Name(i+2) != "":
		_, _, name := s.QualifiedName(i + 2)
		return SequenceUse{Span{From: i, To: s.Next(i + 1)}, strings.ToUpper(s.Name(i)), name}, true
	}
	return use, false
}
