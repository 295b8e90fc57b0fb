// Package orms runs other database libraries on real shards. It is a module of
// its own, so that the driver's users do not inherit their versions.
package orms

import (
	"context"
	"database/sql"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

// Each library makes the table orders (id, amount), and inserts orderCount rows
// with amountOf(id). It then reads one deep page, by amount and id descending.
const (
	orderCount = 6000
	batchSize  = 500
	pageOffset = 3500
	pageSize   = 10

	createOrders = "CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, amount BIGINT NOT NULL, KEY (amount))"
)

func amountOf(id int64) int64 { return id * 7919 % 101 }

// order is a row of orders.
type order struct{ ID, Amount int64 }

// shards are four shards of orders on two sources, which do not exist yet.
type shards struct {
	*testkit.Fixture
	dsn    string
	oracle *sql.DB
}

func newShards(t *testing.T, params string) *shards {
	t.Helper()
	t.Parallel()
	f := testkit.New(t, testkit.Spec{
		Sources:  2,
		Setup:    "DO 0",
		Topology: "tables: {orders: {key: id, rule: mod, shards: [a.orders_0, b.orders_1, a.orders_2, b.orders_3]}}",
		Place:    map[string]string{"orders": testkit.Mod("id", 4)},
	})
	dsn, err := f.DSN(testkit.Access{Params: params})
	require.NoError(t, err)
	return &shards{Fixture: f, dsn: dsn, oracle: f.Server.Connect(t, f.Oracle)}
}

// insertAll gives insert the amounts of each batch, and requires that the ids
// which the library reports are those of one MySQL.
func insertAll(t *testing.T, insert func(amounts []int64) (ids []int64)) {
	t.Helper()
	for first := int64(1); first <= orderCount; first += batchSize {
		var ids, amounts []int64
		for id := first; id < first+batchSize; id++ {
			ids, amounts = append(ids, id), append(amounts, amountOf(id))
		}
		require.Equal(t, ids, insert(amounts))
	}
}

// checkPage requires that every row is on its shard, and that read gives the
// oracle's page without moving the rows before it.
func (s *shards) checkPage(t *testing.T, read func(ctx context.Context) []order) {
	t.Helper()
	assert.Equal(t, []int{orderCount / 4, orderCount / 4, orderCount / 4, orderCount / 4}, s.CheckPlacement(t, "orders"))

	oracle := testkit.Query(t.Context(), s.oracle, `WITH RECURSIVE r (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM r WHERE i < 99)
		SELECT id, id * 7919 % 101 AS amount FROM (SELECT CAST(1 + a.i + 100 * b.i AS SIGNED) AS id FROM r a, r b) ids
		WHERE id <= ? ORDER BY amount DESC, id DESC LIMIT ? OFFSET ?`, orderCount, pageSize, pageOffset)
	require.NoError(t, oracle.Err)
	require.Len(t, oracle.Rows, pageSize)
	var want []order
	for _, row := range oracle.Rows {
		want = append(want, order{row[0].(int64), row[1].(int64)})
	}

	ctx, cost := shardmysql.WithCost(t.Context())
	assert.Equal(t, want, read(ctx))
	assert.Equal(t, "second-query", cost.Technique)
	assert.Less(t, cost.RowsMoved, int64(pageOffset/2))
}

// columns returns, from behind the driver's back, each shard's columns as
// "id,amount", or "" if it does not exist.
func (s *shards) columns(t *testing.T) []string {
	t.Helper()
	columns := make([]string, 4)
	for shard := range columns {
		require.NoError(t, s.Server.Root.QueryRowContext(t.Context(), `SELECT IFNULL(GROUP_CONCAT(COLUMN_NAME ORDER BY ORDINAL_POSITION), '')
			FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = CONCAT('orders_', ?)`, s.Sources[shard%2], shard).Scan(&columns[shard]))
	}
	return columns
}

func (s *shards) checkColumns(t *testing.T, want string) {
	t.Helper()
	require.Equal(t, []string{want, want, want, want}, s.columns(t))
}

// fill inserts the orders from an id on, in plain SQL.
func fill(t *testing.T, pool *sql.DB, first int64) {
	t.Helper()
	var amounts []any
	for id := first; id <= orderCount; id++ {
		amounts = append(amounts, amountOf(id))
	}
	result := testkit.Exec(t.Context(), pool, "INSERT INTO orders (amount) VALUES (?)"+strings.Repeat(", (?)", len(amounts)-1), amounts...)
	require.NoError(t, result.Err)
	require.Equal(t, first, result.LastInsertID)
}
