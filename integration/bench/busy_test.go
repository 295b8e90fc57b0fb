package main

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// BenchmarkBusyTable walks on from the middle of a table that is written 100
// times a second, and reports how often a bookmark served.
func BenchmarkBusyTable(b *testing.B) {
	for _, c := range []struct{ paging, writer string }{
		{"exact", "none"}, {"exact", "another-process"}, {"exact", "this-process"},
		{"recent", "none"}, {"recent", "another-process"}, {"recent", "this-process"},
	} {
		b.Run("paging="+c.paging+"/writer="+c.writer, func(b *testing.B) {
			const size = 100
			f, con := openOrders(b, "paging="+c.paging)
			ctx, stop := context.WithCancel(b.Context())
			var writing sync.WaitGroup
			defer writing.Wait()
			defer stop()
			db := con.db
			if c.writer == "another-process" {
				db = f.Open(b, testkit.Access{}).DB
			}
			if c.writer != "none" {
				writing.Go(func() { keepWriting(ctx, b, db) })
			}

			query, offset := pageQuery("", byTime), *benchmarkRows/2
			_, err := con.read(ctx, query, size, offset)
			require.NoError(b, err)
			var served, rounds, moved float64
			for b.Loop() {
				if offset += size; offset > *benchmarkRows*6/10 {
					offset = *benchmarkRows / 2
				}
				metered, cost := shardmysql.WithCost(ctx)
				_, err := con.read(metered, query, size, offset)
				require.NoError(b, err)
				if rounds, moved = rounds+float64(cost.Rounds), moved+float64(cost.RowsMoved); cost.Technique == "keyset" {
					served++
				}
			}
			b.ReportMetric(100*served/float64(b.N), "%bookmark")
			b.ReportMetric(rounds/float64(b.N), "rounds/op")
			b.ReportMetric(moved/float64(b.N), "rows-moved/op")
		})
	}
}

// keepWriting sends updates that leave the shared fixture as it is. The driver
// treats them as any other write.
func keepWriting(ctx context.Context, b *testing.B, db testkit.Querier) {
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for id := 1; ctx.Err() == nil; id++ {
		<-ticker.C
		_, err := db.ExecContext(context.WithoutCancel(ctx), "UPDATE orders SET amount = amount WHERE id = ?", id)
		assert.NoError(b, err)
	}
}
