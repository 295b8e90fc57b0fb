package integration

import (
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// typedColumns are the columns of the table samples, with four values each.
// No two values of a column are equal unless they are the same, and the floats
// add up exactly in any order.
var typedColumns = [][2]string{
	{"flag TINYINT(1)", "0, 1, 7, -1"},
	{"small SMALLINT UNSIGNED", "0, 65535, 3, 4"},
	{"padded INT(6) ZEROFILL", "1, 20, 300, 4000000"},
	{"low BIGINT", "-9223372036854775808, 9223372036854775807, 0, 5"},
	{"y YEAR", "0, 1901, 2155, 2024"},
	{"bits BIT(12)", "0, 1, 4095, 256"},
	{"fine DECIMAL(20,5)", "-0.00001, 0.33333, 123456789012345.6, 2"},
	{"finest DECIMAL(40,28)", "-1e-28, 0.1, 7, 0.3333333333333333333333333333"},
	{"f FLOAT", "0.5, -1.25, 16777215, 0"},
	{"fixed FLOAT(7,2)", "0.25, -1.5, 100, 0"},
	{"d DOUBLE", "0.5, -1e10, 3, 0"},
	{"day DATE", "'2024-02-29', '1000-01-01', '9999-12-31', '2024-03-01'"},
	{"at DATETIME(6)", "'2024-02-29 01:02:03.000004', '1970-01-01', '2024-02-29 01:02:03', '2038-01-20'"},
	{"stamp TIMESTAMP(2) NULL", "'2024-02-29 01:02:03.45', '1999-12-31', '2024-02-29 01:02:03', '2030-01-01'"},
	{"dur TIME(1)", "'-838:59:58.9', '00:00:00', '100:00:00.1', '-00:00:00.1'"},
	{"letters CHAR(3)", "'b', 'A', '', '10'"},
	{"latin VARCHAR(9) CHARACTER SET latin1", "'Ä', 'z', 'é', '2.5'"},
	{"wide VARCHAR(9) CHARACTER SET utf16", "'😀', 'z', 'é', ''"},
	{"body TEXT", "REPEAT('é', 100), 'z', 'a', ''"},
	{"raw BINARY(2)", "X'00', X'FF', X'0001', 'a'"},
	{"lump BLOB", "X'00', X'FF', X'0000', ''"},
	{"kind ENUM('z','a','m','2')", "'z', 'a', 'm', '2'"},
	{"tags SET('y','b','k')", "'', 'y,b', 'k', 'b'"},
}

func typedSpec() testkit.Spec {
	setup, fill := "CREATE TABLE samples (id INT PRIMARY KEY, g INT NOT NULL", ""
	for _, column := range typedColumns {
		name, _, _ := strings.Cut(column[0], " ")
		setup += ", " + column[0]
		for i, value := range strings.Split(strings.ReplaceAll(column[1], "', 100", "',100"), ", ") {
			fill += "UPDATE samples SET " + name + " = " + value + " WHERE CRC32(id) % 5 = " + string(rune('0'+i)) + ";\n"
		}
	}
	return testkit.Spec{
		Sources: 2, Topology: "tables: {samples: {key: id, rule: mod, shards: [a.samples_0, b.samples_1, a.samples_2]}}",
		Place: map[string]string{"samples": testkit.Mod("id", 3)},
		Setup: setup + ");\nINSERT INTO samples (id, g) WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 30) SELECT n, n % 4 FROM s;\n" + fill,
	}
}

func TestAggregatesOfEveryType(t *testing.T) {
	fixture := testkit.New(t, typedSpec())
	pair, parsing := fixture.Open(t, testkit.Access{}), fixture.Open(t, testkit.Access{Params: "parseTime=true"})
	for _, column := range typedColumns {
		name, _, _ := strings.Cut(column[0], " ")
		for i, statement := range statements(`
SELECT $, COUNT(*) FROM samples GROUP BY $ ORDER BY $ DESC
SELECT $, COUNT(*) n FROM samples GROUP BY $ HAVING $ IS NULL OR n > 4 ORDER BY n, $
SELECT id, $ FROM samples GROUP BY id ORDER BY $, id DESC LIMIT 4, 20
SELECT COUNT(DISTINCT $), SUM($), AVG($) FROM samples
SELECT SUM(DISTINCT $) FROM samples
SELECT g, MIN($), MAX($), CONCAT(MIN($), '|', MAX($)), MAX($) IS NULL, COALESCE(MAX($)) FROM samples GROUP BY g ORDER BY g
SELECT GROUP_CONCAT($ ORDER BY $ DESC), GROUP_CONCAT(DISTINCT $ ORDER BY $) FROM samples WHERE id < 20
SELECT CONCAT($, '|', COUNT(*)) FROM samples GROUP BY $ ORDER BY $`) {
			t.Run(name, func(t *testing.T) {
				twin := []*testkit.Pair{pair, parsing}[i%2].Twin
				switch statement = strings.ReplaceAll(statement, "$", name); {
				case name == "bits" && i >= 5:
					twin.Refuses(t, "BIT", statement)
				case name == "padded" && (i == 5 || i == 7):
					twin.Refuses(t, "ZEROFILL", statement)
				case i == 4 && (name == "at" || name == "stamp" || name == "dur"):
					twin.Refuses(t, "the DISTINCT times", statement)
				default:
					twin.Query(t, statement)
				}
			})
		}
	}
}

// A server's DISTINCT turns a BIT column into an integer.
func TestDistinctBitsAreNumbers(t *testing.T) {
	t.Parallel()
	pair := testkit.New(t, testkit.Spec{
		Sources:  2,
		Setup:    "CREATE TABLE t (k INT, few BIT(3), many BIT(64)); INSERT INTO t VALUES (1, 5, ~0), (2, 0, 256), (2, 0, 256), (3, NULL, 0), (4, 5, NULL)",
		Topology: "tables: {t: {key: k, rule: mod}}",
		Place:    map[string]string{"t": testkit.Mod("k", 2)},
	}).Open(t, testkit.Access{})
	pair.Query(t, "SELECT DISTINCT few, many FROM t ORDER BY few, many")
	pair.Query(t, "SELECT DISTINCT k, few, many FROM t ORDER BY few, k LIMIT 1, 3")
	pair.Query(t, "SELECT few, many FROM t GROUP BY few, many ORDER BY few, many")
}
