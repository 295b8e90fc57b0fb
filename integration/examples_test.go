package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/internal/testgo"
)

// exampleShop has the orders 1 to 10,000 on the README's four shards.
var exampleShop = testkit.Spec{
	Sources: 2,
	Setup: `CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id INT NOT NULL);
		INSERT INTO orders WITH RECURSIVE d(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM d WHERE i < 99)
		SELECT 1 + a.i * 100 + b.i, b.i FROM d a, d b`,
	Topology: "tables: {orders: {key: id, rule: mod, shards: [a.orders_0, b.orders_1, a.orders_2, b.orders_3]}}",
	Place:    map[string]string{"orders": testkit.Mod("id", 4)},
}

// The driver's own examples run only where SHOP_DSN names their shards.
func TestExamplesOfTheDriver(t *testing.T) {
	t.Parallel()
	dsn, err := testkit.New(t, exampleShop).DSN(testkit.Access{})
	require.NoError(t, err)
	output := testgo.Run(t, "..", []string{"SHOP_DSN=" + dsn}, "go", "test", testgo.Race(), "-vet=off", "-ldflags=-s -w", "-count=1", "-v", "-run=^Example", ".")
	assert.Contains(t, output, "--- PASS: ExampleWithCursor")
}
