package program

import (
	"slices"

	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// name is a table, view or routine as SQL names it. The database may be empty.
type name struct{ database, object string }

func (n name) in(database string) name {
	if n.database == "" {
		n.database = database
	}
	return n
}

func (n name) quoted() string { return sqltext.Quote(n.database) + "." + sqltext.Quote(n.object) }

// action is what is done to a table. The writes are spelt as a trigger's events are.
type action string

const (
	reads   action = "SELECT"
	inserts action = "INSERT"
	updates action = "UPDATE"
	deletes action = "DELETE"
	defines action = "DDL"
)

// change is an action with, for an update, the columns that it assigns. Nil stands for any.
type change struct {
	action  action
	columns []string
}

func (c change) assigns(column string) bool {
	return c.action == updates && (c.columns == nil || sqltext.ContainsName(c.columns, column))
}

// misses reports whether an update assigns only the columns of tables that are joined to def.
func (c change) misses(def *schema.Table) bool {
	return len(c.columns) > 0 && !slices.ContainsFunc(c.columns, func(column string) bool { return def.Column(column) != nil })
}

// withGenerated adds the generated columns that follow those which an update assigns.
func (c change) withGenerated(def *schema.Table) change {
	for _, column := range def.Columns { // each can name only earlier ones
		if !column.Generated || len(c.columns) == 0 {
			continue
		}
		s := sqltext.Scan(column.Expression, sqltext.Names{})
		if slices.ContainsFunc(c.columns, func(assigned string) bool { return assigned != "" && s.Mentions(assigned, s.All()) }) {
			c.columns = append(slices.Clip(c.columns), column.Name)
		}
	}
	return c
}

// access is one use of a table or view.
type access struct {
	name
	change
	// outermost says that it is in no subquery, so that a write to a view reaches it.
	outermost bool
	// ties are the conditions or values that bind its rows to a trigger's row.
	ties []tie
}

// tie says that a column equals NEW.field or OLD.field. An INSERT without a
// column list gives the position instead.
type tie struct {
	column   string
	position int
	field    string
}

// call is a use of a routine, or of a function that may be one.
type call struct {
	name
	kind kind
	// fields has, for each argument, the column if it is just NEW.column.
	fields []string
}

func (c call) isProcedure() bool { return c.kind == procedureKind }

// body is what a piece of SQL does, whichever of its branches run.
type body struct {
	accesses []access
	calls    []call
	// outputs marks a routine's OUT and INOUT parameters.
	outputs []bool
	// assigned are the columns of NEW that it sets, and seen those that it reads.
	assigned, seen []string
	// settings are the session's system variables that it sets.
	settings []string
	// ignores says that it has a write with IGNORE.
	ignores bool

	// The rest name the first construct of their kind, or are empty.
	opaque   string // hides what else it does
	variable string // a user variable
	state    string // stays on the connection
	lastID   string // reads the caller's LAST_INSERT_ID()
	local    string // differs between sources
	unstable string // can differ between two runs on equal rows
	clock    string // reads the time
}

// scanner reads a body from tokens, since the parser takes no compound statement.
// It errs towards finding too much: a name that stands for nothing costs a lookup.
type scanner struct {
	*sqltext.Statement
	body
	// taken marks the tokens that an earlier keyword has explained.
	taken  map[int]bool
	locals []string
	// shadows are the names of WITH queries and temporary tables, and where they hold.
	shadows []shadow
}

type shadow struct {
	name string
	sqltext.Span
	temporary bool
}

// unshadow ends a temporary table at the token that drops it.
func (s *scanner) unshadow(table string, drop int) {
	for i, w := range s.shadows {
		if w.temporary && w.name == table {
			s.shadows[i].To = min(w.To, drop)
		}
	}
}

func newScanner(s *sqltext.Statement) *scanner { return &scanner{Statement: s, taken: map[int]bool{}} }

// scan finds the tables and calls from a token on.
func (s *scanner) scan(from int) {
	depth := 0
	for i := from; i < len(s.Tokens); i++ {
		switch kind := s.Tokens[i].Kind; {
		case kind == sqltext.Punct && s.Is(i, "("):
			depth++
		case kind == sqltext.Punct && s.Is(i, ")"):
			depth--
		case kind != sqltext.Word && kind != sqltext.Quoted, s.taken[i]:
		case !s.keyword(i, depth == 0) && s.Is(i+1, "("):
			s.function(i)
		}
	}
}

// keyword reads the clause that starts at a token, and reports whether one does.
func (s *scanner) keyword(i int, outermost bool) bool {
	switch {
	case s.Is(i, "SELECT"):
		s.query(i, outermost)
	case s.Is(i, "INSERT", "REPLACE") && !s.Is(i+1, "(") && !s.Is(i-1, "OR"):
		s.insert(i)
	case s.Is(i, "UPDATE") && !s.Is(i-1, "KEY", "ON") && (!s.Is(i-1, "FOR") || s.Is(s.Until(i, "SET"), "SET")): // or SET STATEMENT ... FOR
		s.update(i)
	case s.Is(i, "DELETE") && !s.Is(i-1, "ON"):
		s.delete(i)
	case s.Is(i, "LOAD") && s.Is(i+1, "DATA", "XML"):
		s.load(i)
	case s.Is(i, "IGNORE") && !s.Is(i+1, "INDEX", "KEY", "NULLS"):
		s.ignores = true
	case s.Is(i, "TABLE"):
		s.add(s.tableAt(i+1), change{action: reads})
	case s.Is(i, "WITH"):
		s.with(i)
	case s.Is(i, "CREATE", "ALTER", "DROP", "RENAME"), s.truncatesAt(i),
		s.Is(i, "ANALYZE", "OPTIMIZE", "REPAIR") && s.Is(i+1, "TABLE", "LOCAL", "NO_WRITE_TO_BINLOG"):
		s.definition(i)
	case s.Is(i, "CALL"):
		procedure := s.tableAt(i + 1)
		s.calls = append(s.calls, call{procedure.name, procedureKind, s.fieldsOf(procedure.end)})
	default:
		return false
	}
	return true
}

// truncatesAt tells the statement from a function or a column, since the word is not reserved.
func (s *scanner) truncatesAt(i int) bool {
	if !s.Is(i, "TRUNCATE") || s.Name(i+1) == "" {
		return false
	}
	end := s.Skip(i+1, "TABLE") + 1
	if s.Is(end, ".") {
		end += 2
	}
	return end >= len(s.Tokens) || s.Is(end, ";", "WAIT", "NOWAIT")
}

func (s *scanner) function(i int) {
	n := name{object: s.Name(i)}
	switch {
	case s.Is(i-1, "."):
		n.database = s.Name(i - 2)
	case s.Tokens[i].Kind == sqltext.Word && sqltext.Native(n.object), s.Is(i-1, "AS", ")"):
		return
	}
	c := call{n, functionKind, s.fieldsOf(i + 1)}
	if c.fields != nil || !slices.ContainsFunc(s.calls, func(known call) bool { return known.name == n && known.kind == functionKind }) {
		s.calls = append(s.calls, c)
	}
}

func (s *scanner) fieldsOf(open int) (fields []string) {
	if !s.Is(open, "(") {
		return nil
	}
	for position, argument := range s.Split(s.Inside(open), ",") {
		if field := s.field(argument, "NEW"); field != "" {
			fields = append(append(fields, make([]string, position-len(fields))...), field)
		}
	}
	return fields
}

// field returns the column if span is just row.column, for one of the rows.
func (s *scanner) field(span sqltext.Span, rows ...string) string {
	if span.To == span.From+3 && s.Is(span.From+1, ".") && sqltext.ContainsName(rows, s.Name(span.From)) {
		return s.Name(span.From + 2)
	}
	return ""
}
