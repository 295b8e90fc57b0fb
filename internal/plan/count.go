package plan

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/scan"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// count is a pager's SELECT COUNT(*) FROM (query) AS t. It holds no row of the
// query, and where the shards can count them it reads none.
type count struct {
	statement
	inner *scope.Block
}

// planCount returns nil unless the statement only counts the rows of its one part.
func planCount(st statement, parts []*scope.Block) exec.Node {
	q, inner := st.Select(), parts[0]
	if len(parts) > 1 || len(st.scope.Top.Items) != 1 || inner.Use.Item != st.scope.Top.Items[0] || inner.Use.United ||
		len(q.Items) != 1 || q.From.To != len(st.Tokens) || st.DropsClauses() || !st.Clauses(st.BlockSpan(inner.Node)).Lock.Empty() {
		return nil
	}
	item, ok := q.Node.GetColumns()[0].(*sqlparser.AliasedExpr)
	if !ok {
		return nil
	}
	switch call := item.Expr.(type) {
	case *sqlparser.CountStar:
		if call.OverClause == nil {
			return count{st, inner}
		}
	case *sqlparser.Count:
		if _, literal := call.Args[0].(*sqlparser.Literal); literal && len(call.Args) == 1 && !call.Distinct && call.OverClause == nil {
			return count{st, inner}
		}
	}
	return nil
}

// query returns what to run, and whether it gives the count rather than the rows.
func (c count) query(call *exec.Call) (query sqltext.Expr, counts bool, err error) {
	block := c.BlockSpan(c.inner.Node)
	with, err := c.with(call, block)
	tail := c.Tail(block)
	// An aggregate in ORDER BY alone makes one group of all rows.
	if aggregate, _ := sqltext.Aggregates(c.inner.Node.OrderBy); tail.Empty() || aggregate && c.inner.Node.GroupBy == nil || c.renamed() {
		return sqltext.Join(" ", with, c.Render(block, call.Logical())), false, err
	}
	query = c.Render(span(block.From, tail.From), call.Logical()).Wrap("SELECT COUNT(*) FROM (", ") AS _counted")
	return sqltext.Join(" ", with, query), true, err
}

// renamed reports whether a list of names stands for those of the query's
// columns, which may then come twice.
func (c count) renamed() bool {
	return !slices.EqualFunc(c.inner.Outputs(c.inner.Node), c.inner.Use.Item.Columns(), func(o scope.Output, name string) bool { return o.Name == name })
}

func (c count) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	header, err := c.header(ctx, call)
	if err != nil {
		return exec.Result{}, err
	}
	query, counts, err := c.query(call)
	if err != nil {
		return exec.Result{}, err
	}
	offset, limit := uint64(0), uint64(exec.NoLimit)
	if counts {
		if offset, limit, err = call.Limit(ctx, c.inner.Node.Limit); err != nil {
			return exec.Result{}, err
		}
	}
	result, err := call.Run(ctx, query)
	if err != nil {
		return exec.Result{}, ownMistake(err)
	}
	var total uint64
	err = exec.Each(result.Rows, func(row []driver.Value) (err error) {
		if total++; counts {
			total, err = scan.CountOf(row[0])
		}
		return err
	})
	if err != nil {
		return exec.Result{}, err
	}
	call.Cost.Technique = exec.FanOut
	return exec.Result{Rows: &exec.Buffer{Header: header, Rows: [][]driver.Value{{int64(min(total-min(total, offset), limit))}}}}, nil
}

func (c count) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	query, counts, err := c.query(call)
	if err != nil {
		return nil, err
	}
	steps, err := call.Explain(ctx, query)
	switch {
	case err != nil:
		return nil, err
	case !counts:
		return append(steps, exec.LocalStep("count", exec.FanOut, "count the rows as they pass")), nil
	case c.inner.Node.Limit == nil:
		return steps, nil
	}
	offset, limit, err := call.Limit(ctx, c.inner.Node.Limit)
	return append(steps, exec.LocalStep("count", exec.FanOut, fmt.Sprintf("subtract %d, and give at most %d", offset, limit))), err
}
