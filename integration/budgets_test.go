package integration

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

// All options have their defaults but waitTimeout, which a slow machine could reach.
func TestOnASmallServer(t *testing.T) {
	t.Parallel()
	f := testkit.NewOn(t, testserver.Private(t, "--max-connections=50"), depotSpec)
	p := f.Open(t, testkit.Access{Options: "waitTimeout=3m"})
	p.Oracle.SetMaxOpenConns(5)

	t.Run("fan-outs hold a tenth of the connections", func(t *testing.T) { checkFanoutBudget(t, f, p) })
	t.Run("a crowd finishes beside an export", func(t *testing.T) { checkCrowd(t, f, p) })
	t.Run("restart", func(t *testing.T) { checkRestart(t, f, p.DB, p.Oracle) })
}

// checkFanoutBudget holds fan-outs on the server with a table lock. Both
// sources share that server, and so its budget.
func checkFanoutBudget(t *testing.T, f *testkit.Fixture, p *testkit.Pair) {
	t.Helper()
	const callers, page, blocked = 20, "SELECT id FROM bins ORDER BY id LIMIT 5", "INFO LIKE '%FROM bins%' AND STATE LIKE '%lock%'"
	p.Query(t, page)
	lock, err := f.Server.Root.Conn(t.Context())
	require.NoError(t, err)
	defer lock.Close()
	_, err = lock.ExecContext(t.Context(), "LOCK TABLES "+f.Shards("bins")[0]+" WRITE, "+f.Shards("bins")[1]+" WRITE")
	require.NoError(t, err)

	var group sync.WaitGroup
	for range callers {
		group.Go(func() { assert.NoError(t, answers(t.Context(), p.DB, p.Oracle, page)) })
	}
	// Two fan-outs of two connections fit into five.
	assert.Eventually(t, func() bool {
		stats, _ := shardmysql.StatsOf(p.DB)
		return stats.Waiting == callers-2 && processes(t, f, blocked) == 4
	}, patience, 10*time.Millisecond)
	assert.NoError(t, answers(t.Context(), p.DB, p.Oracle, "SELECT * FROM parcels WHERE id = 7"), "a point query does not queue behind them")
	_, err = lock.ExecContext(t.Context(), "UNLOCK TABLES")
	require.NoError(t, err)
	group.Wait()
}

func checkCrowd(t *testing.T, f *testkit.Fixture, p *testkit.Pair) {
	t.Helper()
	ctx := t.Context()
	// The export is too large for any socket's buffer, and stays unread for now.
	export, err := p.DB.Query("SELECT id, REPEAT(label, 50) FROM parcels ORDER BY id")
	require.NoError(t, err)
	defer export.Close()
	require.True(t, export.Next())

	var points, crowd sync.WaitGroup
	for caller := range 500 {
		switch caller % 5 {
		case 0, 1:
			points.Go(func() { assert.NoError(t, answers(ctx, p.DB, p.Oracle, "SELECT * FROM parcels WHERE id = ?", caller)) })
		case 2:
			crowd.Go(func() { assert.NoError(t, answers(ctx, p.DB, p.Oracle, allParcels+" LIMIT 10 OFFSET ?", caller*7)) })
		case 3:
			crowd.Go(func() { assert.NoError(t, nestedPages(ctx, p, caller)) })
		case 4:
			crowd.Go(func() {
				assert.NoError(t, errors.Join(shift(ctx, p.DB, caller/10*2), shift(ctx, p.Oracle, caller/10*2)))
			})
		}
	}
	points.Wait()
	exported := 1
	for ; export.Next(); exported++ {
		var id int
		require.NoError(t, export.Scan(&id, new(sql.RawBytes)))
		require.Equal(t, exported, id)
	}
	require.NoError(t, export.Err())
	require.Equal(t, depotParcels, exported)
	crowd.Wait()

	f.CheckTables(t, "bins")
	var refused int
	require.NoError(t, f.Server.Root.QueryRow("SHOW GLOBAL STATUS LIKE 'Connection_errors_max_connections'").Scan(new(string), &refused))
	require.Zero(t, refused)
	// A connection that was closed takes a moment to leave the list.
	require.Eventually(t, func() bool { return processes(t, f, "TRUE") <= 25 }, patience, 10*time.Millisecond)
}

// nestedPages reads a page for each row of a merge that is still open.
func nestedPages(ctx context.Context, p *testkit.Pair, from int) error {
	rows, err := p.DB.QueryContext(ctx, "SELECT id FROM parcels WHERE id BETWEEN ? AND ? ORDER BY id", from, from+1)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var id int
		err = errors.Join(err, rows.Scan(&id), answers(ctx, p.DB, p.Oracle, "SELECT id FROM parcels ORDER BY id LIMIT 3 OFFSET ?", id))
	}
	return errors.Join(err, rows.Err())
}

// shift moves one unit from a bin to the next, which is on the other source.
func shift(ctx context.Context, db *sql.DB, bin int) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	_, debit := tx.Exec("UPDATE bins SET stock = stock - 1 WHERE id = ?", bin)
	_, credit := tx.Exec("UPDATE bins SET stock = stock + 1 WHERE id = ?", bin+1)
	return errors.Join(debit, credit, tx.Commit())
}

func TestShardsThatShareAConnectionAreSpooled(t *testing.T) {
	f := testkit.Shared(t, depotSpec)
	dir := t.TempDir()
	const typed = "SELECT id, label, NULLIF(weight, 5), weight / 7, weight * 1e0, FROM_UNIXTIME(id + 0.5), '' FROM parcels ORDER BY label, id" // no index has that order
	for _, c := range []struct {
		options, query string
		needsFile      bool
	}{
		{"mergeRows=8000", typed, false},
		{"mergeRows=100", typed, true},
		{"memoryLimit=1MiB", "SELECT id, REPEAT(label, 10) FROM parcels ORDER BY label", true},
	} {
		p := f.Open(t, testkit.Access{Options: "fanoutConns=1&" + c.options, Params: "parseTime=true"})
		t.Setenv("TMPDIR", dir)
		p.Query(t, c.query)
		left, err := filepath.Glob(filepath.Join(dir, "*"))
		require.NoError(t, err)
		require.Empty(t, left)

		t.Setenv("TMPDIR", filepath.Join(dir, "missing"))
		if err := testkit.Query(t.Context(), p.DB, c.query).Err; c.needsFile {
			require.ErrorContains(t, err, "TMPDIR", c.options)
		} else {
			require.NoError(t, err, c.options)
		}
	}
}

func TestMergeRowsDecidesWhetherAPageHoldsConnections(t *testing.T) {
	f := testkit.Shared(t, depotSpec)
	for options, streams := range map[string]bool{"mergeRows=8000": false, "mergeRows=1000": true} {
		p := f.Open(t, testkit.Access{Options: "commit=single&maxConns=50&" + options})
		rows, err := p.DB.Query(allParcels + " LIMIT 2000")
		require.NoError(t, err)
		require.NoError(t, rows.Err())
		require.Eventually(t, func() bool {
			stats, _ := shardmysql.StatsOf(p.DB)
			return (stats.Sources[0].Open-stats.Sources[0].Idle >= 1) == streams && (streams || stats.Sources[0].Open == stats.Sources[0].Idle)
		}, patience, time.Millisecond, options)
		require.NoError(t, rows.Close())
		p.Query(t, allParcels+" LIMIT 2000")
	}
}
