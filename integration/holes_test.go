package integration

import (
	"database/sql/driver"
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// queryWithFill gives a statement a fill, as the node above it would. It goes
// below database/sql, which takes no such argument.
func queryWithFill(t *testing.T, pair *testkit.Pair, query string, fill sqltext.Fill) (found [][]any, rounds int) {
	t.Helper()
	conn, err := pair.DB.Conn(t.Context())
	require.NoError(t, err)
	defer conn.Close()
	ctx, cost := shardmysql.WithCost(t.Context())
	require.NoError(t, conn.Raw(func(raw any) error {
		rows, err := raw.(driver.QueryerContext).QueryContext(ctx, query, []driver.NamedValue{{Ordinal: 1, Value: fill}})
		if err != nil {
			return err
		}
		for row := make([]driver.Value, len(rows.Columns())); ; {
			if err := rows.Next(row); errors.Is(err, io.EOF) {
				return rows.Close()
			} else if err != nil {
				return errors.Join(err, rows.Close())
			}
			var kept []any
			for _, v := range exec.Keep(row) {
				kept = append(kept, v)
			}
			found = append(found, kept)
		}
	}), query)
	return found, cost.Rounds
}

func TestScansAndAggregatesTakeFills(t *testing.T) {
	pair := testkit.Mod4.Shared(t).Open(t, testkit.Access{})
	list := func(values ...driver.Value) sqltext.Fill { return sqltext.FillList(values) }
	subquery := func(sql string, arg driver.Value) sqltext.Fill {
		return sqltext.Fill{Expr: sqltext.Expr{SQL: sql, Args: []driver.Value{arg}}}
	}
	lists := []sqltext.Fill{list(int64(1), int64(2), int64(7)), list(int64(3), int64(4)), list(), subquery("SELECT 5 UNION SELECT ?", int64(6))}
	scalars := []sqltext.Fill{
		subquery("SELECT CAST(? AS SIGNED)", int64(7)), subquery("SELECT CAST(? AS DECIMAL(5,2))", "2.25"), subquery("SELECT CAST(? AS CHAR)", "3"),
	}
	for query, fills := range map[string][]sqltext.Fill{
		"SELECT id FROM orders WHERE id IN (?, NULL) ORDER BY id":                                                lists,
		"SELECT id FROM orders WHERE user_id NOT IN (?, NULL) ORDER BY id LIMIT 5 OFFSET 300":                    lists,
		"SELECT id FROM orders ORDER BY user_id IN (?, NULL) DESC, id LIMIT 5":                                   lists,
		"SELECT COUNT(*) FROM orders WHERE user_id IN (?, NULL)":                                                 lists,
		"SELECT SUM(user_id IN (?, NULL)) FROM orders":                                                           lists,
		"SELECT user_id, COUNT(*) FROM orders GROUP BY user_id HAVING MIN(id) IN (?, NULL) ORDER BY 1":           lists,
		"SELECT id FROM orders ORDER BY COALESCE(NULLIF(user_id, 3), (?)) DESC, id LIMIT 5":                      scalars,
		"SELECT id FROM orders ORDER BY (?), id LIMIT 5":                                                         scalars,
		"SELECT (?) AS v, COUNT(*) FROM orders":                                                                  scalars,
		"SELECT SUM((?)) FROM orders":                                                                            scalars,
		"SELECT COUNT(*) FROM orders GROUP BY (?)":                                                               scalars,
		"SELECT user_id, COUNT(*) FROM orders GROUP BY user_id HAVING COUNT(*) > (?) ORDER BY 2 DESC, 1 LIMIT 5": scalars,
	} {
		for _, fill := range fills {
			filled := sqltext.Expr{SQL: query, Args: []driver.Value{fill}}.Filled(true)
			var args []any
			for _, arg := range filled.Args {
				args = append(args, arg)
			}
			want := testkit.QueryPrepared(t.Context(), pair.Oracle, filled.SQL, args...)
			require.NoError(t, want.Err, filled.SQL)
			got, _ := queryWithFill(t, pair, query, fill)
			require.Empty(t, testkit.DiffRows(got, want.Rows), "%s with %v", query, fill)
		}
	}

	const sum = "SELECT SUM(user_id IN (?, NULL)) FROM orders"
	queryWithFill(t, pair, sum, lists[0])
	_, rounds := queryWithFill(t, pair, sum, lists[1])
	require.Equal(t, 1, rounds, "other values need no new types")
}
