package paging

import (
	"database/sql/driver"
	"encoding/hex"
	"hash/crc32"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/exec/scan"
)

// FuzzRecord seals its input, as anyone can, or it would never get past the checksum.
func FuzzRecord(f *testing.F) {
	cut := scan.Cut{Key: []driver.Value{nil, int64(-7), uint64(math.MaxUint64), 0.5, "zoë"}, Shard: 3}
	exact, err := hex.DecodeString(exactRecord)
	require.NoError(f, err)
	byID := integerOrder(f)
	for _, record := range [][]byte{
		exact,
		token{query: "12345678", from: cut}.record(),
		encodeMarks("key", &rankMarks{stride: 128, total: 200, cuts: []scan.Cut{cut, {}}}),
		encodeTally("key", &tally{shards: []ShardCount{{0, 5000, "1388", true}, {Shard: 2, Rows: 7}}}),
	} {
		f.Add(record[:len(record)-crc32.Size], uint64(150))
	}
	f.Fuzz(func(t *testing.T, body []byte, offset uint64) {
		record := recordWriter(slices.Clone(body)).seal()
		_, _ = decodeToken(body)
		if parsed, err := decodeToken(record); err == nil {
			again, err := decodeToken(parsed.record())
			require.NoError(t, err)
			require.Equal(t, parsed.record(), again.record())
		}
		if marks := decodeMarks("key", record); marks != nil {
			require.NotNil(t, decodeMarks("key", encodeMarks("key", marks)))
			for _, flipped := range []bool{false, true} {
				if b, found := marks.nearest(Window{Offset: offset, Size: 10}, flipped); found {
					require.Less(t, b.Position, marks.total)
				}
			}
		}
		if marks := decodeExactMarks("key", record, byID); marks != nil {
			require.NotNil(t, decodeExactMarks("key", encodeExactMarks("key", marks), byID))
			marks.place()
			marks.anchor(offset, offset%2 == 0)
		}
		if counts := decodeTally("key", record); counts != nil {
			require.Equal(t, counts.shards, decodeTally("key", encodeTally("key", counts)).shards)
			counts.changed(func(int) int64 { return -1 }).rows(int(offset))
		}
	})
}
