package dml

import (
	"context"
	"slices"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/meta/changes"
)

// scatter sends an UPDATE or DELETE as written to each place that can hold its rows.
type scatter struct {
	*change
	written *written
	// places is in the order of the sources.
	places []scope.Place
}

func (o *scatter) targets(call *exec.Call) []exec.Target {
	targets := make([]exec.Target, len(o.places))
	for i, place := range o.places {
		targets[i] = call.Target(place, o.Whole(call.Binding(place)))
		if len(o.places) > 1 {
			targets[i].RowNumber = unnumbered
		}
	}
	return targets
}

func (o *scatter) Steps(_ context.Context, call *exec.Call) ([]exec.Step, error) {
	targets := o.targets(call)
	return exec.Steps(o.verb(), technique(targets), targets...), nil
}

func (c *change) verb() string {
	if c.assignments == nil {
		return "delete"
	}
	return "update"
}

func (o *scatter) Run(ctx context.Context, call *exec.Call) (result exec.Result, err error) {
	tables := o.written.tables
	for _, t := range tables {
		t.touch(call)
	}
	if o.written.unlisted {
		call.Journal.Touch(nil)
	}
	delta := changes.Delta{}
	work := func() (total exec.Result, err error) {
		freeze := len(o.places) > 1 && (o.uses.Clock != "" || slices.ContainsFunc(tables, o.storesTime))
		results, err := o.sender(call, freeze).inOrder(ctx, o.targets(call))
		if err != nil {
			return exec.Result{}, err
		}
		for i, part := range results {
			total = joined(total, part)
			if o.assignments == nil && part.Affected > 0 {
				delta[o.places[i].Shard] = -part.Affected
			}
		}
		if len(results) > 1 {
			total.Server = nil
		}
		for i := 0; i < len(tables) && err == nil && total.Affected > 0; i++ {
			err = o.raiseIDs(ctx, call, tables[i])
		}
		return total, err
	}
	if len(o.places) == 1 && !slices.ContainsFunc(tables, func(t *target) bool { return t.id != nil && t.changes(t.id.Name) }) {
		call.Cost.Technique = exec.Direct
		result, err = work()
	} else {
		result, err = tables[0].atomically(ctx, call, work)
	}
	if err == nil && o.written.single && len(o.Refs) == 1 && len(tables) == 1 {
		tables[0].count(call, delta)
	}
	return forCaller(result), err
}

// storesTime reports whether the change can store the time in t without naming it.
func (c *change) storesTime(t *target) bool {
	return t.Def.Triggers || c.assignments != nil && t.readsClock
}
