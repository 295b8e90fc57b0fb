package route_test

import (
	"database/sql/driver"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/route"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/value"
	"github.com/shardmysql/shardmysql/internal/testroute"
	"github.com/shardmysql/shardmysql/topology"
)

// assertPlaces checks lines of the form "value -> shard", or "-> part of the refusal".
func assertPlaces(t *testing.T, router *route.Router, zone, lines string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		value, want, _ := strings.Cut(strings.TrimSpace(line), " -> ")
		shard, err := router.Place(testroute.Expressions(t, value), nil, zone)
		if number, notNumber := strconv.Atoi(want); notNumber == nil {
			require.NoError(t, err, value)
			assert.Equal(t, number, shard, value)
			continue
		}
		require.ErrorAs(t, err, new(*fault.RefusedError), value)
		require.ErrorContains(t, err, want, value)
	}
}

func TestPlaceIntegers(t *testing.T) {
	assertPlaces(t, testroute.Router(t, byMod, nil, testroute.Column("TINYINT")), "", `
		-1 -> 7
		' 11 ' -> 3
		11.0 -> 3
		TRUE -> 1
		11.5 -> may round it
		'11abc' -> not a number
		128 -> out of the column's range
		NULL -> t.k, because it is NULL
		DEFAULT -> it is NULL
		5 + 6 -> compute it in the program`)
	assertPlaces(t, testroute.Router(t, byRange, nil, testroute.Column("INT")), "", "150.5 -> 1\n199.5 -> may round it")
	assertPlaces(t, testroute.Router(t, byMod, nil, testroute.Column("BIGINT")), "", "'9007199254740993' -> 1\n9007199254740990.5 -> may round it")
}

func TestPlaceValuesThatTheServerSupplies(t *testing.T) {
	constant := testroute.Router(t, byMod, nil, schema.Column{Name: "k", Type: "int", Default: new("11")})
	assertPlaces(t, constant, "", "DEFAULT -> 3\nDEFAULT(other) -> only the server")
	shard, err := constant.Place([]sqlparser.Expr{nil}, nil, "")
	require.NoError(t, err)
	assert.Equal(t, 3, shard)

	computed := schema.Column{Name: "k", Type: "datetime", Default: new("CURRENT_TIMESTAMP"), DefaultIsExpression: true}
	assertPlaces(t, testroute.Router(t, byMonth, nil, computed), "", "DEFAULT -> only the server")

	serial := testroute.Router(t, byMod, nil, schema.Column{Name: "k", Type: "int", AutoIncrement: true})
	assertPlaces(t, serial, "", "9 -> 1\n0 -> would generate\n'0' -> would generate\nDEFAULT -> would generate")
	assertPlaces(t, serial.For(&value.Settings{SQLMode: "ANSI,NO_AUTO_VALUE_ON_ZERO"}), "", "0 -> 0")

	generated := testroute.Router(t, byMod, nil, schema.Column{Name: "k", Type: "int", Generated: true})
	assertPlaces(t, generated, "", "9 -> would generate")
	shard, err = generated.Home([]driver.Value{[]byte("9")}, "")
	require.NoError(t, err)
	assert.Equal(t, 1, shard)
}

func TestPlaceTimes(t *testing.T) {
	router := testroute.Router(t, byMonth, nil, testroute.Column("DATETIME"))
	assertPlaces(t, router, "", `
		'2024-01-31 23:59:59.4' -> 0
		'2024-01-31 23:59:59.5' -> may round it
		'2025-01-01' -> add a shard for that period
		'2023-12-31 23:59:59' -> outside the periods
		'0000-00-00' -> not a valid time
		NOW() -> compute it in the program`)
	assertPlaces(t, router.For(&value.Settings{}), "", "'2024-01-31 23:59:59.5' -> 1\n'2024-12-31 23:59:59.5' -> outside the periods")
	assertPlaces(t, router.For(&value.Settings{MariaDB: true}), "", "'2024-01-31 23:59:59.5' -> 0")
	assertPlaces(t, router.For(&value.Settings{SQLMode: "TIME_TRUNCATE_FRACTIONAL"}), "", "'2024-01-31 23:59:59.5' -> 0\n'2024-01-31 23:59:59.9999995' -> may round it")

	stamps := testroute.Router(t, byMonth, nil, testroute.Column("TIMESTAMP"))
	assertPlaces(t, stamps, "+08:00", "'2024-02-01 07:59:59' -> 0\n'2024-02-01 08:00:00' -> 1")
	assertPlaces(t, stamps, "America/New_York", "'2024-11-03 01:30:00' -> 10")
	assertPlaces(t, stamps, "SYSTEM", "'2024-02-15' -> set time_zone")
}

func TestPlaceText(t *testing.T) {
	assertPlaces(t, testroute.Router(t, byFolded, nil, testroute.Column("VARCHAR(3) COLLATE utf8mb4_general_ci")), "", `
		'A ' -> 3
		'abcd' -> longer than the column
		'á' -> only printable ASCII
		1.5 -> not a string`)
	assertPlaces(t, testroute.Router(t, byCRC, nil, testroute.Column("VARCHAR(3) COLLATE latin1_bin")), "", "'a' -> 3\n'á' -> store unchanged")
}

func TestKeysThatARuleCannotTake(t *testing.T) {
	for _, c := range []struct {
		table  topology.Table
		column schema.Column
		want   string
	}{
		{byMod, schema.Column{Name: "id", Type: "int"}, "cannot route t by k, which is not one of its columns"},
		{byMod, testroute.Column("DOUBLE"), "cannot route t by k, of type double: a shard key must be"},
		{byMod, testroute.Column("DECIMAL(10,2)"), "a shard key must be"},
		{byMod, testroute.Column("CHAR(36)"), "hash: crc32"},
		{byRange, testroute.Column("DATE"), "times as bounds"},
		{byMonth, testroute.Column("BIGINT"), "unit: seconds"},
	} {
		_, err := testroute.NewRouter(t, c.table, nil, c.column)
		assert.ErrorContains(t, err, c.want)
	}
}
