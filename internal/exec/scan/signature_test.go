package scan

import (
	"database/sql/driver"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

func TestFillsThatDifferHaveDifferentSignatures(t *testing.T) {
	list := func(values ...driver.Value) sqltext.Fill { return sqltext.FillList(values) }
	subquery := func(sql string, args ...driver.Value) sqltext.Fill {
		return sqltext.Fill{Expr: sqltext.Expr{SQL: sql, Args: args}}
	}
	seen := map[string]driver.Value{}
	for _, arg := range []driver.Value{
		int64(1), sqltext.FirstShard{}, list(), list(int64(1)), list("1"), list(1.0), list(nil), list("<nil>"),
		list("a b", "c"), list("a", "b c"), list(int64(1), int64(23)), list(int64(12), int64(3)),
		subquery("SELECT ?", int64(1)), subquery("SELECT ?", int64(2)), subquery("SELECT -?", int64(1)),
	} {
		text := string(appendArg(nil, arg))
		assert.NotContains(t, seen, text, "%#v", arg)
		seen[text] = arg
	}
}
