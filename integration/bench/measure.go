package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

// A run this slow leaves garbage that the next contender should not pay for.
const slowRun = 20 * time.Millisecond

// lane is one operation on one contender, with its measurements.
type lane struct {
	name string
	con  contender
	op   operation

	times []time.Duration
	// The rest is from one further run, since taking it disturbs the time.
	counters  testserver.Counters
	technique string
	rounds    int
	allocs    uint64
	peakHeap  uint64
}

// quantile returns the time below which a share of the runs fall.
func (l *lane) quantile(share float64) time.Duration {
	return slices.Sorted(slices.Values(l.times))[int(share*float64(len(l.times)-1)+0.5)]
}

func (l *lane) median() time.Duration { return l.quantile(0.5) }

// outcome is a workload's measurements.
type outcome struct {
	workload
	lanes []*lane
	// notes holds the findings that fit no table.
	notes []string
}

func (o *outcome) note(format string, args ...any) {
	o.notes = append(o.notes, fmt.Sprintf(format, args...))
}

// lane returns the lane with a name, or nil if it did not run.
func (o outcome) lane(name string) *lane {
	if i := slices.IndexFunc(o.lanes, func(l *lane) bool { return l.name == name }); i >= 0 {
		return o.lanes[i]
	}
	return nil
}

func (s *suite) runWorkload(ctx context.Context, sc scene, w workload) (o outcome, err error) {
	o.workload = w
	if sc.missing != "" {
		o.note("not measured, since %s", sc.missing)
		return o, nil
	}
	if w.writes {
		if sc.fixture, err = testkit.Build(ctx, s.server, sc.spec.Empty()); err != nil {
			return o, err
		}
		defer func() { err = errors.Join(err, sc.fixture.Close()) }()
	}
	contenders, err := s.contendersFor(&sc, w)
	if err != nil {
		return o, err
	}
	for _, con := range contenders {
		o.lanes = append(o.lanes, &lane{name: con.name, con: con, op: w.operation})
	}
	for _, name := range []string{ours, recent} {
		if l := o.lane(name); l != nil && w.extraNames[name] != "" {
			o.lanes = append(o.lanes, &lane{name: w.extraNames[name], con: l.con, op: w.extra})
		}
	}
	for _, l := range o.lanes {
		defer func() { err = errors.Join(err, l.con.close()) }()
		if err = l.con.reopen(ctx); err == nil && l.op.setUp != nil {
			err = l.op.setUp(ctx, &l.con)
		}
		if err != nil {
			return o, fmt.Errorf("%s: %w", l.name, err)
		}
	}
	if w.stage != nil {
		err = w.stage.measure(s, ctx, &sc, &o)
		return o, err
	}
	return o, s.measure(ctx, o)
}

// measure runs the lanes in turns: once to warm up, then timed, then once to
// take the accounts.
func (s *suite) measure(ctx context.Context, o outcome) error {
	n := 0
	if !o.concurrent {
		if err := o.takeTurns(ctx, n, (*lane).timeRun); err != nil {
			return err
		}
		for _, l := range o.lanes {
			l.times = nil
		}
		start := time.Now()
		for n = 1; n <= s.runs || time.Since(start) < s.budget; n++ {
			if err := o.takeTurns(ctx, n, (*lane).timeRun); err != nil {
				return err
			}
		}
	}
	err := o.takeTurns(ctx, n, func(l *lane, ctx context.Context, n int) (answer, error) {
		return l.account(ctx, s.server, n, o.concurrent)
	})
	if err != nil || !o.writes {
		return err
	}
	return o.takeTurns(ctx, n+1, func(l *lane, ctx context.Context, n int) (answer, error) {
		return export().run(ctx, &l.con, n)
	})
}

// runner does run n of a lane's operation.
type runner func(l *lane, ctx context.Context, n int) (answer, error)

// takeTurns does run n on every lane, and checks that the contenders agree.
func (o outcome) takeTurns(ctx context.Context, n int, run runner) error {
	return o.compare(n, func(l *lane) (answer, error) {
		if l.op.before != nil {
			if err := l.op.before(ctx, &l.con, n); err != nil {
				return answer{}, err
			}
		}
		got, err := run(l, ctx, n)
		if err == nil && l.op.after != nil {
			err = l.op.after(&l.con)
		}
		return got, err
	})
}

// compare asks every lane for its answer in run n, and fails if they differ.
// The order is shuffled, so that no lane always follows the same other.
func (o outcome) compare(n int, ask func(*lane) (answer, error)) error {
	var (
		first    *lane
		expected answer
	)
	for _, i := range rand.Perm(len(o.lanes)) {
		l := o.lanes[i]
		got, err := ask(l)
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", l.name, err)
		case got.rows == 0:
			return fmt.Errorf("%s gave no rows in run %d", l.name, n)
		case l.name == firstPageLane:
		case first == nil:
			first, expected = l, got
		case got != expected:
			return fmt.Errorf("%s and %s gave different rows in run %d (%d and %d of them)", first.name, l.name, n, expected.rows, got.rows)
		}
	}
	return nil
}

func (l *lane) timeRun(ctx context.Context, n int) (answer, error) {
	start := time.Now()
	got, err := l.op.run(ctx, &l.con, n)
	elapsed := time.Since(start)
	l.times = append(l.times, elapsed)
	if elapsed > slowRun {
		runtime.GC()
	}
	return got, err
}

// account does a run and records what it cost the server and this process.
func (l *lane) account(ctx context.Context, server *testserver.Server, n int, concurrent bool) (answer, error) {
	before, err := server.Counters(ctx, l.con.user)
	if err != nil {
		return answer{}, err
	}
	costCtx, cost := shardmysql.WithCost(ctx)
	var got answer
	earlier := l.con.tally
	l.allocs, l.peakHeap = watchHeap(func() {
		if concurrent {
			got, err = l.timeRun(ctx, n)
		} else {
			got, err = l.op.run(costCtx, &l.con, n)
		}
	})
	if err != nil {
		return answer{}, err
	}
	l.technique, l.rounds = cost.Technique, cost.Rounds
	if t := l.con.tally; t != earlier { // the operation has meters of its own
		l.technique, l.rounds = t.technique, t.rounds-earlier.rounds
	}
	after, err := server.Counters(ctx, l.con.user)
	l.counters = after.Sub(before)
	return got, err
}
