package materialize

import (
	"context"
	"database/sql/driver"
	"fmt"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/scan"
)

// Count is a pagination library's SELECT COUNT(*) FROM (query) AS t. It keeps no row of the
// query, and where the shards can count them it reads none.
type Count struct {
	Header exec.Header
	Input  exec.Input
	// Counted says that Input gives the number of rows, not the rows. Limit is
	// then the query's own, if any, which is left to apply.
	Counted bool
	Limit   *sqlparser.Limit
}

// Run implements exec.Node.
func (c *Count) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	offset, limit, err := call.Limit(ctx, c.Limit)
	if err != nil {
		return exec.Result{}, err
	}
	var total uint64
	err = c.Input.Each(ctx, call, func(row []driver.Value) (err error) {
		if total++; c.Counted {
			total, err = scan.CountOf(row[0])
		}
		return err
	})
	if err != nil {
		return exec.Result{}, err
	}
	call.Cost.Technique = exec.FanOut
	return exec.Result{Rows: &exec.Buffer{Header: c.Header, Rows: [][]driver.Value{{int64(min(total-min(total, offset), limit))}}}}, nil
}

// Steps implements exec.Node.
func (c *Count) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	steps := []exec.Step{c.Input.Step(call)}
	offset, limit, err := call.Limit(ctx, c.Limit)
	if !c.Counted {
		steps = append(steps, exec.LocalStep("count", exec.FanOut, "count the rows as they pass"))
	} else if c.Limit != nil {
		steps = append(steps, exec.LocalStep("count", exec.FanOut, fmt.Sprintf("subtract %d, and give at most %d", offset, limit)))
	}
	return steps, err
}
