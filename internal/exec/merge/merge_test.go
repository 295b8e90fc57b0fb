package merge

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/sql/order"
)

func TestMergeIsAStableSortBothWays(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for trial := range 300 {
		backward := trial%2 == 1
		compare := func(a, b Row) int {
			return sign(backward) * cmp.Or(bytes.Compare(a.Rank.Bytes, b.Rank.Bytes), a.Stream-b.Stream)
		}
		var streams []Stream
		var want, got []Row
		for stream := range 1 + trial%13 {
			batch := &Batch{}
			for range random.IntN(6) {
				key := []byte{byte(random.IntN(8))}
				batch.Keep(&Row{Values: []driver.Value{key}, Rank: order.Rank{Bytes: key}, Stream: stream})
				key[0] = 0xff // a kept row owns its bytes
			}
			slices.SortFunc(batch.Rows, compare)
			streams, want = append(streams, batch), append(want, batch.Rows...)
		}
		slices.SortFunc(want, compare)
		merger := New(streams, backward)
		for {
			row, err := merger.Next()
			require.NoError(t, err)
			if row == nil {
				break
			}
			require.Equal(t, row.Rank.Bytes, row.Values[0])
			require.Less(t, row.Rank.Bytes[0], byte(8))
			got = append(got, *row)
		}
		require.Equal(t, want, got)
	}
}
