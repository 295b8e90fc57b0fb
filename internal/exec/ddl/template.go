package ddl

import (
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// template is a statement with gaps for the names that differ between shards.
type template struct {
	text *sqltext.Statement
	gaps []gap
}

type gap struct {
	sqltext.Span
	// fill returns the SQL for a shard, or "" to keep the caller's.
	fill func(site) string
}

// site is the shard that a statement is written for.
type site struct {
	layout.Shard
	number  int
	names   *schema.Names
	mariaDB bool
	// own and face are how this shard, and the one that SHOW answers from, are
	// defined before the statement. Either is nil if it is missing or was not read.
	own, face *schema.Creation
}

func (t *template) add(span sqltext.Span, fill func(site) string) {
	// Gaps can overlap only in text that the server will reject.
	if !slices.ContainsFunc(t.gaps, func(g gap) bool { return g.From < span.To && span.From < g.To }) {
		t.gaps = append(t.gaps, gap{span, fill})
	}
}

// addName makes a gap of the identifier at token i.
func (t *template) addName(i int, physical func(at site, name string) string) {
	name := t.text.Name(i)
	if name == "" {
		return
	}
	t.add(sqltext.Span{From: i, To: i + 1}, func(at site) string {
		if mapped := physical(at, name); mapped != name {
			return sqltext.Quote(mapped)
		}
		return ""
	})
}

// addSubject makes a gap of the name of the table that the statement defines.
func (t *template) addSubject(name tableName) {
	if name.logical {
		t.add(name.Span, func(at site) string { return sqltext.Quote(at.Table) })
	}
}

func (t *template) render(at site) string {
	var edits []sqltext.Edit
	for _, g := range t.gaps {
		if filled := g.fill(at); filled != "" {
			edits = append(edits, sqltext.Replace(g.Span, sqltext.Plain(filled)))
		}
	}
	return edited(t.text, edits...)
}

// edited returns the text of s with edits made, which must leave its placeholders alone.
func edited(s *sqltext.Statement, edits ...sqltext.Edit) string {
	return s.Edited(sqltext.Binding{Args: sqltext.Slots(s.Params)}, edits...).SQL
}

// newForeignKey names a foreign key that the statement creates.
func newForeignKey(at site, name string) string { return at.names.Constraint(at.Shard, name) }

// newCheck names a check. MariaDB needs such a name to be unique in its table only.
func newCheck(at site, name string) string {
	if at.mariaDB {
		return name
	}
	return at.names.Constraint(at.Shard, name)
}

// newForeignIndex names the index in FOREIGN KEY name (...), after which MariaDB
// names the constraint too.
func newForeignIndex(at site, name string) string {
	if at.mariaDB {
		return at.names.Constraint(at.Shard, name)
	}
	return name
}

// oldConstraint finds a constraint by the name that the table shows. The shards
// of an adopted table may each have named it in their own way, so the last
// resort is the one that says the same.
func oldConstraint(at site, name string) string {
	mapped := at.names.Constraint(at.Shard, name)
	if at.own == nil || at.face == nil {
		return mapped
	}
	shown := slices.IndexFunc(at.face.Constraints, func(c schema.Constraint) bool {
		return strings.EqualFold(c.Name, name) || strings.EqualFold(at.names.LogicalConstraint(at.face.Source, c.Name), name)
	})
	if shown >= 0 {
		alike := ""
		for _, c := range at.own.Constraints {
			if c.Body == at.face.Constraints[shown].Body && (alike == "" || strings.EqualFold(c.Name, mapped) || strings.EqualFold(c.Name, name)) {
				alike = c.Name
			}
		}
		if alike != "" {
			return alike
		}
	}
	if slices.ContainsFunc(at.own.Constraints, func(c schema.Constraint) bool { return strings.EqualFold(c.Name, mapped) }) {
		return mapped
	}
	return name
}

// oldIndex finds an index, which the server may have named after a foreign key.
func oldIndex(at site, name string) string {
	if at.own == nil {
		return name
	}
	if mapped := at.names.Constraint(at.Shard, name); !sqltext.ContainsName(at.own.Indexes, name) && sqltext.ContainsName(at.own.Indexes, mapped) {
		return mapped
	}
	return name
}
