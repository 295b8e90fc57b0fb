package journal

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// twins has a table t with a journal, and the oracle's without one. Both start empty,
// so the images must add up to the table. Writes go past the driver.
type twins struct {
	*testkit.Fixture
	// with and without are a session of root's on each.
	with, without *sql.Conn
	// audit is another on the journal's side.
	audit *sql.Conn
}

func newTwins(t *testing.T, setup, columns string) *twins {
	f := journaled(t, testkit.Spec{Sources: 1, Setup: setup, Topology: oneShard(columns), Place: map[string]string{"t": "0"}})
	w := &twins{Fixture: f, with: rootSession(t, f.Sources[0]), without: rootSession(t, f.Oracle), audit: rootSession(t, f.Sources[0])}
	mustRun(t, w.audit, "SET time_zone = '+00:00'")
	return w
}

func oneShard(columns string) string {
	return "tables: {t: {key: id, rule: mod, journal: [" + columns + "]}}"
}

func rootSession(t *testing.T, database string) *sql.Conn {
	conn, err := server.Connect(t, database).Conn(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	return conn
}

func mustRun(t *testing.T, conn *sql.Conn, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := conn.ExecContext(t.Context(), statement)
		require.NoError(t, err, statement)
	}
}

// rowsOf returns each row of a query as one text.
func rowsOf(t *testing.T, conn *sql.Conn, query string) (texts []string) {
	t.Helper()
	result := testkit.Query(t.Context(), conn, query)
	require.NoError(t, result.Err, query)
	for _, row := range result.Rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if bytes, ok := cell.([]byte); ok {
				cell = string(bytes)
			}
			cells[i] = fmt.Sprint(cell)
		}
		texts = append(texts, strings.Join(cells, " "))
	}
	return texts
}

// journalTables returns the names of the journals' tables in a session's database.
func journalTables(t *testing.T, conn *sql.Conn) []string {
	return rowsOf(t, conn, "SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_TYPE = 'BASE TABLE' AND TABLE_NAME LIKE 'shardmysql\\_j%'")
}

// write runs statements on both sides, where they must look alike to the writer, and checks the images after each.
func (w *twins) write(t *testing.T, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		seen := func(conn *sql.Conn, database string) string {
			result, err := conn.ExecContext(t.Context(), statement)
			outcome := fmt.Sprint(err)
			require.NotEqual(t, uint16(1064), testkit.ErrorNumber(err), outcome)
			if err == nil {
				affected, _ := result.RowsAffected()
				id, _ := result.LastInsertId()
				outcome = fmt.Sprint(affected, id)
			}
			outcome += fmt.Sprint(rowsOf(t, conn, "SHOW WARNINGS"), rowsOf(t, conn, "SELECT LAST_INSERT_ID(), @@time_zone, @@sql_mode"))
			return strings.ReplaceAll(outcome, database, "")
		}
		assert.Equal(t, seen(w.without, w.Oracle), seen(w.with, w.Sources[0]), statement)
		if len(rowsOf(t, w.audit, "SHOW OPEN TABLES FROM "+w.Sources[0]+" WHERE In_use > 0")) == 0 { // or LOCK TABLES would keep the audit out
			require.Empty(t, w.unexplained(t), statement)
		}
	}
}

// unexplained returns the values of which the table has another number than the images add up to.
func (w *twins) unexplained(t *testing.T) []string {
	t.Helper()
	tables := journalTables(t, w.audit)
	require.Len(t, tables, 1)
	var forms []string
	for _, column := range rowsOf(t, w.audit, "SELECT COLUMN_NAME, DATA_TYPE FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = '"+
		tables[0]+"' AND ORDINAL_POSITION > 3") {
		name, kind, _ := strings.Cut(column, " ")
		form := map[string]string{"enum": "CAST(`%s` AS UNSIGNED)", "set": "CAST(`%s` AS UNSIGNED)", "float": "CAST(`%s` AS DOUBLE)"}[kind]
		if form == "" {
			form = "`%s`"
		}
		forms = append(forms, fmt.Sprintf("'%s', IFNULL(HEX(CAST("+form+" AS BINARY)), 'NULL')", name, name))
	}
	bytes := "CONCAT_WS(' ', " + strings.Join(forms, ", ") + ")"
	return rowsOf(t, w.audit, fmt.Sprintf("SELECT bytes, SUM(n) FROM (SELECT %s AS bytes, 1 AS n FROM t UNION ALL SELECT %[1]s, -shardmysql_sign FROM %s) AS sums GROUP BY 1 HAVING SUM(n) <> 0",
		bytes, tables[0]))
}

