package integration

import (
	"database/sql"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

func TestIDsEqualTheOracles(t *testing.T) {
	f := testkit.New(t, shopSpec)
	pair := f.Open(t, testkit.Access{})
	conn := pair.Conn(t)
	for _, s := range []statement{
		stmt("INSERT INTO owners (name) VALUES ('above the data')"),
		stmt("INSERT INTO pets (owner_id, name) VALUES (LAST_INSERT_ID(), 'child')"),
		stmt("INSERT INTO owners (name) VALUES (?), (?), (?), (?), (?)", "a", "b", "c", "d", "e"),
		stmt("INSERT INTO owners VALUES (NULL, 'a', 1), (0, 'b', 1), (DEFAULT, 'c', 1), (?, 'd', 1), (?, 'e', 1)", nil, 0),
		stmt("INSERT INTO owners () VALUES (), ()"),
		stmt("INSERT INTO owners VALUES ()"),
		stmt("INSERT INTO owners SET name = 'set'"),
		stmt("INSERT INTO owners (id) VALUES (100)"),
		stmt("INSERT INTO owners (name) VALUES ('above a given id')"),
		stmt("INSERT INTO owners (id) VALUES (NULL), (200), (NULL)"),
		stmt("UPDATE owners SET id = 300 WHERE id = 200"),
		stmt("INSERT INTO owners (name) VALUES ('above an updated id')"),
		stmt("UPDATE owners SET score = 77 WHERE id = LAST_INSERT_ID()"),
		stmt("INSERT INTO owners (id, name) VALUES (1, 'x') ON DUPLICATE KEY UPDATE name = VALUES(name)"),
		stmt("INSERT INTO owners (id, name) VALUES (2, 'x') ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id)"),
		stmt("UPDATE owners SET score = LAST_INSERT_ID(score + 40) WHERE id = 3"),
		stmt("REPLACE INTO pets (owner_id) VALUES (1), (2)"),

		stmt("INSERT INTO kinds (name) VALUES ('fox'), ('gnu')"),
		stmt("INSERT INTO kinds (id, name) VALUES (50, 'hen')"),
		stmt("INSERT INTO kinds (name) VALUES ('cat') ON DUPLICATE KEY UPDATE n = n + 1"),
		stmt("INSERT INTO kinds (name) VALUES ('cat') ON DUPLICATE KEY UPDATE n = n"),
		stmt("INSERT INTO kinds (name) VALUES ('dog') ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id)"),
		stmt("INSERT IGNORE INTO kinds (name) VALUES ('cat')"),
		stmt("INSERT INTO kinds (name) VALUES ('ibis') ON DUPLICATE KEY UPDATE n = n + 1"),

		stmt("INSERT INTO notes (body) VALUES ('two'), ('three')"),
		stmt("INSERT INTO notes (id, body) VALUES (?, 'given')", 40),
		stmt("INSERT INTO notes (id, body) VALUES (40 + 1, 'computed')"),
		stmt("INSERT INTO notes (body) VALUES ('one') ON DUPLICATE KEY UPDATE n = n + 1"),
		stmt("INSERT INTO notes (body) VALUES ('new') ON DUPLICATE KEY UPDATE n = n + 1"),
		stmt("INSERT INTO notes (body, n) VALUES ('child', LAST_INSERT_ID())"),
		stmt("INSERT INTO notes (body) SELECT 'selected'"),
		stmt("INSERT INTO notes (body) SELECT name FROM pets WHERE id = 3"),
		stmt("UPDATE notes SET n = LAST_INSERT_ID(n + 500) WHERE id = 1"),
		stmt("DO LAST_INSERT_ID(4)"),
		stmt("SET @id = LAST_INSERT_ID()"),
	} {
		conn.Exec(t, s.sql, s.args...)
		// Another caller's id must not show.
		_, err := pair.DB.ExecContext(t.Context(), "DO LAST_INSERT_ID(999)")
		require.NoError(t, err)
		conn.QueryOnce(t, "SELECT LAST_INSERT_ID(), @@last_insert_id + 1 -- after "+strings.ReplaceAll(s.sql, "?", ""))
	}
	conn.Query(t, "SELECT @id + 0")
	conn.Query(t, "SELECT name, LAST_INSERT_ID(), last_insert_id() + 1 AS later FROM owners WHERE id <= LAST_INSERT_ID() ORDER BY id")
	conn.QueryOnce(t, "SELECT LAST_INSERT_ID(8)")
	conn.Exec(t, "BEGIN")
	conn.Query(t, "SELECT LAST_INSERT_ID()")
	conn.Exec(t, "INSERT INTO notes (body) VALUES ('counted')")
	conn.QueryOnce(t, "SELECT LAST_INSERT_ID(), ROW_COUNT()")
	conn.Exec(t, "COMMIT")
	checkShop(t, f)
}

func insertID(t *testing.T, db *sql.DB, query string, args ...any) int64 {
	t.Helper()
	result := testkit.Exec(t.Context(), db, query, args...)
	assert.NoError(t, result.Err, query)
	return result.LastInsertID
}

func TestIDsAcrossProcesses(t *testing.T) {
	f := testkit.New(t, shopSpec)
	processes := []*sql.DB{f.Open(t, testkit.Access{}).DB, f.Open(t, testkit.Access{}).DB}
	const writers, statements = 4, 8
	firsts := make([][]int64, writers)
	var group sync.WaitGroup
	for w := range writers {
		group.Go(func() {
			for range statements {
				firsts[w] = append(firsts[w], insertID(t, processes[w%2], "INSERT INTO owners (name) VALUES ('a'), ('b'), ('c')"))
			}
		})
	}
	group.Wait()
	for i, first := range slices.Sorted(slices.Values(slices.Concat(firsts...))) {
		require.EqualValues(t, 9+3*i, first)
	}
	assert.Equal(t, []int{26, 26, 26, 26}, f.CheckPlacement(t, "owners"))

	insertID(t, processes[0], "INSERT INTO owners (id) VALUES (500)")
	assert.EqualValues(t, 501, insertID(t, processes[1], "INSERT INTO owners () VALUES ()"))

	t.Run("a batch reports its first id that was used", func(t *testing.T) {
		id := insertID(t, processes[0], "INSERT INTO kinds (name) VALUES ('cat'), ('fox'), ('gnu') ON DUPLICATE KEY UPDATE n = n + 1")
		var name string
		require.NoError(t, processes[0].QueryRowContext(t.Context(), "SELECT name FROM kinds WHERE id = ?", id).Scan(&name))
		assert.Equal(t, "fox", name)
	})
	t.Run("a new process starts above rows written without the driver", func(t *testing.T) {
		insertID(t, f.Source(t, 1), "INSERT INTO owners_1 (id) VALUES (601)")
		assert.EqualValues(t, 602, insertID(t, f.Open(t, testkit.Access{}).DB, "INSERT INTO owners () VALUES ()"))
	})
	t.Run("DDL sets and resets the sequence", func(t *testing.T) {
		insertID(t, processes[0], "ALTER TABLE owners AUTO_INCREMENT = 1000")
		assert.EqualValues(t, 1000, insertID(t, processes[1], "INSERT INTO owners () VALUES ()"))
		insertID(t, processes[0], "TRUNCATE owners")
		assert.EqualValues(t, 1, insertID(t, processes[1], "INSERT INTO owners () VALUES ()"))
	})
	t.Run("a column runs out of ids", func(t *testing.T) {
		insertID(t, processes[0], "INSERT INTO kinds (id) VALUES (2147483647)")
		assert.EqualValues(t, 1467, testkit.ErrorNumber(testkit.Exec(t.Context(), processes[0], "INSERT INTO kinds () VALUES ()").Err))
	})
}

// The sample is what version 1 wrote. Every later release must read it.
func TestSequenceTableVersion1(t *testing.T) {
	f := testkit.New(t, shopSpec)
	first := f.Source(t, 0)
	insertID(t, first, `CREATE TABLE shardmysql_sequences (
  name VARBINARY(256) NOT NULL PRIMARY KEY, version TINYINT UNSIGNED NOT NULL, last_id BIGINT UNSIGNED NOT NULL) ENGINE = InnoDB`)
	insertID(t, first, "INSERT INTO shardmysql_sequences VALUES ('owners', 1, 7000), ('kinds', 2, 5)")
	db := f.Open(t, testkit.Access{}).DB
	assert.EqualValues(t, 7001, insertID(t, db, "INSERT INTO owners () VALUES (), ()"))
	var last int
	require.NoError(t, first.QueryRowContext(t.Context(), "SELECT last_id FROM shardmysql_sequences WHERE name = 'owners'").Scan(&last))
	assert.Equal(t, 7002, last)
	assert.ErrorContains(t, testkit.Exec(t.Context(), db, "INSERT INTO kinds () VALUES ()").Err, "upgrade this program")
}
