package integration

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

func atCursor(t *testing.T, db testkit.Querier, token, query string, args ...any) ([][]any, *shardmysql.Cursor) {
	t.Helper()
	ctx, cursor := shardmysql.WithCursor(t.Context(), token)
	got := testkit.Query(ctx, db, query, args...)
	require.NoError(t, got.Err)
	assert.Regexp(t, `^[\w-]*$`, cursor.Next()+cursor.Previous())
	return got.Rows, cursor
}

func TestCursorWalksBothWaysInAnyProcess(t *testing.T) {
	for _, layout := range testkit.Layouts {
		fixture := layout.Shared(t)
		processes := []*testkit.Pair{fixture.Open(t, testkit.Access{}), fixture.Open(t, testkit.Access{Params: "parseTime=true"})}
		for query, tieBreak := range map[string]string{
			"SELECT id FROM orders WHERE user_id < 9 ORDER BY status DESC, name, ratio": ", id",
			"SELECT id FROM orders WHERE id < 601 ORDER BY created_at DESC":             ", id DESC",
			"SELECT id FROM items WHERE order_id = 10":                                  " ORDER BY id",
			"SELECT id FROM users ORDER BY country":                                     ", id",
		} {
			want := testkit.Query(t.Context(), processes[0].Oracle, query+tieBreak).Rows
			size := max(len(want)/6, 1)
			forward, cursor := atCursor(t, processes[0].DB, "", query+" LIMIT ?", size)
			require.Empty(t, cursor.Previous())
			last := forward
			for page := 1; cursor.Next() != ""; page++ {
				last, cursor = atCursor(t, processes[page%2].DB, cursor.Next(), query+" LIMIT ? OFFSET 77", size)
				require.NotEmpty(t, last)
				forward = append(forward, last...)
			}
			require.Empty(t, testkit.DiffRows(forward, want), query)

			backward := last
			for cursor.Previous() != "" {
				last, cursor = atCursor(t, processes[1].DB, cursor.Previous(), query+" LIMIT ?", size+1)
				require.NotEmpty(t, cursor.Next())
				backward = slices.Concat(last, backward)
			}
			require.Empty(t, testkit.DiffRows(backward, want), query)
		}
	}
}

func TestCursorStartsAtTheOffsetAndPassesOtherStatementsBy(t *testing.T) {
	pair := testkit.Mod4.Shared(t).Open(t, testkit.Access{})
	const query = "SELECT id FROM orders ORDER BY id LIMIT 2500, 2"
	rows, cursor := atCursor(t, pair.DB, "", query)
	require.Equal(t, [][]any{{int64(2501)}, {int64(2502)}}, rows)

	ctx, _ := shardmysql.WithCursor(t.Context(), cursor.Previous())
	twin := pair.WithContext(ctx)
	twin.QueryOnce(t, "SELECT COUNT(*) FROM orders LIMIT 2")
	assert.Equal(t, [][]any{{int64(2499)}, {int64(2500)}}, testkit.Query(ctx, pair.DB, query).Rows)
	twin.QueryOnce(t, "SELECT * FROM items WHERE order_id IN (2499, 2500) ORDER BY id LIMIT 3")
}

func TestCursorLeadsOnFromAPageOfNoRows(t *testing.T) {
	db := testkit.Mod4.Shared(t).Open(t, testkit.Access{}).DB
	const query = "SELECT id FROM orders ORDER BY id LIMIT 7, ?"
	_, cursor := atCursor(t, db, "", query, 0)
	next, _ := atCursor(t, db, cursor.Next(), query, 1)
	previous, _ := atCursor(t, db, cursor.Previous(), query, 1)
	assert.Equal(t, [][]any{{int64(7)}, {int64(8)}}, slices.Concat(previous, next))
}

