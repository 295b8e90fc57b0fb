package commit_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testlink"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/internal/conn/commit"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

func TestCrashAfterEachStep(t *testing.T) {
	t.Parallel()
	steps := []struct {
		source    int
		statement string
		after     bool
		commits   bool
		inDoubt   bool
	}{
		{0, "'decision'", true, false, false},
		{1, "XA END", true, false, false},
		{1, "XA PREPARE", true, false, false},
		{0, plainCommit, false, false, true},
		{0, plainCommit, true, true, true},
		{1, "XA COMMIT", false, true, false},
		{1, "XA COMMIT", true, true, false},
		{0, "DELETE FROM", false, true, false},
	}
	b := newBank(t)
	// Each step has its own account, so that all can wait for one recovery.
	for account, step := range steps {
		p := b.process()
		require.NoError(t, func() error {
			s := p.begin()
			return errors.Join(p.add(s, 0, account, 0), p.add(s, 1, account, 0), s.Commit(t.Context()))
		}())
		if step.after {
			p.taps[step.source].After(step.statement, p.crash)
		} else {
			p.taps[step.source].Before(step.statement, p.crash)
		}
		s := p.begin()
		for source, amount := range []int{-2, 1, 1} {
			require.NoError(t, p.add(s, source, account, amount))
		}
		switch err := s.Commit(t.Context()); {
		case step.inDoubt:
			require.ErrorAs(t, err, new(*fault.InDoubtError), "%+v", step)
		case step.commits:
			require.NoError(t, err, "%+v", step)
		default:
			require.ErrorAs(t, err, new(*fault.AbortedError), "%+v", step)
		}
	}
	require.GreaterOrEqual(t, b.prepared(), 6)

	b.recover()
	for account, step := range steps {
		for source, want := range []int{-2, 1, 1} {
			if !step.commits {
				want = 0
			}
			var got int
			require.NoError(t, b.direct[source].QueryRow("SELECT balance FROM accounts WHERE id = ? FOR UPDATE", account).Scan(&got))
			require.Equal(t, want, got, "source %d after %+v", source, step)
		}
	}
	require.Empty(t, b.rows("decision"))
}

func TestServerRestartWithBranchPrepared(t *testing.T) {
	t.Parallel()
	private := testserver.Private(t, "--innodb-flush-log-at-trx-commit=1")
	b := newBank(t, testserver.Shared(t), private)
	p := b.process()
	require.NoError(t, p.transfer(0, 0))

	// One branch is prepared and lacks its decision; the other has it.
	undecided := b.process()
	undecided.taps[0].Before(plainCommit, undecided.crash)
	s := undecided.begin()
	require.NoError(t, errors.Join(undecided.add(s, 0, 1, -10), undecided.add(s, 1, 1, 10)))
	require.ErrorAs(t, s.Commit(t.Context()), new(*fault.InDoubtError))
	p.taps[1].Before("XA COMMIT", func(*testlink.Link) { assert.NoError(t, private.Kill(t.Context())) })
	require.NoError(t, p.transfer(-1, 1))

	p.coordinator.Sweep(t.Context())
	require.NoError(t, private.Restart(t.Context()))
	require.Len(t, b.rows("decision"), 1, "a participant that does not answer may have a branch")
	require.Equal(t, 2, b.prepared())
	report := p.coordinator.Check(t.Context())
	var outcomes []commit.Outcome
	for _, branch := range report.Branches {
		if branch.Source == "b" {
			outcomes = append(outcomes, branch.Outcome)
		}
	}
	require.ElementsMatch(t, []commit.Outcome{commit.WillCommit, commit.WillRollBack}, outcomes)
	onPrivate := func(p commit.Problem) bool { return p.Source == "b" }
	require.False(t, slices.ContainsFunc(report.Problems, onPrivate), "%v", report.Problems)

	b.recover()
	require.Equal(t, []int{-1, 1}, b.balances())
	require.Empty(t, b.rows("decision"))
	require.NoError(t, p.transfer(-1, 1), "the pool recovers by itself")

	b.exec(1, "SET GLOBAL innodb_flush_log_at_trx_commit = 2")
	problems := p.coordinator.Check(t.Context()).Problems
	require.ErrorContains(t, problems[slices.IndexFunc(problems, onPrivate)].Err, "innodb_flush_log_at_trx_commit is 2")
}

// Coordinators crash at random steps while two other processes recover in the background.
func TestTransfersKeepTheirTotal(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	for range 2 {
		b.recoveringProcess().coordinator.Start()
	}
	steps := []string{"'decision'", "XA END", "XA PREPARE", plainCommit, "XA COMMIT", "DELETE FROM"}
	var committed, failed atomic.Int64
	var group sync.WaitGroup
	for worker := range 4 {
		random := rand.New(rand.NewPCG(1, uint64(worker)))
		processes := []*process{b.process(), b.process()}
		group.Go(func() {
			for _, p := range processes {
				for round := range 25 {
					from := random.IntN(3)
					to := (from + 1 + random.IntN(2)) % 3
					if round == 24 {
						step := steps[random.IntN(len(steps))]
						p.taps[from].After(step, p.crash)
						p.taps[to].After(step, p.crash)
					}
					// Accounts are locked in one order, since no server sees a deadlock across sources.
					first := random.IntN(accountsPerSource - 1)
					second := first + 1 + random.IntN(accountsPerSource-1-first)
					s := p.factory.New()
					err := s.Atomically(t.Context(), func() error {
						if err := p.add(s, from, first, -7); err != nil {
							return err
						}
						return p.add(s, to, second, 7)
					})
					if err == nil {
						committed.Add(1)
					} else {
						failed.Add(1)
						assert.Equal(t, 24, round, "%v", err)
					}
				}
			}
		})
	}
	group.Wait()

	b.eventually("no branch is prepared", func() bool { return b.prepared() == 0 })
	totals := b.balances()
	require.Zero(t, totals[0]+totals[1]+totals[2])
	require.GreaterOrEqual(t, committed.Load(), int64(4*2*24))
	require.Positive(t, failed.Load())
}

