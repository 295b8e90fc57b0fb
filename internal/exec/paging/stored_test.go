package paging

import (
	"database/sql/driver"
	"encoding/hex"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/exec/scan"
	"github.com/shardmysql/shardmysql/internal/sql/order"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// Records of version 1 are in users' stores, and must open for ever.
func TestRecordsOfVersion1Open(t *testing.T) {
	counted := time.UnixMicro(1_700_000_000_000_000)
	marks := &rankMarks{stride: 128, total: 200, counted: counted, cuts: []scan.Cut{
		{Key: []driver.Value{nil, int64(-7), uint64(math.MaxUint64), 0.5, "zoë"}, Shard: 3}, {},
	}}
	counts := &tally{counted: counted, finished: counted.Add(time.Second), shards: []ShardCount{{0, 5000, "1388", true}, {Shard: 2, Rows: 7}}}

	record, err := hex.DecodeString("01036b65798080f9c0c1c482038001c8010203000500010d02ffffffffffffffffff010380808080808080f03f04047a6fc3ab000000612da073")
	require.NoError(t, err)
	assert.Equal(t, marks, decodeMarks("key", record))
	assert.Equal(t, record, encodeMarks("key", marks))
	assert.Nil(t, decodeMarks("another key", record))

	record, err = hex.DecodeString("01036b65798080f9c0c1c48203c084b6c1c1c482030200882701043133383802070000f40c88ed")
	require.NoError(t, err)
	assert.Equal(t, counts, decodeTally("key", record))
	assert.Equal(t, record, encodeTally("key", counts))
}

func TestARecordOfALaterVersionSaysSo(t *testing.T) {
	assert.ErrorIs(t, openRecord(recordWriter{recordVersion + 1}.seal()).end(), errNewer)
}

func TestThinnedMarksKeepTheirPositions(t *testing.T) {
	m := &rankMarks{stride: 128, total: 5*128 - 3}
	for i := range int64(5) {
		m.cuts = append(m.cuts, scan.Cut{Key: []driver.Value{i * 128}})
	}
	m.thin()
	for _, c := range []struct {
		offset, position uint64
		flipped          bool
		row              int64
	}{{300, 256, false, 256}, {480, 512, false, 512}, {9999, 512, false, 512}, {130, 124, true, 512}, {600, 636, true, 0}} {
		b, ok := m.nearest(Window{Offset: c.offset, Size: 10}, c.flipped)
		require.True(t, ok)
		assert.Equal(t, c.position, b.Position)
		assert.Equal(t, c.row, b.Cut.Key[0])
	}
}

func integerOrder(tb testing.TB) *order.Order {
	tb.Helper()
	key, err := order.NewKey(&value.Settings{}, nil, "id", order.Operand{Type: value.Type{Name: "bigint"}}, false)
	require.NoError(tb, err)
	return &order.Order{Keys: []order.Key{key}}
}

// exactRecord has the marks before ids 300 and 700, on shards 4 and 6.
const exactRecord = "01036b6579800102040b05060d81808080040201000101d80400000101f80a7888018402fc01ac02ac026101d910"

func TestExactMarksOfVersion1Open(t *testing.T) {
	record, err := hex.DecodeString(exactRecord)
	require.NoError(t, err)
	m := decodeExactMarks("key", record, integerOrder(t))
	require.NotNil(t, m)
	assert.Equal(t, record, encodeExactMarks("key", m))
	assert.Nil(t, decodeExactMarks("another key", record, integerOrder(t)))

	m.place()
	anchor, position := m.anchor(10, true)
	assert.Equal(t, uint64(44), position)
	assert.Equal(t, &scan.Anchor{
		Cut:   scan.Cut{Key: []driver.Value{int64(700)}, Shard: 4, After: true},
		Bases: map[int]scan.Base{4: {Rows: 20, Epoch: 11, Marker: 5}, 6: {Rows: 24, Epoch: 13, Marker: 1<<30 + 1}},
	}, anchor)
}
