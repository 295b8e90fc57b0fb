package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// The time and memory of one row should not grow with the statement.
func BenchmarkInsertRows(b *testing.B) {
	db := testkit.New(b, shopSpec).Open(b, testkit.Access{}).DB
	for _, rows := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			query := "INSERT INTO owners (name, score) VALUES (?, ?)" + strings.Repeat(", (?, ?)", rows-1)
			var args []any
			for i := range rows {
				args = append(args, "name", i)
			}
			require.NoError(b, testkit.Exec(b.Context(), db, query, args...).Err)
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, testkit.Exec(b.Context(), db, query, args...).Err)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
		})
	}
}
