package dml

import (
	"cmp"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// scanDefault returns the tokens of a column's default, or none if it is a constant.
func scanDefault(column *schema.Column) *sqltext.Statement {
	return sqltext.Scan(column.DefaultSQL(), sqltext.Names{})
}

func defaultTraits(column *schema.Column) sqltext.Traits {
	s := scanDefault(column)
	return s.Traits(s.All())
}

// localDefaults returns the columns with a default such as DATABASE() or USER(),
// which each source would answer for itself. The first source's answer counts.
func localDefaults(t *scope.Table) (columns []*schema.Column) {
	for i := range t.Def.Columns {
		column := &t.Def.Columns[i]
		if column.DefaultIsExpression && t.BeyondFirstSource() && defaultTraits(column).Connection != "" && !scope.UsesSequence(column) {
			columns = append(columns, column)
		}
	}
	return columns
}

// differsBySource reports whether the column has a local default, and the sources'
// DSNs do not agree on what that asks for.
func (t *table) differsBySource(l *layout.Layout, column *schema.Column) bool {
	if !slices.Contains(t.local, column) {
		return false
	}
	s, first := scanDefault(column), l.Sources[0].Config
	return slices.ContainsFunc(t.Shards, func(shard layout.Shard) bool {
		config := l.Sources[shard.Source].Config
		for i := range s.Tokens {
			switch {
			case s.Traits(sqltext.Span{From: i, To: i + 1}).Connection == "":
			case s.Is(i, "DATABASE", "SCHEMA") && config.DBName == first.DBName:
			case s.Is(i, "USER", "CURRENT_USER", "SESSION_USER", "SYSTEM_USER") && config.User == first.User:
			default:
				return true
			}
		}
		return false
	})
}

// pendingDefault returns the SQL of a column's default, if it must be computed first.
func (t *table) pendingDefault(l *layout.Layout, column *schema.Column, decides bool) (string, error) {
	if !column.DefaultIsExpression || column.Default == nil {
		return "", nil
	}
	s := scanDefault(column)
	needed := decides || t.hasCopies() && s.Traits(s.All()).Random != "" || t.differsBySource(l, column)
	// Equal DSNs can still give USER() another host, so it is computed first wherever that is possible.
	if !needed && (t.Def.NonTransactional || !slices.Contains(t.local, column)) {
		return "", nil
	}
	if standsAlone(s) && !strings.Contains(s.SQL, `\`) {
		return s.SQL, nil
	} else if !needed {
		return "", nil
	}
	return "", fault.Refuse("compute the default of "+t.Name+"."+column.Name+" before the row is written", "give the column a value")
}

// checkAssignedDefaults refuses to assign a default that each source or copy computes anew.
func (t *table) checkAssignedDefaults(l *layout.Layout, assignment *sqlparser.UpdateExpr) error {
	for _, d := range sqltext.All[*sqlparser.Default](assignment.Expr) {
		switch column := t.Def.Column(cmp.Or(d.ColName, assignment.Name.Name.String())); {
		case column == nil:
		case t.hasCopies() && defaultTraits(column).Random != "":
			return refuseOnCopies(t.Name, "the default of "+column.Name)
		case t.differsBySource(l, column):
			return fault.Refuse("assign the default of "+t.Name+"."+column.Name+", since it differs between sources",
				"select its value by itself, and pass it as an argument")
		}
	}
	return nil
}

// sequenceDefault returns a default that uses MariaDB's sequences as SQL for the first source,
// which computes it for all shards. A shard's definition names a sequence in its own database.
func (t *table) sequenceDefault(l *layout.Layout, column *schema.Column) (string, error) {
	s, known := sqltext.Scan(*column.Default, sqltext.Names{}), true
	var calls, zeros []sqltext.Edit
	for _, use := range s.Sequences(s.All()) {
		name := use.Sequence
		if name.To-name.From > 1 && slices.ContainsFunc(l.Sources, func(source layout.Source) bool { return source.Config.DBName == s.Name(name.From) }) {
			name.From += 2
		}
		calls = append(calls, sqltext.Replace(use.Span, sqltext.Plain("NEXTVAL("+s.Text(name)+")")))
		zeros = append(zeros, sqltext.Replace(use.Span, sqltext.Plain("0")))
		known = known && use.Function == "NEXTVAL"
	}
	if !known || !standsAlone(sqltext.Scan(s.Splice(s.All(), sqltext.Binding{}, zeros...).SQL, sqltext.Names{})) {
		return "", fault.Refuse("compute the default of "+t.Name+"."+column.Name+" from the first source's sequence", "give the column a value")
	}
	return s.Splice(s.All(), sqltext.Binding{}, calls...).SQL, nil
}

// standsAlone reports whether a SELECT can compute a default: it reads no column, and
// has no text that the schema shows in another form than a server reads.
func standsAlone(s *sqltext.Statement) bool {
	node, err := s.ParseExpr(s.All())
	return err == nil && !readsRow(node) && value.IsASCII(s.SQL)
}
