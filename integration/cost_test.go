package integration

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

// These tests hold pages of a million orders on eight shards to budgets, by
// the servers' own counters.

const (
	byID   = "id"
	byTime = "created_at DESC, id DESC"
	// The date filter leaves out about the first and the last 10,000 orders. In
	// the order of id a server reads past those, as one MySQL would.
	inDates = "created_at >= ? AND created_at < ?"
	// trusting lets a page use an earlier count.
	trusting = "paging=recent&staleness=1h"
)

func filterArgs(filter string) []any {
	if filter != inDates {
		return nil
	}
	return []any{testkit.OrderTime(10_001).Format(time.DateTime), testkit.OrderTime(990_037).Format(time.DateTime)}
}

// listing is a query of the million orders, through a connector of its own.
type listing struct {
	fixture       *testkit.Fixture
	pair          *testkit.Pair
	where, order  string
	args          []any
	options       string
	skewed        bool
	oracleOffsets map[int][][]any
}

func eachListing(t *testing.T, filters []string, test func(*testing.T, *listing)) {
	t.Helper()
	for _, order := range []string{byID, byTime} {
		for _, filter := range filters {
			answers := map[int][][]any{} // the two fixtures have one oracle
			for _, skewed := range []bool{false, true} {
				l := &listing{order: order, args: filterArgs(filter), options: trusting, skewed: skewed, oracleOffsets: answers}
				if filter != "" {
					l.where = " WHERE " + filter
				}
				t.Run(fmt.Sprintf("%s/%s/skewed=%t", order, filter, skewed), func(t *testing.T) {
					l.fixture = testkit.Orders(t, testkit.OrdersSpec{Skewed: skewed})
					test(t, l)
				})
			}
		}
	}
}

func (l *listing) open(t *testing.T, marks ...string) {
	t.Helper()
	l.pair = l.fixture.Open(t, testkit.Access{Options: l.options, Topology: testkit.OrdersSpec{Skewed: l.skewed}.Topology(marks...)})
	require.NoError(t, testkit.Query(t.Context(), l.pair.DB, "SELECT id FROM orders WHERE id IN (1, 2, 999999)").Err) // reads the definition
}

func (l *listing) read(ctx context.Context, t *testing.T, offset int) [][]any {
	t.Helper()
	got := testkit.Query(ctx, l.pair.DB, "SELECT * FROM orders"+l.where+" ORDER BY "+l.order+" LIMIT ? OFFSET ?", append(l.args[:len(l.args):len(l.args)], 100, offset)...)
	require.NoError(t, got.Err)
	return got.Rows
}

// measure reads a page, requires the oracle's rows, and returns what it cost.
func (l *listing) measure(t *testing.T, offset int) (testserver.Counters, *shardmysql.Cost) {
	t.Helper()
	ctx, cost := shardmysql.WithCost(t.Context())
	var got [][]any
	counters := l.fixture.Measure(t, func() { got = l.read(ctx, t, offset) })
	if _, ok := l.oracleOffsets[offset]; !ok {
		// The oracle skips keys, not rows, or it would take most of this test's time.
		want := testkit.Query(t.Context(), l.pair.Oracle, "SELECT * FROM orders JOIN (SELECT id FROM orders"+l.where+" ORDER BY "+l.order+
			" LIMIT ? OFFSET ?) page USING (id) ORDER BY "+l.order, append(l.args[:len(l.args):len(l.args)], 100, offset)...)
		require.NoError(t, want.Err)
		l.oracleOffsets[offset] = want.Rows
	}
	require.NotEmpty(t, got)
	require.Empty(t, testkit.DiffRows(got, l.oracleOffsets[offset]), "offset %d", offset)
	t.Logf("offset %d by %s: %d rounds, %d rows sent, %d read", offset, cost.Technique, cost.Rounds, counters.RowsSent, counters.RowsRead)
	return counters, cost
}

func TestMillionRowsNeighbouringPagesCostLittle(t *testing.T) {
	eachListing(t, []string{"", inDates, "deleted_at IS NULL"}, func(t *testing.T, l *listing) {
		l.open(t)
		for page := range 301 {
			l.read(t.Context(), t, page*100)
		}
		for _, offset := range []int{30_100, 29_900} {
			counters, cost := l.measure(t, offset)
			assert.Equal(t, "keyset", cost.Technique)
			assert.LessOrEqual(t, counters.RowsSent, int64(1000))
			assert.LessOrEqual(t, counters.RowsRead, int64(12_000))
		}
	})
}

