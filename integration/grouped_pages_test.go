package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// visitors is the number of users with visits. Each has one to three.
const visitors = 2400

// visits has a user's rows on one shard. Within a group, names differ in
// letter case and in trailing spaces.
func visits(rule, place string) testkit.Spec {
	return testkit.Spec{
		Sources: 2,
		Setup: fmt.Sprintf(`SET sql_mode = '';
			CREATE TABLE users (id INT PRIMARY KEY, city VARCHAR(9));
			CREATE TABLE visits (
				id INT NOT NULL, user_id INT NOT NULL, name VARCHAR(9) COLLATE utf8mb4_general_ci, legacy VARCHAR(9) CHARSET latin1,
				kind ENUM('web', 'app', 'bot'), amount DECIMAL(8,2), score DOUBLE, at DATETIME NOT NULL, born DATE NOT NULL,
				seen TIMESTAMP NULL, flags BIT(3), stay TIME, PRIMARY KEY (id), KEY (user_id, name));
			INSERT INTO users WITH RECURSIVE d(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM d WHERE i < 59)
			SELECT a.i * 60 + b.i + 1 AS id, ELT(1 + (a.i + b.i) %% 4, 'Rome', 'bern', 'Oslo') FROM d a, d b WHERE a.i * 60 + b.i < %d;
			INSERT INTO visits SELECT id, user_id, ELT(1 + h %% 7, 'bob', 'Bob', 'bob ', 'Al', 'al  ', 'Zoe'), ELT(1 + h DIV 7 %% 4, 'x', 'b', 'Y'),
				NULLIF(h DIV 11 %% 4, 0), IF(h %% 13 = 0, NULL, h %% 400 / 4 - 20), h %% 50 / 8, '2024-01-01' + INTERVAL h %% 90 HOUR,
				IF(h %% 41 = 0, '0000-00-00', '1990-01-01' + INTERVAL h %% 300 DAY), IF(h %% 17 = 0, NULL, '2024-01-01' + INTERVAL h %% 500 MINUTE),
				h DIV 5 %% 8, SEC_TO_TIME(h %% 200 * 3000 - 90000)
			FROM (SELECT u.id * 3 + n.id AS id, u.id AS user_id, CAST(CRC32(u.id * 3 + n.id) AS SIGNED) AS h FROM users u JOIN users n ON n.id <= 1 + CRC32(u.id) %% 3 AND n.id < 4) s`, visitors),
		Topology: "tables: {users: {broadcast: true}, visits: {key: user_id, " + rule + ", shards: [a.visits_0, b.visits_1, a.visits_2, b.visits_3]}}",
		Place:    map[string]string{"visits": place},
	}
}

var (
	visitsByMod   = visits("rule: mod", testkit.Mod("user_id", 4))
	visitsByRange = visits("rule: range, bounds: [300, 1500, 2000]", testkit.Range("user_id", 300, 1500, 2000))
)

