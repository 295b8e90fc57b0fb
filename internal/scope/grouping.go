package scope

import (
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/sqltext"
)

// Distributes reports whether the rows of sel, whose block is b and local, are
// just those that the shards give for it together.
func (b *Block) Distributes(sel *sqlparser.Select) bool {
	return sel.Limit == nil && b.GroupsWithinShards(sel)
}

// GroupsWithinShards reports whether sel, whose block is b and local, never
// combines rows of different shards by grouping, DISTINCT or a window.
func (b *Block) GroupsWithinShards(sel *sqlparser.Select) bool {
	aggregate, window := sqltext.Aggregates(sel)
	var grouping []sqlparser.Expr
	if sel.GroupBy != nil {
		if sel.GroupBy.WithRollup {
			return false
		}
		for _, e := range sel.GroupBy.Exprs {
			grouping = append(grouping, b.groupedBy(sel, e))
		}
	}
	if window || (aggregate || len(grouping) > 0) && !b.Confined(grouping) || b.AggregatedInside(sel) {
		return false
	}
	if !sel.Distinct {
		return true
	}
	var selected []sqlparser.Expr
	for _, output := range b.Outputs(sel) {
		selected = append(selected, output.Expr)
	}
	return b.Confined(selected)
}

// AggregatedInside reports whether a subquery of sel holds an aggregate of only
// outer columns, as in (SELECT MAX(o.id)). SQL computes that in the outer block.
func (b *Block) AggregatedInside(sel *sqlparser.Select) bool {
	found := false
	sqltext.Walk(sel, func(node sqlparser.SQLNode) bool {
		inner, ok := node.(*sqlparser.Select)
		if !ok || inner == sel {
			return true
		}
		own := map[string]bool{}
		for _, from := range inner.From {
			sqltext.Walk(from, func(node sqlparser.SQLNode) bool {
				if t, ok := node.(*sqlparser.AliasedTableExpr); ok {
					own[t.TableNameString()] = true
				}
				return true
			})
		}
		sqltext.Walk(inner, func(node sqlparser.SQLNode) bool {
			if aggregate, ok := node.(sqlparser.AggrFunc); ok {
				found = found || b.owns(aggregate, own)
			}
			return true
		})
		return true
	})
	return found
}

// owns reports whether the columns in node all belong to b rather than to a
// subquery with the given tables.
func (b *Block) owns(node sqlparser.SQLNode, inner map[string]bool) bool {
	some, all := false, true
	sqltext.Walk(node, func(node sqlparser.SQLNode) bool {
		if column, ok := node.(*sqlparser.ColName); ok {
			qualifier := column.Qualifier.Name.String()
			outer := b.Resolve(column) != nil && (qualifier != "" && !inner[qualifier] || len(inner) == 0 || len(inner) == 1 && inner["dual"])
			some, all = some || outer, all && outer
		}
		return true
	})
	return some && all
}

// groupedBy returns what a term of GROUP BY stands for. A name means a column
// of FROM before it means an alias.
func (b *Block) groupedBy(sel *sqlparser.Select, term sqlparser.Expr) sqlparser.Expr {
	outputs := b.Outputs(sel)
	if position, ok := Position(term); ok && position <= len(outputs) {
		return outputs[position-1].Expr
	}
	if column, ok := term.(*sqlparser.ColName); ok && column.Qualifier.IsEmpty() {
		i := slices.IndexFunc(outputs, func(o Output) bool { return strings.EqualFold(o.Name, column.Name.String()) })
		opaque := slices.ContainsFunc(b.Items, func(it *Item) bool { return it.columns == nil })
		if i >= 0 && b.Resolve(column) == nil && !opaque {
			return outputs[i].Expr
		}
	}
	return term
}
