package integration

import (
	"database/sql"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/internal/engine"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// A plan grows once it knows the tables, so each is run first.
func TestPlanSizeIsNotUnderestimated(t *testing.T) {
	server := testserver.Shared(t)
	database := server.Database(t)
	plain := server.Connect(t, database)
	for _, table := range []string{"orders_0", "orders_1", "users"} {
		_, err := plain.Exec("CREATE TABLE " + table + " (id INT PRIMARY KEY, n INT, note VARCHAR(20))")
		require.NoError(t, err)
	}
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // pools are emptied by the second
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	for _, query := range []string{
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
		"INSERT IGNORE INTO orders VALUES (?,?,?)" + strings.Repeat(",(?,?,?)", 50),
		"UPDATE orders SET n = n + 1 WHERE id > ?",
		"DELETE FROM orders WHERE id = ?",
		"SELECT id FROM orders WHERE n IN (SELECT n FROM orders WHERE note = ?)",
		"SELECT * FROM (SELECT * FROM (SELECT n, COUNT(*) AS c FROM orders GROUP BY n) a ORDER BY c LIMIT 3) b",
		"SELECT id FROM orders UNION SELECT MAX(n) FROM orders UNION SELECT MIN(n) FROM orders",
		"SELECT u.id FROM users u LEFT JOIN orders o ON o.n = u.id",
		"UPDATE users SET n = (SELECT COUNT(*) FROM orders o WHERE o.n = users.id)",
	} {
		// Prepared statements would count too.
		db, err := sql.Open("shardmysql", "source="+server.DSN(database)+"?interpolateParams=true orders=mod(id) orders.shards=s0.orders_{0..1} users=broadcast")
		require.NoError(t, err)
		text := sqltext.Scan(query, sqltext.Names{})
		run := func(variant int) {
			result := testkit.Exec(t.Context(), db, fmt.Sprint(query, " # ", variant), slices.Repeat([]any{1}, text.Params)...)
			require.NoError(t, result.Err, query)
		}
		const variants = 25
		run(variants)
		before := heap()
		for variant := range variants {
			run(variant)
		}
		measured, estimate := (heap()-before)/variants, engine.PlanSize(text)
		t.Logf("%7d bytes, estimated as %7d: %.60s", measured, estimate, query)
		assert.Positive(t, measured, "the plans are kept: %.60s", query)
		assert.LessOrEqual(t, measured, estimate, "%.60s", query)
		require.NoError(t, db.Close())
	}
}
