package program

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// reference is a table's name where the grammar wants one.
type reference struct {
	name
	alias   string
	at, end int
}

func (s *scanner) tableAt(i int) reference {
	r := reference{name: name{object: s.Name(i)}, at: i, end: i + 1}
	if s.Is(i+1, ".") && s.Name(i+2) != "" {
		r.name, r.end = name{r.object, s.Name(i + 2)}, i+3
	}
	s.taken[i], s.taken[r.end-1] = true, true
	if !s.Is(r.end, "WHERE", "SET", "ON", "USING", "JOIN", "INNER", "CROSS", "LEFT", "RIGHT", "NATURAL", "STRAIGHT_JOIN", "USE", "FORCE", "IGNORE") {
		r.alias = s.Name(s.skip(r.end, "AS")) // or another keyword, which nothing takes for one
	}
	return r
}

func (r reference) answersTo(qualifier string) bool {
	return strings.EqualFold(qualifier, r.object) || strings.EqualFold(qualifier, r.alias)
}

// add notes an access, and returns it until the next one. It returns a spare
// for a name that is no lasting table's.
func (s *scanner) add(r reference, c change) *access {
	shadowed := r.database == "" && slices.ContainsFunc(s.shadows, func(w shadow) bool { return w.name == r.object && w.From <= r.at && r.at < w.To })
	if r.object == "" || shadowed {
		return &access{}
	}
	s.accesses = append(s.accesses, access{name: r.name, change: c})
	return &s.accesses[len(s.accesses)-1]
}

// tableList reads joined tables, and returns them with the token that ends the list.
func (s *scanner) tableList(i int) (tables []reference, end int) {
	var open []int
	for wanted := true; i < len(s.Tokens) && !s.Is(i, ";"); {
		next := s.Next(i)
		switch {
		case wanted && s.Is(i, "(") && !s.Is(i+1, "SELECT", "WITH", "VALUES", "TABLE"):
			open, next = append(open, i), i+1
		case s.Is(i, ")") || s.endsTableList(i):
			if len(open) == 0 {
				return tables, i
			}
			open, next, wanted = open[:len(open)-1], max(s.Next(open[len(open)-1]), i+1), false
		case s.Is(i, ",", "JOIN", "STRAIGHT_JOIN") && !s.Is(i-1, "FOR"):
			wanted = true
		case !wanted, s.Is(i, "{", "."), s.Is(i, "OJ") && s.Is(i-1, "{"):
		case s.Is(i, "(", "DUAL"), s.Is(i, "LATERAL", "JSON_TABLE") && s.Is(i+1, "("):
			wanted = false
		default:
			r := s.tableAt(i)
			tables, next, wanted = append(tables, r), r.end, false
		}
		i = next
	}
	return tables, min(i, len(s.Tokens))
}

