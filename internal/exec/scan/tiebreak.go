package scan

import (
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
)

// has reports whether a column is already a sort key.
func (q *Query) has(item *scope.Item, column string) bool {
	return item != nil && slices.ContainsFunc(q.terms, func(t term) bool { return t.item == item && strings.EqualFold(t.column, column) })
}

// breakTies makes the order total, where it can, by appending each table's
// primary key. That takes the last key's direction, so that an index serves.
func (b *orderBuilder) breakTies() {
	desc := len(b.terms) > 0 && b.terms[len(b.terms)-1].desc
	add := func(item *scope.Item, columns []string) {
		for _, column := range columns {
			if !b.has(item, column) {
				t := columnTerm(item, column)
				t.desc = desc
				b.terms = append(b.terms, t)
			}
		}
	}
	b.Bounded = true
	var fixed []*scope.Item // items whose row the sort keys so far decide
	for _, item := range b.Scope.Top.Items {
		if item.Table == nil {
			b.Bounded = false
			add(item, item.KeyColumns())
			continue
		}
		def := item.Table.Def
		identity := identityOf(def)
		switch {
		case b.Scope.Top.Determines(fixed, item):
		case len(identity) > 0:
			add(item, identity)
		case b.Select.Node.Limit != nil:
			// Rows that are equal in every column can stand for each other.
			b.Bounded = false
			for i := range def.Columns {
				if c := &def.Columns[i]; c.Operand().Sortable() && c.Length < 256 {
					add(item, []string{c.Name})
				}
			}
		default:
			b.Bounded = false
		}
		fixed = append(fixed, item)
	}
	var columns []sqlparser.Expr
	for _, t := range b.terms {
		if t.item != nil {
			columns = append(columns, sqlparser.NewColNameWithQualifier(t.column, sqlparser.NewTableName(t.item.Name)))
		}
	}
	b.shardTies = !b.Scope.Top.Confined(columns)
}

// identityOf returns the columns that tell a shard's rows apart, or nil.
func identityOf(def *schema.Table) []string {
	for _, index := range def.Indexes {
		var columns []string
		for _, part := range index.Parts {
			if c := def.Column(part.Column); c != nil && !c.Nullable {
				columns = append(columns, c.Name)
			}
		}
		if index.Unique && len(columns) == len(index.Parts) {
			return columns
		}
	}
	return nil
}
