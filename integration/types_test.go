package integration

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

// things is a table named things, with an id, on three shards.
func things(setup string) testkit.Spec {
	return testkit.Spec{
		Sources: 2, Setup: setup,
		Topology: "tables: {things: {key: id, rule: mod, shards: [a.things_0, b.things_1, a.things_2]}}",
		Place:    map[string]string{"things": testkit.Mod("id", 3)},
	}
}

// fill returns statements that create things with one column for each type,
// each indexed or not, and fill it with that type's values in a seeded order.
func fill(rows int, indexed bool, types [][]string) string {
	var definitions, tuples []string
	for i, values := range types {
		if definitions = append(definitions, fmt.Sprintf("c%d %s NULL", i, values[0])); indexed {
			definitions = append(definitions, fmt.Sprintf("KEY (c%d)", i))
		}
	}
	random := rand.New(rand.NewPCG(7, 7))
	for id := range rows {
		tuple := []string{fmt.Sprint(id)}
		for _, values := range types {
			tuple = append(tuple, append([]string{"NULL"}, values[1:]...)[random.IntN(len(values))])
		}
		tuples = append(tuples, "("+strings.Join(tuple, ",")+")")
	}
	return "SET sql_mode = '', time_zone = '+00:00'; CREATE TABLE things (id INT PRIMARY KEY, " + strings.Join(definitions, ", ") + ");" +
		"INSERT INTO things VALUES " + strings.Join(tuples, ",") + "; SET sql_mode = DEFAULT, time_zone = DEFAULT"
}

func walkEachColumn(t *testing.T, pair *testkit.Pair, types [][]string) {
	t.Helper()
	for i, values := range types {
		for _, direction := range []string{"", " DESC"} {
			p := newPager(t, pair, fmt.Sprintf("SELECT id, c%d /* %s */ FROM things ORDER BY c%[1]d%[3]s", i, values[0], direction), ", id"+direction)
			require.Positive(t, p.walk(t, 13)["keyset"], p.query)
		}
	}
}

func TestEveryTypeSortsAndBounds(t *testing.T) {
	types := [][]string{
		{"TINYINT(1)", "-128", "0", "1", "2", "127"},
		{"INT(8) UNSIGNED ZEROFILL", "0", "9", "10", "4294967295"},
		{"BIGINT", "-9223372036854775808", "-1", "0", "9007199254740992", "9007199254740993", "9223372036854775807"},
		{"DECIMAL(65,30)", "-10", "-9.5", "-0.000000000000000000000000000001", "0", "0.1", "0.10000000000000000000000000001", "99999999999999999999999999999999999"},
		{"DECIMAL(6,2) ZEROFILL", "0", "9.5", "10", "1000.01"},
		{"FLOAT", "-1e30", "-0.1", "0", "0.1", "1.2345678", "1.2345679", "16777217"},
		{"FLOAT(7,2)", "-0.1", "0.1", "0.11", "12345.67"},
		{"DOUBLE", "-1e308", "-1e-300", "-0e0", "0", "0.1", "0.30000000000000004", "0.3", "1e308"},
		{"BIT(64)", "0", "1", "255", "256", "18446744073709551615"},
		{"YEAR", "0", "1901", "2000", "2155"},
		{"DATE", "'0000-00-00'", "'1000-01-01'", "'2024-02-29'", "'9999-12-31'"},
		{"DATETIME(6)", "'0000-00-00'", "'2024-03-10 02:30:00'", "'2024-03-10 03:15:00'", "'2024-03-10 03:15:00.000001'"},
		{"TIMESTAMP(3)", "0", "'1970-01-01 00:00:01'", "'2024-11-03 05:30:00'", "'2024-11-03 06:10:00.001'", "'2038-01-19 03:14:07'"},
		{"TIME(6)", "'-838:59:59'", "'-10:00:00'", "'-00:00:00.5'", "'00:00:00'", "'00:00:09'", "'00:01:00'", "'99:00:00'", "'100:00:00'"},
		{"ENUM('z','10','2','a')", "'z'", "'10'", "'2'", "'a'", "'not one'"},
		{"SET('z','a','m')", "''", "'z'", "'a'", "'z,m'", "'m'"},
		{"BINARY(3)", "''", "x'00'", "x'0001'", "'a'", "'a '", "x'ff'"},
		{"VARBINARY(3)", "''", "x'00'", "x'0000'", "x'00ff'", "'a'", "'a '", "x'ff'"},
		{"CHAR(4) CHARSET latin1", "''", "'a'", "'A'", "'ü'", "'y'", "'a\t'", "''''", "'\\\\'"},
		{"VARCHAR(4) CHARSET utf16", "''", "'a'", "'a '", "'李'", "'😀'", "'?'"},
		{"VARCHAR(4) CHARSET gbk", "''", "'a'", "'李'", "'韩'", "'\\\\'"},
	}
	for _, indexed := range []bool{false, true} {
		fixture := testkit.New(t, things(fill(70, indexed, types)))
		params := "parseTime=true&loc=America%2FNew_York&tinyInt1IsBool=true&time_zone=%27%2B05%3A30%27"
		if indexed {
			params = "interpolateParams=true&charset=latin1"
		}
		pair := fixture.Open(t, testkit.Access{Options: "paging=recent&staleness=1h", Params: params})
		for i := range types {
			pair.Query(t, fmt.Sprintf("SELECT * FROM things ORDER BY c%d DESC, id LIMIT 30", i))
			pair.Query(t, fmt.Sprintf("SELECT * FROM things ORDER BY c%d DESC, id LIMIT 30, 30", i))
		}
		walkEachColumn(t, fixture.Open(t, testkit.Access{Params: strings.TrimPrefix(params, "interpolateParams=true&")}), types)
	}

	// So many rows are streamed in chunks, each from the last row of the one before.
	streams := testkit.New(t, things(fill(400, true, types))).Open(t, testkit.Access{Options: "mergeRows=100", Params: "parseTime=true"})
	for i := range types {
		streams.QueryOnce(t, fmt.Sprintf("SELECT id, c%d FROM things ORDER BY c%[1]d%s, id%[2]s", i, []string{"", " DESC"}[i%2]))
	}
}

