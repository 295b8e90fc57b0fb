package plan

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// skipLocked takes the next rows of a queue: LIMIT n FOR UPDATE SKIP LOCKED.
// Sent to every shard, that would lock n rows on each, and other workers would
// pass over rows that nobody took. So it looks for candidates without a lock,
// and locks them by key until it has n.
type skipLocked struct {
	*sqltext.Select
	// key is the table's primary key, an integer.
	key string
}

func planSkipLocked(q *sqltext.Select, s *scope.Scope) exec.Node {
	it := s.Top.Items[0]
	if q.Find(q.Lock, "SKIP") == q.Lock.To || q.Node.Limit == nil || len(s.Blocks) > 1 || len(s.Top.Items) > 1 || it.Table == nil ||
		!scope.KeepsRows(q.Node) || len(it.Table.Def.Primary) != 1 || !it.Table.Def.Column(it.Table.Def.Primary[0]).Integer() {
		return nil
	}
	return skipLocked{q, sqltext.Quote(it.Name) + "." + sqltext.Quote(it.Table.Def.Primary[0])}
}

// among returns the statement on the rows that pass a condition, with more edits.
func (s skipLocked) among(call *exec.Call, condition sqltext.Expr, edits ...edit) sqltext.Expr {
	return statement{Statement: s.Statement}.edited(call, append(restrict(s.Clauses, condition), edits...)...)
}

func (s skipLocked) in(keys []driver.Value) sqltext.Expr {
	if len(keys) == 0 {
		return plain("FALSE")
	}
	return list(keys).Wrap(s.key+" IN (", ")")
}

// keyed returns the statement with the key as its last column, and another LIMIT.
func (s skipLocked) keyed(call *exec.Call, condition sqltext.Expr, count uint64, edits ...edit) sqltext.Expr {
	return s.among(call, condition, append(edits,
		edit{span(s.Head.To, s.Head.To), plain(", " + s.key + " AS _locked")}, edit{s.Limit, list([]driver.Value{count})})...)
}

func (s skipLocked) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	offset, count, err := call.Limit(ctx, s.Node.Limit)
	if err != nil {
		return exec.Result{}, err
	}
	want := exec.Sum(offset, count)
	var tried, locked []driver.Value
	into := func(keys *[]driver.Value) func([]driver.Value) error {
		return func(row []driver.Value) error {
			*keys = append(*keys, row[len(row)-1])
			return nil
		}
	}
	for uint64(len(locked)) < want {
		missing, untried := want-uint64(len(locked)), s.in(tried).Wrap("NOT (", ")")
		var candidates []driver.Value
		if len(tried) < maxListed && missing <= maxListed {
			if err := peek(ctx, call, s.keyed(call, untried, missing, edit{Span: s.Lock}), into(&candidates)); err != nil {
				return exec.Result{}, err
			}
		}
		if len(candidates) == 0 {
			// What is left, if anything, is locked by the statement itself.
			return call.Run(ctx, s.among(call, sqltext.Join(" OR ", s.in(locked), untried).Wrap("(", ")")))
		}
		if err := each(ctx, call, s.keyed(call, s.in(candidates), missing), into(&locked)); err != nil {
			return exec.Result{}, err
		}
		tried = slices.Concat(tried, candidates)
	}
	return call.Run(ctx, s.among(call, s.in(locked)))
}

func (s skipLocked) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	offset, count, err := call.Limit(ctx, s.Node.Limit)
	if err != nil {
		return nil, err
	}
	steps, err := explainHeld(ctx, call, s.keyed(call, plain("TRUE"), exec.Sum(offset, count), edit{Span: s.Lock}), "<candidates>")
	return append(steps, exec.LocalStep("lock", exec.FanOut, "lock them by key, and look for more in place of those that are skipped"),
		then(s.among(call, plain(s.key+" IN (<locked>)")))), err
}
