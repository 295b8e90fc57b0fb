package route_test

import (
	"database/sql/driver"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/analyze/route"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
	"github.com/shardmysql/shardmysql/internal/testroute"
	"github.com/shardmysql/shardmysql/topology"
)

var (
	byMod    = tableOf(topology.Rule{Kind: topology.Mod}, 8)
	byRange  = tableOf(topology.Rule{Kind: topology.Range, Bounds: []string{"100", "200", "300"}}, 4)
	byMonth  = tableOf(topology.Rule{Kind: topology.Month, From: "2024"}, 12)
	byCRC    = tableOf(topology.Rule{Kind: topology.Mod, Hash: "crc32"}, 8)
	byFolded = tableOf(topology.Rule{Kind: topology.Mod, Hash: "crc32", Fold: "lower"}, 8)
)

func tableOf(r topology.Rule, shards int) topology.Table {
	return topology.Table{Key: "k", Rule: r, Shards: []string{fmt.Sprintf("a.t{0..%d}", shards-1)}}
}

// assertRoutes checks lines of the form "condition -> shards", or "-> all".
func assertRoutes(t *testing.T, router *route.Router, zone, lines string, keys ...string) {
	t.Helper()
	all := testroute.Compile(t, router, "TRUE").Shards(nil, zone)
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		condition, want, _ := strings.Cut(strings.TrimSpace(line), " -> ")
		if want == "all" {
			want = fmt.Sprint(all)
		}
		assert.Equal(t, want, fmt.Sprint(testroute.Compile(t, router, condition, keys...).Shards(nil, zone)), condition)
	}
}

func TestIntegerConditions(t *testing.T) {
	assertRoutes(t, testroute.Router(t, byMod, nil, testroute.Column("BIGINT")), "", `
		k = 11 -> [3]
		-1 = k -> [7]
		k <=> 0x0B -> [3]
		k = '11abc' -> [3]
		k = 'abc' -> [0]
		k = 11.0 -> [3]
		k = 11.5 -> [3 4]
		k = 1.1e1 -> [3]
		k = '9007199254740993' -> [1]
		k IN (9007199254740993, 3) -> [1 3]
		k IN (9007199254740993, '3') -> [0 1 2 3 7]
		k = 9007199254740993e0 -> [0 1 2 7]
		k IN (1, 9, NULL, 4) -> [1 4]
		k = NULL -> []
		k <=> NULL -> all
		k IS NULL -> all
		k BETWEEN 7 AND 9 -> [0 1 7]
		k > 4 AND other = 1 AND k < 7 -> [5 6]
		k BETWEEN 9 AND 7 -> []
		k > 4 -> all
		k = 1 AND k = 2 -> []
		k = 1 OR (k = 2 AND other = 5) -> [1 2]
		k = 1 OR other = 5 -> all
		k IN (1, other) -> all
		(other, k) IN ((0, 1), (0, 3)) -> [1 3]
		NOT k = 1 -> all
		k = ANY (SELECT 1) -> all
		k + 0 = 1 -> all
		k = ? -> all`)
	assertRoutes(t, testroute.Router(t, byRange, nil, testroute.Column("INT")), "", `
		k < 100 -> [0]
		k <= 100 -> [0 1]
		199 < k -> [2 3]
		k > 199.5 -> [1 2 3]
		k < 50 OR k >= 300 -> [0 3]
		k BETWEEN 200 AND 9223372036854775807 -> [2 3]
		(k, other) > (199, 5) -> [1 2 3]`)
}

func TestHoles(t *testing.T) {
	router := testroute.Router(t, byMod, nil, testroute.Column("BIGINT"))
	list := func(values ...driver.Value) sqltext.Fill { return sqltext.FillList(values) }
	subquery := sqltext.Fill{Expr: sqltext.Expr{SQL: "SELECT ? + 1", Args: []driver.Value{int64(1)}}}
	const all = "[0 1 2 3 4 5 6 7]"
	for _, c := range []struct {
		condition string
		arg       driver.Value
		want      string
	}{
		{"k IN (?, NULL)", list(int64(1), nil, int64(12)), "[1 4]"},
		{"k IN (?, NULL)", list(int64(9007199254740993), int64(3)), "[1 3]"},
		{"k IN (?, NULL)", list(), "[]"},
		{"k IN (?, NULL)", int64(3), "[3]"},
		{"k IN (?, NULL)", subquery, all},
		{"k NOT IN (?, NULL)", list(), all},
		{"k = (?)", list(int64(1)), "[1]"},
		{"k = (?)", subquery, all},
		{"k <=> (?)", list(), all},
		{"k = -(?)", list(int64(1)), "[7]"},
		{"k IN ((?), 5)", list(int64(1)), "[1 5]"},
		{"(other, k) = (?, NULL)", subquery, all},
		{"(k, other) IN (?, NULL)", list(int64(1), int64(2)), all},
		{"k = ?", sqltext.FirstShard{}, all},
	} {
		assert.Equal(t, c.want, fmt.Sprint(testroute.Compile(t, router, c.condition).Shards([]driver.Value{c.arg}, "")), "%s with %v", c.condition, c.arg)
	}
}

