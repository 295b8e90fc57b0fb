package program

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// readProgram reads the statement that creates a view, routine, trigger or
// event, or a block. It also returns the token at which the header ends.
func readProgram(text *sqltext.Statement, mode string) (b *body, start int) {
	s := newScanner(text)
	kind := text.DefinedKind(text.All())
	switch {
	case !s.Is(0, "CREATE", "ALTER"):
	case s.Is(kind, "VIEW"):
		start = s.Until(kind, "AS") + 1
	case s.Is(kind, "TRIGGER"):
		if start = s.Until(kind, "EACH") + 2; s.Is(start, "FOLLOWS", "PRECEDES") {
			start += 2
		}
	case s.Is(kind, "EVENT"):
		start = s.Until(kind, "DO") + 1
	default:
		start = s.Until(kind, "(")
		s.parameters(start)
	}
	for i := start; i < len(s.Tokens); i++ {
		for at := i + 1; s.Is(i, "DECLARE") && (at == i+1 || s.Is(at-1, ",")); at += 2 {
			s.locals = append(s.locals, s.Name(at))
		}
	}
	s.scan(start)
	s.traits(start, mode)
	for i := 0; i < len(s.accesses) && !s.Is(kind, "TRIGGER"); i++ {
		s.accesses[i].ties = nil // NEW and OLD are aliases here
	}
	if strings.Contains(mode, "ORACLE") {
		s.opaque = "the syntax of sql_mode ORACLE"
	}
	return &s.body, start
}

func (s *scanner) parameters(open int) {
	if !s.Is(open, "(") {
		return
	}
	for _, parameter := range s.Split(s.Inside(open), ",") {
		s.outputs = append(s.outputs, s.Is(parameter.From, "OUT", "INOUT"))
		s.locals = append(s.locals, s.Name(s.Skip(parameter.From, "IN", "OUT", "INOUT")))
	}
}

// sharedVariables are the same on all of a session's connections.
var sharedVariables = []string{"sql_mode", "time_zone", "foreign_key_checks", "unique_checks", "character_set_client", "collation_connection"}

// traits finds what a body takes from its connection, and leaves there.
func (s *scanner) traits(from int, mode string) {
	ownsID := false // it has set LAST_INSERT_ID() itself
	for i := from; i < len(s.Tokens); i++ {
		one := sqltext.Span{From: i, To: i + 1}
		t, text := s.Traits(one), s.Text(one)
		s.variable, s.unstable = cmp.Or(s.variable, t.UserVariable), cmp.Or(s.unstable, t.Random)
		s.clock = cmp.Or(s.clock, t.Clock)
		if t.UserVariable != "" && (t.Assignment != "" || s.receives(i)) {
			s.state = cmp.Or(s.state, "the variable "+text)
		}
		system := ""
		if strings.HasPrefix(text, "@@") {
			system = systemVariable(text)
		}
		switch field := s.field(sqltext.Span{From: i, To: i + 3}, "NEW"); {
		case field != "" && !s.taken[i]:
			s.seen = append(s.seen, field)
		case s.Is(i, "SET") && !s.taken[i] && !s.Is(i-1, "CHARACTER", "CHAR", "DELETE", "UPDATE"):
			s.set(i)
		case s.Is(i, "PREPARE") && s.Is(i+2, "FROM"):
			s.dynamic(from, sqltext.Span{From: i + 3, To: s.Until(i)}, mode)
		case s.Is(i, "EXECUTE") && s.Is(i+1, "IMMEDIATE"):
			s.dynamic(from, sqltext.Span{From: i + 2, To: s.Until(i, "USING")}, mode)
		case s.Is(i, "LANGUAGE") && s.Is(i+1, "JAVASCRIPT"):
			s.opaque = "JavaScript"
		case s.Is(i, "LIMIT"):
			s.unstable = cmp.Or(s.unstable, "LIMIT")
		case s.Is(i, "INSERT", "REPLACE") && !s.Is(i+1, "("):
			end := s.Until(i)
			ownsID = ownsID || !strings.Contains(strings.ToUpper(s.Text(sqltext.Span{From: i, To: end})), "LAST_INSERT_ID")
		case s.Is(i, "LAST_INSERT_ID") && s.Is(i+1, "(") && !s.Is(i+2, ")"):
			ownsID = true
		case s.Is(i, "LAST_INSERT_ID") && s.Is(i+1, "("), system == "last_insert_id", system == "identity":
			if !ownsID {
				s.lastID = "LAST_INSERT_ID()"
			}
		case s.Is(i, "NEXT", "PREVIOUS") && s.Is(i+1, "VALUE") && s.Is(i+2, "FOR"):
			s.local = cmp.Or(s.local, "a sequence")
		case t.Connection == "", s.taken[i], s.Is(i, "ROW_COUNT", "FOUND_ROWS"), slices.Contains(sharedVariables, system):
		case s.Is(i, "USER", "CURRENT_USER", "SESSION_USER", "SYSTEM_USER"):
			s.unstable = cmp.Or(s.unstable, t.Connection)
		case s.Is(i, "GET_LOCK"):
			s.state = cmp.Or(s.state, "a named lock")
		default:
			s.local = cmp.Or(s.local, t.Connection)
		}
	}
}

