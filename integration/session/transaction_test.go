package session_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testlink"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/internal/config/options"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/conn/session"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

const (
	increment = "UPDATE t SET n = n + 1 WHERE id = 1"
	sum       = "SELECT SUM(n) FROM t"
)

func TestCommitAndRollback(t *testing.T) {
	r := newRig(t)
	s := r.session()
	r.begin(s)
	require.Zero(t, r.cluster.Stats().Open, "a transaction begins at first touch")
	testkit.RequireRefusal(t, "a transaction inside another", s.Begin(t.Context(), driver.TxOptions{}))
	r.write(s, 2, increment)
	r.write(s, 0, increment)
	require.Equal(t, []string{"1"}, r.read(s, 0, sum))
	require.Equal(t, []int{0, 0, 0}, r.committed())
	require.NoError(t, s.Rollback(t.Context()))

	r.begin(s)
	r.write(s, 1, increment)
	r.write(s, 2, increment)
	require.EqualValues(t, 1062, errno.Of(r.tryWrite(s, 2, "INSERT INTO t VALUES (1, 1)")))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := s.Lease(ctx, session.Request{Sources: []int{0}})
	require.Equal(t, context.Canceled, err)
	require.NoError(t, s.Commit(t.Context()), "neither failure ends the transaction")
	require.Equal(t, []int{0, 1, 1}, r.committed())

	r.begin(s)
	r.write(s, 1, increment)
	require.Equal(t, context.Canceled, s.Commit(ctx))
	require.Equal(t, []int{0, 1, 1}, r.committed())
	r.awaitAllIdle()
}