// In each of these, a server matches a row that the constant seems to rule out.
func TestConstantsThatServersMisread(t *testing.T) {
	assertRoutes(t, testroute.Router(t, byMod, nil, testroute.Column("BIGINT")), "", `
		(1, k) IN ((1, 7), (1, 18446744073709551614)) -> all
		(1, k) IN ((1, '3e1'), (1, 2)) -> all
		(1, k) IN ((1, '6.99999999999999999999'), (1, 3)) -> [0 3 6 7]
		k = '.4.0' -> all
		k = x'07' -> all`)
	assertRoutes(t, testroute.Router(t, byRange, nil, testroute.Column("BIGINT UNSIGNED")), "", `
		k <= '-1,5' -> all
		k BETWEEN '9223372036854775810' AND 3 -> all`)
	assertRoutes(t, testroute.Router(t, byMod, nil, testroute.Column("DECIMAL(19,0)")), "", `(1, k) IN ((1, 9007199254740993), (1, NULL)) -> [0 1 2 7]`)
	assertRoutes(t, testroute.Router(t, byMonth, nil, testroute.Column("DATETIME")), "", `k BETWEEN '9999-12-31 23:59:59.9999999' AND '2024-02-01' -> all`)
}

func TestTimeConditions(t *testing.T) {
	assertRoutes(t, testroute.Router(t, byMonth, nil, testroute.Column("DATETIME")), "", `
		k >= '2024-03-01' AND k < '2024-06-01' -> [2 3 4]
		k BETWEEN DATE '2024-03-01' AND TIMESTAMP '2024-03-31 23:59:59' -> [2]
		k > '2024-11-30 23:59:59' -> [11]
		k <= '2024-01-31 23:59:59.7' -> [0 1]
		k < '2024-01-01' OR k = '2025-01-01' -> []
		k = 20240301 -> all
		k = '2024-02-30' -> all
		DATE(k) = '2024-03-01' -> all`)
	cycled := tableOf(topology.Rule{Kind: topology.Month, From: "2024", Cycle: true}, 12)
	assertRoutes(t, testroute.Router(t, cycled, nil, testroute.Column("DATE")), "", `
		k BETWEEN '2030-12-05' AND '2031-01-05' -> [0 11]
		k > '2030-12-05' -> all`)

	stamps := testroute.Router(t, byMonth, nil, testroute.Column("TIMESTAMP"))
	for zone, want := range map[string]string{"+00:00": "[2]", "+08:00": "[1]", "Asia/Shanghai": "[1]", "SYSTEM": "[1 2]", "CET": "[1 2]"} {
		assertRoutes(t, stamps, zone, "k = '2024-03-01 07:00:00' -> "+want)
	}
	assertRoutes(t, stamps.For(&value.Settings{SystemTimeZone: "UTC"}), "SYSTEM", "k = '2024-03-01 07:00:00' -> [2]")
	// New York has 01:30 twice on that day, at 05:30 and at 06:30 UTC.
	hours := tableOf(topology.Rule{Kind: topology.Range, Bounds: []string{"2024-11-03 06:00:00"}}, 2)
	assertRoutes(t, testroute.Router(t, hours, nil, testroute.Column("TIMESTAMP")), "America/New_York", `
		k = '2024-11-03 00:59:59' -> [0]
		k = '2024-11-03 01:30:00' -> [0 1]
		k = '2024-11-03 02:00:00' -> [1]`)
}

func TestTimeArgumentsFollowTheDSN(t *testing.T) {
	at := []driver.Value{time.Date(2024, 1, 31, 23, 59, 59, 7e8, time.UTC)}
	for params, want := range map[string]route.Set{"": {0, 1}, "timeTruncate=1s": {0}, "loc=Asia%2FTokyo": {1}} {
		config, err := mysql.ParseDSN("app:p/?w@/shop?" + params)
		require.NoError(t, err)
		assert.Equal(t, want, testroute.Compile(t, testroute.Router(t, byMonth, config, testroute.Column("DATETIME")), "k = ?").Shards(at, ""), params)
	}
}

