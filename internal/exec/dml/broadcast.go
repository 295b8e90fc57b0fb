package dml

import (
	"context"
	"slices"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// broadcast sends an UPDATE or DELETE to every copy of its tables. The first
// source comes first, so its locks put concurrent writers in one order.
type broadcast struct {
	*change
	tables []*target
}

func (c *change) chooseForCopies(s *scope.Scope, w *written) (exec.Node, error) {
	t := w.tables[slices.IndexFunc(w.tables, func(t *target) bool { return t.copied() })]
	if s.Unlisted != "" || slices.ContainsFunc(s.Tables, (*scope.Table).Sharded) {
		return nil, fault.Refuse("write to the broadcast table "+t.Name+" from a table that is not broadcast, since each source has other rows of that",
			"select the values first, and pass them as arguments")
	}
	limits := 0
	if c.limit != nil {
		if limits = 1; len(t.Def.Primary) == 0 {
			return nil, fault.Refuse("use LIMIT in a write to the broadcast table "+t.Name+", since each copy could pick other rows", "give the table a primary key that the account may read")
		}
	}
	return &broadcast{c, w.tables}, c.uses.checkOnCopies(t.Name, limits)
}

func (o *broadcast) targets(call *exec.Call) []exec.Target {
	t := o.tables[0]
	in := t.binding(call, 0)
	e := o.Whole(in)
	if o.limit != nil { // the primary key makes the order total
		var sql sqltext.Builder
		sql.Text(o.Lead()).Add(o.Render(o.start(), in)).Clause(" WHERE ", o.Render(o.clauses.Where, in))
		sql.Clause(" ORDER BY ", sqltext.Join(", ", o.Render(o.clauses.OrderBy, in), sqltext.Expr{SQL: columnList(t.primary)}))
		e = sql.Clause(" LIMIT ", o.Render(o.clauses.Limit, in)).Clause(" ", o.Render(o.Returning(), in)).Expr()
	}
	targets := make([]exec.Target, len(t.Shards))
	for shard := range targets {
		targets[shard] = t.target(call, shard, e)
	}
	return targets
}

func (o *broadcast) Steps(_ context.Context, call *exec.Call) ([]exec.Step, error) {
	return exec.Steps(o.verb(), exec.FanOut, o.targets(call)...), nil
}

func (o *broadcast) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	for _, t := range o.tables {
		t.touch(call)
	}
	return o.tables[0].atomically(ctx, call, func() (exec.Result, error) {
		freeze := o.uses.Clock != "" || slices.ContainsFunc(o.tables, o.storesTime)
		results, err := o.sender(call, freeze).inOrder(ctx, o.targets(call))
		if err != nil {
			return exec.Result{}, err
		}
		affected := make([]int64, len(results))
		for i := range results {
			affected[i] = results[i].Affected
		}
		err = sameOnCopies(call, o.tables[0].table, affected)
		for i := 0; i < len(o.tables) && err == nil && affected[0] > 0; i++ {
			err = o.raiseIDs(ctx, call, o.tables[i])
		}
		return forCaller(results[0]), err
	})
}
