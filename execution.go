package shardmysql

import (
	"context"
	"fmt"

	"github.com/shardmysql/shardmysql/internal/engine"
	"github.com/shardmysql/shardmysql/internal/options"
	"github.com/shardmysql/shardmysql/internal/run"
)

// execution follows one statement from its start until its rows are closed.
type execution struct {
	running  bool
	cost     run.Cost
	returned int64
	meter    *costMeter
}

// begin puts into request what the context asks for.
func (e *execution) begin(ctx context.Context, request *engine.Request) error {
	e.running = true
	e.meter, _ = ctx.Value(costKey{}).(*costMeter)
	request.Cost = &e.cost
	if cursor, ok := ctx.Value(cursorKey{}).(*Cursor); ok {
		request.Cursor = &cursor.state
	}
	switch mode, _ := ctx.Value(pagingKey{}).(Paging); mode {
	case "", PagingRecent, PagingExact, PagingPlain:
		request.Paging = options.Paging(mode)
		return nil
	default:
		return fmt.Errorf("shardmysql: WithPaging: unknown mode %q: use recent, exact or plain", mode)
	}
}

// end reports the statement, once.
func (e *execution) end(error) {
	if !e.running {
		return
	}
	e.running = false
	if e.meter != nil {
		e.meter.add(Cost{
			Technique: string(e.cost.Technique), Rounds: int(e.cost.Rounds.Load()), Statements: int(e.cost.Statements.Load()),
			RowsMoved: e.cost.RowsMoved.Load(), RowsReturned: e.returned,
		})
	}
}
