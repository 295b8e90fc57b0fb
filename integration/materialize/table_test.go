package materialize_test

import (
	"context"
	"database/sql/driver"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/internal/config/options"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/conn/session"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/materialize"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
	"github.com/shardmysql/shardmysql/topology"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

const setup = `
	SET sql_mode = '';
	CREATE TABLE every (id INT PRIMARY KEY, flag TINYINT(1), small SMALLINT UNSIGNED, big BIGINT UNSIGNED, low BIGINT, y YEAR, bits BIT(64),
		exact DECIMAL(65,30), money DECIMAL(7,2) UNSIGNED, f FLOAT, d DOUBLE, fixed FLOAT(7,2), day DATE, at DATETIME(6), stamp TIMESTAMP(3) NULL, dur TIME(2),
		name VARCHAR(20) COLLATE utf8mb4_bin, latin VARCHAR(20) CHARACTER SET latin1, wide VARCHAR(20) CHARACTER SET utf16, body MEDIUMTEXT,
		raw VARBINARY(20), kind ENUM('z','a'), tags SET('y','b'), doc JSON, place POINT);
	INSERT INTO every (id) VALUES (1);
	INSERT INTO every VALUES
		(2, 7, 65535, 18446744073709551615, -9223372036854775808, 0, 18446744073709551615,
		'-99999999999999999999999999999999999.999999999999999999999999999999', 99999.99, 16777215, -1.7976931348623157e308, 1.1, '2024-02-29', '2024-03-10 02:30:00.000001',
		'2024-11-03 01:30:00.5', '-838:59:58.99', '😀 "\\\0\n ', 'Ä', '😀', REPEAT('é', 40000), X'00FF22', 'a', 'y,b', '{"a": [1, 2.5, "é", null]}', NULL),
		(3, 0, 0, 0, 9223372036854775807, 2155, 0, '0.000000000000000000000000000001', 0, 0.1, 2.2250738585072014e-308, -0.07, '0000-00-00', '2024-00-00 00:00:00',
		'2000-01-01', '00:00:00', '', 'ä', 'null', '', '', 'z', '', 'null', NULL);
	CREATE TABLE digits (d INT);
	INSERT INTO digits VALUES (0),(1),(2),(3),(4),(5),(6),(7),(8),(9);`

// send is an operator that sends its statement to the first source.
type send string

func (s send) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	return call.Send(ctx, exec.Target{Statement: call.Statement(sqltext.Expr{SQL: string(s), Args: call.Args})}, false)
}

func (send) Plan(e sqltext.Expr) (exec.Input, error) {
	return exec.Input{Node: send(e.SQL), Slots: e.Args}, nil
}

func (send) Steps(context.Context, *exec.Call) ([]exec.Step, error) { return nil, nil }

func newCall(t *testing.T, params string) *exec.Call {
	t.Helper()
	server := testserver.Shared(t)
	database := server.Database(t)
	db := server.Connect(t, database)
	db.SetMaxOpenConns(1)
	for statement := range strings.SplitSeq(setup, ";\n") {
		_, err := db.ExecContext(t.Context(), statement)
		require.NoError(t, err)
	}
	dsn, _, _ := strings.Cut(server.DSN(database), "?")
	dsn += "?sql_mode='ONLY_FULL_GROUP_BY'&" + params
	l, err := layout.New(&topology.Topology{Sources: []topology.Source{{Name: "a", DSN: dsn}}})
	require.NoError(t, err)
	cluster, err := backend.NewCluster(l.Sources, options.Default())
	require.NoError(t, err)
	sessions := session.NewFactory(cluster, options.Default())
	env := &exec.Env{Options: options.Default(), Layout: l, Names: sqltext.Names{Listed: func(string) string { return "" }},
		Planner: send("")}
	call := &exec.Call{Env: env, Session: sessions.New(), Cost: &exec.Cost{}}
	t.Cleanup(func() {
		require.NoError(t, call.Session.Close())
		sessions.Close()
		cluster.Close()
	})
	return call
}

