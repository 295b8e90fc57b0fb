package sqltext

import "strings"

// Traits says what a piece of a statement depends on besides its tables and
// arguments. Each field names the first such construct, or is "".
type Traits struct {
	// Clock is NOW() and its like: constant within a statement.
	Clock string
	// Random is RAND(), UUID() and their like: new at each evaluation.
	Random string
	// UserVariable is a read of, or an assignment to, @name.
	UserVariable string
	// Assignment is @name := ....
	Assignment string
	// Connection is what differs between sources or connections: DATABASE(),
	// @@name, GET_LOCK(), ROW_COUNT() and their like.
	Connection string
}

// Stable reports whether the piece gives the same answer whenever it runs on
// the same rows.
func (t Traits) Stable() bool { return t == Traits{} }

// Traits returns what the tokens of span depend on.
func (s *Statement) Traits(span Span) Traits {
	var t Traits
	note := func(field *string, construct string) {
		if *field == "" {
			*field = construct
		}
	}
	for i := span.From; i < span.To; i++ {
		token := s.Tokens[i]
		if token.Kind != Variable && token.Kind != Word {
			continue
		}
		text := s.TextAt(i)
		switch {
		case strings.HasPrefix(text, "@@"):
			note(&t.Connection, text)
		case token.Kind == Variable:
			note(&t.UserVariable, text)
			if s.Is(i+1, ":") {
				note(&t.Assignment, text)
			}
		case s.Is(i, "CURRENT_TIMESTAMP", "CURRENT_DATE", "CURRENT_TIME", "LOCALTIME", "LOCALTIMESTAMP",
			"UTC_TIMESTAMP", "UTC_DATE", "UTC_TIME"):
			note(&t.Clock, strings.ToUpper(text))
		case s.Is(i, "CURRENT_USER", "CURRENT_ROLE"):
			note(&t.Connection, strings.ToUpper(text))
		case s.Is(i, "NEXT", "PREVIOUS") && s.Is(i+1, "VALUE") && s.Is(i+2, "FOR"):
			note(&t.Connection, strings.ToUpper(text)+" VALUE FOR")
		case !s.Is(i+1, "("):
		case s.Is(i, "NOW", "CURDATE", "CURTIME"), s.Is(i, "UNIX_TIMESTAMP") && s.Is(i+2, ")"):
			note(&t.Clock, strings.ToUpper(text)+"()")
		case s.Is(i, "RAND", "UUID", "UUID_SHORT", "SYS_GUID", "SYSDATE", "RANDOM_BYTES", "SLEEP"):
			note(&t.Random, strings.ToUpper(text)+"()")
		case s.Is(i, "DATABASE", "SCHEMA", "USER", "SESSION_USER", "SYSTEM_USER", "CONNECTION_ID", "VERSION",
			"LAST_INSERT_ID", "ROW_COUNT", "FOUND_ROWS", "GET_LOCK", "RELEASE_LOCK", "RELEASE_ALL_LOCKS",
			"IS_FREE_LOCK", "IS_USED_LOCK", "LOAD_FILE", "NEXTVAL", "LASTVAL", "SETVAL") && !s.Is(i-1, "INTO"):
			note(&t.Connection, strings.ToUpper(text)+"()")
		}
	}
	return t
}