// locatedGroups are paged by a key bound. Each has over 1,500 groups, in a total order.
var locatedGroups = statements(`
SELECT user_id, COUNT(*), SUM(amount), AVG(amount) FROM visits GROUP BY user_id ORDER BY user_id
SELECT SUM(amount) AS amount, user_id AS u FROM visits v WHERE id > 20 OR kind = 'app' GROUP BY u HAVING COUNT(*) > 1 OR amount > 0 ORDER BY 2 DESC
SELECT user_id, UPPER(TRIM(MIN(name))), COUNT(*) FROM visits GROUP BY user_id, name ORDER BY user_id, name
SELECT user_id, MIN(id) FROM visits GROUP BY name, user_id, legacy ORDER BY name DESC, legacy, user_id
SELECT kind, user_id, COUNT(DISTINCT legacy) n FROM visits GROUP BY 1, 2 HAVING n < 3 AND MAX(at) < NOW() ORDER BY kind DESC, user_id
SELECT user_id, DATE(at) AS day, COUNT(*) FROM visits GROUP BY user_id, day HAVING day > '2024-01-01' ORDER BY day DESC, user_id
SELECT user_id, COUNT(*) FROM visits GROUP BY user_id, seen, stay ORDER BY seen DESC, stay, user_id
SELECT user_id, COUNT(*) AS n FROM visits GROUP BY user_id ORDER BY n DESC, user_id
SELECT user_id, SUM(amount) FROM visits GROUP BY user_id HAVING MIN(id) > 30 ORDER BY 2, user_id DESC
SELECT user_id FROM visits GROUP BY user_id ORDER BY MAX(name) DESC, MIN(at), SUM(kind = 'web'), user_id
SELECT user_id, kind, COUNT(*) FROM visits GROUP BY user_id, kind, flags ORDER BY COUNT(*), kind, flags DESC, user_id
SELECT user_id, DATE(at) day, MAX(id) FROM visits GROUP BY 1, 2 ORDER BY COUNT(amount) DESC, day, user_id
SELECT v.user_id, u.city, COUNT(*) FROM visits v JOIN users u ON u.id = v.user_id GROUP BY v.user_id, u.id, u.city ORDER BY u.city, v.user_id
SELECT v.user_id, u.id, COUNT(*) FROM visits v LEFT JOIN users u ON u.id = v.id GROUP BY v.user_id, u.id ORDER BY u.id DESC, v.user_id
SELECT v.id, n.id, COUNT(*) FROM visits v JOIN users n ON n.id <= 2 GROUP BY v.id, v.user_id, n.id ORDER BY v.at DESC, v.id, n.id
SELECT v.id, u.id, COUNT(*) FROM visits v LEFT JOIN users u ON u.id = v.id GROUP BY v.user_id, v.id, u.id ORDER BY 3, u.id, v.id
SELECT DISTINCT user_id FROM visits ORDER BY user_id DESC
SELECT DISTINCT kind, user_id, amount > 10 FROM visits WHERE flags > 0 ORDER BY kind, user_id, 3
SELECT DISTINCT v.* FROM visits v JOIN users u ON u.id < 3 ORDER BY v.legacy, v.id
WITH few AS (SELECT 5 AS id) SELECT /*+ MAX_EXECUTION_TIME(60000) */ user_id, GROUP_CONCAT(id ORDER BY id) FROM visits WHERE user_id NOT IN (SELECT id FROM few) GROUP BY user_id ORDER BY 1
`)

// groupPage compares a page with the oracle's, and returns its cost.
func groupPage(t *testing.T, twin testkit.Twin, query string, offset int, args ...any) *shardmysql.Cost {
	t.Helper()
	ctx, cost := shardmysql.WithCost(t.Context())
	twin.WithContext(ctx).QueryOnce(t, fmt.Sprintf("%s LIMIT 20 OFFSET %d", query, offset), args...)
	return cost
}

// fewGroups is more than a located page moves, and less than the offset of a deep one.
const fewGroups = int64(1200)

func TestDeepGroupedPagesMoveFewRows(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(uint64(numberFromEnv(t, "SHARDMYSQL_TEST_SEED", 1)), 0))
	mod, ranges := testkit.Shared(t, visitsByMod), testkit.Shared(t, visitsByRange)
	pairs := []*testkit.Pair{
		mod.Open(t, testkit.Access{}),
		ranges.Open(t, testkit.Access{Params: "parseTime=true&columnsWithAlias=true"}),
		mod.Open(t, testkit.Access{Options: "paging=recent&snapshot=shard", Params: "sql_mode=%27%27"}),
	}
	for i, query := range locatedGroups {
		turn, offset := (i+numberFromEnv(t, "SHARDMYSQL_TEST_SEED", 1))%len(pairs), 1540+random.IntN(60)
		t.Run("", func(t *testing.T) {
			pair := pairs[turn]
			for _, step := range []int{0, 20, -20} {
				cost := groupPage(t, pair.Twin, query, offset+step)
				assert.NotContains(t, []string{"fan-out", "plain"}, cost.Technique, query)
				assert.Less(t, cost.RowsMoved, fewGroups, "%s at %d by %s", query, offset+step, cost.Technique)
			}
			pair.Query(t, query+" LIMIT ?, ?", random.IntN(6000), 1+random.IntN(40))
		})
	}
}

