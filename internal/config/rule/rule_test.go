package rule

import (
	"math"
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The values are those of Vitess's hash_test.go and xxhash_test.go.
func TestVitessKeyspaceIDs(t *testing.T) {
	for key, want := range map[Int][2]uint64{
		Signed(1):                {0x166b40b44aba4bd6, 0xd46405367612b4b7},
		Signed(-1):               {0x355550b2150e2451, 0xd8e2a6a7c8c7623d},
		Unsigned(math.MaxUint64): {0x355550b2150e2451, 0x477cfa8d6d8f1f8d},
		Signed(math.MaxInt64):    {0xf77d48aadda1f1bb, 0xb37eb01f7bffafd8},
		Signed(math.MinInt64):    {0x95f8a5e5dd31d900, 0x102c27ddb26a609e},
	} {
		assert.Equal(t, Unsigned(want[0]), hashes["vitess-hash"].ofInt(key), key)
		assert.Equal(t, Unsigned(want[1]), hashes["vitess-xxhash"].ofInt(key), key)
	}
	assert.Equal(t, Unsigned(0xd01ab7e4d6978f0b), hashes["vitess-xxhash"].ofText("test1"))
}

func TestJavaHashesUTF16AndWraps(t *testing.T) {
	assert.Equal(t, Signed(31*0xD83D+0xDE00), hashes["java-string"].ofText("😀"))
	assert.Equal(t, Signed(1<<31), hashes["java-string"].ofText("polygenelubricants")) // Its hashCode is Integer.MIN_VALUE.
}

func TestIntAgreesWithBigIntegers(t *testing.T) {
	texts := []string{"-18446744073709551615", "-9223372036854775809", "-9223372036854775808", "-1", "0", "1", "9223372036854775807", "9223372036854775808", "18446744073709551615"}
	previous := Lowest
	for _, text := range texts {
		n, ok := ParseInt(text)
		require.True(t, ok)
		want, _ := new(big.Int).SetString(text, 10)
		float, _ := want.Float64()
		assert.Equal(t, text, n.String())
		assert.InDelta(t, float, n.Float(), 0)
		assert.EqualValues(t, new(big.Int).Mod(want, big.NewInt(61)).Int64(), n.mod(61))
		assert.True(t, previous.Less(n) && n.Less(n.Plus(1)) && n.Plus(-1).Less(n) && n.Less(Highest), text)
		previous = n
	}
	for _, text := range []string{"", "-", "--1", "+1", "1_0", " 1", "18446744073709551616"} {
		_, ok := ParseInt(text)
		assert.False(t, ok, text)
	}
}

func TestARangeCoversADayThatTheClockReturnsTo(t *testing.T) {
	// At 00:01 on 7 November 2010, Newfoundland went back to 23:01 on the 6th.
	r, err := New(Spec{Kind: "day", From: "2010-11-05", Zone: "America/St_Johns"}, 5)
	require.NoError(t, err)
	chooser, err := r.For(Instant)
	require.NoError(t, err)
	midnight := time.Date(2010, 11, 7, 2, 30, 0, 0, time.UTC)
	for _, ends := range [][2]time.Duration{{0, 2 * time.Hour}, {-time.Minute, 10 * time.Minute}} {
		var shards []int
		lo, hi := midnight.Add(ends[0]), midnight.Add(ends[1])
		require.True(t, chooser.Between(Signed(lo.UnixMicro()), Signed(hi.UnixMicro()), func(shard int) { shards = append(shards, shard) }))
		assert.Equal(t, []int{1, 2}, shards)
	}
}
