package dml

import (
	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// nodesIn returns the nodes of one type in a syntax tree.
func nodesIn[T sqlparser.SQLNode](root sqlparser.SQLNode, withinSubqueries bool) (found []T) {
	sqltext.Walk(root, func(node sqlparser.SQLNode) bool {
		if match, ok := node.(T); ok {
			found = append(found, match)
		}
		_, subquery := node.(*sqlparser.Subquery)
		return withinSubqueries || !subquery
	})
	return found
}

func hasSubquery(node sqlparser.SQLNode) bool {
	return nodesIn[*sqlparser.Subquery](node, false) != nil
}

// readsRow reports whether node names a column outside its subqueries.
func readsRow(node sqlparser.SQLNode) bool {
	return nodesIn[*sqlparser.ColName](node, false) != nil || nodesIn[*sqlparser.Default](node, false) != nil
}