func TestTextGoesToOneShardOnlyWhereEqualKeysDo(t *testing.T) {
	for definition, together := range map[string][2]bool{
		"VARBINARY(9)":                             {true, true},
		"VARCHAR(9) COLLATE utf8mb4_0900_bin":      {true, true},
		"CHAR(9) COLLATE utf8mb4_bin":              {true, true},
		"VARCHAR(9) COLLATE utf8mb4_bin":           {false, true},
		"CHAR(9) COLLATE utf8mb4_0900_ai_ci":       {false, true},
		"VARCHAR(9) COLLATE utf8mb4_roman_ci":      {false, false},
		"VARCHAR(9) COLLATE utf8mb4_da_0900_ai_ci": {false, false},
	} {
		for i, table := range []topology.Table{byCRC, byFolded} {
			router := testroute.Router(t, table, nil, testroute.Column(definition))
			assert.Equal(t, together[i], router.EqualKeysTogether(), definition)
			want := map[bool]string{true: "[3]", false: "all"}[together[i]]
			assertRoutes(t, router, "", "k = 'a' -> "+want+"\nk = 0 -> all\nk > 'a' -> all\nk = 'a' COLLATE utf8mb4_general_ci -> all")
		}
	}
	assertRoutes(t, testroute.Router(t, byFolded, nil, testroute.Column("VARCHAR(9) COLLATE utf8mb4_general_ci")), "", "k = 'A ' -> [3]\nk = 'á' -> all")
	latin1 := &value.Settings{ClientCharset: "latin1", ConnectionCharset: "latin1"}
	assertRoutes(t, testroute.Router(t, byCRC, nil, testroute.Column("CHAR(9) COLLATE utf8mb4_bin")).For(latin1), "", "k = 'a' -> [3]\nk = 'á' -> all")
}

func TestJoinsLocallyNeedsKeysOfOneType(t *testing.T) {
	integers := testroute.Router(t, byCRC, nil, testroute.Column("BIGINT"))
	caseless := testroute.Router(t, byCRC, nil, testroute.Column("CHAR(9) COLLATE utf8mb4_general_ci"))
	assert.True(t, integers.JoinsLocally(testroute.Router(t, byCRC, nil, testroute.Column("INT UNSIGNED"))))
	assert.False(t, integers.JoinsLocally(testroute.Router(t, byMod, nil, testroute.Column("BIGINT"))))
	assert.False(t, integers.JoinsLocally(testroute.Router(t, byCRC, nil, testroute.Column("VARBINARY(9)"))))
	assert.False(t, caseless.JoinsLocally(caseless))
}

func TestTwoLevels(t *testing.T) {
	table := topology.Table{
		SourceKey: "user_id", SourceRule: topology.Rule{Kind: topology.Mod},
		Key: "k", Rule: topology.Rule{Kind: topology.Month, From: "2024"}, Shards: []string{"{a,b}.t{1..3}"},
	}
	router := testroute.Router(t, table, nil, testroute.Column("DATE"), schema.Column{Name: "user_id", Type: "int"})
	assertRoutes(t, router, "", `
		user_id = 7 -> [3 4 5]
		k >= '2024-02-01' -> [1 2 4 5]
		user_id = 7 AND k = '2024-02-10' -> [4]
		user_id = 2 OR k < '2024-02-01' -> [0 1 2 3]`, "user_id", "k")
	shard, err := router.PlaceValues([]driver.Value{int64(7), "2024-03-05"}, "")
	require.NoError(t, err)
	assert.Equal(t, 5, shard)
	assert.Equal(t, route.Set{2, 5}, router.From(1, "2024-03-05", true))

	table.SourceKey, table.Rule = "k", topology.Rule{Kind: topology.Mod}
	assertRoutes(t, testroute.Router(t, table, nil, testroute.Column("INT")), "", "k IN (7, 2) -> [2 4]")
}

func TestFrom(t *testing.T) {
	router := testroute.Router(t, byRange, nil, testroute.Column("BIGINT UNSIGNED"))
	assert.Equal(t, route.Set{2, 3}, router.From(0, int64(200), true))
	assert.Equal(t, route.Set{0, 1}, router.From(0, "199", false))
	assert.Equal(t, route.Set{3}, router.From(0, uint64(1<<63), true))
	assert.Len(t, router.From(0, nil, true), 4)
	assert.Len(t, testroute.Router(t, byRange, nil, testroute.Column("INT NULL")).From(0, int64(5), false), 4, "a NULL key may lie anywhere")
	assert.Len(t, testroute.Router(t, byMod, nil, testroute.Column("INT")).From(0, int64(5), true), 8)
}

func TestAPointQueryDoesNotAllocate(t *testing.T) {
	for _, table := range []topology.Table{byMod, byRange} {
		filter := testroute.Compile(t, testroute.Router(t, table, nil, testroute.Column("BIGINT")), "k = ? AND other = ?")
		args := []driver.Value{int64(1234), "x"}
		assert.Zero(t, testing.AllocsPerRun(100, func() { filter.Shards(args, "") }))
	}
}

// BenchmarkIn shows that time grows with the length of the list, and no faster.
func BenchmarkIn(b *testing.B) {
	router := testroute.Router(b, tableOf(topology.Rule{Kind: topology.Mod}, 1024), nil, testroute.Column("BIGINT"))
	for _, length := range []int{1, 1000, 10_000} {
		filter := testroute.Compile(b, router, "k IN (?"+strings.Repeat(", ?", length-1)+")")
		args := make([]driver.Value, length)
		for i := range args {
			args[i] = int64(2 * i) // Never all shards, which would end the search early.
		}
		b.Run(fmt.Sprint(length), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				filter.Shards(args, "")
			}
		})
	}
}
