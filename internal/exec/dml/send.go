package dml

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/conn/session"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
)

// noLimit keeps sql_select_limit from cutting the driver's own queries short.
const noLimit = " LIMIT 18446744073709551615"

// sender sends the writes of one statement.
type sender struct {
	call *exec.Call
	// freeze makes NOW() the same in all of them.
	freeze bool
	// setsID says that they call LAST_INSERT_ID(expr).
	setsID bool
	// returns says that they have a RETURNING clause.
	returns bool
	// asWritten says that they are the caller's UPDATE or DELETE, which sql_safe_updates may reject.
	asWritten bool
}

func (s sender) exec(ctx context.Context, conn *backend.Conn, target exec.Target) (result exec.Result, err error) {
	if !s.asWritten {
		s.call = unguarded(s.call)
	}
	if s.setsID {
		if err := s.call.LendID(ctx, conn); err != nil {
			return exec.Result{}, err
		}
	}
	if s.returns {
		result, err = s.queryOn(ctx, conn, target)
	} else {
		result, err = s.call.ExecOn(ctx, conn, target)
	}
	if err != nil {
		return exec.Result{}, renumbered(err, target.RowNumber)
	}
	if s.setsID { // the write may have committed, so a caller who has given up must still hear of it
		err = s.call.ReclaimID(context.WithoutCancel(ctx), conn)
	}
	return result, err
}

func (s sender) lease(ctx context.Context, targets []exec.Target) (*session.Lease, error) {
	sources := make([]int, len(targets))
	for i := range targets {
		sources[i] = targets[i].Source
	}
	slices.Sort(sources)
	if s.freeze {
		defer s.call.Session.HoldClock()()
	}
	return s.call.Session.Lease(ctx, session.Request{Sources: slices.Compact(sources), Write: true})
}

// one sends a single target.
func (s sender) one(ctx context.Context, target exec.Target) (exec.Result, error) {
	results, err := s.inOrder(ctx, []exec.Target{target})
	if err != nil {
		return exec.Result{}, err
	}
	return results[0], nil
}

// inOrder sends the targets one after another, and stops at the first error.
func (s sender) inOrder(ctx context.Context, targets []exec.Target) ([]exec.Result, error) {
	if len(targets) == 0 {
		return nil, nil
	}
	lease, err := s.lease(ctx, targets)
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	results := make([]exec.Result, len(targets))
	for i, target := range targets {
		s.call.Cost.Rounds.Add(1)
		if results[i], err = s.exec(ctx, lease.Conn(target.Source), target); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// errStalled says that together gave up. The caller rolls back.
var errStalled = errors.New("shardmysql: a source is slow to answer")

// together sends to all sources at once. That can deadlock across them where
// no server sees it, so it gives up if a source still works after timeout.
// The targets are in the order of their sources.
func (s sender) together(ctx context.Context, targets []exec.Target, timeout time.Duration) ([]exec.Result, error) {
	lease, err := s.lease(ctx, targets)
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	s.call.Cost.Rounds.Add(1)
	bounded, cancel := context.WithTimeoutCause(ctx, timeout, errStalled)
	defer cancel()
	results, errs := make([]exec.Result, len(targets)), make([]error, len(targets))
	var group sync.WaitGroup
	for from, to := 0, 0; from < len(targets); from = to {
		for to < len(targets) && targets[to].Source == targets[from].Source {
			to++
		}
		conn, first, end := lease.Conn(targets[from].Source), from, to
		group.Go(func() {
			for i := first; i < end; i++ {
				if results[i], errs[i] = s.exec(bounded, conn, targets[i]); errs[i] != nil {
					return
				}
			}
		})
	}
	group.Wait()
	if err = cmp.Or(errs...); errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return nil, errStalled
	}
	return results, err
}

// read runs a query of the driver's own in the session's transaction, and
// returns its rows, with their times as text.
func read(ctx context.Context, call *exec.Call, target exec.Target) ([][]driver.Value, error) {
	if call = unguarded(call); call.Feed == nil {
		call.Feed = &exec.Feed{}
	}
	rows, err := call.Evaluate(ctx, target, false)
	if err != nil {
		return nil, err
	}
	return collect(call, rows)
}

// collect keeps all of rows, within memoryLimit.
func collect(call *exec.Call, rows exec.Rows) (kept [][]driver.Value, err error) {
	var size int64
	err = exec.Each(rows, func(row []driver.Value) error {
		if size += exec.Size(row); size > call.Options.MemoryLimit {
			return &fault.MemoryError{Work: "holding the rows of a write", Limit: call.Options.MemoryLimit}
		}
		kept = append(kept, exec.Keep(row))
		return nil
	})
	return kept, err
}

// sameOnCopies fails if a write did not change as many rows on each copy.
func sameOnCopies(call *exec.Call, t *table, affected []int64) error {
	for shard := range affected {
		if affected[shard] != affected[0] {
			return fault.Refuse(fmt.Sprintf("write to the broadcast table %s, since it affects %d rows on source %s and %d on source %s",
				t.Name, affected[0], call.Layout.Sources[0].Name, affected[shard], call.Layout.Sources[shard].Name),
				"run it again if another write was under way; otherwise make the copies equal, with the mysql driver")
		}
	}
	return nil
}

func technique(targets []exec.Target) exec.Technique {
	if len(targets) == 1 {
		return exec.Direct
	}
	return exec.FanOut
}
