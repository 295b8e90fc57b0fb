package main

import (
	"database/sql"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// BenchmarkStreamedGroupBy reads nearly as many groups as there are orders, from
// a tenth of the orders and from all. It reports the most memory that was in
// use, garbage aside, while the groups were read.
func BenchmarkStreamedGroupBy(b *testing.B) {
	for _, aggregate := range []struct{ name, sql string }{
		{"folded", "SUM(amount)"}, {"distinct", "COUNT(DISTINCT user_id)"}, {"evaluated", "ROUND(AVG(amount), 1)"},
	} {
		for _, orders := range []int{*benchmarkRows / 10, *benchmarkRows} {
			b.Run(fmt.Sprintf("aggregate=%s/orders=%d", aggregate.name, orders), func(b *testing.B) {
				db := testkit.Orders(b, testkit.OrdersSpec{Rows: *benchmarkRows}).Open(b, testkit.Access{}).DB
				query := "SELECT created_at, COUNT(*), " + aggregate.sql + " FROM orders WHERE id <= ? GROUP BY created_at ORDER BY created_at"
				readGroups(b, db, query, 100) // opens the connections
				idle := liveHeap()
				var groups int
				var peak uint64
				for b.Loop() {
					groups, peak = readGroups(b, db, query, orders)
				}
				b.ReportMetric(float64(groups), "groups")
				b.ReportMetric(megabytes(max(peak, idle)-idle), "live-heap-MB")
			})
		}
	}
}

// readGroups looks at the heap ten times on the way.
func readGroups(b *testing.B, db *sql.DB, query string, orders int) (groups int, peak uint64) {
	b.Helper()
	rows, err := db.QueryContext(b.Context(), query, orders)
	require.NoError(b, err)
	defer rows.Close()
	var key, value sql.RawBytes
	var count, total int
	for look := 0; rows.Next(); groups++ {
		require.NoError(b, rows.Scan(&key, &count, &value))
		if total += count; total > look {
			peak, look = max(peak, liveHeap()), look+orders/10
		}
	}
	require.NoError(b, rows.Err())
	require.Equal(b, orders, total)
	return groups, peak
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}
