package integration

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// history is one seeded run: a layout, data, and pages read between writes.
type history struct {
	*rand.Rand
	pair *testkit.Pair
	rows int
	used map[string]int
}

// randomSpec draws a layout and data. The shard key k decides the skew; at has
// ties and NULLs, and may rise with k; loose has no index.
func randomSpec(random *rand.Rand, seed, rows int, marks string) testkit.Spec {
	shards := 2 + random.IntN(7)
	var names, bounds []string
	var limits []int
	for shard := range shards {
		names = append(names, fmt.Sprintf("%s.t_%d", testkit.SourceName(random.IntN(2)), shard))
	}
	rule, place := "rule: mod", testkit.Mod("k", shards)
	if seed%2 == 1 {
		for bound := 0; len(limits) < shards-1; {
			bound += 1 + []int{0, 5, rows / shards, rows / 2}[random.IntN(4)]
			limits, bounds = append(limits, bound), append(bounds, fmt.Sprint(bound))
		}
		rule, place = "rule: range, bounds: ["+strings.Join(bounds, ", ")+"]", testkit.Range("k", limits...)
	}
	hash := func(salt string) string { return fmt.Sprintf("CRC32(CONCAT('%s%d', n))", salt, seed) }
	key := []string{"n", "n", "n", fmt.Sprintf("n * %d", shards), fmt.Sprintf("IF(n %% 10 = 0, n, n * %d + 1)", shards)}[random.IntN(5)]
	at := []string{"n DIV 3", "n DIV 50 + " + hash("j") + " % 4", hash("a") + " % 3", "IF(n % 3 = 0, NULL, " + hash("a") + " % 5000)"}[random.IntN(4)]
	primary := []string{"id", "k, id"}[random.IntN(2)]
	return testkit.Spec{
		Sources: 2,
		Setup: fmt.Sprintf(`CREATE TABLE t (id INT NOT NULL, k INT NOT NULL, at INT NULL, loose INT NULL, PRIMARY KEY (%s), KEY (at, k, id), KEY (k, id));
			INSERT INTO t WITH RECURSIVE d(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM d WHERE i < 99)
			SELECT n, %s, %s, NULLIF(%s %% 40, 0) FROM (SELECT a.i * 100 + b.i AS n FROM d a, d b) s WHERE n < %d AND %s %% 7 > 0`,
			primary, key, at, hash("l"), rows, hash("gap")),
		Topology: "tables: {t: {key: k, " + rule + ", shards: [" + strings.Join(names, ", ") + "]" + marks + "}}",
		Place:    map[string]string{"t": place},
	}
}

func (h *history) page(t *testing.T, query string, offset, size int) {
	t.Helper()
	ctx := t.Context()
	if h.IntN(3) == 0 {
		ctx = shardmysql.WithPaging(ctx, shardmysql.PagingExact)
	}
	ctx, cost := shardmysql.WithCost(ctx)
	h.pair.WithContext(ctx).QueryOnce(t, query+" LIMIT ?, ?", max(offset, 0), size)
	h.used[cost.Technique]++
}

func (h *history) write(t *testing.T) {
	t.Helper()
	h.rows++
	switch k := h.IntN(h.rows); h.IntN(3) {
	case 0:
		h.pair.Exec(t, "INSERT INTO t VALUES (?, ?, ?, 1)", h.rows, k, h.IntN(3))
	case 1:
		h.pair.Exec(t, "DELETE FROM t WHERE k = ?", k)
	default:
		h.pair.Exec(t, "UPDATE t SET at = at + 1, loose = 3 WHERE k = ?", k)
	}
}

// browse pages through one query as a person would.
func (h *history) browse(t *testing.T, order string, writes bool) {
	t.Helper()
	from := "FROM t" + []string{"", "", " WHERE loose > 5", " WHERE k >= 900 OR at IS NULL"}[h.IntN(4)]
	query := "SELECT * " + from + " ORDER BY " + order
	size, offset := []int{1, 7, 50}[h.IntN(3)], 0
	for range 7 {
		switch h.IntN(7) {
		case 0:
			offset += size
		case 1:
			offset -= size
		case 2:
			total, _ := h.pair.QueryOnce(t, "SELECT COUNT(*) "+from).Rows[0][0].(int64)
			offset = int(total) - h.IntN(3*size) + 1
		case 3:
			if writes {
				h.write(t)
			}
		default:
			offset = h.IntN(h.rows + 200)
		}
		h.page(t, query, offset, size)
	}
}

