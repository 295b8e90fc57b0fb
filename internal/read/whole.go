package read

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/run"
	"github.com/shardmysql/shardmysql/internal/scope"
	"github.com/shardmysql/shardmysql/internal/sqltext"
)

// whole sends a statement as written, table names aside, to the one place that
// has its rows.
type whole struct {
	text  *sqltext.Statement
	place scope.Place
}

func (w whole) target(call *run.Call) run.Target {
	return w.place.Target(call, w.text.Whole(w.place.Binding(call)))
}

func (w whole) Run(ctx context.Context, call *run.Call) (run.Result, error) {
	return call.Send(ctx, w.target(call), false)
}

func (w whole) Explain(_ context.Context, call *run.Call) ([]run.Step, error) {
	return run.Steps("send", run.Direct, w.target(call)), nil
}