func read(t *testing.T, call *exec.Call, query sqltext.Expr) (rows [][]driver.Value) {
	t.Helper()
	result, err := call.Run(t.Context(), query)
	require.NoError(t, err)
	require.NoError(t, exec.Each(result.Rows, func(row []driver.Value) error {
		rows = append(rows, exec.Keep(row))
		return nil
	}))
	return rows
}

// agree requires that outer reads the same from inner as from its table.
func agree(t *testing.T, call *exec.Call, outer, inner, after string) {
	t.Helper()
	table, err := materialize.Select(t.Context(), call, sqltext.Expr{SQL: inner})
	require.NoError(t, err, inner)
	require.Equal(t, read(t, call, sqltext.Expr{SQL: outer + " FROM (" + inner + ") AS t " + after}),
		read(t, call, table.Expr().Wrap(outer+" FROM ", " AS t "+after)), inner)
}

func TestEveryTypeComesBack(t *testing.T) {
	for _, params := range []string{"", "parseTime=true&loc=America%2FNew_York&interpolateParams=true", "charset=latin1&columnsWithAlias=true"} {
		call := newCall(t, params)
		for _, column := range []string{"flag", "small", "big", "low", "y", "exact", "money", "f", "d", "fixed", "day", "at", "stamp", "dur",
			"name", "latin", "wide", "body", "raw", "kind", "tags", "doc", "NULL", "id / 7", "'x'"} {
			t.Run(column, func(t *testing.T) {
				agree(t, call, "SELECT v, HEX(CAST(v AS BINARY)), v IS NULL", "SELECT id, "+column+" AS v FROM every", "ORDER BY id")
			})
		}
		agree(t, call, "SELECT f + 0e0, fixed + 0e0, flag + 0, bits + 0, COLLATION(name), COLLATION(latin), COLLATION(wide), COLLATION(raw), COERCIBILITY(name)",
			"SELECT id, f, fixed, flag, bits, name, latin, wide, raw FROM every", "ORDER BY id")
		agree(t, call, "SELECT COUNT(*)", "SELECT DISTINCT latin FROM every ORDER BY latin", "")
		agree(t, call, "SELECT COUNT(*), MAX(y)", "SELECT DATE(stamp) AS day, MAX(y) AS y FROM every GROUP BY DATE(stamp) LIMIT 5", "")
		agree(t, call, "SELECT COUNT(*), MAX(name), COLLATION(MAX(name))", "SELECT name FROM every WHERE id < 0", "")
	}
}

func TestRankedKeepsTheOrderOfMembers(t *testing.T) {
	call := newCall(t, "")
	table, err := materialize.Select(t.Context(), call, sqltext.Expr{SQL: "SELECT kind FROM every"})
	require.NoError(t, err)
	require.True(t, table.Columns[0].SortsApart())
	require.Equal(t, read(t, call, sqltext.Expr{SQL: "SELECT kind FROM every ORDER BY kind"}),
		read(t, call, table.Ranked().Wrap("SELECT kind FROM ", " AS t ORDER BY "+value.RankName(0))))
}

func TestLimits(t *testing.T) {
	call := newCall(t, "")
	const many = "SELECT a.d + 10*b.d + 100*c.d + 1000*e.d + 10000*f.d AS n, MD5(a.d) AS s FROM digits a, digits b, digits c, digits e, digits f WHERE f.d < 3"
	agree(t, call, "SELECT COUNT(DISTINCT n), SUM(n), MAX(s)", many, "")

	_, err := materialize.Select(t.Context(), call, sqltext.Expr{SQL: "SELECT place FROM every"})
	testkit.RequireRefusal(t, "place", err)

	call.Options.MemoryLimit = 10_000
	_, err = materialize.Select(t.Context(), call, sqltext.Expr{SQL: many})
	require.ErrorAs(t, err, new(*fault.MemoryError))
}