func (w *twins) images(t *testing.T) string {
	return rowsOf(t, w.audit, "SELECT COUNT(*) FROM "+journalTables(t, w.audit)[0]+" WHERE shardmysql_sign <> 0")[0]
}

const ledgerSetup = `CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, u INT UNIQUE, n INT, note VARCHAR(5),
	at TIMESTAMP(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6));
	CREATE TABLE other (id INT AUTO_INCREMENT PRIMARY KEY, n INT)`

// everyWrite starts and ends with empty tables. It avoids the traces that any trigger leaves: REPLACE
// counts an equal row twice, and a result's id is 0 after INSERT ... SELECT of given ids, or LAST_INSERT_ID(x) with no new row.
var everyWrite = []string{
	"INSERT INTO other VALUES (1, 2), (2, 2), (3, 3)",
	"INSERT INTO t (id, u, n) VALUES (1, 1, 0), (2, 2, 0), (3, 3, NULL)",
	"INSERT INTO t (u, n) VALUES (4, 0), (5, 0)",
	"INSERT INTO t (id, u) VALUES (20, 20), (21, 1)",
	"INSERT IGNORE INTO t (id, u, note) VALUES (6, 6, 'too long'), (7, 1, '')",
	"INSERT INTO t (u) SELECT id + 30 FROM other",
	"UPDATE t SET n = n",
	"UPDATE t SET note = 'x'",
	"UPDATE t SET n = 1 / (id - 2)",
	"UPDATE t SET id = id + 100 WHERE u > 30",
	"UPDATE t SET u = 3, n = 4 ORDER BY id DESC",
	"UPDATE IGNORE t SET u = 1, n = 5",
	"UPDATE IGNORE t SET id = id + 1, n = 6 WHERE id > 3 ORDER BY id",
	"UPDATE IGNORE t JOIN other ON other.id = t.id SET t.u = other.n, t.n = 7",
	"UPDATE IGNORE other STRAIGHT_JOIN t ON other.id = t.id SET t.u = other.n, t.n = 8, other.n = other.n",
	"UPDATE t JOIN other ON other.id = t.id SET t.n = t.n",
	"UPDATE other STRAIGHT_JOIN t ON other.id = t.id SET t.n = t.n",
	"UPDATE t JOIN other ON other.id = t.id SET t.n = other.n, other.n = 9",
	"INSERT INTO t (id, n) VALUES (1, 10), (8, 10) ON DUPLICATE KEY UPDATE n = 10",
	"INSERT INTO t (id, n) VALUES (1, 10) ON DUPLICATE KEY UPDATE n = 10",
	"INSERT INTO t (id) VALUES (1) ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id), n = 15",
	"INSERT IGNORE INTO t (id) VALUES (1) ON DUPLICATE KEY UPDATE u = 2, n = 11",
	"REPLACE INTO t (id, u, n) VALUES (1, 2, 12), (9, 9, 12)",
	"REPLACE INTO t (id, u, n) VALUES (10, 9, 13)",
	"REPLACE INTO t (id, u, n) SELECT NULL, id + 30, 14 FROM other",
	"DELETE t FROM t JOIN other ON other.id = t.id + 1",
	"DELETE t, other FROM other JOIN t ON other.id = t.id",
	"DELETE FROM t ORDER BY id LIMIT 1",
	"DELETE FROM t",
	"DELETE FROM other",
}

