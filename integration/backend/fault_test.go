package backend_test

import (
	"context"
	"database/sql/driver"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testlink"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

func requireSourceError(t *testing.T, err error, source string) {
	t.Helper()
	var failure *fault.SourceError
	require.ErrorAs(t, err, &failure)
	require.Equal(t, source, failure.Source)
	require.NotErrorIs(t, err, driver.ErrBadConn)
}

func TestDownSourceHarmsOnlyItsOwnStatements(t *testing.T) {
	r := newRig(t, 2)
	r.taps[0].Down()
	r.open()
	require.Empty(t, r.taps[1].Sent(), "no I/O at open")
	for range 2 {
		require.NoError(t, r.run(1, "DO 1"))
		requireSourceError(t, r.run(0, "DO 1"), "a")
		_, err := r.try(0, 1)
		requireSourceError(t, err, "a")

		r.taps[0].Up()
		r.cluster.Return(r.borrow(0, 1)...)
		r.taps[0].Down()
	}
}

func TestConnectFailures(t *testing.T) {
	r := newRig(t, 2)
	r.sources[0].Config.Passwd = "not-the-password"
	dialled := func() {}
	r.sources[1].Config.DialFunc = func(context.Context, string, string) (net.Conn, error) {
		dialled()
		silent, _ := net.Pipe()
		return silent, nil
	}
	r.open()
	err := r.run(0, "DO 1")
	requireSourceError(t, err, "a")
	require.EqualValues(t, 1045, errno.Of(err))
	require.NotContains(t, err.Error(), "not-the-password")
	requireSourceError(t, r.briefly(func() error { return r.run(1, "DO 1") }), "b")

	ctx, pass := newDeadline(t)
	dialled = pass
	_, err = r.cluster.Borrow(ctx, backend.Demand{Sources: []int{1}}, nil)
	requireSourceError(t, err, "b")
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestTextBeyondAPacketCostsNoTransaction(t *testing.T) {
	r := newRig(t, 1)
	r.sources[0].Config.MaxAllowedPacket = 4096
	conn := r.open().conn(true)
	require.NoError(t, conn.Do(t.Context(), "BEGIN"))
	ofLength := func(n int) string { return fmt.Sprintf("%-*s", n, "SELECT ?") }
	require.Contains(t, answer(t, conn, ofLength(4096), int64(7)), "raise maxAllowedPacket")
	require.Contains(t, answer(t, conn, ofLength(4095), int64(7)), " 7EOF")
	require.NoError(t, conn.Failure())
}

func TestDeadIdleConnectionIsReplaced(t *testing.T) {
	r := newRig(t, 1).open()
	state := new(backend.State).With([]backend.Assignment{{Variable: "@`a`", Literal: "7"}})
	use := func() uint64 {
		conns, err := r.cluster.Borrow(t.Context(), backend.Demand{Sources: []int{0}, State: state}, nil)
		require.NoError(t, err)
		defer r.cluster.Return(conns...)
		require.NoError(t, conns[0].Do(t.Context(), "UPDATE t SET n = n + @a WHERE id = 0"))
		return conns[0].ID()
	}

	id := use()
	r.exec(fmt.Sprint("KILL ", id))
	r.eventually("the connection is gone", func() bool {
		return r.count("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE ID = ?", id) == 0
	})
	require.NotEqual(t, id, use())

	r.taps[0].Before("UPDATE", (*testlink.Link).Cut) // after the check, but nothing was sent
	use()
	require.Equal(t, 21, r.count("SELECT SUM(n) FROM t"))
}

func TestNothingIsReplayed(t *testing.T) {
	r := newRig(t, 1).open()
	r.taps[0].After("UPDATE", (*testlink.Link).Cut)
	requireSourceError(t, r.run(0, "UPDATE t SET n = n + 1 WHERE id = 0"), "a")
	require.Equal(t, 1, r.count("SELECT SUM(n) FROM t"))

	// On a new link, the statement would run outside its transaction.
	conn := r.conn(true)
	require.NoError(t, conn.Do(t.Context(), "BEGIN"))
	r.taps[0].Before("UPDATE", (*testlink.Link).Cut)
	requireSourceError(t, conn.Do(t.Context(), "UPDATE t SET n = n + 1 WHERE id = 0"), "a")
	requireSourceError(t, conn.Failure(), "a")
	require.Equal(t, 1, r.count("SELECT SUM(n) FROM t"))
}

func TestCutResultIsAnError(t *testing.T) {
	r := newRig(t, 1).open()
	for _, cut := range []func(*backend.Conn){
		func(conn *backend.Conn) { r.exec(fmt.Sprint("KILL ", conn.ID())) },
		func(*backend.Conn) { r.taps[0].Down() },
	} {
		conn := r.conn(false)
		rows, err := conn.Query(t.Context(), backend.Statement{SQL: endless})
		require.NoError(t, err)
		cut(conn)
		for err == nil {
			err = rows.Next(make([]driver.Value, 2))
		}
		requireSourceError(t, err, "a")
		require.Equal(t, err, rows.Next(nil))
	}
}

func TestReadTimeoutStopsTheServer(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.sources[0].Config.ReadTimeout = 2 * time.Second
	r.open().eventually("a connection is made within that time", func() bool { return r.run(0, "DO 1") == nil })
	conn := r.conn(false)
	id := conn.ID()
	requireSourceError(t, conn.Do(t.Context(), grind), "a")
	r.eventually("the server stops", func() bool { return !r.working(id) })
}

func TestErrorsThatKeepTheConnection(t *testing.T) {
	r := newRig(t, 1)
	r.sources[0].Config.ParseTime = true
	r.param(0, "sql_mode", "''")
	conn := r.open().conn(false)

	require.IsType(t, new(mysql.MySQLError), conn.Do(t.Context(), "INSERT INTO t VALUES (1, 1)"))
	require.Contains(t, answer(t, conn, "SELECT ?, ?", int64(1)), "argument count mismatch")
	require.Contains(t, answer(t, conn, "SELECT id, (SELECT n FROM t i WHERE i.id < t.id) FROM t"), "Error 1242")
	require.NoError(t, conn.Failure())
	require.Contains(t, answer(t, conn, "SELECT 'still', 'here'"), `"still" "here"EOF`)
}

func TestSeveralResults(t *testing.T) {
	r := newRig(t, 1).open()
	r.exec("CREATE PROCEDURE two() BEGIN SELECT 1 AS a; SELECT 2 AS b, 3 AS c; END")
	conn := r.conn(false)
	rows, err := conn.Query(t.Context(), backend.Statement{SQL: "CALL two()"})
	require.NoError(t, err)
	var got []any
	for more := true; more; more = rows.HasNextResultSet() && rows.NextResultSet() == nil {
		for row := make([]driver.Value, len(rows.Columns())); rows.Next(row) == nil; {
			got = append(got, rows.Names()[0], row[0])
		}
	}
	require.Equal(t, []any{"a", int64(1), "b", int64(2)}, got)
	require.False(t, conn.Busy())
}

func TestColumnsAreDescribedAlikeAfterTheLastRow(t *testing.T) {
	r := newRig(t, 1)
	require.NoError(t, r.sources[0].Config.Apply(mysql.TinyInt1IsBool(true)))
	r.exec("ALTER TABLE t ADD flag BOOLEAN")
	rows, err := r.open().conn(false).Query(t.Context(), backend.Statement{SQL: "SELECT flag FROM t WHERE id < 0"})
	require.NoError(t, err)
	require.Equal(t, io.EOF, rows.Next(make([]driver.Value, 1)))
	require.Equal(t, "BOOLEAN", rows.Columns()[0].Type)
}
