package journal

import (
	"testing"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// After any trigger, a server leaves the value of LAST_INSERT_ID(expr) out of a write's result.
func TestAJournalLeavesAWriteItsID(t *testing.T) {
	t.Parallel()
	f := journaled(t, testkit.Spec{
		Sources:  2,
		Setup:    "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(5), n INT, u INT UNIQUE, UNIQUE (name)); INSERT INTO t VALUES (1, 'a', 10, 1), (2, 'b', 20, 2)",
		Topology: "tables: {t: {key: id, rule: mod, journal: [n]}}",
		Place:    map[string]string{"t": testkit.Mod("id", 2)},
	})
	conn := f.Open(t, testkit.Access{}).Conn(t)
	for _, statement := range []string{
		"INSERT INTO t (name) VALUES ('c')",
		"INSERT INTO t (id) VALUES (2) ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id)",
		"INSERT INTO t (id) VALUES (2) ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id)",
		"INSERT INTO t (id) VALUES (1) ON DUPLICATE KEY UPDATE n = LAST_INSERT_ID(n + 1)",
		"INSERT INTO t (id) VALUES (9) ON DUPLICATE KEY UPDATE n = LAST_INSERT_ID(n + 1)",
		"UPDATE t SET n = LAST_INSERT_ID(n + 1) WHERE id = 2",
		"UPDATE t SET n = LAST_INSERT_ID(n) WHERE id = 2",
		"UPDATE t SET n = LAST_INSERT_ID(n + 1) WHERE id = 7",
		"UPDATE t SET n = LAST_INSERT_ID() + 5 WHERE id = 2",
		"UPDATE t SET u = LAST_INSERT_ID(u + 5) WHERE id = 2",
		"DELETE FROM t WHERE id = 9 AND LAST_INSERT_ID(id)",
		"INSERT INTO t (name) VALUES ('a') ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id)",
		"INSERT INTO t (name) VALUES ('a') ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id)",
	} {
		conn.Exec(t, statement)
		conn.Query(t, "SELECT LAST_INSERT_ID()")
	}
	conn.Refuses(t, "both read and set", "UPDATE t SET n = LAST_INSERT_ID(LAST_INSERT_ID()) WHERE id = 2")
	conn.Refuses(t, "both read and set", "INSERT INTO t (id, n) VALUES (1, LAST_INSERT_ID()) ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id)")

	// A process that has yet to learn of the journal.
	f.Open(t, testkit.Access{Topology: "tables: {t: {key: id, rule: mod}}"}).Exec(t, "INSERT INTO t (id) VALUES (2) ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id)")
	f.CheckTables(t, "t")
}
