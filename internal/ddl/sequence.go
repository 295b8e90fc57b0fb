package ddl

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/run"
)

// restartSequence makes a table's ids follow its shards' counters, which DDL has just reset or set.
func restartSequence(ctx context.Context, call *run.Call, t *layout.Table) error {
	return call.Sequences.Restart(ctx, call.Session, t)
}
