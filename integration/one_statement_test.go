package integration

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// commitAcross leaves checksums on both sources of streamSpec.
func commitAcross(t *testing.T, p *testkit.Pair) {
	t.Helper()
	p.Exec(t, "UPDATE wallets SET balance = balance + IF(owner = 0, 1, -1) WHERE owner IN (0, 1)")
}

func TestShortResultsTakeOneStatementASource(t *testing.T) {
	f := testkit.New(t, streamSpec)
	p := f.Open(t, testkit.Access{})
	check := func() {
		for _, query := range []string{
			"SELECT * FROM wallets WHERE id = 7",
			"SELECT id, balance * 2 + 1, CONCAT(note, '!'), grade IS NULL FROM wallets WHERE id IN (1, 2)",
			"SELECT * FROM wallets WHERE id < 50 ORDER BY note",
			"SELECT * FROM wallets WHERE owner IN (4, 5) ORDER BY note",
			"SELECT id, IF(grade > 3, 'high', 'low') FROM wallets ORDER BY id LIMIT 10",
			"SELECT * FROM keyless WHERE balance = 0",
			"SELECT SUM(balance) FROM wallets",
			"SELECT SUM(CASE WHEN grade > 3 THEN balance END), MAX(note), COUNT(DISTINCT grade) FROM wallets WHERE owner IN (4, 5)",
			"SELECT grade, COUNT(*) FROM wallets GROUP BY grade ORDER BY 2, 1",
			"SELECT owner, SUM(balance) FROM wallets GROUP BY owner ORDER BY 2 DESC, 1 LIMIT 5",
			"SELECT DISTINCT grade FROM wallets ORDER BY grade",
		} {
			p.QueryOnce(t, query) // the first call asks for types
			ctx, cost := shardmysql.WithCost(t.Context())
			p.WithContext(ctx).QueryOnce(t, query)
			assert.Equal(t, [2]int{1, 2}, [2]int{cost.Rounds, cost.Statements}, query)
		}
	}
	check()
	commitAcross(t, p)
	p.Query(t, "SELECT SUM(balance) FROM wallets") // which finds the checksums
	check()

	// A locking read would wait for the row that another transaction holds.
	holder, err := f.Open(t, testkit.Access{}).DB.Begin()
	require.NoError(t, err)
	defer holder.Rollback() //nolint:errcheck // It only ends the test.
	require.NoError(t, testkit.Exec(t.Context(), holder, "UPDATE wallets SET balance = 0 WHERE owner = 2 AND id = 2").Err)
	tx, err := f.Open(t, testkit.Access{Params: "innodb_lock_wait_timeout=1"}).DB.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	require.NoError(t, err)
	defer tx.Rollback() //nolint:errcheck // It only ends the test.
	require.NoError(t, testkit.Exec(t.Context(), tx, "UPDATE wallets SET grade = 99 WHERE owner = 3 AND id = 3").Err)
	for query, want := range map[string]string{
		"SELECT SUM(balance), MAX(grade) FROM wallets":     "[400000 99]",
		"SELECT id, grade FROM wallets WHERE id IN (2, 3)": "[3 99]",
		"SELECT id, grade FROM wallets ORDER BY id DESC":   "[3 99]",
	} {
		got := testkit.Query(t.Context(), tx, query)
		require.NoError(t, got.Err, query)
		var rows []string
		for _, row := range got.Rows {
			rows = append(rows, fmt.Sprint([]any{printable(row[0]), row[1]}))
		}
		require.Contains(t, rows, want, query)
	}
}

func printable(value any) any {
	if raw, ok := value.([]byte); ok {
		return string(raw)
	}
	return value
}

// With one shard on each source, a UNION is read as it comes.
func TestOneStatementASourceNeedsNoFile(t *testing.T) {
	p := testkit.New(t, streamSpec).Open(t, testkit.Access{Options: littleMemory})
	forbidFiles(t)
	for range 2 { // without checksums, and with them
		p.QueryOnce(t, "SELECT * FROM ranged WHERE owner < 2000 ORDER BY note")
		p.QueryOnce(t, "SELECT note, SUM(balance) FROM ranged WHERE owner < 2000 GROUP BY note ORDER BY note")
		commitAcross(t, p)
	}
}

