package backend_test

import (
	"context"
	"database/sql/driver"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testlink"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// grind sends nothing for many minutes, and does not notice a closed socket.
const grind = "SELECT BENCHMARK(30000000000, RAND())"

// deadline is a context whose deadline passes when the test says so.
type deadline struct{ context.Context }

func newDeadline(t *testing.T) (ctx context.Context, pass func()) {
	ctx, pass = context.WithCancel(t.Context())
	t.Cleanup(pass)
	return deadline{ctx}, pass
}

func (d deadline) Err() error {
	if d.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

// Value hides the inner context, whose error derived ones would take.
func (deadline) Value(any) any { return nil }

// soonAfter returns a context whose deadline passes a moment after text is sent.
func (r *rig) soonAfter(t *testing.T, text string) context.Context {
	ctx, pass := newDeadline(t)
	r.taps[0].Before(text, func(*testlink.Link) { time.AfterFunc(30*time.Millisecond, pass) })
	return ctx
}

func TestCancelStopsARead(t *testing.T) {
	r := newRig(t, 1).open()
	for _, pinned := range []bool{false, true} {
		for _, query := range []string{grind, "SELECT SLEEP(600)", endless} {
			conn := r.conn(pinned)
			id := conn.ID()
			rows, err := conn.Query(r.soonAfter(t, query), backend.Statement{SQL: query, Prepared: pinned})
			for err == nil {
				err = rows.Next(make([]driver.Value, len(rows.Names())))
			}
			require.ErrorIs(t, err, context.DeadlineExceeded, query)
			r.eventually("the server stops", func() bool { return !r.working(id) })
			if pinned {
				require.Equal(t, context.DeadlineExceeded, err, "the source answered")
				require.NoError(t, conn.Failure(), query)
				require.NoError(t, conn.Do(t.Context(), "DO 1"), query)
			}
		}
	}
}

func TestKillThatFailsIsTriedAgain(t *testing.T) {
	r := newRig(t, 1).open()
	conn := r.conn(false)
	id := conn.ID()
	r.taps[0].Before("KILL CONNECTION", (*testlink.Link).Cut)
	require.ErrorIs(t, conn.Do(r.soonAfter(t, grind), grind), context.DeadlineExceeded)
	r.eventually("the server stops", func() bool {
		return r.count("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE ID = ?", id) == 0
	})
}

func TestCancelledWriteDoesNotCommitLater(t *testing.T) {
	r := newRig(t, 1).open()
	blocker, err := r.direct.Begin()
	require.NoError(t, err)
	defer blocker.Rollback() //nolint:errcheck // It matters only if the test fails.
	_, err = blocker.Exec("SELECT * FROM t WHERE id = 5 FOR UPDATE")
	require.NoError(t, err)

	conn := r.conn(false)
	for _, statement := range []string{"UPDATE t SET n = 1", "UPDATE t SET n = 1 + SLEEP(60) WHERE id = 1", "INSERT INTO t SELECT id + 10, 1 + SLEEP(60) FROM t WHERE id < 3", "DO SLEEP(60)"} {
		require.Equal(t, context.DeadlineExceeded, conn.Do(r.soonAfter(t, statement), statement), statement)
		require.NoError(t, conn.Lost(), "the server answered, so %s is over", statement)
	}
	require.NoError(t, blocker.Rollback())
	require.Zero(t, r.count("SELECT SUM(n) FROM t FOR UPDATE"))
}

func TestEarlyClose(t *testing.T) {
	r := newRig(t, 1).open()
	closeEarly := func(conn *backend.Conn, query string) {
		rows, err := conn.Query(t.Context(), backend.Statement{SQL: query})
		require.NoError(t, err)
		require.NoError(t, rows.Next(make([]driver.Value, 2)))
		testkit.RequireRefusal(t, "while rows of source a are open", conn.Do(t.Context(), "DO 1"))
		require.NoError(t, rows.Close())
		require.NoError(t, rows.Close())
		require.Equal(t, io.EOF, rows.Next(nil))
	}

	conn := r.conn(false)
	r.taps[0].Sent()
	closeEarly(conn, "SELECT * FROM t")
	require.Equal(t, []string{"SELECT * FROM t"}, r.taps[0].Sent(), "a short remainder is drained")

	r.open().cluster.Timing.Drain = 10 * time.Millisecond
	conn = r.conn(false)
	closeEarly(conn, endless)
	require.Contains(t, r.taps[0].Sent(), fmt.Sprint("KILL QUERY ", conn.ID()))
	require.NoError(t, conn.Do(t.Context(), "DO 1"), "the borrower can go on")

	conn = r.conn(true)
	require.NoError(t, conn.Do(t.Context(), "BEGIN"))
	require.NoError(t, conn.Do(t.Context(), "UPDATE t SET n = 1 WHERE id = 0"))
	closeEarly(conn, endless)
	require.Contains(t, r.taps[0].Sent(), fmt.Sprint("KILL QUERY ", conn.ID()))

	// A locking read is not cut short, for the caller counts on all its locks.
	closeEarly(conn, "SELECT REPEAT('x', 100000), SLEEP(0.02) FROM t ORDER BY id FOR UPDATE")
	_, err := r.direct.Exec("SELECT * FROM t WHERE id = 9 FOR UPDATE NOWAIT")
	require.NotZero(t, errno.Of(err))

	require.NoError(t, conn.Failure())
	require.NoError(t, conn.Do(t.Context(), "COMMIT"))
	require.Equal(t, 1, r.count("SELECT SUM(n) FROM t"), "the transaction survived")
}

// Statements end at about the time their KILL is sent.
func TestKillNeverHitsTheNextStatement(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1).open()
	conn := r.conn(true)
	random := rand.New(rand.NewPCG(3, 4))
	for round := range 60 {
		if round%10 == 0 {
			r.taps[0].Before("KILL QUERY", func(*testlink.Link) { time.Sleep(30 * time.Millisecond) })
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+random.IntN(10_000))*time.Microsecond)
		_ = conn.Do(ctx, "DO SLEEP(0.016)")
		cancel()
		rows, err := conn.QueryText(t.Context(), "SELECT SLEEP(0.02)")
		require.NoError(t, err)
		require.Equal(t, "0", rows[0][0], "a killed SLEEP returns 1")
	}
	require.Contains(t, strings.Join(r.taps[0].Sent(), "\n"), "KILL QUERY")
}