func TestMillionRowsColdJumpsCostLittle(t *testing.T) {
	eachListing(t, []string{"", inDates}, func(t *testing.T, l *listing) {
		l.options = ""
		rounds := 8
		if l.skewed {
			rounds = 16
		}
		for _, offset := range []int{9_900, 612_345, 900_000} {
			l.open(t)
			counters, cost := l.measure(t, offset)
			assert.LessOrEqual(t, counters.RowsSent, int64(3000))
			assert.LessOrEqual(t, counters.RowsRead, int64(3*offset+offset+20_000), "the search and the count")
			assert.LessOrEqual(t, cost.Rounds, rounds)
			require.NoError(t, l.pair.DB.Close())
		}
	})
}

func TestMillionRowsPagesWithinOneShardTakeOneRound(t *testing.T) {
	l := &listing{fixture: testkit.Orders(t, testkit.OrdersSpec{Skewed: true}), order: byTime, options: trusting, skewed: true, oracleOffsets: map[int][][]any{}}
	l.open(t)
	l.read(t.Context(), t, 0)
	for _, offset := range []int{0, 100, 200} {
		_, cost := l.measure(t, offset)
		assert.Equal(t, 1, cost.Rounds)
		assert.Less(t, cost.RowsMoved, int64(130))
	}
}

func TestMillionRowsJumpsAtTheSameTimeAreEachRight(t *testing.T) {
	db := testkit.Orders(t, testkit.OrdersSpec{}).Open(t, testkit.Access{}).DB
	var group sync.WaitGroup
	for pager := range 12 {
		group.Go(func() {
			offset := 200_000 + pager*pager*900
			got := testkit.Query(t.Context(), db, "SELECT id FROM orders ORDER BY id LIMIT ?, 2", offset)
			assert.NoError(t, got.Err)
			assert.Equal(t, [][]any{{int64(offset + 1)}, {int64(offset + 2)}}, got.Rows)
		})
	}
	group.Wait()
}

func TestMillionRowsLastPageAfterACountCostsLittle(t *testing.T) {
	eachListing(t, []string{"", inDates}, func(t *testing.T, l *listing) {
		l.open(t)
		var total int
		require.NoError(t, l.pair.DB.QueryRowContext(t.Context(), "SELECT count(*) FROM `orders`"+l.where, l.args...).Scan(&total))
		counters, cost := l.measure(t, (total-1)/100*100)
		assert.Equal(t, "reverse", cost.Technique)
		assert.LessOrEqual(t, counters.RowsSent, int64(3000))
		assert.LessOrEqual(t, counters.RowsRead, int64(25_000))
	})
}

// awaitTechnique waits until a query would be paged by a technique.
func awaitTechnique(t *testing.T, db testkit.Querier, technique, query string, args ...any) {
	t.Helper()
	require.Eventually(t, func() bool {
		plan := testkit.Query(t.Context(), db, "EXPLAIN SHARDS "+query, args...)
		return plan.Err == nil && fmt.Sprintf("%s", plan.Rows[0][1]) == technique
	}, 2*time.Minute, 20*time.Millisecond, "%s is not paged by %s", query, technique)
}

func TestMillionRowsPagesWithMarksCostLittle(t *testing.T) {
	eachListing(t, []string{""}, func(t *testing.T, l *listing) {
		l.open(t, l.order)
		began := time.Now()
		l.read(t.Context(), t, 0)
		awaitTechnique(t, l.pair.DB, "rank-marks", "SELECT * FROM orders ORDER BY "+l.order+" LIMIT 500000, 100")
		t.Logf("the marks were built in %v", time.Since(began))
		for _, offset := range []int{9_900, 612_345, 999_950} {
			counters, cost := l.measure(t, offset)
			assert.Equal(t, "rank-marks", cost.Technique)
			assert.LessOrEqual(t, counters.RowsSent, int64(3000))
			assert.LessOrEqual(t, counters.RowsRead, int64(25_000))
		}
	})
}