func TestEveryCollationSortsAndBounds(t *testing.T) {
	candidates := []string{"utf8mb4_general_ci", "utf8mb4_unicode_ci", "utf8mb4_unicode_520_ci", "utf8mb4_bin", "utf8mb3_general_ci",
		"utf8mb4_czech_ci", "utf8mb4_german2_ci", "latin1_german2_ci", "latin1_general_cs", "utf8mb4_0900_ai_ci", "utf8mb4_0900_as_cs",
		"utf8mb4_0900_bin", "utf8mb4_ja_0900_as_cs_ks", "utf8mb4_zh_0900_as_cs", "utf8mb4_uca1400_ai_ci", "utf8mb4_uca1400_as_cs",
		"utf8mb4_uca1400_ai_cs", "utf8mb4_uca1400_nopad_as_ci", "utf8mb4_nopad_bin", "utf8mb4_thai_520_w2"}
	random := rand.New(rand.NewPCG(3, 3))
	letters := []string{" ", " ", "\t", "a", "A", "á", "ä", "b", "c", "h", "ß", "s", "e", "\u00a0", "李", "😀", "\u0301", "\x00a", "'"}
	var values []string
	for range 90 {
		var s string
		for range random.IntN(4) {
			s += letters[random.IntN(len(letters))]
		}
		values = append(values, "_utf8mb4 x'"+hex.EncodeToString([]byte(s))+"'")
	}
	server := testkit.Mod4.Shared(t).Source(t, 0)
	var types [][]string
	for _, collation := range candidates {
		charset, _, _ := strings.Cut(collation, "_")
		if testkit.Query(t.Context(), server, "SELECT _"+charset+"'a' COLLATE "+collation).Err == nil { // each server has its own
			types = append(types, append([]string{"VARCHAR(8) COLLATE " + collation}, values...))
		}
	}
	require.Greater(t, len(types), 12)
	walkEachColumn(t, testkit.New(t, things(fill(100, false, types))).Open(t, testkit.Access{}), types)
}

func TestTextThatEndsInNul(t *testing.T) {
	collation := "utf8mb4_0900_bin"
	if testserver.Shared(t).MariaDB {
		collation = "utf8mb4_nopad_bin"
	}
	pair := testkit.New(t, things("CREATE TABLE things (id INT PRIMARY KEY, s VARCHAR(4) COLLATE "+collation+");"+
		`INSERT INTO things VALUES (1, 'a\0'), (2, 'a'), (3, 'b')`)).Open(t, testkit.Access{})
	got := pair.MayRefuse("ends in a NUL").Query(t, "SELECT id FROM things ORDER BY s, id")
	require.Equal(t, testserver.Shared(t).MariaDB, got.Err != nil, "only MariaDB's order is open to doubt")
}

