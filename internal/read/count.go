package read

import (
	"context"
	"database/sql/driver"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/fetch"
	"github.com/shardmysql/shardmysql/internal/paging"
	"github.com/shardmysql/shardmysql/internal/run"
	"github.com/shardmysql/shardmysql/internal/scope"
	"github.com/shardmysql/shardmysql/internal/sqltext"
	"github.com/shardmysql/shardmysql/rewrite"
)

// count is a pager's SELECT COUNT(*). It adds up the shards' counts, and leaves
// them with the pager for the pages that follow.
type count struct {
	pager  *paging.Pager
	text   *sqltext.Select
	scope  *scope.Scope
	filter fetch.Filter
}

func newCount(pager *paging.Pager, q *sqltext.Select, s *scope.Scope) *count {
	return &count{pager: pager, text: q, scope: s, filter: fetch.NewFilter(q, s)}
}

// countsRows reports whether q selects nothing but the number of its rows.
func countsRows(q *sqltext.Select, s *scope.Scope) bool {
	if len(q.Items) != 1 || q.Node.GroupBy != nil || q.Node.Having != nil || len(q.Node.OrderBy) > 0 {
		return false
	}
	item, _ := q.Node.GetColumns()[0].(*sqlparser.AliasedExpr)
	if item == nil {
		return false
	}
	switch call := item.Expr.(type) {
	case *sqlparser.CountStar:
		return call.OverClause == nil
	case *sqlparser.Count:
		if call.Distinct || call.OverClause != nil || len(call.Args) != 1 {
			return false
		}
		_, literal := call.Args[0].(*sqlparser.Literal)
		return literal || s.Top.NeverNull(call.Args[0])
	}
	return false
}

func (c *count) fan(call *run.Call, places []scope.Place, highest bool) (run.Fan, error) {
	fan := run.Fan{Locking: !c.text.Lock.Empty()}
	for _, place := range places {
		edit := rewrite.Edit{Table: place.Physical}
		if highest {
			edit.Columns.SQL, _ = c.filter.Highest(place.Physical)
		}
		if c.text.Node.Limit != nil || c.scope.Settings.SelectLimit == 0 {
			edit.Limit.SQL = "1"
		}
		e, err := (*rewrite.Select)(c.text.Handle()).Rewrite(call.Args, edit)
		if err != nil {
			return run.Fan{}, err
		}
		fan.Targets = append(fan.Targets, place.Target(call, sqltext.Expr(e)))
	}
	return fan, nil
}

func (c *count) Run(ctx context.Context, call *run.Call, places []scope.Place) (run.Rows, error) {
	offset, limit, err := call.Limit(ctx, c.text.Node.Limit)
	if err != nil {
		return nil, err
	}
	if c.text.Node.Limit == nil && !call.Nested {
		limit = c.scope.Settings.SelectLimit
	}
	tally := c.pager.StartCounting(call, c.scope, &c.filter)
	fan, err := c.fan(call, places, tally != nil)
	if err != nil {
		return nil, err
	}
	result := &run.Buffer{}
	counts := make([]paging.ShardCount, len(places))
	err = call.Gather(ctx, fan, func(i int, rows run.Rows) error {
		if i == 0 {
			result.Header = rows.Columns()[:1]
		}
		return run.Each(rows, func(row []driver.Value) (err error) {
			if len(row) > 1 {
				raw, _ := row[1].([]byte)
				counts[i].Highest, counts[i].HasHighest = string(raw), true
			}
			counts[i].Shard = places[i].Shard
			counts[i].Rows, err = fetch.CountOf(row[0])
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

func (c *count) Explain(_ context.Context, call *run.Call, places []scope.Place) ([]run.Step, error) {
	fan, err := c.fan(call, places, c.pager.StartCounting(call, c.scope, &c.filter) != nil)
	return append(run.Steps("count", run.FanOut, fan.Targets...), run.LocalStep("merge", run.FanOut, "add the counts")), err
}
