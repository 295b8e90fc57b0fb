package dml

import (
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// sequenceCells returns the defaults that come from MariaDB's sequences, which
// the first source computes for all shards. They are in the order in which a
// server would, since two columns can share a sequence.
func (b *batch) sequenceCells() (cells []pending, err error) {
	t := b.table
	if !t.settings.MariaDB || !t.BeyondFirstSource() {
		return nil, nil
	}
	var defaults []pending
	for i := range t.Def.Columns {
		if column := &t.Def.Columns[i]; scope.UsesSequence(column) {
			defaults = append(defaults, pending{column: column})
		}
	}
	if defaults == nil {
		return nil, nil
	}
	if err := t.CheckDefaults(b.node); err != nil {
		return nil, err
	}
	for i := range b.rows {
		for n := range defaults {
			d := &defaults[n]
			if d.row = &b.rows[i]; !b.cell(d.row, d.column).isDefault() {
				continue
			}
			if d.sql.SQL == "" {
				if d.sql.SQL, err = b.sequenceDefault(d.column); err != nil {
					return nil, err
				}
			}
			cells = append(cells, *d)
		}
	}
	return cells, nil
}

// sequenceDefault returns a default as SQL for the first source. A shard's
// definition names the sequence in its own database.
func (b *batch) sequenceDefault(column *schema.Column) (string, error) {
	s := sqltext.Scan(*column.Default, sqltext.Names{})
	var sql, rest strings.Builder
	at, known := 0, true
	for _, use := range s.Sequences(s.All()) {
		name := use.Sequence
		if name.To-name.From > 1 && slices.ContainsFunc(b.call.Layout.Sources, func(source layout.Source) bool { return source.Config.DBName == s.Name(name.From) }) {
			name.From += 2
		}
		if known = use.Function == "NEXTVAL"; !known {
			break
		}
		before := s.SQL[at:s.Tokens[use.From].Start]
		sql.WriteString(before + "NEXTVAL(" + s.Text(name) + ")")
		rest.WriteString(before + "0")
		at = s.Tokens[use.To-1].End
	}
	others := sqltext.Scan(rest.String()+s.SQL[at:], sqltext.Names{})
	if node, err := others.ParseExpr(others.All()); !known || err != nil || readsRow(node) || !isASCII(others.SQL) {
		return "", fault.Refuse("compute the default of "+b.table.Name+"."+column.Name+" from the first source's sequence", "give the column a value")
	}
	return sql.String() + s.SQL[at:], nil
}
