package integration

import (
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

func TestSelectLimitCutsOnlyTheCallersRows(t *testing.T) {
	fixture := testkit.New(t, modNumbers(1000))
	t.Run("marks", func(t *testing.T) {
		pair := fixture.Open(t, testkit.Access{
			Options: "paging=recent&staleness=0s", Params: "sql_select_limit=50",
			Topology: "tables: {t: {key: id, rule: mod, shards: [a.t_0, b.t_1, a.t_2, b.t_3], marks: [{order: n}]}}",
		})
		deadline := time.Now().Add(time.Minute)
		for technique(t, pair.Twin, "SELECT id FROM t ORDER BY n DESC LIMIT 130, 10") != "rank-marks" {
			require.True(t, time.Now().Before(deadline), "the marks were never built")
			time.Sleep(10 * time.Millisecond)
		}
	})
	t.Run("count", func(t *testing.T) {
		pair := fixture.Open(t, testkit.Access{Params: "sql_select_limit=0"})
		assert.Empty(t, pair.QueryOnce(t, "SELECT COUNT(*) FROM t").Rows)
		pair.QueryOnce(t, "SELECT COUNT(*) FROM t LIMIT 1")
	})
}

func TestACursorOutlivesAFailedQuery(t *testing.T) {
	pair := testkit.New(t, modNumbers(20)).Open(t, testkit.Access{})
	const rest = " FROM t ORDER BY n LIMIT 2"
	_, first := atCursor(t, pair.DB, "", "SELECT id"+rest)
	ctx, cursor := shardmysql.WithCursor(t.Context(), first.Next())
	require.Error(t, testkit.Query(ctx, pair.DB, "SELECT missing"+rest).Err)
	assert.Equal(t, [][]any{{int64(3)}, {int64(4)}}, testkit.Query(ctx, pair.DB, "SELECT id"+rest).Rows)
	assert.NotEmpty(t, cursor.Next())
}

func TestASpentCursorLeavesLocksAlone(t *testing.T) {
	pair := testkit.New(t, modNumbers(20)).Open(t, testkit.Access{})
	ctx, _ := shardmysql.WithCursor(t.Context(), "")
	pair.WithContext(ctx).QueryOnce(t, "SELECT id FROM t ORDER BY id LIMIT 2")
	for range 2 {
		pair.Begin(t).WithContext(ctx).QueryOnce(t, "SELECT id FROM t ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED")
	}
}

func TestACountThatSkipsRowsIsNoTotal(t *testing.T) {
	pair := testkit.New(t, modNumbers(300)).Open(t, testkit.Access{Options: "paging=recent&staleness=1h"})
	pair.Begin(t).QueryOnce(t, "SELECT id FROM t WHERE n = 7 FOR UPDATE")
	require.NoError(t, testkit.Query(t.Context(), pair.DB, "SELECT COUNT(*) FROM t FOR UPDATE SKIP LOCKED").Err)
	pair.QueryOnce(t, numbersPage, 270)
}

func TestAPageShowsOneTime(t *testing.T) {
	spec := numbers(200, "rule: range, bounds: [96]", testkit.Range("id", 96), "a.t_0", "b.t_1")
	pair := testkit.New(t, spec).Open(t, testkit.Access{})
	for _, query := range []string{
		"SELECT NOW(6) FROM t ORDER BY id LIMIT 100",
		"SELECT NOW(6) FROM t ORDER BY n LIMIT 100",
		"SELECT at FROM (SELECT id, NOW(6) AS at FROM t) AS d ORDER BY id LIMIT 100",
	} {
		got := testkit.Query(t.Context(), pair.DB, query)
		require.NoError(t, got.Err)
		require.Len(t, got.Rows, 100)
		assert.Equal(t, got.Rows[0], got.Rows[99], query)
	}
}

func TestNullShardKeysSortFirstFromAnyShard(t *testing.T) {
	fixture := testkit.New(t, testkit.Spec{
		Sources:  2,
		Setup:    "CREATE TABLE t (id INT PRIMARY KEY, k INT, KEY (k)); INSERT INTO t VALUES (1, 1), (2, 2), (11, 11), (12, NULL)",
		Topology: "tables: {t: {key: k, rule: range, bounds: [10], shards: [a.t_0, b.t_1]}}",
		Place:    map[string]string{"t": testkit.Range("id", 10)},
	})
	fixture.Open(t, testkit.Access{}).Query(t, "SELECT id FROM t ORDER BY k LIMIT 2")
}

func TestDynamicSQLCannotReachOneShardAlone(t *testing.T) {
	fixture := testkit.New(t, numbers(20, "rule: mod", testkit.Mod("id", 2), "a.t", "b.t"))
	conn := fixture.Open(t, testkit.Access{}).Conn(t)
	conn.Refuses(t, "dynamic SQL", "PREPARE s FROM 'SELECT COUNT(*) FROM t'")
	conn.Refuses(t, "dynamic SQL", "EXECUTE IMMEDIATE 'DELETE FROM t WHERE n > ?' USING 1")
	conn.Exec(t, "SET @text = CONCAT('DELETE FROM ', 't')")
	conn.Refuses(t, "dynamic SQL", "PREPARE s FROM @text")

	conn.Exec(t, "SET @text = 'SELECT 7'")
	conn.Exec(t, "PREPARE s FROM @text")
	conn.QueryOnce(t, "EXECUTE s")
}

func TestAWriteThatReadsTheLastIDBarsPrograms(t *testing.T) {
	tx := testkit.New(t, modNumbers(20)).Open(t, testkit.Access{}).Begin(t)
	tx.Exec(t, "UPDATE t SET n = LAST_INSERT_ID() WHERE id < 3")
	tx.Refuses(t, "CALL in a transaction that has written", "CALL anything()")
}

func TestBeginForgetsTheWritesOfTheTransactionItEnds(t *testing.T) {
	conn := testkit.New(t, modNumbers(20)).Open(t, testkit.Access{}).Conn(t)
	conn.Exec(t, "BEGIN")
	conn.Exec(t, "UPDATE t SET n = 0 WHERE id < 3")
	conn.Refuses(t, "CREATE in a transaction that has written", "CREATE TABLE notes (id INT)")
	conn.Exec(t, "START TRANSACTION")
	conn.Exec(t, "CREATE TABLE notes (id INT)")
}

func TestAStreamSortsByItsKeyWhereverThatIsShown(t *testing.T) {
	fixture := testkit.New(t, numbers(30, "rule: mod", testkit.Mod("id", 2), "a.t", "b.t"))
	pair := fixture.Open(t, testkit.Access{})
	pair.Exec(t, "UPDATE t SET n = 100 - id")
	for _, columns := range []string{"*", "n, ID", "n AS id", "id AS n, n AS id", "n AS id, id AS other", "'id', n, t.id", "-id, t.*"} {
		pair.Query(t, "SELECT "+columns+" FROM t ORDER BY t.id DESC")
	}

	// Another process moves the column, and this one has yet to learn of it.
	pair.QueryOnce(t, "SELECT * FROM t ORDER BY id")
	for _, db := range []*sql.DB{pair.Oracle, fixture.Source(t, 0), fixture.Source(t, 1)} {
		_, err := db.Exec("ALTER TABLE t MODIFY n INT FIRST")
		require.NoError(t, err)
	}
	pair.QueryOnce(t, "SELECT * FROM t ORDER BY id")
}
