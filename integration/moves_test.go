package integration

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

const hotRows = 20

// ticketSpec has rows that move when their owner changes. Row n starts on shard n mod 4,
// and has n in each of its other keys.
func ticketSpec(indexes string) testkit.Spec {
	var rows []string
	for n := 1; n <= hotRows; n++ {
		rows = append(rows, fmt.Sprintf("(%[1]d, %[1]d, 'c%[1]d', %[1]d, %[1]d)", n))
	}
	return testkit.Spec{
		Sources: 2,
		Setup: `CREATE TABLE tickets (id INT PRIMARY KEY, owner INT NOT NULL, code VARCHAR(9), indexed INT, plain INT, n INT NOT NULL DEFAULT 0, ` + indexes + `);
			CREATE TABLE owners (id INT PRIMARY KEY);
			INSERT INTO owners VALUES (0), (1), (2), (3);
			INSERT INTO tickets (id, owner, code, indexed, plain) VALUES ` + strings.Join(rows, ", "),
		Topology: `
tables:
  tickets: {key: owner, rule: mod, shards: [a.tickets_0, b.tickets_1, a.tickets_2, b.tickets_3]}
  owners: {key: id, rule: mod, shards: [a.owners_0, b.owners_1, a.owners_2, b.owners_3]}
`,
		Place: map[string]string{"tickets": testkit.Mod("owner", 4), "owners": testkit.Mod("id", 4)},
	}
}

