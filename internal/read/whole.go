package read

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// whole sends a statement as written, table names aside, to the one place that
// has its rows.
type whole struct {
	text  *sqltext.Statement
	place scope.Place
}

func (w whole) target(call *exec.Call) exec.Target {
	return call.Target(w.place, w.text.Whole(call.Binding(w.place)))
}

func (w whole) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	return call.Send(ctx, w.target(call), false)
}

func (w whole) Steps(_ context.Context, call *exec.Call) ([]exec.Step, error) {
	return exec.Steps("send", exec.Direct, w.target(call)), nil
}
