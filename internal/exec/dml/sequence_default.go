package dml

import (
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// usesFirstSequence reports whether a column's default comes from one of MariaDB's
// sequences, which the first source computes for all shards.
func (t *table) usesFirstSequence(column *schema.Column) bool {
	return t.settings.MariaDB && t.BeyondFirstSource() && scope.UsesSequence(column)
}

// sequenceCells returns those defaults of the rows. They are in the order in which a
// server would compute them, since two columns can share a sequence.
func (o *insert) sequenceCells(l *layout.Layout, rows [][]cell) (cells []pending, err error) {
	t := o.table
	for n := range t.Def.Columns {
		column := &t.Def.Columns[n]
		if !t.usesFirstSequence(column) {
			continue
		}
		sql, refusal := t.sequenceDefault(l, column)
		if err := t.CheckDefaults(o.node); err != nil {
			return nil, err
		}
		for i, row := range rows {
			if !cellOf(row, slices.Index(o.named, column)).isDefault() {
				continue
			}
			if refusal != nil {
				return nil, refusal
			}
			cells = append(cells, pending{i, column, sqltext.Expr{SQL: sql}})
		}
	}
	slices.SortStableFunc(cells, func(a, b pending) int { return a.row - b.row })
	return cells, nil
}

// sequenceDefault returns a default as SQL for the first source. A shard's
// definition names the sequence in its own database.
func (t *table) sequenceDefault(l *layout.Layout, column *schema.Column) (string, error) {
	s := sqltext.Scan(*column.Default, sqltext.Names{})
	var sql, rest strings.Builder
	at, known := 0, true
	for _, use := range s.Sequences(s.All()) {
		name := use.Sequence
		if name.To-name.From > 1 && slices.ContainsFunc(l.Sources, func(source layout.Source) bool { return source.Config.DBName == s.Name(name.From) }) {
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
	if node, err := others.ParseExpr(others.All()); !known || err != nil || readsRow(node) || !value.IsASCII(others.SQL) {
		return "", fault.Refuse("compute the default of "+t.Name+"."+column.Name+" from the first source's sequence", "give the column a value")
	}
	return sql.String() + s.SQL[at:], nil
}