// receives reports whether the variable at a token stands where a statement other than SET stores a value.
func (s *scanner) receives(i int) bool {
	for at := i - 1; at >= 0 && !s.Is(at, ";", "FROM", "SELECT", "SET", "VALUES", "VALUE", "THEN"); at-- {
		if s.Is(at, "INTO", "CALL", "DIAGNOSTICS") {
			return true
		}
	}
	return false
}

func systemVariable(text string) string {
	text = strings.ToLower(strings.TrimPrefix(text, "@@"))
	return strings.TrimPrefix(strings.TrimPrefix(text, "session."), "local.")
}

// set reads the targets of a SET statement.
func (s *scanner) set(i int) {
	for _, item := range s.Split(sqltext.Span{From: i + 1, To: s.Until(i)}, ",") {
		at := item.From
		if s.Is(at, "SESSION", "LOCAL") && s.Name(at+1) != "" {
			at++
		}
		target := sqltext.Span{From: at, To: s.Find(item, "=", ":")}
		switch text := s.Text(target); {
		case s.field(target, "NEW") != "":
			s.assigned = append(s.assigned, s.field(target, "NEW"))
		case s.Is(at, "TRANSACTION") && at > item.From:
			s.settings = append(s.settings, "transaction_isolation", "transaction_read_only")
		case s.Is(at, "NAMES", "CHARSET", "CHARACTER") && target.To == item.To:
			s.settings = append(s.settings, "character_set_client", "character_set_results", "collation_connection")
		case target.To != at+1 || target.To == item.To, strings.HasPrefix(strings.ToLower(text), "@@global."):
		case strings.HasPrefix(text, "@@"):
			s.settings = append(s.settings, systemVariable(text))
		case strings.HasPrefix(text, "@"):
			s.state = cmp.Or(s.state, "the variable "+text)
		case at > item.From || !sqltext.ContainsName(s.locals, s.Name(at)):
			s.settings = append(s.settings, strings.ToLower(s.Name(at)))
		}
		s.taken[at] = true
	}
}

// dynamic adds what PREPARE or EXECUTE IMMEDIATE runs, if its text is a constant
// or a variable that the statement before has set to one.
func (s *scanner) dynamic(start int, text sqltext.Span, mode string) {
	if set := text.From - 1; text.To == text.From+1 && s.Tokens[text.From].Kind != sqltext.String {
		for set > start && !s.Is(set, ";") {
			set--
		}
		if s.Is(set+1, "PREPARE", "EXECUTE") && s.Is(set-4, "SET") && strings.EqualFold(s.Text(sqltext.Span{From: set - 3, To: set - 2}), s.Text(text)) {
			text = sqltext.Span{From: set - 1, To: set}
		}
	}
	sql, constant := "", false
	if text.To == text.From+1 {
		sql, constant = s.StringAt(text.From)
	}
	if !constant {
		s.opaque = "SQL that it builds as it runs"
		return
	}
	inner, _ := readProgram(sqltext.ScanInMode(sql, mode), mode)
	s.accesses, s.calls, s.settings = append(s.accesses, inner.accesses...), append(s.calls, inner.calls...), append(s.settings, inner.settings...)
	s.opaque, s.lastID, s.ignores = cmp.Or(s.opaque, inner.opaque), cmp.Or(s.lastID, inner.lastID), s.ignores || inner.ignores
}
