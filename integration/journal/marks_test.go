package journal

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/redismarks"
)

// sharing opens the shop as a process whose marks are in Redis.
func (s *shop) sharing(t *testing.T, client *redis.Client) (testkit.Twin, *sql.DB) {
	t.Helper()
	dsn, err := s.DSN(testkit.Access{})
	require.NoError(t, err)
	config, err := shardmysql.ParseDSN(dsn)
	require.NoError(t, err)
	config.MarkStore = redismarks.New(client)
	connector, err := shardmysql.NewConnector(config)
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return testkit.Twin{Got: db, Want: s.Open(t, testkit.Access{}).Oracle}, db
}

func TestMarksFollowTheJournalAndAreShared(t *testing.T) {
	s := newShop(t, 2, false, `{order: "status, created_at", refresh: 1h}`)
	client := redis.NewClient(&redis.Options{Addr: testserver.Redis(t).Addr})
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	orders := []string{"status, created_at, id", "status DESC, created_at DESC, id DESC"}
	page := func(order, offset int) string {
		return fmt.Sprintf("SELECT * FROM orders ORDER BY %s LIMIT 10 OFFSET %d", orders[order], offset)
	}
	// Each try is far from the pages before it, so that only a mark is near.
	tries := 0
	awaitMarks := func(twin testkit.Twin, order, from, to int) {
		until(t, "a mark serves", func() bool {
			tries++
			cost := costOf(t, twin, page(order, from+tries*1237%(to-from)))
			return cost.Technique == "rank-marks" && cost.Journaled && cost.RowsMoved < 700
		})
	}

	first, firstDB := s.sharing(t, client)
	s.warm(t, first)
	awaitMarks(first, 0, 1000, 8000)
	until(t, "the marks are in Redis", func() bool { return len(client.Keys(t.Context(), "shardmysql:exact:*").Val()) == 1 })

	// Another process takes them from there, and catches up.
	second, secondDB := s.sharing(t, client)
	before, err := server.Counters(t.Context(), s.User)
	require.NoError(t, err)
	s.write(t, 1, "DELETE FROM {t} WHERE {own} AND status = 'new' ORDER BY id LIMIT 30")
	second.QueryOnce(t, page(0, 1500))
	until(t, "the second process has marks", func() bool {
		steps := testkit.Query(t.Context(), secondDB, "EXPLAIN SHARDS "+page(0, 5000))
		return strings.Contains(fmt.Sprintf("%s", steps.Rows), "rank-marks")
	})
	after, err := server.Counters(t.Context(), s.User)
	require.NoError(t, err)
	assert.Less(t, after.Sub(before).RowsSent, int64(6000), "it has read all keys")
	awaitMarks(second, 0, 1000, 7000)
	require.NoError(t, secondDB.Close())

	// 4,000 rows come into one gap, and a run of marks loses its rows.
	for shard := range shopShards {
		s.write(t, shard, `INSERT INTO {t} (id, slot, created_at, status) SELECT id + 100000, id + 100000, created_at, 'open' FROM {t} WHERE {own} AND id < 12000`)
		s.write(t, shard, "DELETE FROM {t} WHERE {own} AND status = 'paid' AND created_at < '2026-01-01 00:03:00'")
	}
	first.Query(t, page(0, 9000))
	awaitMarks(first, 0, 3300, 7100)
	awaitMarks(first, 1, 1000, 10_000)
	require.NoError(t, firstDB.Close())

	// What Redis holds no longer leads to the present.
	s.onShard(t, 2, bypasses["TRUNCATE"])
	third, _ := s.sharing(t, client)
	awaitMarks(third, 1, 1000, 9000)
}
