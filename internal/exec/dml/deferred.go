package dml

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// standIn is the rows that take a subquery's place, in parentheses.
type standIn struct {
	rows sqltext.Expr
	// failure is what strict mode makes of the subquery's warnings, if anything.
	failure error
}

// deferred holds the failures of a write's subqueries. One server meets such a
// failure only if it evaluates the subquery, and not at every stage of its plan.
// So the stand-in gives a warning of its own, and a shard decides.
type deferred []error

// noRows is a stand-in that no optimizer finds to be empty, and so skips the warning.
const noRows = "(SELECT c0 FROM JSON_TABLE('[]', '$[*]' COLUMNS (c0 BIGINT PATH '$')) AS _none)"

func deferredMark(n int) string { return fmt.Sprintf("shardmysql subquery %d.", n) }

// add returns the SQL of a stand-in.
func (d *deferred) add(s standIn) sqltext.Expr {
	if s.failure == nil {
		return s.rows
	}
	*d = append(*d, s.failure)
	// No optimizer evaluates a JSON_TABLE ahead.
	return s.rows.Wrap(`(SELECT _rows.* FROM JSON_TABLE('["`+deferredMark(len(*d))+`"]', '$[*]' COLUMNS (mark VARCHAR(64) PATH '$')) AS _warned `+
		"STRAIGHT_JOIN ", " AS _rows WHERE CAST(mark AS SIGNED) = 0)")
}

// behind returns the failure that an error of the write stands for, or else that error.
func (d deferred) behind(err error) error {
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok && errno.Is(err, errno.TruncatedWrongValue) {
		for i, failure := range d {
			if strings.Contains(server.Message, deferredMark(i+1)) {
				return failure
			}
		}
	}
	return err
}