func TestGroupedPagesAreExactWhileAnotherClientWrites(t *testing.T) {
	t.Parallel()
	fixture, random := testkit.New(t, visitsByMod), rand.New(rand.NewPCG(2, 0))
	reader, writer, id := fixture.Open(t, testkit.Access{}), fixture.Open(t, testkit.Access{}), 10*visitors
	const grouped = "SELECT user_id, COUNT(*) AS n, SUM(amount) FROM visits WHERE id > ? GROUP BY user_id "
	for _, query := range []string{grouped + "ORDER BY user_id", grouped + "HAVING n <> 2 ORDER BY n, user_id"} {
		page := func(offset int) *shardmysql.Cost {
			// The first makes a group or grows one, and the second drops a group or shrinks one.
			id++
			writer.Exec(t, "INSERT INTO visits (id, user_id, at, born) VALUES (?, ?, '2024-01-01', '2000-01-01')", id, random.IntN(visitors)-visitors/2)
			writer.Exec(t, "DELETE FROM visits WHERE id = ?", 3*random.IntN(visitors)+1)
			cost := groupPage(t, reader.Twin, query, offset, 0)
			assert.Less(t, cost.RowsMoved, fewGroups, "%s at %d by %s", query, offset, cost.Technique)
			return cost
		}
		// The total of the rows says nothing of the groups.
		reader.QueryOnce(t, "SELECT COUNT(*) FROM visits WHERE id > ?", 0)
		for _, offset := range []int{0, 20, 40, 1300} {
			page(offset)
		}
		for _, offset := range []int{1320, 1340, 1320} {
			assert.Equal(t, "keyset", page(offset).Technique)
		}
		first := 1 + random.IntN(500)
		writer.Exec(t, "DELETE FROM visits WHERE user_id BETWEEN ? AND ?", first, first+200)
		page(1340)

		ctx, cost := shardmysql.WithCost(t.Context())
		total, _ := reader.WithContext(ctx).QueryOnce(t, "SELECT COUNT(*) FROM ("+query+") AS t", 0).Rows[0][0].(int64)
		assert.LessOrEqual(t, cost.RowsMoved, int64(8), "the shards count their groups")
		for _, offset := range []int{-7, 30, -700} {
			page(int(total) + offset)
		}
	}

	tx := reader.Begin(t)
	tx.Exec(t, "DELETE FROM visits WHERE user_id < 40")
	assert.Less(t, groupPage(t, tx.Twin, grouped+"ORDER BY user_id", 1500, 0).RowsMoved, fewGroups)
}

func TestGroupsWithNoExactBoundAreReadFromTheStart(t *testing.T) {
	t.Parallel()
	pair := testkit.Shared(t, visitsByMod).Open(t, testkit.Access{})
	for _, query := range statements(`
SELECT user_id FROM visits GROUP BY user_id ORDER BY AVG(id), user_id
SELECT user_id FROM visits GROUP BY user_id ORDER BY SUM(score), user_id
SELECT user_id FROM visits GROUP BY user_id ORDER BY MAX(stay), user_id
SELECT user_id FROM visits GROUP BY user_id HAVING SUM(amount / 4) > -10 ORDER BY user_id
SELECT user_id, LENGTH(GROUP_CONCAT(id)) FROM visits GROUP BY user_id ORDER BY user_id
SELECT v.user_id, u.id, v.id FROM visits v JOIN users u ON u.id = v.user_id GROUP BY v.user_id, v.id, u.id HAVING v.id > u.id ORDER BY v.user_id, v.id`) {
		assert.Equal(t, "fan-out", groupPage(t, pair.Twin, query, 1500).Technique, query)
		ctx, _ := shardmysql.WithCursor(t.Context(), "")
		pair.WithContext(ctx).Refuses(t, "by a cursor", query+" LIMIT 5")
	}
	// A page cannot start at a zero date, but can lie past some.
	for _, offset := range []int{30, 50, 1500} {
		groupPage(t, pair.Twin, "SELECT user_id FROM visits GROUP BY user_id ORDER BY MIN(born), user_id", offset)
		groupPage(t, pair.Twin, "SELECT user_id FROM visits GROUP BY user_id, born ORDER BY born, user_id", offset)
	}
}