func TestImagesAddUpUnderEveryWrite(t *testing.T) {
	t.Parallel()
	for name, first := range map[string]string{
		"default":      "DO 0",
		"lax":          "SET sql_mode = '', time_zone = '+05:30', NAMES latin1, sql_auto_is_null = 1, sql_select_limit = 1",
		"strict":       "SET sql_mode = 'ANSI,TRADITIONAL,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH'",
		"serializable": "SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE",
		"locked":       "LOCK TABLES t WRITE, other WRITE",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newTwins(t, ledgerSetup, "n, at")
			w.write(t, first)
			w.write(t, everyWrite...)
			w.write(t, "UNLOCK TABLES")
			assert.NotEqual(t, "0", w.images(t))
		})
	}
}

func TestOtherColumnsAddNoImage(t *testing.T) {
	t.Parallel()
	w := newTwins(t, ledgerSetup, "n")
	w.write(t, "INSERT INTO t (n) VALUES (1), (NULL)", "UPDATE t SET note = 'x'", "UPDATE t SET n = n")
	assert.Equal(t, "2", w.images(t))
	w.write(t, "BEGIN", "UPDATE t SET n = 2", "SAVEPOINT s", "DELETE FROM t", "ROLLBACK TO s", "COMMIT", "BEGIN", "DELETE FROM t", "ROLLBACK")
	assert.Equal(t, "6", w.images(t))
}

// An ignored row must not be taken for changed because the writer's snapshot shows it as it once was.
func TestAnIgnoredUpdateInAnOldSnapshot(t *testing.T) {
	t.Parallel()
	for _, level := range []string{"READ COMMITTED", "REPEATABLE READ"} {
		w := newTwins(t, ledgerSetup, "n")
		w.write(t, "INSERT INTO t (u, n) VALUES (1, 0), (2, 0)", "SET TRANSACTION ISOLATION LEVEL "+level, "BEGIN", "SELECT * FROM t")
		mustRun(t, w.audit, "UPDATE t SET n = 1")
		w.write(t, "UPDATE IGNORE t SET u = 1, n = 2", "COMMIT")
	}
}

