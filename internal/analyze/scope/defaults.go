package scope

import (
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// UsesSequence reports whether a column's default comes from one of MariaDB's
// sequences. Each source has its own, and the first source's is the one that counts.
func UsesSequence(column *schema.Column) bool {
	if column == nil || !column.DefaultIsExpression || column.Default == nil {
		return false
	}
	s := sqltext.Scan(column.DefaultSQL(), sqltext.Names{})
	return len(s.Sequences(s.All())) > 0
}

// BeyondFirstSource reports whether another source has a shard of the table.
func (t *Table) BeyondFirstSource() bool {
	return slices.ContainsFunc(t.Shards, func(shard layout.Shard) bool { return shard.Source != 0 })
}

// CheckDefaults refuses a DEFAULT in node that would use a shard's own sequence.
func (t *Table) CheckDefaults(node sqlparser.SQLNode) (err error) {
	if !t.BeyondFirstSource() {
		return nil
	}
	sqltext.Walk(node, func(node sqlparser.SQLNode) bool {
		name := ""
		switch node := node.(type) {
		case *sqlparser.Default:
			name = node.ColName
		case *sqlparser.UpdateExpr:
			if d, ok := node.Expr.(*sqlparser.Default); ok && d.ColName == "" {
				name = node.Name.Name.String()
			}
		}
		if name != "" && UsesSequence(t.Def.Column(name)) {
			err = fault.Refuse("use the default of "+t.Name+"."+name+" here, since each source would take it from a sequence of its own",
				"select the sequence's value by itself, and pass it as an argument")
		}
		return err == nil
	})
	return err
}
