package dml

import (
	"cmp"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/conn/session"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// latest makes a query that feeds a write in the caller's transaction read the
// latest rows, as MySQL's does, and not those of the transaction's snapshot. A
// locking clause holds for its own block only, so each block gets one.
func latest(call *exec.Call, e sqltext.Expr, settings *session.Settings) sqltext.Expr {
	text := sqltext.Scan(e.SQL, call.Names)
	if text.Parse() != nil {
		return e // running it reports why
	}
	type insertion struct {
		offset int
		sql    string
	}
	var insertions []insertion
	sqltext.Walk(text.AST, func(node sqlparser.SQLNode) bool {
		block, ok := node.(*sqlparser.Select)
		if !ok || block.Lock != sqlparser.NoLock {
			return true
		}
		span := text.BlockSpan(block)
		tables, functions := tablesOf(block)
		if len(tables) == 0 {
			return true
		}
		end := insertion{text.Tokens[span.To-1].End, " LOCK IN SHARE MODE"}
		if functions && !settings.MariaDB { // MySQL cannot lock a JSON_TABLE
			end.sql = " FOR SHARE OF " + strings.Join(tables, ", ")
		}
		if text.SetOperatorAt(span.To) || text.FollowsSetOperator(span.From) {
			insertions, end.sql = append(insertions, insertion{text.Tokens[span.From].Start, "("}), end.sql+")"
		}
		insertions = append(insertions, end)
		return true
	})
	slices.SortFunc(insertions, func(a, b insertion) int { return a.offset - b.offset })
	var sql sqltext.Builder
	at := 0
	for _, in := range insertions {
		sql.Text(e.SQL[at:in.offset], in.sql)
		at = in.offset
	}
	return sqltext.Expr{SQL: sql.Text(e.SQL[at:]).Expr().SQL, Args: e.Args}
}

// tablesOf returns the quoted names of a block's own tables, and whether it has a table function too.
func tablesOf(block *sqlparser.Select) (names []string, functions bool) {
	sqltext.Walk(sqlparser.TableExprs(block.From), func(node sqlparser.SQLNode) bool {
		switch node := node.(type) {
		case *sqlparser.JSONTableExpr:
			functions = true
		case *sqlparser.AliasedTableExpr:
			if table, ok := node.Expr.(sqlparser.TableName); ok && table.Name.String() != "dual" {
				names = append(names, sqltext.Quote(cmp.Or(node.As.String(), table.Name.String())))
			}
		case *sqlparser.Subquery:
		default:
			return true
		}
		return false
	})
	return names, functions
}
