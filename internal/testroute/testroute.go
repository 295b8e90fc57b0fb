// Package testroute builds routers and filters from text, for the tests of package
// route that need a server and for those that do not.
package testroute

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/route"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/topology"
)

var (
	parser     = sqlparser.NewTestParser()
	columnType = regexp.MustCompile(`^(\w+)(?:\((\d+)(?:,(\d+))?\))?( unsigned)?( null)?(?: collate ((\w+?)_\w+))?$`)
)

// Column describes a column k, from a type such as "CHAR(7) COLLATE utf8mb4_bin".
func Column(definition string) schema.Column {
	m := columnType.FindStringSubmatch(strings.ToLower(definition))
	size, _ := strconv.Atoi(m[2])
	column := schema.Column{Name: "k", Type: m[1], Unsigned: m[4] != "", Nullable: m[5] != "", Collation: m[6], Charset: m[7]}
	switch column.Type {
	case "decimal":
		column.Precision = size
		column.Scale, _ = strconv.Atoi(m[3])
	case "datetime", "timestamp":
		column.Scale = size
	default:
		column.Length = int64(size)
	}
	return column
}

// Topology has the table, named t, on the sources a and b.
func Topology(table topology.Table) *topology.Topology {
	return &topology.Topology{
		Sources: []topology.Source{{Name: "a", DSN: "/a"}, {Name: "b", DSN: "/b"}},
		Tables:  map[string]topology.Table{"t": table},
	}
}

// NewRouter routes a table with these columns.
func NewRouter(tb testing.TB, table topology.Table, config *mysql.Config, columns ...schema.Column) (*route.Router, error) {
	tb.Helper()
	l, err := layout.New(Topology(table))
	require.NoError(tb, err)
	return route.New(l.Table("t"), &schema.Table{Columns: columns}, config)
}

// Router is [NewRouter] for a table that must be accepted.
func Router(tb testing.TB, table topology.Table, config *mysql.Config, columns ...schema.Column) *route.Router {
	tb.Helper()
	router, err := NewRouter(tb, table, config, columns...)
	require.NoError(tb, err)
	return router
}

// Compile takes the key columns to be k, unless they are given.
func Compile(tb testing.TB, router *route.Router, condition string, keys ...string) *route.Filter {
	tb.Helper()
	if len(keys) == 0 {
		keys = []string{"k"}
	}
	statement, err := parser.Parse("SELECT 1 FROM t WHERE " + condition)
	require.NoError(tb, err, condition)
	return router.Compile([]sqlparser.Expr{statement.(*sqlparser.Select).Where.Expr}, func(column *sqlparser.ColName) (int, bool) {
		key := slices.Index(keys, column.Name.Lowered())
		return key, key >= 0
	})
}

// Expressions parses the values of one row.
func Expressions(tb testing.TB, row string) []sqlparser.Expr {
	tb.Helper()
	statement, err := parser.Parse("INSERT INTO t VALUES (" + row + ")")
	require.NoError(tb, err, row)
	return statement.(*sqlparser.Insert).Rows.(sqlparser.Values)[0]
}