func TestEveryTechniqueEqualsTheOracle(t *testing.T) {
	orders := []string{"k, id", "k DESC, id DESC", "at, k, id", "at DESC, k DESC, id DESC", "loose DESC, at, k, id"}
	used := map[string]int{}
	for seed := range testkit.Scale(8) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			h := &history{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), used: used}
			h.rows = 4000 + h.IntN(4000)
			marks := ""
			if seed%4 == 3 {
				marks = ", marks: [{order: 'at, k, id'}]"
			}
			h.pair = testkit.New(t, randomSpec(h.Rand, seed, h.rows, marks)).Open(t, testkit.Access{Options: "paging=recent&staleness=1h&mergeRows=1000"})
			if marks != "" {
				h.pair.QueryOnce(t, "SELECT * FROM t ORDER BY at, k, id LIMIT 1")
				awaitTechnique(t, h.pair.DB, "rank-marks", "SELECT * FROM t ORDER BY at, k, id LIMIT 2000, 1")
				h.page(t, "SELECT * FROM t ORDER BY at DESC, k DESC, id DESC", 1777, 10)
			}
			for range 2 {
				for _, order := range orders {
					h.browse(t, order, marks == "") // declared marks are trusted whatever is written
				}
			}
		})
	}
	t.Log(used)
	for _, technique := range []string{"plain", "keyset", "second-query", "reverse", "shard-marks", "rank-marks", "deferred-join"} {
		assert.Positive(t, used[technique], technique)
	}
}

// numbers is a table t of the ids from 1 to rows, with n = id.
func numbers(rows int, rule, place string, shards ...string) testkit.Spec {
	return testkit.Spec{
		Sources: 2,
		Setup: fmt.Sprintf(`CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL, KEY (n));
			INSERT INTO t WITH RECURSIVE d(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM d WHERE i < 199)
			SELECT n, n FROM (SELECT a.i * 200 + b.i + 1 AS n FROM d a, d b) s WHERE n <= %d`, rows),
		Topology: "tables: {t: {key: id, " + rule + ", shards: [" + strings.Join(shards, ", ") + "]}}",
		Place:    map[string]string{"t": place},
	}
}

func modNumbers(rows int) testkit.Spec {
	return numbers(rows, "rule: mod", testkit.Mod("id", 4), "a.t_0", "b.t_1", "a.t_2", "b.t_3")
}

// explained returns the rows of EXPLAIN SHARDS as lines.
func explained(t *testing.T, db testkit.Querier, query string, args ...any) []string {
	t.Helper()
	plan := testkit.Query(t.Context(), db, "EXPLAIN SHARDS "+query, args...)
	require.NoError(t, plan.Err)
	lines := make([]string, len(plan.Rows))
	for i, row := range plan.Rows {
		lines[i] = strings.TrimSpace(fmt.Sprintf("%s %s %s.%s: %s %s", row...))
	}
	return lines
}

func TestShardMarksNameTheTable(t *testing.T) {
	fixture := testkit.New(t, numbers(18_000, "rule: range, bounds: [5001, 12001]", testkit.Range("id", 5001, 12001), "a.t_0", "a.t_1", "b.t_2"))
	pair := fixture.Open(t, testkit.Access{Options: "paging=recent&staleness=1h"})
	pair.QueryOnce(t, "SELECT * FROM t ORDER BY id LIMIT 12100, 10") // counts the first two tables
	pair.Exec(t, "UPDATE t SET n = 0 WHERE id = 1")                  // ends the trust in its bookmarks

	const query = "SELECT * FROM t ORDER BY id LIMIT 15000, 10"
	assert.Equal(t, "probe shard-marks b.t_2: SELECT `t`.`id` AS _k0 FROM `t_2` AS t ORDER BY `t`.`id` LIMIT 1 OFFSET ? [3000]", explained(t, pair.DB, query)[0])
	ctx, cost := shardmysql.WithCost(t.Context())
	pair.WithContext(ctx).QueryOnce(t, query)
	assert.Equal(t, shardmysql.Cost{Technique: "shard-marks", Rounds: 2, Statements: 2, RowsMoved: 11, RowsReturned: 10}, *cost)

	// The counts follow the driver's own writes, with no new count.
	pair.Exec(t, "INSERT INTO t VALUES (-1, 0), (-2, 0), (-3, 0)")
	pair.Exec(t, "DELETE FROM t WHERE id = 6000")
	assert.Contains(t, explained(t, pair.DB, query)[0], "b.t_2: SELECT `t`.`id` AS _k0 FROM `t_2` AS t ORDER BY `t`.`id` LIMIT 1 OFFSET ? [2998]")
	pair.QueryOnce(t, query)
}
