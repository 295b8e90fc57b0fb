package testkit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

func TestOrdersShards(t *testing.T) {
	var done, total int
	even := Orders(t, OrdersSpec{Rows: 2002, Shards: 3, Progress: func(d, of int) { done, total = d, of }})
	assert.Equal(t, []int{667, 668, 667}, even.CheckPlacement(t, "orders"))
	even.CheckTables(t, "orders")
	assert.Equal(t, total, done)

	skewed := Orders(t, OrdersSpec{Rows: 2002, Shards: 4, Skewed: true})
	assert.Equal(t, even.Oracle, skewed.Oracle)
	assert.Equal(t, []int{1001, 955, 44, 2}, skewed.CheckPlacement(t, "orders"))
	skewed.CheckTables(t, "orders")

	var times, deleted, early, inversions int
	row := even.Server.Connect(t, even.Oracle).QueryRowContext(t.Context(), `
		SELECT COUNT(DISTINCT o.created_at), COUNT(o.deleted_at), SUM(o.id >= 1000 AND o.created_at < ?), SUM(o.created_at > p.created_at)
		FROM orders o JOIN orders p ON p.id = o.id + 1`, OrderTime(1000))
	require.NoError(t, row.Scan(&times, &deleted, &early, &inversions))
	assert.Less(t, times, 1100, "created_at has ties")
	assert.InDelta(t, 100, deleted, 40)
	assert.Zero(t, early)
	assert.Greater(t, inversions, 100, "created_at has jitter")
}

func TestOrdersAreLoadedOnce(t *testing.T) {
	loads := 0
	spec := OrdersSpec{Rows: 100, Shards: 2, Progress: func(int, int) { loads++ }}
	build := func() *Fixture {
		loads = 0
		f, err := BuildOrders(t.Context(), testserver.Shared(t), spec)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, f.Close()) })
		return f
	}
	build()
	f := build()
	assert.Zero(t, loads)

	// An interrupted load leaves a table with some rows and no index.
	shard := f.Shards("orders")[1]
	require.NoError(t, f.exec(t.Context(), "ALTER TABLE "+shard+" DROP KEY created_at", "DELETE FROM "+shard+" LIMIT 7"))
	build().CheckTables(t, "orders")
	assert.Positive(t, loads)
}

func TestSkewRunsFromHalfToAThousandth(t *testing.T) {
	for _, shards := range []int{3, 8, 64} {
		ids := OrdersSpec{Rows: 1_000_000, Shards: shards, Skewed: true}.progressions()
		assert.Equal(t, 500_000, ids[0].count)
		assert.Equal(t, 1000, ids[shards-1].count)
	}
}
