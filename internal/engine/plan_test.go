package engine

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/config/dsn"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
)

func newEngine(tb testing.TB, source string) *Engine {
	tb.Helper()
	topology, options, err := dsn.Parse("source=" + source + " orders=mod(id) orders.shards=s0.orders_{0..1} users=broadcast")
	require.NoError(tb, err)
	l, err := layout.New(topology)
	require.NoError(tb, err)
	e, err := New(l, options)
	require.NoError(tb, err)
	tb.Cleanup(e.Close)
	return e
}

// FuzzPlan needs no server: planning connects to none.
func FuzzPlan(f *testing.F) {
	for _, sql := range []string{
		"EXPLAIN SHARDS /*!40101 SELECT * FROM shop.orders */", "BEGIN; SAVEPOINT a; ROLLBACK WORK TO a; COMMIT", "SET @a = ?; CALL p(@a)",
		"INSERT IGNORE INTO orders SET id = ?, n = DEFAULT ON DUPLICATE KEY UPDATE n = VALUES(n)", "REPLACE orders (id) SELECT id FROM users",
		"UPDATE orders o JOIN users u USING (id) SET o.n = (SELECT 1) ORDER BY 1 LIMIT ?", "DELETE FROM o USING orders AS o WHERE id IN (SELECT ?)",
		"WITH c AS (SELECT * FROM orders) (SELECT * FROM c LIMIT 1) UNION ALL SELECT LAST_INSERT_ID(?)", "SHOW COLUMNS FROM orders", "USE shop",
		"SELECT 1",
		"SELECT * FROM orders WHERE id = ?",
		"SELECT * FROM orders ORDER BY note, n LIMIT 10",
		"SELECT n, COUNT(*), AVG(id) FROM orders GROUP BY n HAVING MAX(id) > ? ORDER BY 2",
		"SELECT o.id, u.n FROM orders o JOIN users u ON u.id = o.n WHERE o.note LIKE ? ORDER BY o.id LIMIT ?, 5",
	} {
		words := strings.Fields(sql)
		for n := range words {
			f.Add(strings.Join(words[:n+1], " "))
		}
	}
	e := newEngine(f, "u@unix(/nowhere)/shop?multiStatements=true")
	f.Fuzz(func(t *testing.T, sql string) {
		plan, err := e.Connect().Plan(sql)
		if err != nil {
			return
		}
		params := 0
		for _, part := range plan.parts {
			require.NotNil(t, part.node)
			params += part.Params
		}
		if plan.node == nil {
			require.Equal(t, plan.Params, params, "a script deals out exactly its arguments")
		}
	})
}
