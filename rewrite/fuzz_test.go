package rewrite_test

import (
	"database/sql/driver"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/rewrite"
)

// FuzzRewrite numbers the arguments, to see that each stays with its placeholder.
func FuzzRewrite(f *testing.F) {
	for _, seed := range []string{
		"SELECT * FROM t WHERE a = ? OR b ORDER BY c LIMIT ? OFFSET ?",
		"/* ? */ SELECT /*+ h */ DISTINCT t.a, ? AS `?`, '?\\'' -- x\nFROM t # y\nWHERE ? GROUP BY ? HAVING ? LIMIT ?, ? FOR UPDATE; -- z",
		"WITH c AS (SELECT ? FROM t) SELECT (SELECT 1 FROM t x), SUM(a) OVER w FROM c JOIN (t, u) USING (a) WINDOW w AS () LOCK IN SHARE MODE",
		"SELECT 1.e1, @a, _binary'x', é FROM t USE INDEX FOR ORDER BY (i) WHERE a--1/*/*/",
		"SELECT 1 FROM t--#",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		parsed, err := rewrite.ParseSelect(sql, "t")
		if err != nil {
			return
		}
		original := (*sqltext.Handle)(parsed).Select()
		if original.From.Empty() || original.Node.Into != nil {
			return
		}
		args := make([]driver.Value, original.Params)
		for i := range args {
			args[i] = i
		}
		got, err := parsed.Rewrite(args, rewrite.Edit{
			Table:   func(string) string { return "t`'? --" },
			Columns: rewrite.Expr{SQL: "? AS added", Args: []driver.Value{"column"}},
			Bound:   rewrite.Expr{SQL: "k > ?", Args: []driver.Value{"bound"}},
			Limit:   rewrite.Expr{SQL: "?", Args: []driver.Value{"limit"}},
		})
		require.NoError(t, err)

		reparsed, err := rewrite.ParseSelect(got.SQL, "t")
		require.NoError(t, err, got.SQL)
		q := (*sqltext.Handle)(reparsed).Select()
		require.Empty(t, q.Refs, got.SQL)
		require.Len(t, got.Args, q.Params, got.SQL)
		argsIn := func(q *sqltext.Select, args []driver.Value, span sqltext.Span, added ...driver.Value) []driver.Value {
			return slices.Concat(args[q.ParamsBefore(span.From):q.ParamsBefore(span.To)], added)
		}
		require.Equal(t, argsIn(original, args, original.Head, "column"), argsIn(q, got.Args, q.Head), got.SQL)
		require.Equal(t, argsIn(original, args, original.Where, "bound"), argsIn(q, got.Args, q.Where), got.SQL)
		require.Equal(t, argsIn(original, args, original.OrderBy), argsIn(q, got.Args, q.OrderBy), got.SQL)
		require.Equal(t, []driver.Value{"limit"}, argsIn(q, got.Args, q.Limit), got.SQL)
		require.True(t, strings.HasSuffix(q.Text(q.Where), "k > ?"), got.SQL)
	})
}
