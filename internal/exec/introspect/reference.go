package introspect

import (
	"strings"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// reference is a place where a query reads a view.
type reference struct {
	// Span is information_schema.name.
	sqltext.Span
	view
	aliased bool
	// schemas and tables are the values to which the query's WHERE limits the
	// view's columns, or nil. They only save work: the WHERE itself stays.
	schemas, tables []sqltext.Span
}

// findReferences also returns the edits that take information_schema from in
// front of the columns of such a view.
func findReferences(s *sqltext.Statement) (references []reference, qualifiers []sqltext.Edit) {
	for i := range s.Tokens {
		if !s.Is(i+1, ".") || !strings.EqualFold(s.Name(i), "information_schema") {
			continue
		}
		v, ok := views[strings.ToUpper(s.Name(i+2))]
		switch {
		case !ok:
		case s.Is(i+3, "."):
			qualifiers = append(qualifiers, sqltext.Remove(sqltext.Span{From: i, To: i + 2}))
		default:
			references = append(references, newReference(s, i, v))
		}
	}
	return references, qualifiers
}

func newReference(s *sqltext.Statement, at int, v view) reference {
	r := reference{Span: sqltext.Span{From: at, To: at + 3}, view: v}
	alias := max(s.Alias(r.To), r.To-1)
	r.aliased = alias >= r.To

	end := s.Until(r.To, "GROUP", "HAVING", "WINDOW", "ORDER", "LIMIT", "UNION", "EXCEPT", "INTERSECT", "FOR", "LOCK", "INTO")
	for _, condition := range s.Conjuncts(sqltext.Span{From: s.Until(r.To, "WHERE") + 1, To: end}) {
		column := condition.From
		if s.Is(column+1, ".") && s.Name(column) == s.Name(alias) {
			column += 2
		}
		values := constants(s, sqltext.Span{From: column + 1, To: condition.To})
		switch {
		case values == nil:
		case strings.EqualFold(s.Name(column), v.schema):
			r.schemas = values
		case strings.EqualFold(s.Name(column), v.table):
			r.tables = values
		}
	}
	return r
}

// constants reads "= value" or "IN (values)", or returns nil.
func constants(s *sqltext.Statement, span sqltext.Span) []sqltext.Span {
	var values []sqltext.Span
	switch {
	case span.To-span.From < 2:
	case s.Is(span.From, "="):
		values = []sqltext.Span{{From: span.From + 1, To: span.To}}
	case s.Is(span.From, "IN") && s.Is(span.From+1, "(") && s.Next(span.From+1) == span.To:
		values = s.Split(s.Inside(span.From+1), ",")
	}
	for _, value := range values {
		single := value.To-value.From == 1 && (s.Tokens[value.From].Kind == sqltext.String || s.Tokens[value.From].Kind == sqltext.Param)
		if !single && !isDatabase(s, value) {
			return nil
		}
	}
	return values
}

// isDatabase reports whether span is DATABASE() or (SELECT DATABASE()).
func isDatabase(s *sqltext.Statement, span sqltext.Span) bool {
	if span.To-span.From == 6 && s.Is(span.From, "(") && s.Is(span.From+1, "SELECT") {
		span = sqltext.Span{From: span.From + 2, To: span.To - 1}
	}
	return span.To-span.From == 3 && s.Is(span.From, "DATABASE", "SCHEMA") && s.Is(span.From+1, "(")
}

// mayName reports whether one of values may equal name. No values allow any.
func mayName(s *sqltext.Statement, call *exec.Call, values []sqltext.Span, name string) bool {
	for _, value := range values {
		text, known := constantText(s, call, value)
		// Collations may call more texts equal than Go does, but no more ASCII ones.
		if !known || !isPlain(text+name) || strings.EqualFold(text, name) {
			return true
		}
	}
	return values == nil
}

func constantText(s *sqltext.Statement, call *exec.Call, value sqltext.Span) (string, bool) {
	switch text := s.Text(value); {
	case isDatabase(s, value):
		return call.Names.Database, true
	case text != "?":
		return text[1:max(len(text)-1, 1)], true
	}
	switch arg := call.Args[s.ParamsBefore(value.From)].(type) {
	case string:
		return arg, true
	case []byte:
		return string(arg), true
	}
	return "", false
}

func isPlain(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`\'"`, r) })
}

// view is a table of information_schema whose rows belong to tables, or may be the driver's own.
type view struct {
	name string
	// schema and table are the columns that say to which table a row belongs.
	schema, table string
	// own is a column by whose name the driver's own rows are known, if table is not the only one.
	own string
	// physical says that the view only loses the driver's own rows. Its table may be a routine.
	physical bool
}

// views holds those that are rewritten, by name. The rest, such as InnoDB's
// own, describe one server as it is.
var views = func() map[string]view {
	all := map[string]view{}
	add := func(schema, table string, names ...string) {
		for _, name := range names {
			all[name] = view{name: name, schema: schema, table: table}
		}
	}
	add("TABLE_SCHEMA", "TABLE_NAME", "TABLES", "TABLES_EXTENSIONS", "COLUMNS", "COLUMNS_EXTENSIONS", "STATISTICS",
		"TABLE_CONSTRAINTS", "KEY_COLUMN_USAGE", "PARTITIONS", "ST_GEOMETRY_COLUMNS")
	add("CONSTRAINT_SCHEMA", "TABLE_NAME", "REFERENTIAL_CONSTRAINTS", "CHECK_CONSTRAINTS", "TABLE_CONSTRAINTS_EXTENSIONS")
	all["TRIGGERS"] = view{name: "TRIGGERS", schema: "EVENT_OBJECT_SCHEMA", table: "EVENT_OBJECT_TABLE", own: "TRIGGER_NAME"}
	for _, v := range [][3]string{
		{"VIEWS", "TABLE_SCHEMA", "TABLE_NAME"}, {"VIEW_TABLE_USAGE", "VIEW_SCHEMA", "VIEW_NAME"}, {"VIEW_ROUTINE_USAGE", "TABLE_SCHEMA", "TABLE_NAME"},
		{"ROUTINES", "ROUTINE_SCHEMA", "ROUTINE_NAME"}, {"PARAMETERS", "SPECIFIC_SCHEMA", "SPECIFIC_NAME"},
		{"TABLE_PRIVILEGES", "TABLE_SCHEMA", "TABLE_NAME"}, {"COLUMN_PRIVILEGES", "TABLE_SCHEMA", "TABLE_NAME"},
	} {
		all[v[0]] = view{name: v[0], schema: v[1], table: v[2], physical: true}
	}
	return all
}()

// hasTable reports whether the view has its table column on this kind of server.
func (v view) hasTable(mariaDB bool) bool { return mariaDB || v.name != "CHECK_CONSTRAINTS" }

// from returns a table expression that has the view's columns and v.table.
func (v view) from(mariaDB bool) string {
	if v.hasTable(mariaDB) {
		return "information_schema." + v.name
	}
	return "(SELECT c.*, t.TABLE_NAME FROM information_schema.CHECK_CONSTRAINTS c JOIN information_schema.TABLE_CONSTRAINTS t" +
		" ON t.CONSTRAINT_SCHEMA = c.CONSTRAINT_SCHEMA AND t.CONSTRAINT_NAME = c.CONSTRAINT_NAME AND t.CONSTRAINT_TYPE = 'CHECK') AS checks"
}