func TestTextBeyondMaxSortLength(t *testing.T) {
	fixture := testkit.New(t, things(`CREATE TABLE things (id INT PRIMARY KEY, early TEXT, late TEXT) COLLATE utf8mb4_general_ci;
		INSERT INTO things (id) VALUES (1), (2), (3), (4), (5), (6), (7), (8), (9);
		UPDATE things SET early = CONCAT(id % 4, REPEAT('x', 900)), late = CONCAT(REPEAT('x', 900), 9 - id)`))
	pair := fixture.Open(t, testkit.Access{})
	newPager(t, pair, "SELECT id FROM things ORDER BY early", ", id").walk(t, 2)
	pair.Refuses(t, "max_sort_length", "SELECT id FROM things ORDER BY late, id LIMIT 4")

	raised := fixture.Open(t, testkit.Access{Params: "max_sort_length=4096"})
	newPager(t, raised, "SELECT id FROM things ORDER BY late", ", id").walk(t, 2)
}

func TestTimestampsAcrossTheEndOfDaylightSaving(t *testing.T) {
	var tuples []string
	for id := range 60 {
		tuples = append(tuples, fmt.Sprintf("(%d, '2024-11-03 04:00:00' + INTERVAL %d MINUTE)", id, id*37%50*5))
	}
	fixture := testkit.New(t, things(`SET time_zone = '+00:00'; CREATE TABLE things (id INT PRIMARY KEY, plain TIMESTAMP NULL, indexed TIMESTAMP NULL, KEY (indexed));
		INSERT INTO things (id, plain) VALUES `+strings.Join(tuples, ",")+`; UPDATE things SET indexed = plain; SET time_zone = DEFAULT;
		INSERT IGNORE INTO mysql.time_zone VALUES (90001, 'N');
		INSERT IGNORE INTO mysql.time_zone_name VALUES ('Test/Eastern', 90001);
		INSERT IGNORE INTO mysql.time_zone_transition_type VALUES (90001, 0, -18000, 0, 'EST'), (90001, 1, -14400, 1, 'EDT');
		INSERT IGNORE INTO mysql.time_zone_transition VALUES (90001, 1710054000, 1), (90001, 1730613600, 0)`))
	pair := fixture.Open(t, testkit.Access{Options: "paging=recent&staleness=1h", Params: "time_zone=%27Test%2FEastern%27"})
	for order, tieBreak := range map[string]string{"plain": ", id", "indexed DESC": ", id DESC", "indexed": ", id"} {
		p := newPager(t, pair, "SELECT id, plain FROM things ORDER BY "+order, tieBreak)
		require.Greater(t, p.walk(t, 4)["keyset"], 15)
	}
}

func TestTablesWithNoGlobalKey(t *testing.T) {
	fixture := testkit.New(t, things(`CREATE TABLE things (id INT, n INT, note VARCHAR(8));
		INSERT INTO things VALUES (1,1,'a'),(1,1,'a'),(2,1,'b'),(3,1,'c'),(4,2,NULL),(5,1,'a'),(5,1,'b'),(6,NULL,'z')`))
	newPager(t, fixture.Open(t, testkit.Access{}), "SELECT * FROM things ORDER BY n", ", id, note").walk(t, 2)

	// Each shard has its own rows 1 to 9, so the shard is the last sort key.
	local := testkit.New(t, things("CREATE TABLE things (id INT NOT NULL, n INT PRIMARY KEY)"))
	for shard, table := range local.Shards("things") {
		for n := range 9 {
			_, err := local.Source(t, 0).ExecContext(t.Context(), "INSERT INTO "+table+" VALUES (?, ?)", shard, n)
			require.NoError(t, err)
		}
	}
	p := &pager{pair: local.Open(t, testkit.Access{Options: "paging=recent&staleness=1h"}), query: "SELECT n, id FROM things ORDER BY n DESC"}
	for i := 26; i >= 0; i-- {
		p.want = append(p.want, []any{int64(i / 3), int64(i % 3)})
	}
	require.Positive(t, p.walk(t, 2)["keyset"])
}

func TestColumnsOfADerivedTableSortByTheirOwnTypes(t *testing.T) {
	types := [][]string{{"BIT(16)", "0", "1", "49", "256", "65535"}, {"ENUM('z','10','a')", "'z'", "'10'", "'a'"}}
	pair := testkit.New(t, things(fill(30, false, types))).Open(t, testkit.Access{})
	for _, order := range []string{"bits", "kind", "kind DESC, id % 2, bits"} {
		pair.Query(t, "SELECT id FROM (SELECT id, c0 AS bits, c1 AS kind FROM things) AS d ORDER BY "+order+", id LIMIT 25")
	}
}
