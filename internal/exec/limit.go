package exec

import (
	"context"
	"database/sql/driver"
	"fmt"
	"math"
	"strconv"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// NoLimit is the count of a statement that has no LIMIT.
const NoLimit = math.MaxUint64

// Limit returns the values of a LIMIT clause of the call's statement, which
// may be nil. It asks a server only about an argument that is not a whole
// number, to fail as that server would.
func (c *Call) Limit(ctx context.Context, limit *sqlparser.Limit) (offset, count uint64, err error) {
	if limit == nil {
		return 0, NoLimit, nil
	}
	if limit.Offset != nil {
		if offset, err = c.limitValue(ctx, limit.Offset); err != nil {
			return 0, 0, err
		}
	}
	count, err = c.limitValue(ctx, limit.Rowcount)
	return offset, count, err
}

func (c *Call) limitValue(ctx context.Context, e sqlparser.Expr) (uint64, error) {
	probe, text := sqltext.Expr{SQL: "SELECT 1 LIMIT ?"}, ""
	switch e := e.(type) {
	case *sqlparser.Argument:
		given := value.ArgOf(e, c.Args)
		switch arg := given.(type) {
		case uint64:
			return arg, nil
		case int64:
			if arg >= 0 {
				return uint64(arg), nil
			}
		case []byte:
			text = string(arg)
		default:
			text = fmt.Sprint(arg)
		}
		probe.Args = []driver.Value{given}
	default:
		text = sqlparser.String(e)
		if n, err := strconv.ParseUint(text, 10, 64); err == nil {
			return n, nil
		}
		probe.SQL = "SELECT 1 LIMIT " + text
	}
	_, source, err := c.Settings(ctx)
	if err != nil {
		return 0, err
	}
	rows, err := c.Query(ctx, Target{Source: source, Statement: c.Statement(probe)}, false)
	if err == nil {
		err = Drain(rows)
	}
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fault.Refuse("use a LIMIT that is not a whole number across shards", "pass an integer that is zero or more")
	}
	return n, nil
}

// Sum adds two row counts, of which either may be NoLimit.
func Sum(a, b uint64) uint64 {
	if a > NoLimit-b {
		return NoLimit
	}
	return a + b
}
