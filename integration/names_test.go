package integration

import (
	"database/sql"
	"database/sql/driver"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

var pricesSpec = testkit.Spec{
	Sources: 2,
	Setup: "CREATE TABLE prices (id INT PRIMARY KEY, code VARCHAR(40), `net$1` INT NOT NULL DEFAULT 0, prices_1 INT NOT NULL DEFAULT 0, UNIQUE `k$2` (id, code));" +
		"CREATE TABLE codes (code VARBINARY(40) PRIMARY KEY); INSERT INTO prices (id) VALUES (1), (2)",
	Topology: "tables:\n  prices: {key: id, rule: mod, shards: [a.prices_0, b.prices_1, a.prices_2]}\n" +
		"  codes: {key: code, rule: mod, hash: crc32, shards: [a.codes_0, b.codes_1, a.codes_2]}\n",
	Place: map[string]string{"prices": testkit.Mod("id", 3), "codes": testkit.Mod("CRC32(code)", 3)},
}

func TestErrorsQuoteValuesAsGiven(t *testing.T) {
	t.Parallel()
	f := testkit.New(t, pricesSpec)
	p := f.Open(t, testkit.Access{})
	sameMessage := func(query string, args ...any) {
		got, want := testkit.Exec(t.Context(), p.DB, query, args...).Err, testkit.Exec(t.Context(), p.Oracle, query, args...).Err
		require.Error(t, want, query)
		require.EqualError(t, got, strings.ReplaceAll(want.Error(), f.Oracle, f.Sources[0]))
	}
	for _, value := range []string{"USD$100", "codes_0", "'codes_1.x", "`codes_2`", "prices_1' for key 'x", "a\n.codes_0 .codes_1 .codes_2", "constraint 'c$2"} {
		p.Exec(t, "INSERT INTO codes VALUES (?)", value)
		sameMessage("INSERT INTO codes VALUES (?)", value)
		sameMessage("INSERT INTO prices (id, `net$1`) VALUES (4, ?)", value)
		sameMessage("UPDATE prices SET `net$1` = CAST(? AS SIGNED) WHERE id = 1", value)
	}
	sameMessage("INSERT INTO prices (id, `net$1`) VALUES (5, NULL)")
	sameMessage("ALTER TABLE prices ADD KEY `u$1` (code), ADD KEY `u$1` (id)")
	sameMessage("INSERT INTO prices (id, prices_1) VALUES (4, NULL)")
}

func TestOtherLetterCaseMeansTheListedTableWhereItCanMeanNoOther(t *testing.T) {
	t.Parallel()
	count := func(db *sql.DB) (n int) {
		require.NoError(t, db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM PRICES").Scan(&n))
		return n
	}
	require.Equal(t, 2, count(testkit.New(t, pricesSpec).Open(t, testkit.Access{}).DB))
}

func TestAScriptReportsEveryCount(t *testing.T) {
	t.Parallel()
	p := testkit.New(t, pricesSpec).Open(t, testkit.Access{Params: "multiStatements=true"})
	counts := func(db *sql.DB) (all [2][]int64) {
		conn, err := db.Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, conn.Raw(func(raw any) error {
			result, err := raw.(driver.ExecerContext).ExecContext(t.Context(), "CREATE TABLE log (id INT AUTO_INCREMENT PRIMARY KEY); INSERT INTO log VALUES (), ();"+
				"INSERT INTO prices (id) VALUES (3), (4), (5); SELECT * FROM prices; DELETE FROM prices WHERE id > 1; UPDATE prices SET code = 'x'", nil)
			if err == nil {
				all = [2][]int64{result.(mysql.Result).AllRowsAffected(), result.(mysql.Result).AllLastInsertIds()}
			}
			return err
		}))
		return all
	}
	require.Equal(t, counts(p.Oracle), counts(p.DB))
}

func TestSourcesMustAgreeOnWhatChangesAnswers(t *testing.T) {
	t.Parallel()
	f := testkit.Shared(t, pricesSpec)
	differences := []string{"sql_select_limit=1", "group_concat_max_len=9", "foreign_key_checks=0", "sql_auto_is_null=1"}
	if testserver.Shared(t).MariaDB {
		differences = append(differences, "default_regex_flags=DOTALL", "check_constraint_checks=0")
	} else {
		differences = append(differences, "block_encryption_mode=%27aes-256-ecb%27", "transaction_isolation=%27READ-UNCOMMITTED%27")
	}
	for _, difference := range differences {
		db, err := sql.Open("shardmysql", "source:a="+f.SourceDSN(0, testkit.Access{})+" source:b="+f.SourceDSN(1, testkit.Access{Params: difference})+
			" prices=mod(id) prices.shards=a.prices_0,b.prices_1,a.prices_2")
		require.NoError(t, err)
		var differs *shardmysql.SettingsError
		require.ErrorAs(t, testkit.Query(t.Context(), db, "SELECT id FROM prices").Err, &differs, difference)
		require.Contains(t, difference, differs.Variable+"=")
		require.NoError(t, db.Close())
	}
}
