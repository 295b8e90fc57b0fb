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
	needed := decides || t.copied() && s.Traits(s.All()).Random != "" || t.differsBySource(l, column)
	// Equal DSNs can still give USER() another host, so it is computed first wherever that is possible.
	if !needed && (t.Def.NonTransactional || !slices.Contains(t.local, column)) {
		return "", nil
	}
	// The schema does not show other text in the form that a server reads.
	if node, err := s.ParseExpr(s.All()); err == nil && !readsRow(node) && value.IsASCII(s.SQL) && !strings.Contains(s.SQL, `\`) {
		return s.SQL, nil
	} else if !needed {
		return "", nil
	}
	return "", fault.Refuse("compute the default of "+t.Name+"."+column.Name+" before the row is written", "give the column a value")
}

// checkAssignedDefaults refuses to assign a default that each source or copy computes anew.
func (t *table) checkAssignedDefaults(l *layout.Layout, assignment *sqlparser.UpdateExpr) (err error) {
	if !t.copied() && t.local == nil {
		return nil
	}
	sqltext.Walk(assignment.Expr, func(node sqlparser.SQLNode) bool {
		if d, ok := node.(*sqlparser.Default); ok {
			switch column := t.Def.Column(cmp.Or(d.ColName, assignment.Name.Name.String())); {
			case column == nil:
			case t.copied() && defaultTraits(column).Random != "":
				err = refuseOnCopies(t.Name, "the default of "+column.Name)
			case t.differsBySource(l, column):
				err = fault.Refuse("assign the default of "+t.Name+"."+column.Name+", since it differs between sources",
					"select its value by itself, and pass it as an argument")
			}
		}
		return err == nil
	})
	return err
}
