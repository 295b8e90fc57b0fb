package integration

import (
	"database/sql"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// A write that waits for a transaction must read what that one commits.
func TestQueriesOfWritesLoseNoUpdate(t *testing.T) {
	f := testkit.New(t, shopSpec)
	impatient, other := f.Open(t, testkit.Access{Params: "innodb_lock_wait_timeout=1"}), f.Open(t, testkit.Access{})
	tx := other.Begin(t)
	tx.Exec(t, "UPDATE pets SET age = 50 WHERE owner_id = 1")
	writes := []string{
		"UPDATE owners SET score = (SELECT MAX(age) FROM pets) WHERE id = 2",
		"INSERT INTO owners (id, score) SELECT 20, SUM(age) FROM pets",
		"INSERT INTO owners (id, score) VALUES (21, (SELECT MAX(age) FROM pets))",
		"INSERT INTO owners (id, score) SELECT p.id + 30, age FROM pets AS p JOIN notes ON notes.id = p.id",
	}
	var group sync.WaitGroup
	for _, write := range writes {
		for _, db := range []*sql.DB{impatient.DB, impatient.Oracle} {
			group.Go(func() {
				assert.EqualValues(t, 1205, testkit.ErrorNumber(testkit.Exec(t.Context(), db, write).Err), write)
			})
		}
	}
	group.Wait()

	committed := impatient.Conn(t)
	committed.Exec(t, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
	committed.Exec(t, "INSERT INTO owners (id, score) SELECT 22, SUM(age) FROM pets")
	tx.Commit(t)
	for _, write := range writes {
		other.Exec(t, write)
	}
	checkShop(t, f)
}

func TestErrorsCountTheRowsOfTheStatement(t *testing.T) {
	pair := testkit.New(t, shopSpec).Open(t, testkit.Access{})
	const errTooLong = 1406
	for write, ending := range map[string]string{
		"INSERT INTO owners (id, name) VALUES (21, 'a'), (22, 'b'), (23, REPEAT('c', 21))":                       "'name' at row 3$",
		"INSERT INTO pets (owner_id, name) SELECT id, REPEAT('c', 15 + id) FROM owners WHERE id < 7 ORDER BY id": "'name' at row 6$",
		"UPDATE owners SET name = REPEAT('c', 13 + id)":                                                          "'name'$",
		"UPDATE owners SET name = REPEAT('c', 19 + id) ORDER BY id LIMIT 2":                                      "'name'$",
	} {
		require.Regexp(t, ending, pair.Fails(t, errTooLong, write).Error(), write)
	}
}
