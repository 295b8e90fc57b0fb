package sqltext

import "vitess.io/vitess/go/vt/sqlparser"

// Walk calls visit for node and, wherever visit returns true, its children.
func Walk(node sqlparser.SQLNode, visit func(sqlparser.SQLNode) bool) {
	// The visitor returns no error, so the walk does not either.
	_ = sqlparser.Walk(func(n sqlparser.SQLNode) (bool, error) { return visit(n), nil }, node)
}

// All returns the nodes of one type in a syntax tree, outer ones first.
func All[T sqlparser.SQLNode](root sqlparser.SQLNode) []T { return collect[T](root, true) }

// Own is All without what lies within another query block.
func Own[T sqlparser.SQLNode](root sqlparser.SQLNode) []T { return collect[T](root, false) }

func collect[T sqlparser.SQLNode](root sqlparser.SQLNode, nested bool) (found []T) {
	Walk(root, func(node sqlparser.SQLNode) bool {
		if match, ok := node.(T); ok {
			found = append(found, match)
		}
		switch node.(type) {
		case *sqlparser.Subquery, *sqlparser.DerivedTable, *sqlparser.With:
			return nested
		}
		return true
	})
	return found
}
