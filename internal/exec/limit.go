package exec

import (
	"context"
	"database/sql/driver"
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

// LimitSteps returns the rounds that Limit takes.
func (c *Call) LimitSteps(limit *sqlparser.Limit) (steps []Step) {
	if limit == nil {
		return nil
	}
	for _, e := range []sqlparser.Expr{limit.Offset, limit.Rowcount} {
		if _, ok := c.wholeNumber(e); e != nil && !ok {
			steps = append(steps, Steps("check", Direct, c.limitCheck(e))...)
		}
	}
	return steps
}

// wholeNumber returns the value of e, if it is an integer that is zero or more.
func (c *Call) wholeNumber(e sqlparser.Expr) (uint64, bool) {
	if literal, ok := e.(*sqlparser.Literal); ok && literal.Type == sqlparser.IntVal {
		n, err := strconv.ParseUint(literal.Val, 10, 64)
		return n, err == nil
	}
	if n, ok := value.ArgOf(e, c.Args).(int64); ok {
		return uint64(n), n >= 0
	}
	n, ok := value.ArgOf(e, c.Args).(uint64)
	return n, ok
}

// limitCheck returns a statement that fails if a server takes no such LIMIT as e.
func (c *Call) limitCheck(e sqlparser.Expr) Target {
	probe := sqltext.Plain("SELECT 1 LIMIT " + sqlparser.String(e))
	if _, ok := e.(*sqlparser.Argument); ok {
		probe = sqltext.Expr{SQL: "SELECT 1 LIMIT ?", Args: []driver.Value{value.ArgOf(e, c.Args)}}
	}
	return Target{Statement: c.Statement(probe)}
}

func (c *Call) limitValue(ctx context.Context, e sqlparser.Expr) (n uint64, err error) {
	if n, ok := c.wholeNumber(e); ok {
		return n, nil
	}
	check := c.limitCheck(e)
	if _, check.Source, err = c.Settings(ctx); err != nil {
		return 0, err
	}
	if _, err := c.Ask(ctx, check, nil); err != nil {
		return 0, err
	}
	if n, err = strconv.ParseUint(value.FromArg(value.ArgOf(e, c.Args)).String(), 10, 64); err != nil {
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