func inTransaction(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It does nothing after Commit.
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

var isolations = map[string]string{"repeatable": "REPEATABLE-READ", "committed": "READ-COMMITTED"}

func atIsolation(f *testkit.Fixture, level string) testkit.Access {
	if f.Server.MariaDB {
		return testkit.Access{Params: "tx_isolation='" + level + "'"}
	}
	return testkit.Access{Params: "transaction_isolation='" + level + "'"}
}

// hitOnce runs a write or a locking read, which must find one row.
func hitOnce(ctx context.Context, q testkit.Querier, query string, args ...any) error {
	run := testkit.Exec
	if strings.HasPrefix(query, "SELECT") {
		run = testkit.Query
	}
	result := run(ctx, q, query, args...)
	if rows := result.RowsAffected + int64(len(result.Rows)); result.Err == nil && rows != 1 {
		return fmt.Errorf("%d rows for %s %v", rows, query, args)
	}
	return result.Err
}

// A statement waits for a row on the last shard, which then moves to the first.
func TestStatementFollowsItsRow(t *testing.T) {
	f := testkit.New(t, ticketSpec("KEY (owner), UNIQUE KEY (code), KEY (indexed)"))
	mover, root := f.Open(t, testkit.Access{}).DB, f.Source(t, 1)
	keyed := []string{
		"UPDATE tickets SET n = n + 1 WHERE id = 3",
		"UPDATE tickets t SET n = n + 1 WHERE 'c3' = t.code AND n >= 0",
		"UPDATE tickets SET n = n + 1 WHERE indexed = 3",
		"UPDATE tickets SET n = n + 1 WHERE id IN (3, 99)",
		"UPDATE tickets SET n = n + 1 WHERE id = 3 LIMIT 1",
		"UPDATE tickets SET owner = 1 WHERE id = 3",
		"UPDATE tickets t JOIN owners o ON o.id = t.owner SET n = n + 1 WHERE t.id = 3",
		"DELETE FROM tickets WHERE tickets.id = 3",
		"SELECT n FROM tickets WHERE id = 3 ORDER BY id LIMIT 1 FOR UPDATE",
		"SELECT n FROM tickets WHERE code = 'c3' LOCK IN SHARE MODE",
		"SELECT t.n FROM owners o JOIN tickets t ON o.id = t.owner WHERE t.id = 3 FOR UPDATE",
	}
	// Under REPEATABLE READ these lock the gap that the row would move into.
	scans := []string{
		"UPDATE tickets SET n = n + 1 WHERE plain = 3",
		"UPDATE tickets SET n = n + 1 WHERE id > 2 ORDER BY id LIMIT 1",
		"UPDATE tickets SET owner = 2 WHERE plain = 3",
		"UPDATE tickets t JOIN owners o ON o.id = t.owner SET n = n + 1 WHERE plain = 3",
		"DELETE FROM tickets WHERE id BETWEEN 3 AND 3",
		"SELECT n FROM tickets WHERE plain = 3 FOR UPDATE",
		"SELECT id AS a FROM tickets WHERE plain IN (2, 3) ORDER BY a LIMIT 1, 1 FOR UPDATE",
		"SELECT COUNT(*) FROM tickets WHERE plain = 3 HAVING COUNT(*) = 1 LOCK IN SHARE MODE",
	}
	for name, level := range isolations {
		db, queries := f.Open(t, atIsolation(f, level)).DB, keyed
		if name == "committed" {
			queries = append(queries, scans...)
		}
		for i, query := range queries {
			for _, alone := range []bool{true, false} {
				if i > 0 && alone == (i%2 == 0) { // the others take turns
					continue
				}
				ctx, cancel := context.WithTimeout(t.Context(), 40*time.Second)
				require.NoError(t, testkit.Exec(ctx, mover, "REPLACE INTO tickets VALUES (3, 3, 'c3', 3, 3, 0)").Err)
				done := make(chan error, 1)
				require.NoError(t, inTransaction(ctx, mover, func(tx *sql.Tx) error {
					require.NoError(t, hitOnce(ctx, tx, "SELECT 1 FROM tickets WHERE id = 3 AND owner = 3 FOR UPDATE"))
					go func() {
						if alone {
							done <- hitOnce(ctx, db, query)
						} else {
							done <- inTransaction(ctx, db, func(tx *sql.Tx) error { return hitOnce(ctx, tx, query) })
						}
					}()
					require.Eventually(t, func() bool {
						return len(done) > 0 || scanInt(t, root, "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND ID <> CONNECTION_ID() "+
							"AND INFO LIKE '%tickets_3%' AND INFO REGEXP 'UPDATE|DELETE|SHARE'") > 0
					}, 20*time.Second, 5*time.Millisecond, query)
					return hitOnce(ctx, tx, "UPDATE tickets SET owner = 0 WHERE id = 3 AND owner = 3")
				}), "%s: %s", level, query)
				require.NoError(t, <-done, "%s: %s", level, query)
				cancel()
			}
		}
	}
}

// Three processes move the same few rows, count in them, and try to insert them again.
func TestMovingRowsAreHitOnce(t *testing.T) {
	spec := ticketSpec("KEY (owner), UNIQUE KEY (code), KEY (indexed)")
	race := func(t *testing.T, a, b *testkit.Fixture) {
		for name, level := range isolations {
			var processes []*sql.DB
			for range 3 {
				processes = append(processes, openAcross(t, a, b, atIsolation(a, level)))
			}
			t.Run(name+" by keys", func(t *testing.T) { raceMovers(t, processes, false) })
			t.Run(name+" by scans", func(t *testing.T) { raceMovers(t, processes, true) })
		}
	}
	t.Run("one server", func(t *testing.T) {
		f := testkit.New(t, spec)
		race(t, f, f)
		f.CheckPlacement(t, "tickets")
	})
	t.Run("two servers", func(t *testing.T) { race(t, testkit.New(t, spec), testkit.NewOn(t, testserver.Private(t), spec)) })
}

// openAcross opens the first source of one fixture and the second of another.
func openAcross(t *testing.T, a, b *testkit.Fixture, access testkit.Access) *sql.DB {
	t.Helper()
	topology := fmt.Sprintf("sources: [{name: a, dsn: %q}, {name: b, dsn: %q}]\n%s", a.SourceDSN(0, access), b.SourceDSN(1, access), a.Topology())
	path := filepath.Join(t.TempDir(), "topology.yaml")
	require.NoError(t, os.WriteFile(path, []byte(topology), 0o600))
	db, err := sql.Open("shardmysql", "file:"+path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

// raceMovers has either scans or transactions, since the two can deadlock.
func raceMovers(t *testing.T, processes []*sql.DB, scans bool) {
	const rows, workers = 3, 6
	ctx, cancel := context.WithTimeout(t.Context(), time.Duration(testkit.Scale(2))*time.Minute)
	defer cancel()
	var counted atomic.Int64
	counted.Store(int64(scanInt(t, processes[0], "SELECT SUM(n) FROM tickets")))
	conditions, kinds := []string{"id = %d", "code = 'c%d'", "indexed = %d"}, 7
	if scans {
		conditions, kinds = []string{"id = %d", "plain = %d", "indexed BETWEEN %[1]d AND %[1]d"}, 6
	}
	step := func(db *sql.DB, random *rand.Rand) (err error) {
		id, owner := 1+random.IntN(rows), random.IntN(1000)
		where := fmt.Sprintf(conditions[random.IntN(len(conditions))], id)
		switch random.IntN(kinds) {
		case 0, 1:
			err = hitOnce(ctx, db, "UPDATE tickets SET owner = ?, n = n + 1 WHERE id = ?", owner, id)
		case 2:
			err = testkit.Exec(ctx, db, "INSERT INTO tickets (id, owner) VALUES (?, ?) ON DUPLICATE KEY UPDATE owner = VALUES(owner), n = n + 1", id, owner).Err
		case 3:
			err = hitOnce(ctx, db, "UPDATE tickets SET n = n + 1 WHERE "+where)
		case 4:
			return hitOnce(ctx, db, "SELECT n FROM tickets WHERE "+where+" LOCK IN SHARE MODE")
		case 6:
			err = inTransaction(ctx, db, func(tx *sql.Tx) error {
				var n int
				if err := tx.QueryRowContext(ctx, "SELECT n FROM tickets WHERE id = ? FOR UPDATE", id).Scan(&n); err != nil {
					return err
				}
				return hitOnce(ctx, tx, "UPDATE tickets SET n = ?, owner = ? WHERE id = ?", n+1, owner, id)
			})
			if testkit.ErrorNumber(err) == 1213 { // it may, rarely
				t.Log(err)
				return nil
			}
		case 5:
			for _, again := range []statement{stmt("INSERT INTO tickets (id, owner) VALUES (?, ?)", id, owner), stmt("INSERT INTO tickets (id, owner, code) VALUES (?, ?, ?)", 100+id, owner, fmt.Sprint("c", id))} {
				if err := testkit.Exec(ctx, db, again.sql, again.args...).Err; testkit.ErrorNumber(err) != 1062 {
					return fmt.Errorf("%v gave %w", again, err)
				}
			}
			return nil
		}
		counted.Add(1)
		return err
	}
	var group sync.WaitGroup
	for worker := range workers {
		group.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(worker)))
			for range testkit.Scale(15) {
				if !assert.NoError(t, step(processes[worker%len(processes)], random)) {
					return
				}
			}
		})
	}
	group.Wait()
	assert.Equal(t, int(counted.Load()), scanInt(t, processes[0], "SELECT SUM(n) FROM tickets"))
	assert.Equal(t, hotRows, scanInt(t, processes[0], "SELECT COUNT(*) FROM tickets"))
}

