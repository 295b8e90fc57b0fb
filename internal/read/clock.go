package read

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/exec"
)

// clocked runs an operator with one reading of the clock, for all of its shards
// and rounds, as one server has for a statement.
type clocked struct{ exec.Node }

func (c clocked) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	defer call.Session.HoldClock()()
	return c.Node.Run(ctx, call)
}

// atOneTime returns operator, with a held clock if the query or a view in it reads that.
func (q *query) atOneTime(call *exec.Call, operator exec.Node) exec.Node {
	if !q.readsClock && !call.Permit.Effects().Clock {
		return operator
	}
	return clocked{operator}
}
