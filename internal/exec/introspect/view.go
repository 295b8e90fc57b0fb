package introspect

// view is a table of information_schema whose rows belong to tables.
type view struct {
	name string
	// schema and table are the columns that say to which table a row belongs.
	schema, table string
}

// views holds those that are rewritten, by name. The rest, such as InnoDB's
// own, describe one server as it is.
var views = func() map[string]view {
	all := map[string]view{}
	add := func(schema, table string, names ...string) {
		for _, name := range names {
			all[name] = view{name, schema, table}
		}
	}
	add("TABLE_SCHEMA", "TABLE_NAME", "TABLES", "TABLES_EXTENSIONS", "COLUMNS", "COLUMNS_EXTENSIONS", "STATISTICS",
		"TABLE_CONSTRAINTS", "KEY_COLUMN_USAGE", "PARTITIONS", "ST_GEOMETRY_COLUMNS")
	add("CONSTRAINT_SCHEMA", "TABLE_NAME", "REFERENTIAL_CONSTRAINTS", "CHECK_CONSTRAINTS", "TABLE_CONSTRAINTS_EXTENSIONS")
	add("EVENT_OBJECT_SCHEMA", "EVENT_OBJECT_TABLE", "TRIGGERS")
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