func TestCancelOnAStalledLink(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1).open()
	r.cluster.Timing.KillGrace = 100 * time.Millisecond
	// unheard gives up when the server has answered, and the answer is lost.
	unheard := func(ctx context.Context, giveUp func(), statement string) error {
		conn := r.conn(false)
		r.taps[0].After(statement, func(link *testlink.Link) {
			link.Stall()
			giveUp()
		})
		err := conn.Do(ctx, statement)
		require.ErrorIs(t, err, ctx.Err())
		require.Error(t, conn.Lost())
		return err
	}
	ctx, giveUp := newDeadline(t)
	requireSourceError(t, unheard(ctx, giveUp, "SELECT 42"), "a")
	ctx, giveUp = context.WithCancel(t.Context())
	require.Equal(t, context.Canceled, unheard(ctx, giveUp, "SELECT 42"))

	// The context's bare error would say that the write was undone.
	ctx, giveUp = context.WithCancel(t.Context())
	requireSourceError(t, unheard(ctx, giveUp, "UPDATE t SET n = 1"), "a")
	require.Equal(t, 10, r.count("SELECT SUM(n) FROM t"))

	// A KILL that is not acknowledged could arrive at any time.
	conn := r.conn(true)
	r.taps[0].Before("KILL QUERY", (*testlink.Link).Stall)
	require.ErrorIs(t, conn.Do(r.soonAfter(t, "DO SLEEP"), "DO SLEEP(60)"), context.DeadlineExceeded)
	require.Error(t, conn.Lost())
}

func TestWriteThatOutrunsItsCancellationSucceeds(t *testing.T) {
	r := newRig(t, 1).open()
	writes := []string{"UPDATE t SET n = n + 1"}
	if !r.server.MariaDB {
		writes = append(writes, "WITH one AS (SELECT 1 AS n) UPDATE t, one SET t.n = t.n + one.n")
	}
	conn := r.conn(false)
	for _, write := range writes {
		ctx, cancel := context.WithCancel(t.Context())
		r.taps[0].After(write, func(*testlink.Link) {
			killed := make(chan struct{})
			r.taps[0].After("KILL QUERY", func(*testlink.Link) { close(killed) })
			cancel()
			<-killed
		})
		require.NoError(t, conn.Do(ctx, write), write)
	}
	require.Equal(t, 10*len(writes), r.count("SELECT SUM(n) FROM t"))
}
