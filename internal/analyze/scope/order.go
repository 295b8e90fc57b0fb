package scope

import (
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// passesOrderOut reports whether the ORDER BY of query, the derived table it, can
// show in the result of the block that reads it. First is the query's first block.
//
// A derived table that a server cannot merge into that block, it stores in order.
// Of one that it merges, MariaDB drops the ORDER BY. MySQL moves it to the block,
// if that reads nothing else and neither groups nor sorts.
func (a *analyzer) passesOrderOut(it *Item, query sqlparser.TableStatement, first *Block) bool {
	if len(query.GetOrderBy()) == 0 || first.Parent == nil || first.Parent.Node == nil {
		return false
	}
	user := first.Parent.Node
	aggregate, window := sqltext.Aggregates(user)
	if sel, ok := query.(*sqlparser.Select); !ok || !KeepsRows(sel) || sel.Limit != nil {
		return window || listsRows(user) || len(user.OrderBy) == 0 && (!aggregate || user.GroupBy != nil)
	}
	if a.scope.Settings.MariaDB || aggregate || user.GroupBy != nil || user.Distinct || len(user.OrderBy) > 0 || !oneTable(user.From) {
		return false
	}
	if window { // it is sorted after the windows, and a materialized table would be before
		a.refuse("take the order of the derived table "+it.Name+" to a query with a window function across shards", "move its ORDER BY to the outer query")
	}
	return true
}

// listsRows reports whether sel has an aggregate that lists rows as they come.
func listsRows(sel *sqlparser.Select) bool {
	return sqltext.Own[*sqlparser.JSONArrayAgg](sel) != nil || sqltext.Own[*sqlparser.JSONObjectAgg](sel) != nil ||
		slices.ContainsFunc(sqltext.Own[*sqlparser.GroupConcatExpr](sel), func(e *sqlparser.GroupConcatExpr) bool { return len(e.OrderBy) == 0 })
}

func oneTable(from []sqlparser.TableExpr) bool {
	if len(from) != 1 {
		return false
	}
	if parenthesized, ok := from[0].(*sqlparser.ParenTableExpr); ok {
		return oneTable(parenthesized.Exprs)
	}
	_, ok := from[0].(*sqlparser.AliasedTableExpr)
	return ok
}
