package integration

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/redismarks"
)

func withMarks(fixture *testkit.Fixture, marks string) string {
	return strings.TrimSuffix(fixture.Topology(), "}}") + ", marks: [" + marks + "]}}"
}

func TestRankMarksServeTheirFilterAndAreRefreshed(t *testing.T) {
	fixture := testkit.New(t, modNumbers(6000))
	pair := fixture.Open(t, testkit.Access{Options: "paging=recent&staleness=1ms", Topology: withMarks(fixture, "{order: n DESC, where: n > 100, refresh: 1s}")})
	const query = "SELECT * FROM `t` WHERE `t`.`n` > ? ORDER BY `t`.`n` DESC LIMIT 10 OFFSET 4000"
	assert.Equal(t, "second-query", technique(t, pair.Twin, query, 100), "the first query does not wait for them")
	awaitTechnique(t, pair.DB, "rank-marks", query, 100)
	assert.Equal(t, "second-query", technique(t, pair.Twin, query, 101))

	fixture.Open(t, testkit.Access{}).Exec(t, "DELETE FROM t WHERE id = 6000")
	want := testkit.Query(t.Context(), pair.Oracle, query, 100).Rows
	require.Eventually(t, func() bool {
		ctx, cost := shardmysql.WithCost(t.Context())
		return testkit.DiffRows(testkit.Query(ctx, pair.DB, query, 100).Rows, want) == "" && cost.Technique == "rank-marks"
	}, time.Minute, 20*time.Millisecond)
}

func TestMarksThatCannotBeBuiltAreReported(t *testing.T) {
	fixture := testkit.New(t, modNumbers(10))
	_, err := fixture.Connect(testkit.Access{Topology: withMarks(fixture, "{order: n, where: 'n > NOW()'}")})
	require.ErrorContains(t, err, "tables.t.marks[0]: order and where must be constant")

	pair := fixture.Open(t, testkit.Access{Options: "paging=recent", Topology: withMarks(fixture, "{order: nope}")})
	pair.QueryOnce(t, numbersPage, 3)
	require.Eventually(t, func() bool {
		return strings.Contains(explained(t, pair.DB, numbersPage, 3)[0], "the marks for ORDER BY nope are not built: Error 1054")
	}, time.Minute, 20*time.Millisecond)
}

// sharingProcess opens a connector whose marks are in Redis.
func sharingProcess(t *testing.T, fixture *testkit.Fixture, addr, topology string) testkit.Twin {
	t.Helper()
	access := testkit.Access{Options: "paging=recent&staleness=1h", Topology: topology}
	dsn, err := fixture.DSN(access)
	require.NoError(t, err)
	config, err := shardmysql.ParseDSN(dsn)
	require.NoError(t, err)
	client := redis.NewClient(&redis.Options{Addr: addr})
	config.MarkStore = redismarks.New(client)
	connector, err := shardmysql.NewConnector(config)
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() {
		assert.NoError(t, db.Close())
		assert.NoError(t, client.Close())
	})
	twin := fixture.Open(t, access).Twin
	twin.Got = db
	return twin
}

func awaitKey(t *testing.T, client *redis.Client, kind string) string {
	t.Helper()
	var keys []string
	require.Eventually(t, func() bool {
		keys = client.Keys(t.Context(), "shardmysql:"+kind+":*").Val()
		return len(keys) == 1
	}, time.Minute, 10*time.Millisecond)
	return keys[0]
}

func TestProcessesShareMarksAndCountsThroughRedis(t *testing.T) {
	server, fixture := testserver.Redis(t), testkit.New(t, modNumbers(30_000))
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()

	topology := withMarks(fixture, "{order: n}")
	sharingProcess(t, fixture, server.Addr, topology).QueryOnce(t, numbersPage, 0)
	assert.Positive(t, client.TTL(t.Context(), awaitKey(t, client, "marks")).Val())
	second := sharingProcess(t, fixture, server.Addr, topology)
	sent := fixture.Measure(t, func() {
		second.QueryOnce(t, numbersPage, 0)
		awaitTechnique(t, second.Got, "rank-marks", numbersPage, 12_345)
		second.QueryOnce(t, numbersPage, 12_345)
	}).RowsSent
	assert.Less(t, sent, int64(1000), "the second process reads no keys to build marks")

	counter := sharingProcess(t, fixture, server.Addr, "")
	counter.QueryOnce(t, "SELECT COUNT(*) FROM t")
	key := awaitKey(t, client, "counts")
	before := client.Get(t.Context(), key).Val()
	counter.Exec(t, "DELETE FROM t WHERE id = 7")
	require.Eventually(t, func() bool { return client.Get(t.Context(), key).Val() != before }, time.Minute, 10*time.Millisecond)
	require.Eventually(t, func() bool { // a busy machine may miss the short wait for Redis
		return technique(t, sharingProcess(t, fixture, server.Addr, ""), numbersPage, 29_980) == "reverse"
	}, time.Minute, 10*time.Millisecond)
}

func TestABrokenRedisCostsOnlySpeed(t *testing.T) {
	server, fixture := testserver.Redis(t), testkit.New(t, modNumbers(30_000))
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()
	ctx, topology := t.Context(), withMarks(fixture, "{order: n}")
	first := sharingProcess(t, fixture, server.Addr, topology)
	first.QueryOnce(t, "SELECT COUNT(*) FROM t")
	first.QueryOnce(t, numbersPage, 0)
	marks, counts := awaitKey(t, client, "marks"), awaitKey(t, client, "counts")
	record := client.Get(ctx, marks).Val()
	first.Exec(t, "DELETE FROM t WHERE id = 1")

	for i, breakIt := range []func() error{
		func() error { return client.MSet(ctx, marks, record[:99]+"x"+record[100:], counts, record).Err() },
		func() error {
			client.Del(ctx, marks, counts)
			client.LPush(ctx, counts, 1)
			return client.LPush(ctx, marks, 1).Err()
		},
		func() error { return client.FlushAll(ctx).Err() },
		func() error { return client.ClientPause(ctx, 3*time.Second).Err() },
		func() error { return server.Kill(ctx) },
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			require.NoError(t, breakIt())
			process := sharingProcess(t, fixture, server.Addr, topology)
			process.QueryOnce(t, "SELECT id FROM t ORDER BY id LIMIT 29980, 10")
			awaitTechnique(t, process.Got, "rank-marks", numbersPage, 20_000)
			process.QueryOnce(t, numbersPage, 20_000)
		})
	}
}
