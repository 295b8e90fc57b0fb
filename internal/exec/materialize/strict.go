package materialize

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Judge applies strict mode to the parts of a write.
type Judge interface {
	// Watch calls read, once or twice, which returns how many rows the query gave.
	// Failure is the error, if any, of its warnings if the write evaluates it.
	Watch(ctx context.Context, call *exec.Call, query sqltext.Expr, read func(*exec.Call) (int, error)) (failure, err error)
	// Steps returns the rounds that Watch adds.
	Steps() []exec.Step
}

// failures holds those of a write's parts. One server meets such a failure only
// if it evaluates the subquery, and not at every stage of its plan. So the fill
// gives a warning of its own, and a shard decides.
type failures []error

// noRows is a query that no optimizer finds to be empty, and so skips the warning.
const noRows = "SELECT c0 FROM JSON_TABLE('[]', '$[*]' COLUMNS (c0 BIGINT PATH '$')) AS _none"

func failureMark(n int) string { return fmt.Sprintf("shardmysql subquery %d.", n) }

// mark returns the fill of a part, which is a query if failure is not nil.
func (f *failures) mark(fill sqltext.Fill, failure error) sqltext.Fill {
	if failure == nil {
		return fill
	}
	*f = append(*f, failure)
	// No optimizer evaluates a JSON_TABLE ahead.
	return sqltext.Fill{Expr: fill.Wrap(`SELECT _rows.* FROM JSON_TABLE('["`+failureMark(len(*f))+`"]', '$[*]' COLUMNS (mark VARCHAR(64) PATH '$')) AS _warned `+
		"STRAIGHT_JOIN (", ") AS _rows WHERE CAST(mark AS SIGNED) = 0")}
}

// behind returns the failure that an error of the write stands for, or nil.
func (f failures) behind(err error) error {
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok && errno.Is(err, errno.TruncatedWrongValue) {
		for i, failure := range f {
			if strings.Contains(server.Message, failureMark(i+1)) {
				return failure
			}
		}
	}
	return nil
}