// On one server, only a transaction's first plain read starts its snapshot.
func TestWritesStartNoSnapshot(t *testing.T) {
	f := testkit.New(t, shopSpec)
	pair := f.Open(t, testkit.Access{})
	for _, write := range []string{
		"UPDATE pets SET age = 4 WHERE id = 1",
		"UPDATE pets SET owner_id = 2 WHERE id = 1",
		"UPDATE pets SET owner_id = owner_id + 1",
		"UPDATE pets SET age = 1 ORDER BY age * 2 LIMIT 2",
		"UPDATE pets SET age = 1 WHERE name = 0 ORDER BY id LIMIT 2",
		"UPDATE logins SET email = 'new' WHERE id = 1",
		"UPDATE logins SET id = 7 WHERE id = 2",
		"UPDATE pets SET age = (SELECT MAX(visits) FROM logins)",
		"UPDATE pets SET age = (SELECT COUNT(*) FROM logins WHERE logins.visits = pets.age)",
		"UPDATE pets JOIN notes ON notes.id = pets.id SET age = notes.n",
		"UPDATE notes SET n = (SELECT SUM(age) FROM pets)",
		"DELETE FROM pets WHERE age IN (SELECT id FROM logins ORDER BY email)",
		"INSERT INTO pets (owner_id) VALUES (1), (2)",
		"INSERT INTO pets (id, owner_id) VALUES (1, 2)",
		"INSERT INTO pets (id, owner_id) VALUES (1, 2) ON DUPLICATE KEY UPDATE owner_id = VALUES(owner_id)",
		"INSERT IGNORE INTO kinds (name) VALUES ('cat'), ('owl'), ('dog')",
		"INSERT IGNORE INTO pets (id, owner_id) VALUES (1, 1), (NULL, 1), (NULL, 2)",
		"REPLACE INTO logins (id, email) VALUES (8, 'a@x')",
		"INSERT INTO pets (owner_id, age) SELECT id, visits / 3 FROM logins ORDER BY email LIMIT 1, 2",
		"INSERT INTO pets (owner_id, age) SELECT id, 1 / (id - 4) FROM logins ORDER BY id LIMIT 2",
		"INSERT INTO pets (owner_id, age) SELECT visits, COUNT(*) FROM logins GROUP BY visits",
		"INSERT INTO pets (owner_id) VALUES ((SELECT MAX(id) FROM logins))",
		"SELECT * FROM pets WHERE id = 1 FOR UPDATE",
		"SELECT * FROM pets ORDER BY name LIMIT 1, 2 FOR UPDATE",
		"SELECT age, COUNT(*) FROM pets GROUP BY age FOR UPDATE",
		"SELECT * FROM pets ORDER BY id LIMIT 2 FOR UPDATE SKIP LOCKED",
		"SELECT * FROM pets JOIN kinds ON kinds.id = pets.age FOR UPDATE",
	} {
		require.NoError(t, inTransaction(t.Context(), pair.DB, func(tx *sql.Tx) error {
			err := testkit.Query(t.Context(), tx, write).Err
			require.True(t, err == nil || testkit.ErrorNumber(err) != 0, "%s: %v", write, err)
			insertID(t, pair.DB, "UPDATE owners SET score = score + 1")
			for id := 1; id <= 2; id++ { // one on each source
				query := fmt.Sprint("SELECT score FROM owners WHERE id = ", id)
				assert.Equal(t, testkit.Query(t.Context(), pair.DB, query).Rows, testkit.Query(t.Context(), tx, query).Rows, write)
			}
			return testkit.Exec(t.Context(), tx, "ROLLBACK").Err
		}))
	}
}