func (s *scanner) endsTableList(i int) bool {
	return s.Is(i, "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "SET", "INTO", "SELECT", "UPDATE") && !s.Is(i-1, "FOR", "CHARACTER") ||
		s.Is(i, "FOR") && s.Is(i+1, "UPDATE", "SHARE") || s.SetOperatorAt(i) || s.Is(i, "WINDOW") && s.Is(i+2, "AS")
}

func (s *scanner) query(i int, outermost bool) {
	from := s.until(i+1, "FROM", "SELECT")
	for s.Is(from, "FROM") && s.Is(from+1, "FIRST", "LAST") && s.Is(from+2, "OVER", "RESPECT", "IGNORE") {
		from = s.until(from+1, "FROM", "SELECT")
	}
	if !s.Is(from, "FROM") {
		return
	}
	tables, end := s.tableList(from + 1)
	for _, r := range tables {
		a := s.add(r, change{action: reads})
		a.outermost, a.ties = outermost, s.conditions(r, len(tables), end)
	}
}

// conditions returns the ties that a WHERE at a token gives one of so many tables.
func (s *scanner) conditions(r reference, tables, where int) (ties []tie) {
	if !s.Is(where, "WHERE") {
		return nil
	}
	span := sqltext.Span{From: where + 1, To: s.until(where, "GROUP", "HAVING", "ORDER", "LIMIT", "INTO", "FOR", "LOCK", "UNION", "SELECT")}
	if s.Find(span, "OR", "XOR", "|", "BETWEEN", "CASE", ":") < span.To {
		return nil
	}
	for _, condition := range s.Split(span, "AND") {
		sides := s.Split(condition, "=")
		for i := 0; len(sides) == 2 && i < 2; i++ {
			field, other := s.field(sides[i], "NEW", "OLD"), sides[1-i]
			column := s.field(other, cmp.Or(r.alias, r.object))
			if bare := s.Name(other.From); other.To == other.From+1 && tables == 1 && !containsName(s.locals, bare) {
				column = bare
			}
			if field != "" && column != "" {
				ties = append(ties, tie{column: column, field: field})
			}
		}
	}
	return ties
}

// assignment is [qualifier.]column = value.
type assignment struct {
	qualifier, column string
	value             sqltext.Span
}

// assignments reads the list after a keyword, less those that give a column its own value.
func (s *scanner) assignments(keyword int, ends ...string) (list []assignment, end int) {
	s.taken[keyword] = true
	end = s.until(keyword+1, ends...)
	for _, item := range s.Split(sqltext.Span{From: keyword + 1, To: end}, ",") {
		equals := s.Find(item, "=", ":")
		a := assignment{column: s.Name(equals - 1), value: sqltext.Span{From: s.skip(equals, ":") + 1, To: item.To}}
		if s.Is(equals-2, ".") {
			a.qualifier = s.Name(equals - 3)
		}
		if s.Text(sqltext.Span{From: item.From, To: equals}) != s.Text(a.value) || containsName(s.locals, a.column) {
			list = append(list, a)
		}
	}
	return list, end
}

func (s *scanner) insert(i int) {
	at := s.skip(i+1, "LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "INTO")
	if s.Is(at, "TABLE") { // of LOAD DATA
		return
	}
	r := s.tableAt(at)
	ties := s.values(r.end)
	s.add(r, change{action: inserts}).ties = ties
	if s.Is(i, "REPLACE") {
		s.add(r, change{action: deletes}).ties = ties
	}
	if update := s.until(r.end, "UPDATE"); s.Is(update, "UPDATE") {
		if s.Is(update-1, "FOR") {
			update = s.until(update+1, "UPDATE")
		}
		if s.Is(update-1, "KEY") {
			list, _ := s.assignments(update)
			s.add(r, change{updates, columnsOf(list)}).ties = ties
		}
	}
}

func columnsOf(list []assignment) []string {
	columns := []string{}
	for _, a := range list {
		columns = append(columns, a.column)
	}
	return columns
}

// values returns the ties of an INSERT of one row, from the token after its table.
func (s *scanner) values(i int) (ties []tie) {
	if s.Is(i, "PARTITION") && s.Is(i+1, "(") {
		i = s.Next(i + 1)
	}
	if s.Is(i, "SET") {
		list, _ := s.assignments(i, "ON")
		for _, a := range list {
			if field := s.field(a.value, "NEW", "OLD"); field != "" {
				ties = append(ties, tie{column: a.column, field: field})
			}
		}
		return ties
	}
	var columns []sqltext.Span
	if s.Is(i, "(") {
		columns, i = s.Split(s.Inside(i), ","), s.Next(i)
	}
	if !s.Is(i, "VALUES", "VALUE") || !s.Is(i+1, "(") || s.Is(s.Next(i+1), ",") {
		return nil
	}
	for position, value := range s.Split(s.Inside(i+1), ",") {
		if t := (tie{position: position, field: s.field(value, "NEW", "OLD")}); t.field != "" {
			if position < len(columns) {
				t.column = s.Name(columns[position].To - 1)
			}
			ties = append(ties, t)
		}
	}
	return ties
}

func (s *scanner) load(i int) {
	table := s.until(i, "TABLE")
	s.taken[table] = true
	r := s.tableAt(table + 1)
	s.add(r, change{action: inserts})
	if s.Is(table-2, "REPLACE") {
		s.add(r, change{action: deletes})
	}
}

func (s *scanner) update(i int) {
	tables, set := s.tableList(s.skip(i+1, "LOW_PRIORITY", "IGNORE"))
	list, where := s.assignments(set, "WHERE", "ORDER", "LIMIT")
	for _, r := range tables {
		own := slices.DeleteFunc(slices.Clone(list), func(a assignment) bool { return a.qualifier != "" && !r.answersTo(a.qualifier) })
		c := change{updates, columnsOf(own)}
		if len(own) == 0 && len(list) > 0 {
			c = change{action: reads}
		}
		s.add(r, c).ties = s.conditions(r, len(tables), where)
	}
}

func (s *scanner) delete(i int) {
	from := s.until(i, "FROM")
	first := s.skip(i+1, "LOW_PRIORITY", "IGNORE")
	if s.Is(first, "QUICK", "HISTORY") && !s.Is(first+1, ",", ".") {
		first = s.skip(first+1, "LOW_PRIORITY", "IGNORE")
	}
	targets := sqltext.Span{From: first, To: from}
	if using := s.until(from, "USING"); targets.Empty() && s.Is(using, "USING") {
		targets, from = sqltext.Span{From: from + 1, To: using}, using
	}
	tables, where := s.tableList(from + 1)
	if targets.Empty() {
		tables = tables[:min(1, len(tables))] // the rest are columns of RETURNING
	}
	for _, r := range tables {
		c := change{action: reads}
		for at := targets.From; at < targets.To; at++ {
			if name := s.Name(at); name != "" && r.answersTo(name) {
				c.action = deletes
			}
		}
		if targets.Empty() || len(tables) == 1 {
			c.action = deletes
		}
		s.add(r, c).ties = s.conditions(r, len(tables), where)
	}
}

// with notes the names of WITH queries, which hold from the end of each, or
// from its start if it is recursive.
func (s *scanner) with(i int) {
	end := s.until(i)
	for at := s.skip(i+1, "RECURSIVE"); s.Name(at) != ""; at++ {
		as := at + 1
		if s.Is(as, "(") {
			as = s.Next(as)
		}
		if !s.Is(as, "AS") || !s.Is(as+1, "(") {
			return
		}
		s.taken[at] = true
		w := shadow{s.Name(at), sqltext.Span{From: s.Next(as + 1), To: end}, false}
		if at = w.From; s.Is(i+1, "RECURSIVE") {
			w.From = as
		}
		if s.shadows = append(s.shadows, w); !s.Is(at, ",") {
			return
		}
	}
}

// definition notes the tables that DDL names, up to any query in it.
func (s *scanner) definition(i int) {
	end, first := s.until(i, "SELECT", "AS", "WITH", "DO"), s.until(i, "TABLE")
	temporary := s.Is(i+1, "TEMPORARY") || s.Is(i+3, "TEMPORARY")
	if temporary {
		s.state = "a temporary table"
	}
	for at := i; at < end; at = s.Next(at) {
		s.taken[at] = true
		switch {
		case s.Is(at, "("):
			for inside := at; inside < s.Tokens[at].Pair && !s.Is(inside, "SELECT", "WITH", "TABLE"); inside++ {
				s.taken[inside] = true // columns and indexes, which hold no stored function
			}
		case s.Is(at, "TABLE") && at > first && s.Is(i, "CREATE"):
			s.taken[at] = false // the query TABLE name
		case s.Is(at, "TABLE", "IF", "NOT", "EXISTS"):
		case s.Is(at-1, "TABLE", "TABLES", "TRUNCATE", "EXISTS", "TO", "REFERENCES"), s.Is(at-1, "ON") && s.Is(at-3, "INDEX"),
			s.Is(at-1, ",") && !s.Is(i, "ALTER", "CREATE"):
			if r := s.tableAt(at); !temporary {
				s.add(r, change{action: defines})
			} else if s.Is(i, "CREATE") {
				s.shadows = append(s.shadows, shadow{r.object, sqltext.Span{From: s.until(i), To: len(s.Tokens)}, true})
			} else {
				s.unshadow(r.object, i)
			}
		}
	}
}