func TestHavingReadsBroadcastRowsInTheQuerysSnapshot(t *testing.T) {
	db := testkit.New(t, streamSpec).Open(t, testkit.Access{}).DB
	rows, err := db.Query("SELECT id FROM wallets GROUP BY id HAVING COUNT(*) IN (SELECT n FROM sizes)")
	require.NoError(t, err)
	defer rows.Close()
	require.NoError(t, testkit.Exec(t.Context(), db, "DELETE FROM sizes").Err)
	count := 0
	for rows.Next() {
		count++
	}
	require.NoError(t, rows.Err())
	require.Equal(t, streamedRows, count)
}

// Each expression that exec.Unchanged admits, over the values that a UNION is most likely to change.
func TestAUnionLeavesExpressionsUnchanged(t *testing.T) {
	numbers := [][]string{
		{"TINYINT", "-128", "127"},
		{"TINYINT(1)", "-128", "127"},
		{"BIGINT(2)", "-92233720368", "92233720368"},
		{"INT UNSIGNED", "4294967295", "2147483648"},
		{"DECIMAL(6,2)", "-9999.99", "0", "9999.99", "0.5"},
		{"DECIMAL(19,18)", "-9.999999999999999999", "0.000000000000000001"},
		{"DECIMAL(65,30)", "-0.000000000000000000000000000001", "9999999999999999999999999999999"},
		{"FLOAT(7,2)", "0.25", "-1.5"},
		{"DOUBLE", "0.5", "1e10"},
	}
	texts := [][]string{
		{"CHAR(3)", "''", "'ßßß'", "' a'"},
		{"VARCHAR(3)", "'a  '", "'😀😀😀'", "'İŉǰ'"},
		{"VARCHAR(3) CHARSET latin1", "'ÿÿÿ'", "'b '"},
		{"ENUM('z','10','a')", "'z'", "'10'", "'a'"},
	}
	times := [][]string{
		{"DATE", "'0000-00-00'", "'2024-00-00'", "'1000-01-01'", "'9999-12-31'"},
		{"DATETIME(6)", "'0000-00-00'", "'0001-01-01 23:59:59.999999'", "'2024-03-10 02:30:00'"},
		{"TIMESTAMP(3)", "0", "'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.999'"},
	}
	for _, c := range []struct {
		types [][]string
		// The first are only selected. The others are also keys and arguments of aggregates.
		shown, grouped []string
	}{
		{numbers, []string{"$ + $, $ - 0.001, $ * 100000 * id, 1.50", "COALESCE($, 0), IF(id > 9, $, -1), CASE WHEN id > 9 THEN $ END, $ BETWEEN 0 AND 1"}, []string{"$", "$ * 1000", "IFNULL($, 7)"}},
		{texts, []string{"CONCAT($, ' ', $), UPPER($), LOWER($), 'a ', '', $ = 'a'", "COALESCE($, 'none  '), IF(id > 9, $, ' '), CASE WHEN id > 9 THEN $ END"}, []string{"$", "UPPER($)", "CONCAT($, 'é')"}},
		{times, []string{"DATE($)", "YEAR($)", "MONTH($), DAY($), HOUR($), DATE_FORMAT($, '%Y-%m-%d %H:%i:%s'), $ IS NULL"}, []string{"DATE($)", "YEAR($)", "DATE_FORMAT($, '%Y-%m')"}},
	} {
		f := testkit.New(t, things(fill(24, false, c.types)))
		united, apart := f.Open(t, testkit.Access{}), f.Open(t, testkit.Access{Options: "snapshot=shard"})
		united.Exec(t, "UPDATE things SET c0 = NULL WHERE id < 2")
		var queries []string
		for _, list := range c.shown {
			queries = append(queries, "SELECT "+list+" FROM things ORDER BY id")
		}
		for _, e := range c.grouped {
			queries = append(queries, "SELECT "+e+" AS k, COUNT(*) FROM things GROUP BY k ORDER BY k",
				"SELECT MIN("+e+"), MAX("+e+"), SUM("+e+"), MAX("+e+") IS NULL FROM things")
		}
		for i := range c.types {
			for n, query := range queries {
				query, run := strings.ReplaceAll(query, "$", fmt.Sprint("c", i)), testkit.Query
				if (i+n)%2 == 1 {
					run = testkit.QueryPrepared
				}
				assert.Empty(t, testkit.Diff(run(t.Context(), united.DB, query), run(t.Context(), apart.DB, query)), "%s: %s", c.types[i][0], query)
			}
		}
	}
}
