package locking

import (
	"context"
	"database/sql/driver"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Queue takes the next rows of a queue: LIMIT n FOR UPDATE SKIP LOCKED.
// Sent to every shard, that would lock n rows on each, and other workers would
// pass over rows that nobody took. So it looks for candidates without a lock,
// and locks them by key until it has n.
type Queue struct {
	Limit *sqlparser.Limit
	// Look and Lock take a list of keys and a number of rows, and give a key last
	// in each row. Look leaves the keys out and locks nothing. Lock keeps to them.
	Look, Lock exec.Input
	// Read is the statement on a list of keys. Rest also takes every row that is
	// not in a second list.
	Read, Rest exec.Input
}

// Run implements exec.Node.
func (q *Queue) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	offset, count, err := call.Limit(ctx, q.Limit)
	if err != nil {
		return exec.Result{}, err
	}
	var tried, locked []driver.Value
	into := func(keys *[]driver.Value) func([]driver.Value) error {
		return func(row []driver.Value) error {
			*keys = append(*keys, exec.Keep(row[len(row)-1:])...)
			return nil
		}
	}
	for want := exec.Sum(offset, count); uint64(len(locked)) < want; {
		missing := want - uint64(len(locked))
		var candidates []driver.Value
		if len(tried) < sqltext.MaxListed && missing <= sqltext.MaxListed {
			if err := peek(ctx, call, q.Look, into(&candidates), sqltext.FillList(tried), missing); err != nil && !errno.Is(err, errno.LockWaitTimeout) {
				return exec.Result{}, err
			}
		}
		if len(candidates) == 0 {
			// What is left, if anything, is locked by the statement itself.
			return q.Rest.Run(ctx, call, sqltext.FillList(locked), sqltext.FillList(tried))
		}
		if err := q.Lock.Each(ctx, call, into(&locked), sqltext.FillList(candidates), missing); err != nil {
			return exec.Result{}, err
		}
		tried = append(tried, candidates...)
	}
	return q.Read.Run(ctx, call, sqltext.FillList(locked))
}

// Steps implements exec.Node.
func (q *Queue) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	offset, count, err := call.Limit(ctx, q.Limit)
	want := exec.Sum(offset, count)
	return []exec.Step{
		shown(q.Look.Step(call, someKeys, want), "<tried>"),
		exec.LocalStep("materialize", exec.FanOut, "keep the rows as <candidates>"),
		shown(q.Lock.Step(call, someKeys, want), "<candidates>"),
		exec.LocalStep("lock", exec.FanOut, "look for more in place of those that were skipped"),
		shown(q.Read.Step(call, someKeys), "<locked>"),
	}, err
}
