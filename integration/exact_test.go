package integration

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// eachRule runs a test on the numbers up to rows, spread by mod and in ranges.
// In both, the table a.t_0 has the multiples of four among the first sixth.
func eachRule(t *testing.T, rows int, test func(*testing.T, *testkit.Fixture)) {
	t.Helper()
	bounds := []int{rows / 6, rows * 2 / 3, rows + 1000}
	ranges := numbers(rows, fmt.Sprintf("rule: range, bounds: [%d, %d, %d]", bounds[0], bounds[1], bounds[2]),
		testkit.Range("id", bounds...), "a.t_0", "b.t_1", "a.t_2", "b.t_3")
	t.Run("mod", func(t *testing.T) { test(t, testkit.New(t, modNumbers(rows))) })
	t.Run("range", func(t *testing.T) { test(t, testkit.New(t, ranges)) })
}

func insertNumbers(t *testing.T, writer *testkit.Pair, from, to int) {
	t.Helper()
	var rows []string
	for id := from; id <= to; id++ {
		rows = append(rows, fmt.Sprintf("(%d, %[1]d)", id))
	}
	writer.Exec(t, "INSERT INTO t VALUES "+strings.Join(rows, ", "))
}

func TestAWalkByOffsetIsExactWhileAnotherClientWrites(t *testing.T) {
	const rows = 15_000
	eachRule(t, rows, func(t *testing.T, fixture *testkit.Fixture) {
		writer, spare := fixture.Open(t, testkit.Access{}), 1
		for _, order := range []string{"id", "n DESC"} {
			reader := fixture.Open(t, testkit.Access{Topology: withMarks(fixture, "{order: n, refresh: 1h}")})
			query := "SELECT * FROM t ORDER BY " + order + " LIMIT 100 OFFSET ?"
			// page reads a page after a row has come or gone at each end of the order.
			page := func(offset int) *shardmysql.Cost {
				t.Helper()
				if spare++; spare%3 == 0 {
					writer.Exec(t, "DELETE FROM t WHERE id IN (?, ?)", -spare+1, rows+spare-1)
				} else {
					writer.Exec(t, "INSERT INTO t VALUES (?, ?), (?, ?)", -spare, -spare, rows+spare, rows+spare)
				}
				ctx, cost := shardmysql.WithCost(t.Context())
				reader.WithContext(ctx).QueryOnce(t, query, offset)
				assert.LessOrEqual(t, cost.RowsMoved, int64(3000), "%s at %d by %s", order, offset, cost.Technique)
				return cost
			}
			for _, offset := range []int{0, 100, 200, 100, 1400, 9000} {
				page(offset)
			}
			for _, offset := range []int{9100, 9200, 9100, 9000} {
				cost := page(offset)
				assert.Equal(t, "keyset", cost.Technique)
				assert.Equal(t, 1, cost.Rounds, "%s at %d: the count and the fetch share a round", order, offset)
			}
			if order != "id" {
				awaitTechnique(t, reader.DB, "rank-marks", query, 6000)
			}

			// Many rows go before the page in either order, and come back.
			for _, many := range []int{90, 3200} {
				writer.Exec(t, "DELETE FROM t WHERE id BETWEEN 1 AND ? OR id BETWEEN ? AND ?", many, rows-many+1, rows)
				for _, offset := range []int{9100, 9000, 6000, 6100} {
					page(offset)
				}
				reader.QueryOnce(t, "SELECT COUNT(*) FROM t")
				insertNumbers(t, writer, 1, many)
				insertNumbers(t, writer, rows-many+1, rows)
				for _, offset := range []int{6200, 6100, rows - 2*many, 4000} {
					page(offset)
				}
			}

			total, _ := reader.QueryOnce(t, "SELECT COUNT(*) FROM t").Rows[0][0].(int64)
			for _, offset := range []int{-30, -130, 70, -1, 5000} {
				page(int(total) + offset)
			}
		}
	})
}

// The writer moves rows of one shard between the start and just before the page,
// across the cut from which the page is read. Every snapshot has the same page,
// but a count from one and rows from another give a shifted one.
func TestAPageComesFromOneSnapshotOfEachShard(t *testing.T) {
	eachRule(t, 3000, func(t *testing.T, fixture *testkit.Fixture) {
		source := fixture.Source(t, 0)
		for _, c := range []struct{ offset, moved int }{{2500, 3}, {2500, 40}, {200, 40}} {
			reader := fixture.Open(t, testkit.Access{})
			want := reader.QueryOnce(t, numbersPage, c.offset).Rows
			ctx, stop := context.WithCancel(t.Context())
			var writing sync.WaitGroup
			writing.Go(func() {
				for away := true; ctx.Err() == nil || !away; away = !away {
					_, err := source.ExecContext(t.Context(), "UPDATE t_0 SET n = IF(?, ?, id) WHERE id <= ? AND id % 4 = 0", away, c.offset, 4*c.moved)
					assert.NoError(t, err)
				}
			})
			for range 60 {
				got := testkit.Query(t.Context(), reader.DB, numbersPage, c.offset)
				if !assert.NoError(t, got.Err) || !assert.Equal(t, want, got.Rows, "%+v", c) {
					break
				}
			}
			stop()
			writing.Wait()
		}
	})
}