func TestIsolationHoldsOnEverySource(t *testing.T) {
	r := newRig(t)
	s := r.session()
	seesLaterCommits := func(o driver.TxOptions) (sees []bool) {
		require.NoError(t, s.Begin(t.Context(), o))
		for source, db := range r.direct {
			before := r.read(s, source, sum)
			_, err := db.Exec(increment)
			require.NoError(t, err)
			sees = append(sees, before[0] != r.read(s, source, sum)[0])
		}
		require.NoError(t, s.Commit(t.Context()))
		return sees
	}
	all, none := []bool{true, true, true}, []bool{false, false, false}

	require.Equal(t, all, seesLaterCommits(driver.TxOptions{Isolation: driver.IsolationLevel(sql.LevelReadCommitted)}))
	require.Equal(t, none, seesLaterCommits(driver.TxOptions{}))
	require.NoError(t, r.set(s, "set transaction isolation level read committed, read write"))
	require.Equal(t, all, seesLaterCommits(driver.TxOptions{}))
	require.Equal(t, none, seesLaterCommits(driver.TxOptions{}))
	require.NoError(t, r.set(s, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"))
	require.Equal(t, all, seesLaterCommits(driver.TxOptions{}))
	require.Equal(t, all, seesLaterCommits(driver.TxOptions{ReadOnly: true}))
	testkit.RequireRefusal(t, "the isolation level Snapshot", s.Begin(t.Context(), driver.TxOptions{Isolation: driver.IsolationLevel(sql.LevelSnapshot)}))

	require.NoError(t, s.Begin(t.Context(), driver.TxOptions{ReadOnly: true}))
	require.EqualValues(t, 1568, errno.Of(r.set(s, "SET TRANSACTION READ WRITE")))
	for source := range r.direct {
		require.EqualValues(t, 1792, errno.Of(r.tryWrite(s, source, increment)))
	}
	require.NoError(t, s.Commit(t.Context()))

	require.NoError(t, r.set(s, "SET TRANSACTION READ ONLY"))
	testkit.RequireRefusal(t, "SET TRANSACTION to a statement outside", r.tryWrite(s, 0, increment))
	require.NoError(t, r.tryWrite(s, 0, increment))
}

func TestCommitSingle(t *testing.T) {
	r := newRig(t, func(o *options.Options) { o.Commit = options.CommitSingle })
	s := r.session()
	r.begin(s)
	_, err := s.Lease(t.Context(), session.Request{Sources: []int{0, 1}, Write: true})
	testkit.RequireRefusal(t, "under commit=single", err)

	require.NoError(t, s.Savepoint(t.Context(), "start"))
	r.write(s, 0, increment)
	require.NoError(t, s.RollbackTo(t.Context(), "start"))
	r.write(s, 2, increment)
	require.NoError(t, s.Savepoint(t.Context(), "later"))
	r.write(s, 2, increment)
	require.NoError(t, s.RollbackTo(t.Context(), "later"))
	require.ErrorContains(t, r.tryWrite(s, 1, increment), "write to sources c and b in one transaction")
	require.Equal(t, []string{"0"}, r.read(s, 1, sum))
	require.NoError(t, s.Commit(t.Context()))
	require.Equal(t, []int{0, 0, 1}, r.committed())
}

func TestLostLinkEndsTheTransaction(t *testing.T) {
	r := newRig(t)
	s := r.session()
	for lost := range 2 {
		r.begin(s)
		r.write(s, 0, increment)
		r.write(s, 1, increment)
		require.NoError(t, s.Savepoint(t.Context(), "p"))
		_, err := r.direct[0].Exec("KILL " + r.read(s, lost, "SELECT CONNECTION_ID()")[0])
		require.NoError(t, err)
		require.ErrorAs(t, r.tryWrite(s, lost, "DO SLEEP(1)"), new(*fault.SourceError))

		_, err = r.direct[1-lost].Exec("SELECT * FROM t FOR UPDATE NOWAIT")
		require.NoError(t, err, "the other source's locks are freed at once")
		for _, err := range []error{r.tryWrite(s, 2, increment), s.RollbackTo(t.Context(), "p"), s.Ping(t.Context()), s.Commit(t.Context())} {
			require.ErrorAs(t, err, new(*fault.AbortedError))
		}
		require.Equal(t, []int{0, 0, 0}, r.committed())
		require.NoError(t, s.Ping(t.Context()))
	}
}

func TestAtomically(t *testing.T) {
	r := newRig(t)
	s := r.session()
	errFailed := errors.New("failed")
	statement := func(result error, inner func(), sources ...int) {
		require.Equal(t, result, s.Atomically(t.Context(), func() error {
			for _, source := range sources {
				r.write(s, source, increment)
			}
			inner()
			return result
		}))
	}
	nothing := func() {}

	statement(errFailed, func() { statement(nil, nothing, 1, 2) }, 0, 1)
	statement(nil, func() { statement(errFailed, nothing, 1, 2) }, 0, 1)
	require.Panics(t, func() { statement(nil, func() { panic("bug") }, 0, 1) })
	require.False(t, s.InTransaction())
	require.Equal(t, []int{1, 1, 0}, r.committed())

	r.begin(s)
	statement(nil, nothing, 2)
	statement(errFailed, nothing, 0, 1, 2)
	held, err := s.Lease(t.Context(), session.Request{Sources: []int{2}, Write: true})
	require.NoError(t, err)
	statement(errFailed, func() { require.NoError(t, held.Conn(2).Do(t.Context(), increment)) })
	held.Release()
	held.Release()
	require.NoError(t, s.Commit(t.Context()))
	require.Equal(t, []int{1, 1, 1}, r.committed())
}

func TestRowsCutShortByCommitFail(t *testing.T) {
	r := newRig(t)
	s := r.session()
	r.begin(s)
	lease, err := s.Lease(t.Context(), session.Request{Sources: []int{1}})
	require.NoError(t, err)
	defer lease.Release()
	rows, err := lease.Conn(1).Query(t.Context(), backend.Statement{SQL: "SELECT id FROM t"})
	require.NoError(t, err)
	testkit.RequireRefusal(t, "SET while rows are open", r.set(s, "SET @a = 1"))
	require.NoError(t, s.Commit(t.Context()))
	require.ErrorContains(t, rows.Next(make([]driver.Value, 1)), "rows were closed")
}

func TestPing(t *testing.T) {
	r := newRig(t)
	ping := func(change func(source int, c *mysql.Config)) error {
		var sources []layout.Source
		for i, source := range r.sources {
			source.Config = source.Config.Clone()
			change(i, source.Config)
			sources = append(sources, source)
		}
		cluster, err := backend.NewCluster(sources, options.Default())
		require.NoError(t, err)
		defer cluster.Close()
		factory := session.NewFactory(cluster, options.Default())
		defer factory.Close()
		return factory.New().Ping(t.Context())
	}
	down := new(testlink.Tap)
	down.Down()
	silent := func(context.Context, string, string) (net.Conn, error) {
		conn, _ := net.Pipe()
		return conn, nil
	}

	require.NoError(t, ping(func(source int, c *mysql.Config) {
		c.DialFunc = []func(context.Context, string, string) (net.Conn, error){down.Dial, silent, nil}[source]
	}))
	require.ErrorContains(t, ping(func(_ int, c *mysql.Config) { c.DialFunc = down.Dial }), "source a")
	// An answer that comes a second after the others' is not waited for.
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.ErrorContains(t, ping(func(source int, c *mysql.Config) { c.DBName += []string{"", "_typo", ""}[source] }), "source b: Error 1049")
	}, patience, 10*time.Millisecond)

	user := testserver.UniqueName()
	root := func(statement string) {
		_, err := r.direct[1].Exec(statement)
		require.NoError(t, err)
	}
	root("CREATE USER " + user + " WITH MAX_USER_CONNECTIONS 1")
	defer root("DROP USER " + user)
	root("GRANT SELECT ON t TO " + user)
	full := r.sources[1].Config.Clone()
	full.User, full.Passwd = user, ""
	holder, err := sql.Open("mysql", full.FormatDSN())
	require.NoError(t, err)
	defer holder.Close()
	require.NoError(t, holder.Ping())
	require.NoError(t, ping(func(source int, c *mysql.Config) {
		if source == 1 {
			c.User, c.Passwd = user, ""
		}
	}), "an account that has used up its connections is as a source that is down")
}