func TestForeignBranchesAreLeftAlone(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	p := b.process()
	p.taps[1].Before("XA COMMIT", p.crash)
	require.NoError(t, p.transfer(-1, 1))

	// A copy of the decider's database has its identity, but not its later decisions.
	copied := newBank(t)
	copied.exec(0, fmt.Sprintf("CREATE TABLE %s AS SELECT * FROM %s.%[1]s WHERE kind = 'identity'", commit.TableName, b.databases[0]))
	copied.process().tryRecovery()
	require.Equal(t, 1, b.prepared())
	b.recover()
	require.Equal(t, []int{-1, 1, 0}, b.balances())
}

func TestCloseSettlesWhatAFaultLeftPrepared(t *testing.T) {
	t.Parallel()
	for _, step := range []struct {
		source    int
		statement string
		want      []int
	}{
		{0, plainCommit, []int{0, 0, 0}},
		{1, "XA COMMIT", []int{-1, 1, 0}},
	} {
		b := newBank(t)
		p := b.process()
		tap := p.taps[step.source]
		tap.Before(step.statement, func(*testlink.Link) { tap.Down() })
		require.Equal(t, step.want[1] == 1, p.transfer(-1, 1) == nil)
		require.Equal(t, 1, b.prepared())
		tap.Up()
		p.close()
		require.Zero(t, b.prepared())
		require.Equal(t, step.want, b.balances())
	}
}

func TestBranchThatChangedNothing(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	p := b.process()
	p.taps[1].Before("XA COMMIT", p.crash)
	require.NoError(t, p.transfer(3, 0))
	b.recover()
	require.Equal(t, []int{3, 0, 0}, b.balances())
	require.Empty(t, b.rows("decision"))
}

// A deadlock rolls back one source only.
func TestGuardDeadlockEndsTheTransaction(t *testing.T) {
	b := newBank(t)
	p := b.process()
	for _, deadlocked := range []int{0, 1} { // the decider, then an XA branch
		s := p.begin()
		require.NoError(t, errors.Join(p.add(s, 0, 0, -1), p.add(s, 1, 0, 1)))

		// The rival changes more rows, so InnoDB spares it.
		rival, err := b.direct[deadlocked].Begin()
		require.NoError(t, err)
		for account := 1; account < accountsPerSource; account++ {
			_, err = rival.Exec("UPDATE accounts SET balance = balance + 1 WHERE id = ?", account)
			require.NoError(t, err)
		}
		var group sync.WaitGroup
		group.Go(func() {
			_, err := rival.Exec("UPDATE accounts SET balance = 1 WHERE id = 0")
			assert.NoError(t, errors.Join(err, rival.Rollback()))
		})
		require.EqualValues(t, 1213, errno.Of(p.add(s, deadlocked, 1, 0)))
		group.Wait()

		later, committed := p.add(s, 2, 0, 5), s.Commit(t.Context())
		require.Equal(t, []int{0, 0, 0}, b.balances())
		for _, err := range []error{later, committed} {
			require.ErrorAs(t, err, new(*fault.AbortedError))
			require.EqualValues(t, 1213, errno.Of(err))
		}
		require.False(t, s.InTransaction())
	}
}

// Neither the coordinator nor a sweeper may delete the row of a prepared branch.
func TestGuardDecisionOutlivesItsBranches(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	p := b.process()
	p.taps[1].Before("XA COMMIT", func(*testlink.Link) { p.taps[1].Down() })
	require.NoError(t, p.transfer(-1, 1))
	b.process().coordinator.Sweep(t.Context())
	b.recover()
	require.Equal(t, []int{-1, 1, 0}, b.balances())
}

// Recovery runs while a slow coordinator has prepared its branch and is about to decide.
func TestGuardRecoveryWaitsForALiveCoordinator(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	p := b.process()
	other := b.process()
	p.taps[0].Before(plainCommit, func(*testlink.Link) {
		p.taps[1].Down() // MariaDB would not let recovery touch a branch whose owner is connected.
		other.tryRecovery()
	})
	require.NoError(t, p.transfer(-1, 1))
	b.recover()
	require.Equal(t, []int{-1, 1, 0}, b.balances())
}

// MariaDB loses a few in a thousand of the commits that race with the owner's
// disconnection. That is too rare to test for, so this checks that there is no race.
func TestGuardNoCommitWhileTheOwnerLeaves(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	p, other := b.process(), b.process()
	pass := recovery(other.coordinator)
	attempts := make(chan time.Time, 2)
	attempt := func(*testlink.Link) { attempts <- time.Now() }
	other.taps[0].Before("XA COMMIT", attempt)

	var left time.Time
	p.taps[1].Before("XA COMMIT", func(owner *testlink.Link) {
		pass(t.Context())
		pass(t.Context())
		p.taps[1].Before("XA COMMIT", attempt) // the coordinator's own retry
		left = time.Now()
		owner.Cut()
	})
	require.NoError(t, p.transfer(-1, 1))
	require.Equal(t, []int{-1, 1, 0}, b.balances())

	require.NotEmpty(t, attempts)
	if first := <-attempts; b.servers[0].MariaDB {
		require.GreaterOrEqual(t, first.Sub(left), time.Second)
	} else {
		require.True(t, first.Before(left), "MySQL detaches a prepared branch, so recovery may commit it at once")
	}
}
