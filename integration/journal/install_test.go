package journal

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/internal/config/dsn"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/meta/journal"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
)

func plan(t *testing.T, conn *backend.Conn, wanted journal.Wanted) []string {
	t.Helper()
	inv, err := journal.Installed(t.Context(), conn)
	require.NoError(t, err)
	statements, err := inv.Plan(t.Context(), conn, wanted)
	require.NoError(t, err)
	return statements
}

const noJournal = "tables: {t: {key: id, rule: mod}}"

// It runs only the first statement that changes anything of each plan, and then plans again.
func TestAnInstallMayStopAfterAnyStatement(t *testing.T) {
	t.Parallel()
	w := newTwins(t, ledgerSetup, "n")
	for _, topology := range []string{oneShard("u, at"), noJournal, oneShard("n")} {
		eachSource(t, w.Fixture, testkit.Access{Topology: topology}, func(conn *backend.Conn, wanted journal.Wanted) {
			statements := plan(t, conn, wanted)
			require.NotEmpty(t, statements)
			for next := 0; len(statements) > 0; {
				require.NoError(t, journal.Run(t.Context(), conn, statements[next:next+1], time.Minute))
				mustRun(t, w.with, "INSERT INTO t (n) VALUES (1)", "UPDATE t SET n = 2, u = 2", "DELETE FROM t")
				if rest := plan(t, conn, wanted); len(rest) < len(statements) {
					statements, next = rest, 0
				} else {
					next++
				}
			}
		})
		assert.Equal(t, topology == noJournal, len(journalTables(t, w.audit)) == 0)
	}
}

func TestAnInstallLeavesItsSessionAsItWas(t *testing.T) {
	t.Parallel()
	const odd = "`it's \\ é`"
	f := testkit.NewOn(t, server, testkit.Spec{Sources: 1, Setup: "CREATE TABLE t (id INT PRIMARY KEY, " + odd + " ENUM('é', 'a\\\\b'), at TIMESTAMP NOT NULL DEFAULT '2020-01-01')",
		Topology: oneShard(`at, "it's \\ é"`), Place: map[string]string{"t": "0"}})
	eachSource(t, f, testkit.Access{}, func(conn *backend.Conn, wanted journal.Wanted) {
		require.NoError(t, conn.Do(t.Context(), "SET NAMES latin1, sql_mode = 'ANSI,TRADITIONAL,NO_BACKSLASH_ESCAPES', lock_wait_timeout = 77, sql_select_limit = 0, explicit_defaults_for_timestamp = 0"))
		settings := func() [][]string {
			rows, err := conn.QueryText(t.Context(), "SELECT @@sql_mode, @@lock_wait_timeout, @@character_set_client, @@collation_connection LIMIT 1")
			require.NoError(t, err)
			return rows
		}
		before := settings()
		require.NoError(t, journal.Install(t.Context(), conn, wanted, time.Minute))
		assert.Equal(t, before, settings())
		assert.Empty(t, plan(t, conn, wanted))
	})
	root := rootSession(t, f.Sources[0])
	mustRun(t, root, "INSERT INTO t (id, "+odd+") VALUES (1, 1), (2, 2)")
	table := journalTables(t, root)[0]
	assert.Equal(t, []string{"é", `a\b`}, rowsOf(t, root, "SELECT "+odd+" FROM "+table+" WHERE shardmysql_sign = 1 ORDER BY id"))
	assert.NotContains(t, rowsOf(t, root, "SHOW CREATE TABLE "+table)[0], "CURRENT_TIMESTAMP")
	assert.NotContains(t, rowsOf(t, root, "SHOW CREATE TABLE "+table)[0], "current_timestamp")
}

func TestAnInstallFailsNoWriteAndOutlastsATransaction(t *testing.T) {
	t.Parallel()
	w := newTwins(t, ledgerSetup, "n")
	ctx, stop := context.WithCancel(t.Context())
	var writes atomic.Int64
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for id := 1; id <= 3; id++ {
		conn := rootSession(t, w.Sources[0])
		writers.Go(func() {
			for ctx.Err() == nil {
				for _, write := range []string{"INSERT INTO t (id, n) VALUES (%d, 0)", "UPDATE t SET n = 1 WHERE id = %d", "DELETE FROM t WHERE id = %d"} {
					if _, err := conn.ExecContext(t.Context(), fmt.Sprintf(write, id)); !assert.NoError(t, err) {
						stop()
					}
				}
				writes.Add(1)
				time.Sleep(time.Millisecond)
			}
		})
	}

	// The transaction ends only when writers have got past the install that waits for it.
	mustRun(t, w.with, "BEGIN", "SELECT * FROM t")
	writers.Go(func() {
		const waiting = "SELECT 1 FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND INFO LIKE 'CREATE TRIGGER%' AND STATE LIKE '%metadata lock'"
		for ctx.Err() == nil && len(testkit.Query(t.Context(), w.audit, waiting).Rows) == 0 {
			time.Sleep(10 * time.Millisecond)
		}
		for goal := writes.Load() + 10; ctx.Err() == nil && writes.Load() < goal; {
			time.Sleep(10 * time.Millisecond)
		}
		_, err := w.with.ExecContext(t.Context(), "COMMIT")
		assert.NoError(t, err)
	})
	for _, topology := range []string{oneShard("n, at"), noJournal, oneShard("u"), oneShard("n")} {
		install(t, w.Fixture, testkit.Access{Topology: topology})
	}
}

func TestAnAccountThatCannotDropTriggersKeepsTheirTable(t *testing.T) {
	t.Parallel()
	w := newTwins(t, ledgerSetup, "n")
	mustRun(t, w.audit, "REVOKE TRIGGER ON "+w.Sources[0]+".* FROM "+w.User)
	name, err := w.DSN(testkit.Access{})
	require.NoError(t, err)
	top, options, err := dsn.Parse(name)
	require.NoError(t, err)
	l, err := layout.New(top)
	require.NoError(t, err)
	cluster, err := backend.NewCluster(l.Sources, options)
	require.NoError(t, err)
	defer cluster.Close()
	require.Error(t, cluster.Attend(t.Context(), 0, func(conn *backend.Conn) error { return journal.Install(t.Context(), conn, journal.Wanted{"t": nil}, 0) }))
	w.write(t, "INSERT INTO t (n) VALUES (1)")
}
