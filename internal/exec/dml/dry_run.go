package dml

import (
	"context"
	"slices"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// A server judges a write by its plan: sql_safe_updates and max_join_size by how
// it finds rows, and MariaDB's strict mode by when it reads them. Where the driver
// sends other statements than the caller's, it first has the caller's judged, in
// a dry run that has the same plan and changes no row. Its own are then vetted.

// never is false, but no optimizer knows.
var never = sqltext.Expr{SQL: "RAND() < 0"}

// unguarded returns the call for statements that sql_safe_updates and max_join_size must let pass.
func unguarded(call *exec.Call) *exec.Call {
	own := *call
	own.Vetted = true
	return &own
}

// dryRun sends writes that change nothing, and so do not make their sources writers.
func dryRun(ctx context.Context, call *exec.Call, targets ...exec.Target) error {
	for _, target := range targets {
		if _, err := call.Ask(ctx, target, nil); err != nil {
			return err
		}
	}
	return nil
}

// guarded reports whether a source may reject the call's statement for its plan.
func guarded(ctx context.Context, call *exec.Call, source int) (bool, error) {
	if call.Vetted {
		return false, nil
	}
	settings, err := call.Session.Settings(ctx, source)
	return err == nil && settings.Guarded, err
}

// dryRunSQL returns the change in a form that evaluates nothing.
func (c *change) dryRunSQL(ctx context.Context, call *exec.Call, in sqltext.Binding) (sqltext.Expr, error) {
	where := c.Render(c.clauses.Where, in)
	if _, count, err := call.Limit(ctx, c.limit); err != nil || count != exec.NoLimit {
		return c.render(in, where).Wrap("", " LIMIT 0"), err
	}
	return c.render(in, never, enclosed(where)), nil
}

// dryRuns returns one for each place that may reject the change for its plan.
func (o *byPrimaryKey) dryRuns(ctx context.Context, call *exec.Call) (targets []exec.Target, err error) {
	for _, place := range o.places {
		on, err := guarded(ctx, call, place.Source)
		if on {
			var e sqltext.Expr
			e, err = o.dryRunSQL(ctx, call, call.Binding(place))
			targets = append(targets, call.Target(place, e))
		}
		if err != nil {
			return nil, err
		}
	}
	return targets, nil
}

// dryRuns is for a change whose tables do not lie together. Each source plans it over
// those shards that it has.
func (o materialized) dryRuns(ctx context.Context, call *exec.Call) (targets []exec.Target, err error) {
	_, reached, err := call.Settings(ctx)
	if err != nil {
		return nil, err
	}
	if on, err := guarded(ctx, call, reached); err != nil || !on {
		return nil, err
	}
	for source := range call.Layout.Sources {
		for _, in := range o.bindingsOn(call, source) {
			e, err := o.dryRunSQL(ctx, call, in)
			if err != nil {
				return nil, err
			}
			targets = append(targets, exec.Target{Source: source, Statement: call.Statement(e)})
		}
	}
	return targets, nil
}

// checkGuards returns the call for the rest of the change. The shards' rows can sway
// their plans. Where the verdicts differ, the statement that takes its place is judged instead.
func (o materialized) checkGuards(ctx context.Context, call *exec.Call) (*exec.Call, error) {
	targets, err := o.dryRuns(ctx, call)
	if err != nil {
		return nil, err
	}
	var accepted bool
	var rejection error
	for _, target := range targets {
		switch err := dryRun(ctx, call, target); errno.Of(err) {
		case errno.UpdateWithoutKeyInSafeMode, errno.TooBigSelect:
			rejection = err
		case 0:
			if err != nil {
				return nil, err
			}
			accepted = true
		case errno.LockDeadlock, errno.LockWaitTimeout:
			return nil, err
		} // any other error may be that of these shards' rows, or of a table that the source lacks
	}
	switch {
	case accepted && rejection == nil:
		return unguarded(call), nil
	case accepted || rejection == nil:
		return call, nil
	}
	return nil, rejection
}

// bindingsOn returns bindings that between them name each shard that a source has
// of the change's tables. There are none unless it has a shard of each.
func (c *change) bindingsOn(call *exec.Call, source int) (bindings []sqltext.Binding) {
	shards, most := map[string][]layout.Shard{}, 0
	for _, ref := range c.Refs {
		here := slices.DeleteFunc(slices.Clone(call.Layout.Table(ref.Table).Shards), func(s layout.Shard) bool { return s.Source != source })
		if len(here) == 0 {
			return nil
		}
		shards[ref.Table], most = here, max(most, len(here))
	}
	for n := range most {
		bindings = append(bindings, sqltext.Binding{Args: call.Args, Physical: func(logical string) string {
			if here := shards[logical]; len(here) > 0 {
				return here[n%len(here)].Table
			}
			return logical
		}})
	}
	return bindings
}

// strictError returns the error, if any, that one server makes of a warning that came
// from locking the rows.
func (o *byPrimaryKey) strictError(ctx context.Context, f inputReader, warning error) error {
	var bound sqltext.Expr
	if o.limit != nil {
		e := o.selection(f.call.Logical())
		text := sqltext.Scan(e.SQL, f.call.Names)
		if err := text.Parse(); err != nil {
			return err
		}
		cut, err := f.limitBound(ctx, text.Select(), e.Args, warning)
		if err != nil || cut.search == nil {
			return err // the write evaluates its own assignments
		}
		bound, warning = cut.bound, cut.search
		if bound.SQL == "" && !f.settings.MariaDB {
			return warning
		}
	}
	return dryRun(ctx, f.call, mapped(o.places, func(place scope.Place) exec.Target {
		in := f.call.Binding(place)
		e := o.render(in, bound, enclosed(o.Render(o.clauses.Where, in)), never)
		if o.limit != nil {
			e = e.Wrap("", " LIMIT 1")
		}
		return f.call.Target(place, e)
	})...)
}