func TestIdleSessionHoldsNothing(t *testing.T) {
	r := newRig(t)
	s, other := r.session(), r.session()
	lock := "SELECT GET_LOCK(DATABASE(), 0)"
	require.NoError(t, s.Pin(t.Context()))
	require.Equal(t, []string{"1"}, r.read(s, 0, lock))
	r.write(s, 0, "CREATE TEMPORARY TABLE scratch (id INT)")
	require.Equal(t, []string{"0"}, r.read(other, 0, lock))

	r.begin(s)
	r.write(s, 1, increment)
	r.write(s, 0, "INSERT INTO scratch VALUES (1)")
	require.NoError(t, s.Commit(t.Context()))
	require.Equal(t, []string{"1"}, r.read(s, 0, "SELECT COUNT(*) FROM scratch"))

	require.True(t, s.Valid())
	require.False(t, s.Pinned())
	require.Equal(t, []string{"1"}, r.read(other, 0, "SELECT IS_FREE_LOCK(DATABASE())"))
	require.EqualValues(t, 1146, errno.Of(r.tryWrite(other, 0, "INSERT INTO scratch VALUES (1)")))

	r.begin(s)
	r.write(s, 0, increment)
	require.False(t, s.Valid(), "an open transaction is rolled back")
	require.Equal(t, []int{0, 1, 0}, r.committed())

	r.begin(other)
	require.True(t, other.Valid())
	require.NoError(t, other.Reset(t.Context()))
	require.ErrorContains(t, r.tryWrite(other, 0, increment), "BEGIN was run on the pool")
	r.awaitAllIdle()
}

func TestNothingRemainsAfterClose(t *testing.T) {
	r := newRig(t)
	for _, db := range r.direct {
		db.SetMaxIdleConns(0)
	}
	before := goleak.IgnoreCurrent()
	s := r.factory.New()
	require.NoError(t, s.Atomically(t.Context(), func() error { return errors.Join(r.tryWrite(s, 0, increment), r.tryWrite(s, 1, increment)) }))
	lease, err := s.Lease(t.Context(), session.Request{Sources: []int{0, 1, 2}})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	require.Error(t, lease.Conn(0).Do(ctx, "SELECT SLEEP(60)"))
	lease.Release()
	require.NoError(t, s.Pin(t.Context()))
	r.begin(s)
	r.write(s, 2, increment)

	require.NoError(t, s.Close())
	r.factory.Close()
	r.cluster.Close()
	goleak.VerifyNone(t, before)
	require.Eventually(t, func() bool {
		var open int
		err := r.direct[0].QueryRow("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE ID <> CONNECTION_ID() AND DB IN (?, ?, ?)",
			r.sources[0].Config.DBName, r.sources[1].Config.DBName, r.sources[2].Config.DBName).Scan(&open)
		return err == nil && open == 0
	}, patience, 10*time.Millisecond)
	_, err = s.Lease(t.Context(), session.Request{Sources: []int{0}})
	require.ErrorIs(t, err, backend.ErrClosed)
}
