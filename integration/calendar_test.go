package integration

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// monthly is a year of 8,700 hourly events in monthly tables, on one source or,
// by user, on two.
func monthly(sources int) testkit.Spec {
	spec := testkit.Spec{
		Sources: sources,
		Setup: `CREATE TABLE events (id INT NOT NULL, user_id INT NOT NULL, at DATETIME NOT NULL, PRIMARY KEY (at, user_id, id));
			INSERT INTO events WITH RECURSIVE d(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM d WHERE i < 99)
			SELECT n, CRC32(n) % 9, '2024-01-01' + INTERVAL n HOUR FROM (SELECT a.i * 100 + b.i AS n FROM d a, d b) s WHERE n < 8700`,
		Topology: `tables: {events: {key: at, rule: month, from: 2024-01, to: 2024-12, shards: ["a.events_{yyyy}{mm}"]}}`,
		Place:    map[string]string{"events": fmt.Sprintf("user_id %% %d * 12 + MONTH(at) - 1", sources)},
		Shards:   map[string][]string{},
	}
	if sources == 2 {
		spec.Topology = `tables: {events: {source: {key: user_id, rule: mod}, key: at, rule: month, from: 2024-01, to: 2024-12, shards: ["{a,b}.events_{yyyy}{mm}"]}}`
	}
	for shard := range 12 * sources {
		spec.Shards["events"] = append(spec.Shards["events"], fmt.Sprintf("%s.events_2024%02d", testkit.SourceName(shard/12), shard%12+1))
	}
	return spec
}

func TestMonthlyTablesOnTwoLevels(t *testing.T) {
	fixture := testkit.New(t, monthly(2))
	pair := fixture.Open(t, testkit.Access{Params: "parseTime=true"})
	oneByOne := fixture.Open(t, testkit.Access{Options: "snapshot=shard"})
	statements := func(query string, args ...any) int {
		pair.Query(t, query, args...)
		ctx, cost := shardmysql.WithCost(t.Context())
		oneByOne.WithContext(ctx).QueryOnce(t, query, args...)
		return cost.Statements
	}
	march := time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC)
	assert.Equal(t, 4, statements("SELECT COUNT(*) FROM events WHERE at >= ? AND at < ?", march, march.AddDate(0, 2, 0)))
	assert.Equal(t, 12, statements("SELECT COUNT(*) FROM events WHERE user_id = 3"))
	assert.Equal(t, 1, statements("SELECT COUNT(*) FROM events WHERE user_id = 3 AND at BETWEEN '2024-03-05' AND '2024-03-31 23:59:59'"))
	newPager(t, pair, "SELECT * FROM events ORDER BY at DESC", ", user_id DESC, id DESC").page(t, 6000, 50)

	pair.Exec(t, "INSERT INTO events VALUES (-1, 4, ?), (-2, 5, '2024-12-31 23:59:59')", march)
	_, err := pair.DB.ExecContext(t.Context(), "INSERT INTO events VALUES (-3, 4, '2024-06-01'), (-4, 4, '2025-01-01')")
	require.ErrorContains(t, err, "2025-01-01")
	fixture.CheckTables(t, "events")
}

func TestAJumpOverMonthlyTablesTakesFewRounds(t *testing.T) {
	fixture := testkit.New(t, monthly(1))
	for _, direction := range []string{"", " DESC"} {
		pair := fixture.Open(t, testkit.Access{Options: "paging=recent&staleness=1h"})
		p := newPager(t, pair, "SELECT * FROM events ORDER BY at"+direction, ", user_id, id")
		cost := p.page(t, 7400, 50)
		assert.Equal(t, "shard-marks", cost.Technique)
		assert.LessOrEqual(t, cost.Rounds, 8, "not two rounds for each of ten tables")
		assert.Equal(t, 1, p.page(t, 7450, 50).Statements, "the page's own table alone")
		p.walk(t, 1300)
	}
}
