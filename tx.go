package shardmysql

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/engine"
)

// tx ends its transaction without the caller's context: database/sql rolls
// back when that is cancelled, and a commit must not be abandoned halfway.
type tx struct{ conn *engine.Conn }

func (t tx) Commit() error { return t.conn.Commit(context.Background()) }

func (t tx) Rollback() error { return t.conn.Rollback(context.Background()) }