// MariaDB gives digits where an index forms the groups, and bits through a temporary table.
func TestTheGreatestBitsOfAGroupAreRightOrRefused(t *testing.T) {
	t.Parallel()
	pair := testkit.Shared(t, visitsByMod).Open(t, testkit.Access{})
	groupPage(t, pair.MayRefuse("of a BIT column"), "SELECT user_id, MAX(flags) FROM visits GROUP BY user_id ORDER BY user_id", 1500)
}

func TestGroupsBreakTiesByTheirKeys(t *testing.T) {
	t.Parallel()
	pair := testkit.Shared(t, visitsByRange).Open(t, testkit.Access{})
	for query, tieBreak := range map[string]string{
		"SELECT user_id, kind FROM visits WHERE id < ? GROUP BY user_id, kind":                       " ORDER BY user_id, kind",
		"SELECT user_id, COUNT(*) FROM visits GROUP BY user_id HAVING MAX(id) < ? ORDER BY 2 DESC":   ", user_id",
		"SELECT DISTINCT legacy, user_id FROM visits WHERE id < ? AND user_id > 200 ORDER BY 1 DESC": ", 2",
	} {
		want := testkit.Query(t.Context(), pair.Oracle, query+tieBreak, 5000).Rows
		size := len(want)/4 + 1
		var byOffset, forward [][]any
		for offset := 0; offset < len(want); offset += size {
			byOffset = append(byOffset, testkit.Query(t.Context(), pair.DB, query+" LIMIT ?, ?", 5000, offset, size).Rows...)
		}
		require.Empty(t, testkit.DiffRows(byOffset, want), query)

		last, cursor := atCursor(t, pair.DB, "", query+" LIMIT ?", 5000, size)
		for forward = last; cursor.Next() != ""; forward = slices.Concat(forward, last) {
			last, cursor = atCursor(t, pair.DB, cursor.Next(), query+" LIMIT ?", 5000, size)
		}
		require.Empty(t, testkit.DiffRows(forward, want), query)
		previous, _ := atCursor(t, pair.DB, cursor.Previous(), query+" LIMIT ?", 5000, size)
		require.Empty(t, testkit.DiffRows(previous, want[2*size:3*size]), query)

		ctx, _ := shardmysql.WithCursor(t.Context(), cursor.Previous())
		assert.ErrorContains(t, testkit.Query(ctx, pair.DB, query+" LIMIT ?", 4000, size).Err, "belongs to another query")
	}
}

func TestAnEarlyPageByAnAggregateFormsTheGroupsOnce(t *testing.T) {
	t.Parallel()
	pair := testkit.Shared(t, visitsByMod).Open(t, testkit.Access{})
	for _, offset := range []int{300, 320} {
		assert.Equal(t, "plain", groupPage(t, pair.Twin, "SELECT user_id FROM visits GROUP BY user_id ORDER BY SUM(amount), user_id", offset).Technique)
	}
}

func TestExplainAGroupedPage(t *testing.T) {
	t.Parallel()
	db := testkit.Shared(t, visitsByMod).Open(t, testkit.Access{}).DB
	const query = "SELECT user_id, SUM(amount) FROM visits GROUP BY user_id LIMIT 20 OFFSET ?"
	assert.Contains(t, explained(t, db, query, 2000)[0],
		"probe second-query a.visits_0: SELECT user_id, `visits`.`user_id` AS _k0 FROM `visits_0` AS visits GROUP BY user_id ORDER BY `visits`.`user_id` LIMIT 1 OFFSET ?")
	require.NoError(t, testkit.Query(t.Context(), db, query, 2000).Err)
	assert.Regexp(t, "fetch keyset .* AS _groups\\) AS _kn, .* FORCE INDEX \\(`user_id`\\) WHERE .?`visits`.`user_id` > ", strings.Join(explained(t, db, query, 2020), "\n"))
}
