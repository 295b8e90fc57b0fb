package shardmysql_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/shardmysql/shardmysql/internal/testkit"
	"github.com/shardmysql/shardmysql/internal/testserver"
)

// shop has the orders 1 to 10,000 on the README's four shards.
var shop = testkit.Spec{
	Sources: 2,
	Setup: `CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id INT NOT NULL);
		INSERT INTO orders WITH RECURSIVE d(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM d WHERE i < 99)
		SELECT 1 + a.i * 100 + b.i, b.i FROM d a, d b`,
	Topology: "tables: {orders: {key: id, rule: mod, shards: [a.orders_0, b.orders_1, a.orders_2, b.orders_3]}}",
	Place:    map[string]string{"orders": testkit.Mod("id", 4)},
}

// TestMain gives the examples real shards, and their DSN in SHOP_DSN.
func TestMain(m *testing.M) {
	if err := runOnShop(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runOnShop(m *testing.M) (err error) {
	server, err := testserver.Open(context.Background())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	fixture, err := testkit.Build(context.Background(), server, shop)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fixture.Close()) }()
	dsn, err := fixture.DSN(testkit.Access{})
	if err == nil {
		err = os.Setenv("SHOP_DSN", dsn)
	}
	if err == nil {
		m.Run() // its code is the test binary's, once TestMain returns
	}
	return err
}
