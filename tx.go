package shardmysql

import "context"

// tx ends its transaction without the caller's context: database/sql rolls
// back when that is cancelled, and a commit must not be abandoned halfway.
type tx struct {
	conn *conn
	// ctx is BeginTx's, for the tracer alone.
	ctx context.Context
}

func (t tx) Commit() error { return t.end("COMMIT", t.conn.engine.Commit) }

func (t tx) Rollback() error { return t.end("ROLLBACK", t.conn.engine.Rollback) }

func (t tx) end(sql string, end func(context.Context) error) error {
	_, trace := startTrace(t.ctx, t.conn.connector.tracer, TraceStart{SQL: sql})
	err := end(context.Background())
	trace.end(Cost{}, err)
	return err
}
