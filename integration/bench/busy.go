package main

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"time"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

const journalWait = time.Minute

// busyStage is the loaded orders with their journals, and another process that writes them.
var busyStage = &stage{enter: enterBusy, measure: (*suite).measureBusy}

func (c config) busyWorkloads() (all []workload) {
	for _, o := range []struct{ suffix, order string }{{"-id", byID}, {"-time", byTime}} {
		all = append(all,
			workload{
				name: "busy-next" + o.suffix, stage: busyStage, operation: c.totalAndNextPage(o.order), unjournaled: true,
				targets: []target{{ours, unsharded, 0.02}, {unjournaled, unsharded, noLimit}}, readLimit: 20_000,
			},
			workload{
				name: "busy-marks" + o.suffix, stage: busyStage, operation: c.anyPage(o.order), marks: []string{o.order},
				targets: []target{{ours, unsharded, 0.03}},
			})
	}
	return all
}

func enterBusy(ctx context.Context, _ *suite, sc *scene) (err error) {
	f, access := sc.fixture, testkit.Access{Topology: sc.spec.JournaledTopology()}
	sc.onLeaving(func() error { return f.InstallJournals(context.WithoutCancel(ctx), testkit.Access{}) })
	if err := f.InstallJournals(ctx, access); err != nil {
		return err
	}
	if sc.writer, err = startWriter(sc.spec.Tables(f)); err != nil {
		return err
	}
	sc.onLeaving(sc.writer.close)

	db, err := f.Connect(access)
	if err != nil {
		return err
	}
	defer db.Close()
	return await(ctx, "a total comes from the journal", func() (bool, error) {
		con := contender{db: db}
		_, err := con.metered(ctx, 0, total)
		return con.tally.journaled > 0, err
	})
}

// await tries again until a step holds.
func await(ctx context.Context, what string, step func() (bool, error)) error {
	for deadline := time.Now().Add(journalWait); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if done, err := step(); done || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %s in vain until %s", journalWait, what)
		}
	}
	return ctx.Err()
}

// measureBusy is measure on a table that is being written. Contenders can only
// agree while the writer pauses, so they take further, untimed turns then.
func (s *suite) measureBusy(ctx context.Context, sc *scene, o *outcome) error {
	n, w := 0, sc.writer
	writes, active := w.writes, w.active
	turn := func(run runner) error {
		n++
		return o.takeTurns(ctx, n, run)
	}
	check := func() error {
		return turn(func(l *lane, ctx context.Context, n int) (answer, error) { return l.op.run(ctx, &l.con, n) })
	}
	unchecked := func(run runner) runner {
		return func(l *lane, ctx context.Context, n int) (answer, error) {
			got, err := run(l, ctx, n)
			return answer{rows: min(got.rows, 1)}, err
		}
	}
	if err := check(); err != nil {
		return err
	}
	our := o.lane(ours)
	if our != nil {
		if err := w.during(func() error { return s.warmUp(ctx, our) }); err != nil {
			return err
		}
	}

	// A check follows the first timed turn, the second, the fourth, the eighth ...
	runs, start := 0, time.Now()
	more := func() bool { return runs < s.runs || time.Since(start) < s.budget }
	for more() {
		err := w.during(func() error {
			for {
				err := turn(unchecked((*lane).timeRun))
				if runs++; err != nil || bits.OnesCount(uint(runs)) == 1 || !more() {
					return err
				}
			}
		})
		if err == nil && more() {
			err = check()
		}
		if err != nil {
			return err
		}
	}
	err := w.during(func() error {
		return turn(unchecked(func(l *lane, ctx context.Context, n int) (answer, error) {
			return l.account(ctx, s.server, n, false)
		}))
	})
	if err == nil {
		err = check()
	}
	if err != nil || our == nil {
		return err
	}

	// A page near the start needs no journal, nor any count.
	t := our.con.tally
	if 4*t.journaled < 3*t.statements {
		return fmt.Errorf("the journal answered only %d of %d statements: on MySQL, does another client run ALTER TABLE?", t.journaled, t.statements)
	}
	o.note("%s on %s rows, under %.0f writes a second. The journal answered %d of %d statements.",
		formatTime(our.median()), testkit.Thousands(s.rows), float64(w.writes-writes)/(w.active-active).Seconds(), t.journaled, t.statements)
	return nil
}

// warmUp runs a lane alone for a while. The driver inspects its journals again whenever
// the server opens a table, as it does for new connections and for the first counters.
func (s *suite) warmUp(ctx context.Context, l *lane) error {
	_, err := s.server.Counters(ctx, l.con.user)
	for n, start := 1<<16, time.Now(); err == nil && time.Since(start) < s.budget; n++ {
		if err = l.op.before(ctx, &l.con, n); err == nil {
			_, err = l.op.run(ctx, &l.con, n)
		}
	}
	l.con.tally = tally{}
	return err
}

// tally adds up the statements that a contender has metered.
type tally struct {
	statements, journaled, rounds int
	technique                     string
}

// metered runs one statement, and adds it to the tally.
func (c *contender) metered(ctx context.Context, n int, run func(context.Context, *contender, int) (answer, error)) (answer, error) {
	ctx, cost := shardmysql.WithCost(ctx)
	got, err := run(ctx, c, n)
	c.tally.statements++
	c.tally.rounds, c.tally.technique = c.tally.rounds+cost.Rounds, cost.Technique
	if cost.Journaled {
		c.tally.journaled++
	}
	return got, err
}

func total(ctx context.Context, con *contender, _ int) (answer, error) {
	a := answer{rows: 1}
	err := con.db.QueryRowContext(ctx, "SELECT COUNT(*) FROM orders").Scan(&a.hash)
	return a, err
}

// totalAndNextPage is a pager's two statements, just after those of the page
// before. It walks on through a hundredth of the rows.
func (c config) totalAndNextPage(order string) operation {
	at := func(n int) int { return c.pageStart(c.rows*9/10 + n*c.pageSize%(c.rows/100+1)) }
	page, previous := c.page(order, at), c.page(order, func(n int) int { return at(n) - c.pageSize })
	return operation{
		before: func(ctx context.Context, con *contender, n int) error {
			if con.name == unsharded { // which remembers nothing
				return nil
			}
			_, totalErr := total(ctx, con, n)
			_, pageErr := previous(ctx, con, n)
			return errors.Join(totalErr, pageErr)
		},
		run: func(ctx context.Context, con *contender, n int) (answer, error) {
			rows, totalErr := con.metered(ctx, n, total)
			got, pageErr := con.metered(ctx, n, page)
			return rows.then(got), errors.Join(totalErr, pageErr)
		},
	}
}

// anyPage reads pages at random depths, with marks that are in use. Idle marks
// follow the journal less often, so otherwise one MySQL's time would decide their age.
func (c config) anyPage(order string) operation {
	const idleAfter, catchUp = 4 * time.Second, 400 * time.Millisecond
	marked := c.markedPage(order)
	var used time.Time
	return operation{
		setUp: marked.setUp,
		before: func(ctx context.Context, con *contender, n int) error {
			if con.name != ours {
				return nil
			}
			idle := !used.IsZero() && time.Since(used) > idleAfter
			_, err := marked.run(ctx, con, -n)
			if idle {
				time.Sleep(catchUp)
			}
			used = time.Now()
			return err
		},
		run: func(ctx context.Context, con *contender, n int) (answer, error) {
			return con.metered(ctx, n, marked.run)
		},
	}
}
