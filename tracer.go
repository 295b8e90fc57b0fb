package shardmysql

import (
	"context"
	"database/sql/driver"
	"time"
)

// Tracer is told of every statement that the program runs, and of the end of
// every transaction, as COMMIT or ROLLBACK. It must be safe for concurrent use,
// and must not use the sql.DB that it traces. Packages slogtracer and oteltracer
// have one each.
type Tracer interface {
	// Start is called before anything is sent. The statement runs with the
	// context that it returns, which must be ctx or derive from it.
	Start(ctx context.Context, start TraceStart) context.Context
	// End is called once for each Start, with the context that Start returned:
	// when the statement fails or completes, or when its rows are closed.
	End(ctx context.Context, end TraceEnd)
}

// TraceStart describes a statement as the program gave it. Fields may be added.
type TraceStart struct {
	SQL string
	// Args must not be modified, or kept after End.
	Args []driver.NamedValue
}

// TraceEnd describes a statement that is over. Fields may be added.
type TraceEnd struct {
	TraceStart
	// Duration includes the time that the program took to read the rows.
	Duration time.Duration
	// Cost is zero for the end of a transaction.
	Cost Cost
	Err  error
}

// trace is a statement between a tracer's Start and End. A nil one does nothing.
type trace struct {
	tracer  Tracer
	ctx     context.Context
	start   TraceStart
	started time.Time
}

func startTrace(ctx context.Context, tracer Tracer, start TraceStart) (context.Context, *trace) {
	if tracer == nil {
		return ctx, nil
	}
	ctx = tracer.Start(ctx, start)
	return ctx, &trace{tracer: tracer, ctx: ctx, start: start, started: time.Now()}
}

func (t *trace) end(cost Cost, err error) {
	if t != nil {
		t.tracer.End(t.ctx, TraceEnd{TraceStart: t.start, Duration: time.Since(t.started), Cost: cost, Err: err})
	}
}
