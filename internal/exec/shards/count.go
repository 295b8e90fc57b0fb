package shards

import (
	"context"
	"database/sql/driver"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/paging"
	"github.com/shardmysql/shardmysql/internal/exec/scan"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/rewrite"
)

// Count is a pagination library's SELECT COUNT(*). It adds up the shards' counts, and leaves
// them with the pager for the pages that follow.
type Count struct {
	pager  *paging.Pager
	text   *sqltext.Select
	scope  *scope.Scope
	filter scan.Filter
	unites bool
}

// NewCount returns the Count for a statement that selects nothing but the number of its rows.
func NewCount(pager *paging.Pager, q *sqltext.Select, s *scope.Scope) *Count {
	return &Count{pager: pager, text: q, scope: s, filter: scan.NewFilter(q, s), unites: exec.Unitable(q, s)}
}

func (c *Count) fan(call *exec.Call, places []scope.Place, highest bool) exec.Fan {
	target := func(place scope.Place, tag string) exec.Target {
		edit := rewrite.Edit{Table: place.Physical}
		if highest {
			edit.Columns.SQL, _ = c.filter.Highest(place.Physical)
		}
		edit.Columns = rewrite.Expr(sqltext.Join(", ", sqltext.Expr(edit.Columns), sqltext.Plain(tag)))
		if c.text.Node.Limit != nil || c.scope.Settings.SelectLimit == 0 {
			edit.Limit.SQL = "1"
		}
		// Rewrite fails only for a wrong number of arguments, which a call never has.
		e, _ := (*rewrite.Select)(c.text.Handle()).Rewrite(call.Args, edit)
		return call.Target(place, sqltext.Expr(e))
	}
	fan := exec.Fan{Locking: !c.text.Lock.Empty(), Alone: true}
	for _, place := range places {
		fan.Targets = append(fan.Targets, target(place, ""))
	}
	if !c.unites {
		return fan
	}
	fan.Unite = func(ctx context.Context) (*exec.Union, error) {
		shape, err := call.Shape(ctx, c.text, c.scope, places[0])
		if shape == nil {
			return nil, err
		}
		picks := []int{0}
		if _, has := c.filter.Highest(places[0].Physical); has && highest {
			picks = []int{0, 1}
		}
		return &exec.Union{Shape: shape, Width: len(picks), Branch: func(i int, tag string) (exec.Target, []int) { return target(places[i], tag), picks }}, nil
	}
	return fan
}

// Run implements Across.
func (c *Count) Run(ctx context.Context, call *exec.Call, places []scope.Place) (exec.Rows, error) {
	offset, limit, err := call.Limit(ctx, c.text.Node.Limit)
	if err != nil {
		return nil, err
	}
	if c.text.Node.Limit == nil && !call.Nested {
		limit = c.scope.Settings.SelectLimit
	}
	tally := c.pager.StartCounting(call, c.scope, &c.filter)
	fan := c.fan(call, places, tally != nil)
	result := &exec.Buffer{}
	counts := make([]paging.ShardCount, len(places))
	err = call.Gather(ctx, fan, func(i int, rows exec.Rows) error {
		if i == 0 {
			result.Header = rows.Columns()[:1]
		}
		return exec.Each(rows, func(row []driver.Value) (err error) {
			if len(row) > 1 {
				raw, _ := row[1].([]byte)
				counts[i].Highest, counts[i].HasHighest = string(raw), true
			}
			counts[i].Shard = places[i].Shard
			counts[i].Rows, err = scan.CountOf(row[0])
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	if tally != nil {
		tally.Finish(counts)
	}
	var total int64
	for _, shard := range counts {
		total += int64(shard.Rows)
	}
	if offset == 0 && limit > 0 {
		result.Rows = [][]driver.Value{{total}}
	}
	return result, nil
}

// Steps implements Across.
func (c *Count) Steps(_ context.Context, call *exec.Call, places []scope.Place) ([]exec.Step, error) {
	fan := c.fan(call, places, c.pager.StartCounting(call, c.scope, &c.filter) != nil)
	steps := append(call.LimitSteps(c.text.Node.Limit), exec.Steps("count", exec.FanOut, fan.Targets...)...)
	return append(steps, exec.LocalStep("merge", exec.FanOut, "add the counts")), nil
}