func TestCursorNeverRepeatsOrSkipsUnderWrites(t *testing.T) {
	fixture := testkit.New(t, modNumbers(400))
	reader, writer := fixture.Open(t, testkit.Access{}), fixture.Open(t, testkit.Access{})
	random := rand.New(rand.NewPCG(5, 5))
	seen, deleted := map[int64]int{}, map[int64]bool{}
	for token, id := "", 1000; ; id++ {
		rows, cursor := atCursor(t, reader.DB, token, "SELECT id FROM t ORDER BY n DESC LIMIT 17")
		for _, row := range rows {
			id, _ := row[0].(int64)
			seen[id]++
		}
		if token = cursor.Next(); token == "" {
			break
		}
		writer.Exec(t, "INSERT INTO t VALUES (?, ?)", id, random.IntN(400))
		for _, victim := range []any{rows[len(rows)-1][0], random.Int64N(400)} { // the token's own row, and any
			writer.Exec(t, "DELETE FROM t WHERE id = ?", victim)
			gone, _ := victim.(int64)
			deleted[gone] = true
		}
	}
	for id := int64(1); id < 1100; id++ {
		require.LessOrEqual(t, seen[id], 1, "row %d", id)
		require.True(t, seen[id] == 1 || deleted[id] || id > 400, "row %d was skipped", id)
	}
}

func TestBadCursorsGiveClearErrors(t *testing.T) {
	db := testkit.Mod4.Shared(t).Open(t, testkit.Access{}).DB
	const query = "SELECT id FROM orders WHERE user_id > ? ORDER BY name LIMIT 1500, 5"
	_, cursor := atCursor(t, db, "", query, 3)
	token := cursor.Next()
	failure := func(token, query string, arg int) error {
		ctx, _ := shardmysql.WithCursor(t.Context(), token)
		return testkit.Query(ctx, db, query, arg).Err
	}
	var bad *shardmysql.CursorError
	other := "_"
	if token[9] == '_' {
		other = "-"
	}
	for _, damaged := range []string{"x", token[1:], token[:len(token)-1], token + "AA", "' OR 1=1 --", token[:9] + other + token[10:]} {
		require.ErrorAs(t, failure(damaged, query, 3), &bad)
		assert.Equal(t, "is damaged", bad.Reason)
	}
	assert.ErrorContains(t, failure(token, query, 4), "another query")
	assert.ErrorContains(t, failure(token, "SELECT id FROM orders WHERE user_id > ? ORDER BY name DESC LIMIT 5", 3), "another query")
	assert.ErrorContains(t, failure(token, "SELECT user_id FROM orders WHERE user_id > ? GROUP BY user_id LIMIT 5", 3), "cannot page this query by a cursor")
	assert.ErrorContains(t, failure("", "SELECT id FROM orders WHERE user_id > ? ORDER BY RAND() LIMIT 5", 3), "cannot page this query by a cursor")
}

func TestCursorOnAnUnlistedTableIsNeverIgnored(t *testing.T) {
	pair := testkit.New(t, testkit.Spec{Sources: 2, Setup: "CREATE TABLE notes (id INT PRIMARY KEY); INSERT INTO notes VALUES (1), (2)",
		Topology: "tables: {other: {key: id, rule: mod}}"}).Open(t, testkit.Access{})
	ctx, _ := shardmysql.WithCursor(t.Context(), "")
	assert.ErrorContains(t, testkit.Query(ctx, pair.DB, "SELECT id FROM notes ORDER BY id LIMIT 1").Err, "list the table")
}

// Users keep tokens, so one of each version must open for ever.
func TestTokenOfVersion1Opens(t *testing.T) {
	db := testkit.Mod4.Shared(t).Open(t, testkit.Access{}).DB
	const query = "SELECT id FROM orders WHERE user_id > ? AND `rank` IS NULL ORDER BY created_at DESC, big, score, legacy LIMIT 3 OFFSET 200"
	_, cursor := atCursor(t, db, "", query, 3)
	want, _ := atCursor(t, db, cursor.Next(), query, 3)
	got, _ := atCursor(t, db, "AQiDoyS_HTN6bgAAAQUEFzIwMjQtMDEtMTQgMDI6MDE6MTguNTAwAsn8_________wEDgICAgICAgIBABAJhCQHgH5Rfq3g", query, 3)
	assert.Equal(t, want, got)
	assert.Len(t, got, 3)
}
