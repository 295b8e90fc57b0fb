// Package locking has the nodes for a transaction's locking reads that need more
// than being sent to their shards.
package locking

import (
	"context"
	"database/sql/driver"
	"strings"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// peek runs a query outside the call's transaction, so that it sees the latest
// rows, as a locking read does, and does not start the transaction's snapshot.
func peek(ctx context.Context, call *exec.Call, query exec.Input, visit func(row []driver.Value) error, fills ...driver.Value) error {
	outside := *call
	outside.Session, outside.Writes = call.Session.Aside(), call.Ledger.NewWrites()
	defer outside.Session.Close()
	return query.Each(ctx, &outside, visit, fills...)
}

// someKeys fills a list in EXPLAIN SHARDS, which shown then gives a name.
var someKeys = sqltext.Fill{Expr: sqltext.Plain("0 /* keys */")}

func shown(step exec.Step, name string) exec.Step {
	step.Shown = strings.NewReplacer(someKeys.SQL, name)
	return step
}
