package sqltext

import (
	"cmp"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"
)

// Latest renders a parsed query so that it reads the latest rows, as one that
// feeds a write does, and not those of the transaction's snapshot. A locking
// clause holds for its own block only, so each block gets one.
func (s *Statement) Latest(in Binding, mariaDB bool) Expr {
	var edits []Edit
	Walk(s.AST, func(node sqlparser.SQLNode) bool {
		block, ok := node.(*sqlparser.Select)
		if !ok || block.Lock != sqlparser.NoLock {
			return true
		}
		tables, functions := tablesOf(block)
		if len(tables) == 0 {
			return true
		}
		span, lock := s.BlockSpan(block), "LOCK IN SHARE MODE"
		if functions && !mariaDB { // MySQL cannot lock a JSON_TABLE
			lock = "FOR SHARE OF " + strings.Join(tables, ", ")
		}
		if s.SetOperatorAt(span.To) || s.FollowsSetOperator(span.From) {
			edits, lock = append(edits, Insert(span.From, Plain("("))), lock+")"
		}
		edits = append(edits, Insert(span.To, Plain(lock)))
		return true
	})
	return s.Edited(in, edits...)
}

// tablesOf returns the quoted names of a block's own tables, and whether it has a table function too.
func tablesOf(block *sqlparser.Select) (names []string, functions bool) {
	Walk(sqlparser.TableExprs(block.From), func(node sqlparser.SQLNode) bool {
		switch node := node.(type) {
		case *sqlparser.JSONTableExpr:
			functions = true
		case *sqlparser.AliasedTableExpr:
			if table, ok := node.Expr.(sqlparser.TableName); ok && table.Name.String() != "dual" {
				names = append(names, Quote(cmp.Or(node.As.String(), table.Name.String())))
			}
		case *sqlparser.Subquery:
		default:
			return true
		}
		return false
	})
	return names, functions
}