func TestCountedPagesKeepColumnsAndMeaning(t *testing.T) {
	eachLayout(t, testkit.Access{Options: "mergeRows=500"}, func(t *testing.T, pair *testkit.Pair) {
		conn := pair.Conn(t)
		conn.Exec(t, "SET @least = 3")
		for _, query := range []string{
			"SELECT *, amount * 2, 'x', NULL FROM orders ORDER BY created_at DESC, id DESC",
			"/* lead */ SELECT /*+ MAX_EXECUTION_TIME(60000) */ HIGH_PRIORITY SQL_NO_CACHE id FROM orders WHERE user_id > @least OR id < 9 -- why\n ORDER BY id",
			"WITH u AS (SELECT id FROM users) SELECT id, status FROM orders WHERE user_id IN (SELECT id FROM u) ORDER BY status, id",
			"SELECT o.id, i.id, u.name FROM orders o JOIN items i ON i.order_id = o.id LEFT JOIN users u ON u.id = o.user_id ORDER BY o.id, i.id",
			"SELECT id FROM items WHERE id = 5",
		} {
			// The later ones are too long for memory, and are streamed.
			for _, limit := range []string{"1700, 20", "1720, 20", "1700, 0", "2990, 600", "1500, 600", "2400, 18446744073709551615", "9000, 5"} {
				conn.Query(t, query+" LIMIT "+limit+" -- end")
			}
		}
	})
}

func TestAFilterThatCannotBeSentTwiceIsStillPaged(t *testing.T) {
	pair := testkit.New(t, numbers(2000, "rule: mod", testkit.Mod("id", 2), "a.t_0", "a.t_1")).Open(t, testkit.Access{})
	args := make([]any, 33_000)
	for i := range args {
		args[i] = i + 5
	}
	pair.QueryOnce(t, "SELECT id FROM t WHERE n IN (?"+strings.Repeat(", ?", len(args)-1)+") ORDER BY id LIMIT 1900, 5", args...)

	conn := pair.Conn(t)
	conn.Exec(t, "CREATE TEMPORARY TABLE seen (id INT PRIMARY KEY)")
	conn.Exec(t, "INSERT INTO seen VALUES (7)")
	conn.Query(t, "SELECT id FROM t WHERE id NOT IN (SELECT id FROM seen) ORDER BY id LIMIT 1900, 5")
}

// Each filter passes all rows or none, by the microsecond that it reads.
func TestAStatementReadsOneClock(t *testing.T) {
	const rows, even = 1000, " WHERE (MICROSECOND(NOW(6)) + id - n) % 2 = 0"
	pair := testkit.New(t, modNumbers(rows)).Open(t, testkit.Access{})
	tx, err := pair.DB.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer tx.Rollback() //nolint:errcheck // nothing is to be kept
	for query, all := range map[string]int64{
		"SELECT COUNT(*) FROM t" + even:                                                              rows,
		"SELECT COUNT(DISTINCT n) FROM t" + even:                                                     rows,
		"SELECT id FROM t" + even + " ORDER BY id LIMIT 3, 1":                                        4,
		"SELECT id FROM t" + even + " ORDER BY n LIMIT 900, 1":                                       901,
		"SELECT id FROM t" + even + " ORDER BY n LIMIT 3, 1 FOR UPDATE SKIP LOCKED":                  4,
		"SELECT COUNT(*) FROM (SELECT n FROM t" + even + " UNION ALL SELECT n FROM t" + even + ") u": 2 * rows,
	} {
		for _, db := range []testkit.Querier{pair.DB, tx} {
			if db == tx && strings.Contains(query, "LOCKED") {
				continue
			}
			for range 6 {
				got := testkit.Query(t.Context(), db, query)
				require.NoError(t, got.Err, query)
				if len(got.Rows) > 0 {
					assert.Contains(t, []any{int64(0), all}, got.Rows[0][0], query)
				}
			}
		}
	}
	for _, write := range []string{"UPDATE t SET n = n + 2" + even, "DELETE FROM t" + even, "DELETE FROM t" + even + " ORDER BY id LIMIT 5000"} {
		for range 4 {
			_, err := tx.ExecContext(t.Context(), "SAVEPOINT whole")
			require.NoError(t, err)
			result, err := tx.ExecContext(t.Context(), write)
			require.NoError(t, err)
			affected, err := result.RowsAffected()
			require.NoError(t, err)
			assert.Contains(t, []int64{0, rows}, affected, write)
			_, err = tx.ExecContext(t.Context(), "ROLLBACK TO SAVEPOINT whole")
			require.NoError(t, err)
		}
	}

	const now = "SELECT NOW(6) FROM t WHERE id IN (1, 2) ORDER BY id LIMIT 1"
	assert.NotEqual(t, testkit.Query(t.Context(), tx, now).Rows, testkit.Query(t.Context(), tx, now).Rows, "the clock runs between statements")
}

func TestAViewReadsOneClock(t *testing.T) {
	const rows, even = 40, " FROM t WHERE (SELECT odd FROM tick) + id - n = 0"
	fixture := testkit.New(t, numbers(rows, "rule: mod", testkit.Mod("id", 4), "a.t_0", "a.t_1", "a.t_2", "a.t_3"))
	_, err := fixture.Source(t, 0).ExecContext(t.Context(), "CREATE VIEW tick AS SELECT MICROSECOND(NOW(6)) % 2 AS odd")
	require.NoError(t, err)
	db := fixture.Open(t, testkit.Access{}).DB
	for range 6 {
		var count int64
		require.NoError(t, db.QueryRowContext(t.Context(), "SELECT COUNT(*)"+even).Scan(&count))
		assert.Contains(t, []int64{0, rows}, count)

		tx, err := db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		deleted := testkit.Exec(t.Context(), tx, "DELETE"+even)
		require.NoError(t, tx.Rollback())
		require.NoError(t, deleted.Err)
		assert.Contains(t, []int64{0, rows}, deleted.RowsAffected)
	}
}
