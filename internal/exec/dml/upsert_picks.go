package dml

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
)

// checkUpsertSubqueries refuses an upsert whose rows could get other values from one subquery on their sources' copies.
func (b *batch) checkUpsertSubqueries(ctx context.Context) error {
	if !b.table.Sharded() || len(b.rows) == 1 && b.source.Empty() || b.onDuplicate.Empty() || !readsTables(b.node.OnDup) {
		return nil
	}
	return scope.CheckUpsert(b.call.Definitions(ctx), b.Statement, b.node)
}
