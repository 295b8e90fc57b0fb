package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

func TestDDLRestartsIDsAndBookmarks(t *testing.T) {
	const create = "CREATE TABLE orders (id INT PRIMARY KEY AUTO_INCREMENT, n INT)"
	f, pair := schemaFixture(t)
	for _, statement := range []string{
		create, "TRUNCATE orders", "ALTER TABLE orders AUTO_INCREMENT = 100", "ALTER TABLE orders AUTO_INCREMENT = 7",
		"ALTER TABLE orders MODIFY n VARCHAR(9)", "DROP TABLE orders", create + " AUTO_INCREMENT 50",
	} {
		if pair.Exec(t, statement); statement == "DROP TABLE orders" {
			_ = pair.Fails(t, 1146, "SELECT * FROM orders")
			continue
		}
		pair.Query(t, "SELECT * FROM orders ORDER BY n, id LIMIT 2 OFFSET 2")
		pair.Exec(t, "INSERT INTO orders (n) VALUES (9), (10), (8), (100)")
		pair.Query(t, "SELECT * FROM orders ORDER BY n, id LIMIT 2")
		f.CheckTables(t, "orders")
	}
}

func TestDDLForeignKeysHoldOnEveryShard(t *testing.T) {
	f, pair := schemaFixture(t,
		"CREATE TABLE users (id INT PRIMARY KEY)",
		"CREATE TABLE orders (id INT PRIMARY KEY, user_id INT, CONSTRAINT buyer FOREIGN KEY (user_id) REFERENCES users (id))",
		"CREATE TABLE items (order_id INT PRIMARY KEY, CONSTRAINT whole FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE)",
		"INSERT INTO users VALUES (1)", "INSERT INTO orders VALUES (1, 1), (2, 1), (3, 1)", "INSERT INTO items VALUES (1), (2), (3)",
		"DELETE FROM orders WHERE id > 1",
	)
	for id := 4; id <= 6; id++ {
		err := pair.Fails(t, 1452, "INSERT INTO orders VALUES (?, 2)", id)
		require.ErrorContains(t, err, "`"+f.Sources[0]+"`.`orders`, CONSTRAINT `buyer` FOREIGN KEY")
		_ = pair.Fails(t, 1452, "INSERT INTO items VALUES (?)", id)
	}
	_ = pair.Fails(t, 1451, "DELETE FROM users")
	_ = pair.Fails(t, 1701, "TRUNCATE orders")
	f.CheckTables(t, "users", "orders", "items")
}

func TestDDLForeignKeyNeedsEqualKeysOnOneShard(t *testing.T) {
	_, pair := schemaFixture(t)
	const create = "CREATE TABLE words (word %s(9), n INT, up INT, PRIMARY KEY (word, n)%s)"
	const reference = " FOREIGN KEY (word, up) REFERENCES words (word, n)"
	pair.Refuses(t, "different shards", fmt.Sprintf(create, "VARCHAR", ","+reference))
	pair.Exec(t, fmt.Sprintf(create, "VARCHAR", ""))
	pair.Refuses(t, "different shards", "ALTER TABLE words ADD"+reference)
	pair.Exec(t, "DROP TABLE words")
	pair.Exec(t, fmt.Sprintf(create, "VARBINARY", ","+reference))
}

func TestDDLIsRefusedAfterAWriteInATransaction(t *testing.T) {
	f, pair := schemaFixture(t, "CREATE TABLE orders (id INT PRIMARY KEY)")
	tx := pair.Begin(t)
	tx.Exec(t, "INSERT INTO orders VALUES (1), (3)")
	tx.Refuses(t, "in a transaction that has written", "ALTER TABLE orders ADD n INT")
	tx.Rollback(t)
	f.CheckTables(t, "orders")
}

func TestAdoptedUniqueIndexHoldsForTheDriversWrites(t *testing.T) {
	t.Parallel()
	f := testkit.New(t, testkit.Spec{
		Sources: 2, Topology: schemaTopology, Place: map[string]string{"orders": testkit.Mod("id", 3), "far": testkit.Mod("id", 2)},
		Setup: `CREATE TABLE orders (id INT PRIMARY KEY, n INT UNIQUE); INSERT INTO orders VALUES (1, 1), (2, 2);
			CREATE TABLE far (id INT PRIMARY KEY, word VARCHAR(9), UNIQUE (word(2))); INSERT INTO far VALUES (1, 'abc'), (2, 'xyz')`,
	})
	pair := f.Open(t, testkit.Access{})
	_ = pair.Fails(t, 1062, "INSERT INTO orders VALUES (3, 1)")
	_ = pair.Fails(t, 1062, "UPDATE orders SET n = 1 WHERE id = 2")
	pair.Refuses(t, "unique index word of far", "INSERT INTO far VALUES (4, 'abd')")
	pair.Refuses(t, "unique index word of far", "UPDATE far SET word = 'abd' WHERE id = 2")

	// Such an index does not stand in the way of other DDL.
	pair.Exec(t, "ALTER TABLE orders ADD m INT")
	result := testkit.Exec(t.Context(), pair.DB, "ALTER TABLE orders DROP INDEX n")
	require.NoError(t, result.Err)
	assert.NoError(t, testkit.Exec(t.Context(), pair.DB, "INSERT INTO orders (id, n) VALUES (3, 1)").Err)
}