func TestImagesOfAwkwardValues(t *testing.T) {
	t.Parallel()
	// 01:30 came twice in this zone, at 1730611800 and an hour later.
	mustRun(t, rootSession(t, "mysql"), "INSERT IGNORE INTO time_zone VALUES (90003, 'N')", "INSERT IGNORE INTO time_zone_name VALUES ('Test/Twice', 90003)",
		"INSERT IGNORE INTO time_zone_transition_type VALUES (90003, 0, -18000, 0, 'EST'), (90003, 1, -14400, 1, 'EDT')",
		"INSERT IGNORE INTO time_zone_transition VALUES (90003, 1710054000, 1), (90003, 1730613600, 0)")
	kinds := [][]string{
		{`ENUM('b', '', '1', 'it''s', 'a\\b', 'é') CHARSET latin1`, "'none'", "2", "0", "3", "4", "5", "6"},
		{"ENUM('a', 'b') NOT NULL", "'none'", "'a'", "0"},
		{"SET('a', '', 'c')", "0", "2", "7", "5"},
		{"DATE", "0", "'2024-02-31'", "'2024-00-00'", "NULL", "'2024-03-02'"},
		{"DATETIME(6) NOT NULL", "0", "'2024-02-31 01:00:00.000001'", "'2024-02-31 01:00:00.000002'"},
		{"TIMESTAMP(3) NULL", "0", "NULL", "'2024-11-03 05:30:00.5'", "'2024-11-03 06:30:00.5'", "'2024-11-03 05:30:00.5'", "0"},
		{"TIMESTAMP NOT NULL DEFAULT '2020-01-01'", "'2024-11-03 06:30:00'", "'2024-11-03 05:30:00'", "0"},
		{"TIME(1)", "'-838:59:59'", "'-00:00:00.1'", "0"},
		{"YEAR", "0", "2000", "NULL"},
		{"FLOAT", "0", "-0e0", "1.0000001", "1.0000002", "3.4e38"},
		{"DOUBLE", "-0e0", "0", "5e-324", "0.1e0 + 0.2e0", "0.3e0"},
		{"FLOAT(7, 2)", "1.005", "1.01", "-0.001"},
		{"DECIMAL(65, 30)", "1e-30", "0", "-99999999999999999999999999999999999.9"},
		{"BIGINT UNSIGNED ZEROFILL", "18446744073709551615", "18446744073709551614"},
		{"BIT(64)", "~0", "~1", "0", "NULL"},
		{"VARCHAR(4)", "'a'", "'a '", "'A '", "'Á '", "''", "NULL", "X'F09F9880'", "X'F09F9881'"},
		{"CHAR(4) CHARSET latin1", "'a'", "'A'", "X'81'", "' '"},
		{"CHAR(4) CHARSET utf16", "'a'", "'A'"},
		{"VARBINARY(4)", "X'00'", "X'0000'", "X'FF20'", "X'FF'"},
		{"BINARY(2)", "X'00'", "X'20'", "X'FFFE'"},
	}
	if server.MariaDB {
		kinds = append(kinds, []string{"UUID NOT NULL", "UUID()", "UUID()"}, []string{"INET6", "'::1'", "'::2'", "NULL"})
	}
	var columns, names []string
	for i, kind := range kinds {
		columns, names = append(columns, fmt.Sprintf("c%d %s", i, kind[0])), append(names, fmt.Sprint("c", i))
	}
	const lax = "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00'"
	definition := "(id INT PRIMARY KEY, " + strings.Join(columns, ", ") + ")"
	w := newTwins(t, lax+"; CREATE TABLE t "+definition+"; CREATE TABLE other LIKE t", strings.Join(names, ", "))
	w.write(t, lax, "INSERT INTO t (id) VALUES (0)", "INSERT INTO other (id) VALUES (0)")
	for i, kind := range kinds {
		for _, value := range kind[1:] {
			mustRun(t, w.with, fmt.Sprintf("UPDATE t SET c%d = %s WHERE id = 0", i, value), "INSERT INTO other SELECT (SELECT COUNT(*) FROM other), "+strings.Join(names, ", ")+" FROM t")
		}
		require.Empty(t, w.unexplained(t), kind[0])
	}
	// A session that would not admit these values can still change their rows, and delete them.
	const strict = "SET sql_mode = 'TRADITIONAL,PAD_CHAR_TO_FULL_LENGTH', time_zone = 'Test/Twice', NAMES ascii"
	mustRun(t, w.without, "DELETE FROM t", "DELETE FROM other", "INSERT INTO other SELECT * FROM "+w.Sources[0]+".other")
	mustRun(t, w.with, "DELETE FROM t")
	w.write(t, "INSERT INTO t SELECT * FROM other", strict, "UPDATE t SET id = id + 1000", "UPDATE IGNORE t SET id = 1001", "DELETE FROM t WHERE id % 2", "DELETE FROM t",
		"SET sql_mode = ''", "INSERT INTO t SELECT * FROM other")

	// On MariaDB a trigger must also find them in a key.
	var key []string
	for i, kind := range kinds {
		key = append(key, names[i])
		if len(key) < 12 && i < len(kinds)-1 {
			continue
		}
		list := strings.Join(key, ", ")
		definition := strings.ReplaceAll(strings.Join(columns[i+1-len(key):i+1], ", "), ") NULL", ") DEFAULT '2020-01-01'")
		keyed := newTwins(t, "CREATE TABLE t (id INT UNIQUE, "+definition+", PRIMARY KEY ("+list+"))", "id")
		mustRun(t, keyed.with, lax, "INSERT IGNORE INTO t SELECT id, "+list+" FROM "+w.Sources[0]+".other WHERE id > 0 ORDER BY id", strict, "UPDATE IGNORE t SET id = 1")
		require.Empty(t, keyed.unexplained(t), kind[0])
		key = nil
	}

	// Only the clock can give such a session the second 01:30.
	w = newTwins(t, ledgerSetup, "at")
	w.write(t, strict, "SET timestamp = 1730611800", "INSERT INTO t (n) VALUES (1)", "SET timestamp = 1730615400", "UPDATE t SET n = 2", "INSERT INTO t (n) VALUES (3)", "DELETE FROM t")
	assert.Equal(t, "6", w.images(t))
	w = newTwins(t, "CREATE TABLE t (at TIMESTAMP(1) DEFAULT CURRENT_TIMESTAMP(1), id INT, u INT UNIQUE, PRIMARY KEY (at, id))", "u")
	w.write(t, strict, "SET timestamp = 1730611800", "INSERT INTO t (id, u) VALUES (1, 1), (2, 2)", "SET timestamp = 1730615400", "INSERT INTO t (id, u) VALUES (1, 3)",
		"UPDATE IGNORE t SET u = 1", "UPDATE t SET u = u + 10")
}

