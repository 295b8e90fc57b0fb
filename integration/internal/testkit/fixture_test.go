package testkit

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

func TestLayoutsHoldTheOraclesRows(t *testing.T) {
	want := map[string][]int{
		"mod4":      {750, 750, 750, 750},
		"tables2x3": {500, 500, 500, 500, 500, 500},
		"uneven":    {100, 2000, 800, 100, 0},
	}
	for _, layout := range Layouts {
		t.Run(layout.Name, func(t *testing.T) {
			f := layout.Shared(t)
			assert.Same(t, f, layout.Shared(t))
			assert.Equal(t, want[layout.Name], f.CheckPlacement(t, "orders"))
			f.CheckTables(t, "orders", "items", "users")
		})
	}
}

func TestCasesRunOnTheOracle(t *testing.T) {
	oracle := openPlain(t, Mod4.Shared(t).OracleDSN(Access{}))
	reads := Reads(t)
	require.NotEmpty(t, reads)
	for _, c := range reads {
		Twin{Got: oracle, Want: oracle}.Query(t, c.SQL, c.Args...)
	}
	assert.Equal(t, []any{int64(11), int64(1)}, Writes(t)[1].Args)
}

var small = Spec{
	Sources: 2,
	Setup: `CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(8), twice INT AS (id * 2));
		INSERT INTO t (id, v) VALUES (-1, 'a'), (0, 'b'), (1, 'c'), (2, NULL);
		CREATE TABLE everywhere (id INT); INSERT INTO everywhere VALUES (1);
		CREATE TABLE unlisted (id INT); INSERT INTO unlisted VALUES (1);`,
	Topology: "tables: {t: {key: id, rule: mod}, everywhere: {broadcast: true}, later: {key: id, rule: mod}}",
	Place:    map[string]string{"t": Mod("id", 2)},
}

func TestCheckTablesFindsDamage(t *testing.T) {
	f := New(t, small)
	a, b := f.Shards("t")[0], f.Shards("t")[1]
	for _, c := range []struct{ name, table, damage, repair string }{
		{"changed", "t", "UPDATE " + a + " SET v = 'B' WHERE id = 0", "UPDATE " + a + " SET v = 'b' WHERE id = 0"},
		{"lost", "t", "DELETE FROM " + a + " WHERE id = 2", "INSERT INTO " + a + " (id) VALUES (2)"},
		{"misplaced", "t", "INSERT INTO " + b + " (id) VALUES (2)", "DELETE FROM " + b + " WHERE id = 2"},
		{"one copy", "everywhere", "DELETE FROM " + f.Shards("everywhere")[1], "INSERT INTO " + f.Shards("everywhere")[1] + " VALUES (1)"},
		{"unlisted", "unlisted", "DELETE FROM " + f.Shards("unlisted")[0], "INSERT INTO " + f.Shards("unlisted")[0] + " VALUES (1)"},
	} {
		require.NoError(t, f.exec(t.Context(), c.damage))
		require.ErrorContains(t, f.checkTable(t.Context(), c.table), "differs from the oracle", c.name)
		require.NoError(t, f.exec(t.Context(), c.repair))
		f.CheckTables(t, c.table)
	}
}

func TestMeasureCountsOneUser(t *testing.T) {
	f := Mod4.Shared(t)
	own, other := openPlain(t, f.SourceDSN(0, Access{})), f.Source(t, 0)
	require.NoError(t, own.PingContext(t.Context()))
	for name, run := range map[string]runFunc{"text": Query, "prepared": QueryPrepared} {
		measure := func(q Querier, query string) testserver.Counters {
			return f.Measure(t, func() { require.NoError(t, run(t.Context(), q, query).Err) })
		}
		const skip, seek = "SELECT * FROM orders ORDER BY id LIMIT 500, 10", "SELECT * FROM orders WHERE id > 2000 ORDER BY id LIMIT 10"
		assert.Equal(t, testserver.Counters{Statements: 1, RowsSent: 10, RowsRead: 10}, measure(own, seek), name)
		skipped := measure(own, skip)
		assert.Equal(t, int64(10), skipped.RowsSent, name)
		assert.GreaterOrEqual(t, skipped.RowsRead, int64(510), name)
		assert.Zero(t, measure(other, skip), name)
	}
	assert.Zero(t, f.Measure(t, func() { require.NoError(t, own.Close()) }), "closing a connection loses no counts")
}
