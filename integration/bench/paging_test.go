package main

import (
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// go test ./integration/bench -run '^$' -bench . [-args -orders 100000]
var benchmarkRows = flag.Int("orders", 1_000_000, "number of orders that the benchmarks load")

func openOrders(b *testing.B, options string) (*testkit.Fixture, *contender) {
	b.Helper()
	f := testkit.Orders(b, testkit.OrdersSpec{Rows: *benchmarkRows})
	return f, &contender{db: f.Open(b, testkit.Access{Options: options, Params: "parseTime=true"}).DB}
}

// BenchmarkPage reads page 2 and page 300, once the page before it has been read.
func BenchmarkPage(b *testing.B) {
	const size = 100
	for _, order := range []struct{ name, sql string }{{"id", byID}, {"time", byTime}} {
		for _, paging := range []string{"exact", "recent", "plain"} {
			for _, page := range []int{2, 300} {
				b.Run(fmt.Sprintf("order=%s/paging=%s/page=%d", order.name, paging, page), func(b *testing.B) {
					f, con := openOrders(b, "paging="+paging)
					query := pageQuery("", order.sql)
					read := func(page int) {
						got, err := con.read(b.Context(), query, size, (page-1)*size)
						if err != nil || got.rows != size {
							b.Fatalf("page %d: %d rows, error %v", page, got.rows, err)
						}
					}
					read(page - 1)
					b.ReportAllocs()
					for b.Loop() {
						read(page)
					}
					read(page - 1)
					work := f.Measure(b, func() { read(page) })
					b.ReportMetric(float64(work.RowsSent), "rows-sent/op")
					b.ReportMetric(float64(work.RowsRead), "rows-read/op")
				})
			}
		}
	}
}

// BenchmarkOrderedScan reports the heap that reading every row in order takes.
func BenchmarkOrderedScan(b *testing.B) {
	for _, order := range []struct{ name, sql string }{{"id", byID}, {"time", byTime}} {
		b.Run("order="+order.name, func(b *testing.B) {
			_, con := openOrders(b, "")
			_, peak := watchHeap(func() {
				for b.Loop() {
					got, err := con.read(b.Context(), selectOrders+" ORDER BY "+order.sql)
					require.NoError(b, err)
					require.EqualValues(b, *benchmarkRows, got.rows)
				}
			})
			b.ReportMetric(megabytes(peak), "peak-heap-MB")
		})
	}
}