func TestImagesOfAKeyThatChangesOnlyInCase(t *testing.T) {
	t.Parallel()
	w := newTwins(t, "CREATE TABLE t (id VARCHAR(5) PRIMARY KEY, old INT, `new` INT, stored_row INT)", "old, new, stored_row")
	w.write(t, "INSERT INTO t (id) VALUES ('a'), ('b')", "UPDATE t SET id = UPPER(id)", "UPDATE IGNORE t SET id = 'a', old = 1")
	assert.Equal(t, "8", w.images(t))
}

func TestImagesBesideTheUsersTriggers(t *testing.T) {
	t.Parallel()
	w := newTwins(t, ledgerSetup, "n")
	w.write(t,
		"CREATE TRIGGER doubles BEFORE INSERT ON t FOR EACH ROW SET NEW.n = NEW.n * 2",
		"CREATE TRIGGER counts BEFORE UPDATE ON t FOR EACH ROW SET NEW.n = NEW.n + 1",
		"CREATE TRIGGER objects AFTER INSERT ON t FOR EACH ROW IF NEW.n = 26 THEN SIGNAL SQLSTATE '45000'; END IF",
		"CREATE TRIGGER logs AFTER DELETE ON t FOR EACH ROW INSERT INTO other (n) VALUES (OLD.n)",
		"CREATE FUNCTION insists() RETURNS INT BEGIN DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END; INSERT INTO t (id, n) VALUES (50, 13); RETURN 1; END")
	install(t, w.Fixture, testkit.Access{Topology: oneShard("n, u")}) // which comes after those
	w.write(t, "INSERT INTO t (n) VALUES (1), (2)", "UPDATE t SET note = 'x'", "INSERT INTO t (n) VALUES (3), (13)", "DO insists()", "DELETE FROM t")
}

func TestAKilledWriteLeavesItsSessionAsItWas(t *testing.T) {
	t.Parallel()
	w := newTwins(t, ledgerSetup, "at")
	mustRun(t, w.with, "SET time_zone = '+03:00', sql_mode = 'ANSI'")
	const state = "SELECT CONNECTION_ID(), @@time_zone, @@sql_mode, @@collation_connection, FROM_UNIXTIME(0)"
	before := rowsOf(t, w.with, state)
	id := strings.Fields(before[0])[0]
	mustRun(t, w.audit, "BEGIN", "SELECT * FROM "+journalTables(t, w.audit)[0]+" FOR UPDATE") // which holds the write inside its trigger
	done := make(chan error)
	go func() {
		_, err := w.with.ExecContext(t.Context(), "INSERT INTO t (n) VALUES (1)")
		done <- err
	}()
	for inside := []string(nil); inside == nil; {
		inside = rowsOf(t, w.audit, "SELECT 1 FROM information_schema.PROCESSLIST WHERE ID = "+id+" AND INFO LIKE '%UUID_SHORT%'")
	}
	mustRun(t, w.audit, "KILL QUERY "+id)
	require.EqualValues(t, 1317, testkit.ErrorNumber(<-done))
	mustRun(t, w.audit, "ROLLBACK")
	assert.Equal(t, before, rowsOf(t, w.with, state))
	assert.Empty(t, w.unexplained(t))
}

func TestARenamedShardStaysWritable(t *testing.T) {
	t.Parallel()
	w := newTwins(t, ledgerSetup, "n")
	w.write(t, "INSERT INTO t (n) VALUES (1)")
	mustRun(t, w.with, "RENAME TABLE t TO aside", "UPDATE aside SET n = 2")
	assert.Empty(t, rowsOf(t, w.with, "SHOW WARNINGS"))
	mustRun(t, w.with, "RENAME TABLE aside TO t")
	assert.Empty(t, w.unexplained(t))
}
