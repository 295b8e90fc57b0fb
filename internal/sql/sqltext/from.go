package sqltext

var joinWords = []string{"JOIN", "STRAIGHT_JOIN", "INNER", "CROSS", "NATURAL", "LEFT", "RIGHT"}

// JoinAt reports whether token i is a comma between tables, or a word of a join.
func (s *Statement) JoinAt(i int) bool {
	return s.Is(i, ",") || s.Is(i, joinWords...) && !s.Is(i-1, "FOR") && (!s.Is(i, "LEFT", "RIGHT") || !s.Is(i+1, "("))
}

// FromOf returns the FROM clause of the SELECT at token i, which need not have been parsed.
func (s *Statement) FromOf(i int) Span {
	from := s.Until(i+1, "FROM", "SELECT")
	for s.Is(from, "FROM") && s.Is(from+1, "FIRST", "LAST") && s.Is(from+2, "OVER", "RESPECT", "IGNORE") { // of NTH_VALUE
		from = s.Until(from+1, "FROM", "SELECT")
	}
	if !s.Is(from, "FROM") {
		return Span{}
	}
	return s.TableList(from + 1)
}

// TableList returns the joined tables that start at token i, up to the next clause.
func (s *Statement) TableList(i int) Span {
	end := i
	for end < len(s.Tokens) && !s.endsTableList(end) {
		end = s.Next(end)
	}
	return Span{i, end}
}

func (s *Statement) endsTableList(i int) bool {
	return s.Is(i, "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "SET", "INTO", "SELECT", "UPDATE") && !s.Is(i-1, "FOR", "CHARACTER") ||
		s.Is(i, ";", ")") || s.LockAt(i) || s.SetOperatorAt(i) || s.Is(i, "WINDOW") && s.Is(i+2, "AS") || s.Is(i, "ON") && s.Is(i+1, "DUPLICATE") && s.Is(i+2, "KEY")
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
		if s.Is(i, "(") && s.Next(i) == end && !s.QueryAt(i) { // else it is a derived table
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

// Alias returns the token of the alias that follows a table's name at token i, or -1.
func (s *Statement) Alias(i int) int {
	switch {
	case s.Is(i, "AS"):
		return i + 1
	case i >= len(s.Tokens), s.Tokens[i].Kind == Punct, s.SetOperatorAt(i), s.Is(i, joinWords...), s.Is(i, "WINDOW") && s.Is(i+2, "AS"),
		s.Is(i, "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "FOR", "LOCK", "INTO", "SET", "ON", "USING", "USE", "FORCE", "IGNORE"):
		return -1
	}
	return i
}
