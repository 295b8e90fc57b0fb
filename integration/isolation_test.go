package integration

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

// All options have their defaults, as has max_connections.
func TestOnADefaultServer(t *testing.T) {
	t.Parallel()
	f := testkit.NewOn(t, testserver.Private(t, "--max-connections=151", "--innodb-lock-wait-timeout=300"), depotSpec)
	for _, c := range []struct {
		name  string
		check func(*testing.T, *testkit.Fixture)
	}{
		{"writers that wait for a row starve nobody", checkWaitingWriters},
		{"open exports starve nobody", checkOpenExports},
		{"transactions can have most of the budget", checkManyTransactions},
		{"fan-outs share a tenth", checkSharedFanouts},
		{"a process leaves room for other clients", checkRoomForOthers},
		{"a full server is waited for", checkFullServer},
		{"a full account is waited for", checkFullAccount},
		{"ten processes finish", checkTenProcesses},
	} {
		t.Run(c.name, func(t *testing.T) {
			awaitProcesses(t, f, "TRUE", 0)
			c.check(t, f)
		})
	}
}

func statsOf(db *sql.DB) shardmysql.Stats {
	stats, _ := shardmysql.StatsOf(db)
	return stats
}

// lentBy counts the connections that are in use.
func lentBy(db *sql.DB) (n int) {
	for _, source := range statsOf(db).Sources {
		n += source.Open - source.Idle
	}
	return n
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	require.Eventually(t, done, patience, 10*time.Millisecond, "waiting until "+what)
}

// checkBystanders runs one statement of each kind, as a caller that holds no connection.
func checkBystanders(t *testing.T, p *testkit.Pair) {
	t.Helper()
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() {
		ctx := t.Context()
		assert.NoError(t, answers(ctx, p.DB, p.Oracle, allParcels+" LIMIT 10 OFFSET 900"))
		assert.NoError(t, answers(ctx, p.DB, p.Oracle, "SELECT weight FROM parcels WHERE id = 7"))
		assert.NoError(t, testkit.Exec(ctx, p.DB, "UPDATE bins SET stock = stock WHERE id IN (50, 51)").Err)
		assert.NoError(t, shift(ctx, p.DB, 60))
		assert.NoError(t, shift(ctx, p.Oracle, 60))
	})
}

func checkWaitingWriters(t *testing.T, f *testkit.Fixture) {
	for _, c := range []struct {
		write          string // with the writer's number in its text
		writers, conns int
	}{
		{"UPDATE bins SET stock = stock + 0 * %d WHERE id IN (0, 1)", 15, 30},
		{"UPDATE bins SET stock = stock + 0 * %d WHERE id IN (0, 1)", 100, 60},
		{"UPDATE bins SET stock = stock + 0 * %d WHERE id = 0", 100, 60},
	} {
		t.Run(fmt.Sprint(c.writers, " of ", c.write), func(t *testing.T) {
			p := f.Open(t, testkit.Access{})
			var group sync.WaitGroup
			defer group.Wait()
			lock, err := f.Source(t, 0).Begin()
			require.NoError(t, err)
			defer lock.Rollback() //nolint:errcheck // it changes nothing
			require.NoError(t, testkit.Query(t.Context(), lock, "SELECT * FROM bins WHERE id = 0 FOR UPDATE").Err)

			for writer := range c.writers {
				group.Go(func() { assert.NoError(t, testkit.Exec(t.Context(), p.DB, fmt.Sprintf(c.write, writer)).Err) })
			}
			await(t, "the writers have piled up", func() bool { return lentBy(p.DB) >= c.conns })
			checkBystanders(t, p)
			if c.writers == 15 {
				require.NoError(t, testkit.Exec(t.Context(), p.DB, "UPDATE bins SET stock = stock + 0 * 1 WHERE id IN (2, 3)").Err, "the same write, of other rows")
			}
		})
	}
}

func checkOpenExports(t *testing.T, f *testkit.Fixture) {
	// With this waitTimeout, an export that was taken for a heavy query would hold up the next for good.
	p := f.Open(t, testkit.Access{Options: "waitTimeout=10m"})
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	var group sync.WaitGroup
	defer group.Wait()
	defer cancel()
	const exports = 40
	opened := make(chan error, exports)
	export := func() {
		rows, err := p.DB.QueryContext(ctx, "SELECT id, label FROM parcels ORDER BY id")
		if opened <- err; err == nil {
			<-ctx.Done()
			_, _ = rows.Err(), rows.Close() // It was cancelled.
		}
	}
	for range 8 {
		group.Go(export)
		require.NoError(t, <-opened)
	}
	require.GreaterOrEqual(t, lentBy(p.DB), 16)
	checkBystanders(t, p)

	for range exports - 8 {
		group.Go(export)
	}
	await(t, "exports have all that one statement may", func() bool { return lentBy(p.DB) >= 60 })
	checkBystanders(t, p)
}

// holdTransactions opens transactions that each hold a connection until ctx ends.
// The channel gets the result of each one's statement.
func holdTransactions(ctx context.Context, t *testing.T, db *sql.DB, n int) <-chan error {
	ctx, cancel := context.WithCancel(ctx)
	var group sync.WaitGroup
	t.Cleanup(func() { cancel(); group.Wait() })
	begun := make(chan error, n)
	for i := range n {
		group.Go(func() {
			tx, err := db.BeginTx(ctx, nil)
			if err == nil {
				err = testkit.Query(ctx, tx, "SELECT label FROM parcels WHERE id = ? LOCK IN SHARE MODE", i).Err
			}
			begun <- err
			<-ctx.Done()
		})
	}
	return begun
}

func checkManyTransactions(t *testing.T, f *testkit.Fixture) {
	for _, options := range []string{"", "maxConns=75"} {
		t.Run(options, func(t *testing.T) {
			p := f.Open(t, testkit.Access{Options: options})
			begun := holdTransactions(t.Context(), t, p.DB, 62)
			for range 62 {
				require.NoError(t, <-begun)
			}
			checkBystanders(t, p)
		})
	}
}
