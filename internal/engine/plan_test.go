package engine

import (
	"database/sql/driver"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/config/dsn"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

func newEngine(tb testing.TB, source string) *Engine {
	tb.Helper()
	topology, options, err := dsn.Parse("source=" + source + " orders=mod(id) orders.shards=s0.orders_{0..1} users=broadcast")
	require.NoError(tb, err)
	l, err := layout.New(topology)
	require.NoError(tb, err)
	e, err := New(l, options)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, e.Close()) })
	return e
}

var planned = []string{
	"SELECT 1",
	"SELECT * FROM orders WHERE id = ?",
	"SELECT * FROM orders ORDER BY note, n LIMIT 10",
	"SELECT n, COUNT(*), AVG(id) FROM orders GROUP BY n HAVING MAX(id) > ? ORDER BY 2",
	"SELECT o.id, u.n FROM orders o JOIN users u ON u.id = o.n WHERE o.note LIKE ? ORDER BY o.id LIMIT ?, 5",
	"SELECT id FROM orders WHERE id IN (?" + strings.Repeat(",?", 199) + ")",
	"SELECT id FROM orders WHERE id IN (1" + strings.Repeat(",2", 199) + ")",
	"SELECT id FROM orders WHERE id=1" + strings.Repeat(" OR id=?", 100),
	"SELECT id" + strings.Repeat(",n", 100) + " FROM orders",
	"SELECT id FROM orders WHERE note = '" + strings.Repeat("long text ", 1000) + "'",
	"INSERT INTO orders VALUES (?,?,?)" + strings.Repeat(",(?,?,?)", 50),
	"UPDATE orders SET n = n + 1 WHERE id > ?",
	"DELETE FROM orders WHERE id = ?",
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools are emptied by the second
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// Operators derive more once they know the tables, so each plan is bound to them first.
func TestPlanSizeIsNotUnderestimated(t *testing.T) {
	server := testserver.Shared(t)
	database := server.Database(t)
	plain := server.Connect(t, database)
	for _, table := range []string{"orders_0", "orders_1", "users"} {
		_, err := plain.Exec("CREATE TABLE " + table + " (id INT PRIMARY KEY, n INT, note VARCHAR(20))")
		require.NoError(t, err)
	}
	e := newEngine(t, server.DSN(database))
	conn := e.Connect()
	defer conn.Close()
	for _, sql := range planned {
		bind := func(variant int) *Plan {
			plan, err := e.Plan(fmt.Sprint(sql, " # ", variant))
			require.NoError(t, err)
			_, err = plan.operator.Explain(t.Context(), conn.call(Request{Args: slices.Repeat([]driver.Value{int64(1)}, plan.Params), Cost: &exec.Cost{}}))
			require.NoError(t, err, sql)
			return plan
		}
		const variants = 25
		estimate, before := planSize(bind(variants).text), liveHeap()
		for variant := range variants {
			bind(variant)
		}
		measured := (liveHeap() - before) / variants
		t.Logf("%7d bytes, estimated as %7d: %.60s", measured, estimate, sql)
		assert.LessOrEqual(t, measured, estimate, "%.60s", sql)
	}
}

// FuzzPlan needs no server: planning connects to none.
func FuzzPlan(f *testing.F) {
	for _, sql := range append([]string{
		"EXPLAIN SHARDS /*!40101 SELECT * FROM shop.orders */", "BEGIN; SAVEPOINT a; ROLLBACK WORK TO a; COMMIT", "SET @a = ?; CALL p(@a)",
		"INSERT IGNORE INTO orders SET id = ?, n = DEFAULT ON DUPLICATE KEY UPDATE n = VALUES(n)", "REPLACE orders (id) SELECT id FROM users",
		"UPDATE orders o JOIN users u USING (id) SET o.n = (SELECT 1) ORDER BY 1 LIMIT ?", "DELETE FROM o USING orders AS o WHERE id IN (SELECT ?)",
		"WITH c AS (SELECT * FROM orders) (SELECT * FROM c LIMIT 1) UNION ALL SELECT LAST_INSERT_ID(?)", "SHOW COLUMNS FROM orders", "USE shop",
	}, planned[:5]...) {
		words := strings.Fields(sql)
		for n := range words {
			f.Add(strings.Join(words[:n+1], " "))
		}
	}
	e := newEngine(f, "u@unix(/nowhere)/shop?multiStatements=true")
	f.Fuzz(func(t *testing.T, sql string) {
		plan, err := e.Plan(sql)
		if err != nil {
			return
		}
		params := 0
		for _, part := range plan.parts {
			require.NotNil(t, part.operator)
			params += part.Params
		}
		if plan.operator == nil {
			require.Equal(t, plan.Params, params, "a script deals out exactly its arguments")
		}
	})
}
