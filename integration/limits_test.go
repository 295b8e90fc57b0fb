package integration

import (
	"database/sql"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

func TestStatementsPastALimitAreRefused(t *testing.T) {
	p := testkit.Shared(t, depotSpec).Open(t, testkit.Access{})
	const where = "SELECT id FROM parcels WHERE "
	for limit, query := range map[string]string{
		"the limit is 67108864":      "SELECT '" + strings.Repeat("x", 64<<20) + "'",
		"the limit is 100":           where + strings.Repeat("(", 101) + "1" + strings.Repeat(")", 101),
		"more than 100000 operators": where + strings.Repeat("~", 100_001) + "id",
		"read this statement":        where + strings.Repeat("/* ", 100_000),
	} {
		p.Refuses(t, limit, query)
	}
	require.ErrorContains(t, p.Refuses(t, "explain EXPLAIN SHARDS", strings.Repeat("EXPLAIN SHARDS ", 10_000)+where+"1"), "write it once")
	in := func(n int) (string, []any) {
		return where + "id IN (?" + strings.Repeat(",?", n-1) + ") ORDER BY id LIMIT 5", slices.Repeat([]any{7}, n)
	}
	query, args := in(65536)
	p.Refuses(t, "the limit is 65535", query, args...)

	query, args = in(65535)
	p.QueryOnce(t, query, args...)
	p.QueryOnce(t, where+strings.Repeat("(", 100)+"id < 3"+strings.Repeat(")", 100)+" ORDER BY id")
}

// largeStatements are prefix, n items and suffix. Each ? of an item gets its number.
var largeStatements = []struct{ name, prefix, item, separator, suffix string }{
	{"in", "SELECT id FROM parcels WHERE id IN (", "?", ", ", ") ORDER BY id LIMIT 10"},
	{"or", "SELECT id FROM parcels WHERE ", "id = ?", " OR ", " ORDER BY id LIMIT 10"},
	{"and", "SELECT COUNT(*) FROM parcels WHERE ", "id <> ?", " AND ", ""},
	{"pairs", "SELECT SUM(amount) FROM moves WHERE ", "(bin = ? AND step = ?)", " OR ", ""},
	{"field", "SELECT id FROM bins ORDER BY FIELD(id, ", "?", ", ", ") LIMIT 10"},
	{"insert", "INSERT INTO moves VALUES ", "(?, ?, 0)", ", ", ""},
	{"case", "UPDATE bins SET stock = CASE id ", "WHEN ? THEN ?", " ", " END"},
}

// planning returns a function that makes the driver plan, route and render a
// large statement that it has not seen before. No shard runs it.
func planning(tb testing.TB, db *sql.DB, statement, n int) func() {
	tb.Helper()
	s := largeStatements[statement]
	query := "EXPLAIN SHARDS " + s.prefix + strings.Join(slices.Repeat([]string{s.item}, n), s.separator) + s.suffix
	var args []any
	for i := range n {
		args = append(args, slices.Repeat([]any{i}, strings.Count(s.item, "?"))...)
	}
	return func() {
		require.NoError(tb, testkit.Query(tb.Context(), db, fmt.Sprint(query, " # ", testserver.UniqueName()), args...).Err)
	}
}

func allocated(work func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}

func TestMemoryGrowsNoFasterThanTheStatement(t *testing.T) {
	db := testkit.Shared(t, depotSpec).Open(t, testkit.Access{}).DB
	for i, s := range largeStatements {
		planning(t, db, i, 2)()
		small, large := allocated(planning(t, db, i, 500)), allocated(planning(t, db, i, 5000))
		require.Less(t, large/small, 20.0, s.name)
	}
}

// BenchmarkLargeStatement shows linear growth as an equal ns/item at both sizes.
func BenchmarkLargeStatement(b *testing.B) {
	db := testkit.Shared(b, depotSpec).Open(b, testkit.Access{}).DB
	for i, s := range largeStatements {
		for _, n := range []int{1000, 10_000} {
			b.Run(fmt.Sprint(s.name, "/", n), func(b *testing.B) { perItem(b, n, planning(b, db, i, n)) })
		}
	}
}

// BenchmarkManyShards is the same for the number of shards, with the servers' work.
func BenchmarkManyShards(b *testing.B) {
	for _, n := range []int{128, 1024} {
		shards := make([]string, n)
		for i := range shards {
			shards[i] = fmt.Sprintf("%s.t_%d", testkit.SourceName(i%2), i)
		}
		p := testkit.New(b, testkit.Spec{
			Sources: 2,
			Setup: `CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL) ENGINE = MEMORY;
				INSERT INTO t WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 99) SELECT a.i * 100 + b.i, a.i FROM n a, n b`,
			Topology: "tables:\n  t: {key: id, rule: mod, shards: [" + strings.Join(shards, ", ") + "]}\n",
			Place:    map[string]string{"t": testkit.Mod("id", n)},
		}).Open(b, testkit.Access{Options: "fanoutConns=16&paging=exact"})
		for _, c := range []struct{ name, query string }{
			{"point", "SELECT * FROM t WHERE id = 77"},
			{"count", "SELECT COUNT(*) FROM t"},
			{"page", "SELECT * FROM t ORDER BY id LIMIT 20"},
			{"export", "SELECT * FROM t ORDER BY id"},
		} {
			p.QueryOnce(b, c.query)
			b.Run(fmt.Sprint(c.name, "/", n), func(b *testing.B) {
				perItem(b, n, func() { require.NoError(b, testkit.Query(b.Context(), p.DB, c.query).Err) })
			})
		}
	}
}

// BenchmarkIdleDefinition measures a point query that must first check its
// table's definition, and the one after it.
func BenchmarkIdleDefinition(b *testing.B) {
	db := testkit.Shared(b, depotSpec).Open(b, testkit.Access{}).DB
	point := func() time.Time {
		start := time.Now()
		require.NoError(b, testkit.Query(b.Context(), db, "SELECT * FROM parcels WHERE id = 7").Err)
		return start
	}
	point()
	b.Run("idle", func(b *testing.B) {
		reportDelays(b, func() time.Time {
			time.Sleep(1100 * time.Millisecond)
			return point()
		})
	})
	b.Run("busy", func(b *testing.B) { reportDelays(b, point) })
}

func perItem(b *testing.B, n int, work func()) {
	b.Helper()
	b.ReportAllocs()
	for b.Loop() {
		work()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/item")
}
