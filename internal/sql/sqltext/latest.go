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
	for _, block := range All[*sqlparser.Select](s.AST) {
		from := sqlparser.TableExprs(block.From)
		var tables []string
		for _, item := range Own[*sqlparser.AliasedTableExpr](from) {
			if table, ok := item.Expr.(sqlparser.TableName); ok && table.Name.String() != "dual" {
				tables = append(tables, Quote(cmp.Or(item.As.String(), table.Name.String())))
			}
		}
		if len(tables) == 0 || block.Lock != sqlparser.NoLock {
			continue
		}
		span, lock := s.BlockSpan(block), "LOCK IN SHARE MODE"
		if Own[*sqlparser.JSONTableExpr](from) != nil && !mariaDB { // MySQL cannot lock a JSON_TABLE
			lock = "FOR SHARE OF " + strings.Join(tables, ", ")
		}
		if s.SetOperatorAt(span.To) || s.FollowsSetOperator(span.From) {
			edits, lock = append(edits, Insert(span.From, Plain("("))), lock+")"
		}
		edits = append(edits, Insert(span.To, Plain(lock)))
	}
	return s.Edited(in, edits...)
}

// Locks reports whether any block of the statement has a locking clause.
func (s *Statement) Locks() bool {
	for i := range s.Tokens {
		if s.LockAt(i) {
			return true
		}
	}
	return false
}
