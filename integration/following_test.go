package integration

import (
	"strings"
	"testing"
	"time"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// Following rows changes no outcome, whatever their key is and however a statement names their table.
func TestFollowedStatementsMatchOneServer(t *testing.T) {
	f := testkit.New(t, testkit.Spec{
		Sources: 2,
		Setup: `CREATE TABLE parts (name VARCHAR(9) CHARSET latin1, made DATETIME(3), k INT NOT NULL, n INT, serial BIGINT UNIQUE, PRIMARY KEY (name, made));
			CREATE TABLE bins (k INT PRIMARY KEY, n INT);
			CREATE TABLE sizes (n INT PRIMARY KEY);
			INSERT INTO parts VALUES ('é''', '2024-01-01', 1, 1, 1), ('b', '2024-01-01 00:00:00.5', 2, 2, 2), ('b', '2024-01-02', 3, 3, NULL), ('', '2024-01-01', 4, NULL, 4);
			INSERT INTO bins VALUES (1, 1), (2, 2), (5, 5);
			INSERT INTO sizes VALUES (1), (2)`,
		Topology: `
tables:
  parts: {key: k, rule: mod, shards: [a.parts_0, b.parts_1]}
  bins: {key: k, rule: mod, shards: [a.bins_0, b.bins_1]}
  sizes: {broadcast: true}
`,
		Place: map[string]string{"parts": testkit.Mod("k", 2), "bins": testkit.Mod("k", 2)},
	})
	for name, level := range isolations {
		access := atIsolation(f, level)
		access.Params += "&parseTime=true"
		pair := f.Open(t, access)
		for _, s := range []statement{
			stmt("UPDATE parts SET n = 9 WHERE name = ? AND made = ?", "B ", time.Date(2024, 1, 2, 0, 0, 0, 0, time.UTC)),
			stmt("UPDATE parts SET n = 9 WHERE name IN ('b', 'É''') AND made = '2024-01-01'"),
			stmt("UPDATE parts SET n = 9 WHERE name = 'b'"),
			stmt("UPDATE parts SET n = 9 WHERE serial = ?", nil),
			stmt("UPDATE parts SET n = n WHERE serial = '2' AND n = 2"),
			stmt("UPDATE parts SET n = 9 WHERE serial IN (1, 1, 2) AND n > 1"),
			stmt("UPDATE parts SET n = 9 -- all"),
			stmt("UPDATE parts p USE INDEX (serial) SET p.k = k + 1, n = ? WHERE p.n > ? OR n IS NULL", 7, 1),
			stmt("UPDATE parts SET serial = serial + 1 WHERE serial = 1"),
			stmt("UPDATE parts SET serial = serial + 10 ORDER BY n DESC LIMIT ?", 2),
			stmt("UPDATE parts SET n = 9 WHERE EXISTS (SELECT 1 FROM bins WHERE bins.k = parts.k)"),
			stmt("UPDATE parts SET n = 9 WHERE n IN (SELECT MIN(n) FROM bins)"),
			stmt("UPDATE parts SET n = 9 WHERE serial IN (SELECT n FROM bins)"),
			stmt("UPDATE bins JOIN parts USING (k) SET bins.n = parts.n + 5 WHERE serial > 1"),
			stmt("UPDATE parts JOIN sizes ON sizes.n = parts.n SET parts.n = 9 WHERE serial = 2"),
			stmt("UPDATE parts SET n = 9 WHERE missing = 1"),
			stmt("DELETE FROM parts"),
			stmt("DELETE FROM parts WHERE parts.n > 1"),
			stmt("DELETE FROM parts WHERE parts.serial = 2"),
			stmt("DELETE FROM parts WHERE parts.n > 1 ORDER BY parts.n LIMIT 1"),
			stmt("DELETE FROM parts WHERE NOT EXISTS (SELECT 1 FROM bins WHERE bins.k = parts.k)"),
			stmt("DELETE parts FROM parts WHERE parts.n < 3"),
			stmt("DELETE p FROM parts p LEFT JOIN bins b ON b.k = p.k WHERE b.k IS NULL"),
			stmt("INSERT INTO bins SELECT k + 10, n FROM parts WHERE n > 1"),
			stmt("INSERT INTO bins SELECT k + 10, n FROM parts WHERE serial = 2"),
			stmt("SELECT DISTINCT name FROM parts WHERE n > 0 ORDER BY 1 LIMIT 1 FOR UPDATE"),
			stmt("SELECT *, n + 1 AS more FROM parts ORDER BY 4 DESC LIMIT ? OFFSET ? FOR UPDATE", 2, 1),
			stmt("SELECT parts.* FROM parts JOIN sizes ON sizes.n = parts.n WHERE serial = 1 FOR UPDATE"),
			stmt("SELECT name FROM parts ORDER BY n LIMIT 0 FOR UPDATE"),
		} {
			t.Run(name+" "+s.sql, func(t *testing.T) {
				tx := pair.Begin(t)
				if strings.HasPrefix(s.sql, "SELECT") {
					tx.Query(t, s.sql, s.args...)
				} else {
					tx.MayFail().Exec(t, s.sql, s.args...)
					tx.QueryOnce(t, "SELECT * FROM parts ORDER BY name, made")
					tx.QueryOnce(t, "SELECT * FROM bins ORDER BY k")
				}
				tx.Rollback(t)
			})
		}
	}
}

// Under READ COMMITTED the rows are looked for outside the transaction, which does not see its writes.
func TestFollowingSeesOwnWrites(t *testing.T) {
	f := testkit.New(t, ticketSpec("KEY (owner), UNIQUE KEY (code), KEY (indexed)"))
	for _, level := range []string{"READ-UNCOMMITTED", "READ-COMMITTED", "REPEATABLE-READ"} {
		pair := f.Open(t, atIsolation(f, level))
		pair.Fails(t, 1292, "UPDATE tickets SET n = 1 WHERE code = 7")
		tx := pair.Begin(t)
		for _, write := range []string{
			"UPDATE tickets SET n = 1 WHERE plain > 100",
			"DELETE FROM tickets WHERE plain > 0 ORDER BY id LIMIT 3",
			"DELETE FROM tickets WHERE plain > 0 ORDER BY id LIMIT 3",
			"UPDATE tickets SET n = n + 1 WHERE id = 2",
			"INSERT INTO tickets (id, owner, code, plain) VALUES (2, 1, 'c1', 50)",
			"UPDATE tickets SET n = n + 1 WHERE id IN (2, 7)",
			"UPDATE tickets SET owner = owner + 1 WHERE plain BETWEEN 9 AND 12",
			"UPDATE tickets SET n = n + 1, code = 'other' WHERE code = 'C9'",
			"UPDATE tickets SET n = n + 1 WHERE code IN ('c9', 'c1')",
			"UPDATE tickets SET plain = 0 WHERE plain > 15",
			"UPDATE tickets SET n = n + 10 WHERE plain > 10 OR plain = 0",
		} {
			tx.Exec(t, write)
			tx.QueryOnce(t, "SELECT * FROM tickets WHERE plain > ? ORDER BY id LIMIT 1, 4 FOR UPDATE", 0)
		}
		tx.QueryOnce(t, "SELECT * FROM tickets ORDER BY id FOR UPDATE")
		tx.Rollback(t)
		for _, read := range []string{
			"SELECT * FROM tickets WHERE id = ? FOR UPDATE",
			"SELECT COUNT(*), MAX(code) FROM tickets WHERE id = ? AND n < 0 FOR UPDATE",
			"SELECT COUNT(*) FROM tickets WHERE plain < -? FOR UPDATE",
			"SELECT owner % 2 AS odd, SUM(id) FROM tickets WHERE id > ? GROUP BY odd ORDER BY odd LIMIT 1 LOCK IN SHARE MODE",
			"SELECT o.id, t.id FROM owners o LEFT JOIN tickets t ON t.owner = o.id AND t.id = ? ORDER BY 1 LIMIT 3 FOR UPDATE",
			"WITH few AS (SELECT ? AS id) SELECT id FROM tickets WHERE id IN (SELECT id FROM few) FOR UPDATE NOWAIT",
			"SELECT id FROM tickets WHERE id IN (SELECT id FROM owners WHERE id < ?) ORDER BY id FOR UPDATE",
		} {
			pair.Query(t, read, 3)
		}
	}
}
