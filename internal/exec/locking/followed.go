package locking

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/dml"
	"github.com/shardmysql/shardmysql/internal/exec/shards"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Followed is a locking read of several shards. It gives a moving row once. Outside a
// transaction it has one of its own, so that the first shard's locks last until the last is read.
type Followed struct {
	shards.Across
	Text *sqltext.Statement
	// Follower is nil if no row can move.
	Follower *dml.Follower
	// Only is the statement with one more condition, which it takes as a fill.
	Only exec.Input
}

// Run implements shards.Across.
func (f *Followed) Run(ctx context.Context, call *exec.Call, places []scope.Place) (exec.Rows, error) {
	if !call.Session.InTransaction() {
		var kept exec.Result
		err := f.Follower.Repeatedly(ctx, call, places, func(found dml.Found) error {
			rows, err := f.read(ctx, call, places, found)
			if err == nil {
				kept, err = dml.Buffered(call, rows)
			}
			return err
		})
		return kept.Rows, err
	}
	found := dml.Found{Places: places}
	if f.Follower.Applies(places) {
		if err := f.Follower.Atomically(ctx, call, places, func(locked dml.Found) error { found = locked; return nil }); err != nil {
			return nil, err
		}
	}
	return f.read(ctx, call, places, found)
}

func (f *Followed) read(ctx context.Context, call *exec.Call, places []scope.Place, found dml.Found) (exec.Rows, error) {
	switch {
	case found.Only.SQL != "":
		result, err := f.Only.Run(ctx, call, sqltext.Fill{Expr: found.Only})
		return result.Rows, err
	case len(found.Places) == 1:
		home := found.Places[0]
		return call.Evaluate(ctx, call.Target(home, f.Text.Whole(call.Binding(home))), false)
	}
	return f.Across.Run(ctx, call, places)
}

// Steps implements shards.Across.
func (f *Followed) Steps(ctx context.Context, call *exec.Call, places []scope.Place) ([]exec.Step, error) {
	steps, err := f.Across.Steps(ctx, call, places)
	return append(f.Follower.Steps(call, places), steps...), err
}
