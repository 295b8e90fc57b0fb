package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

func TestIntrospectionShowsLogicalTables(t *testing.T) {
	f, pair := schemaFixture(t,
		"CREATE TABLE users (id INT PRIMARY KEY, email VARCHAR(40) UNIQUE)",
		"CREATE TABLE orders (id BIGINT PRIMARY KEY AUTO_INCREMENT, user_id INT, n INT CHECK (n > 0), CONSTRAINT buyer FOREIGN KEY (user_id) REFERENCES users (id))",
		"CREATE TABLE items (id INT PRIMARY KEY, order_id BIGINT, FOREIGN KEY (order_id) REFERENCES orders (id), CONSTRAINT real_id CHECK (id > 0))",
		`CREATE TABLE far (id INT PRIMARY KEY, note VARCHAR(9) DEFAULT 'é''\\?' COMMENT '李', u INT, KEY (note(3), u), FOREIGN KEY (u) REFERENCES users (id), CHECK (u > 0)) COMMENT 'away'`,
		"CREATE TABLE notes (id INT PRIMARY KEY, orders INT)",
	)
	onSource(t, f.Source(t, 0), "CREATE TABLE shardmysql_other (id INT)", "CREATE TABLE words (left_over INT)")
	onSource(t, f.Source(t, 1), "INSERT INTO orders_2 (id) VALUES (41)")
	onSource(t, pair.Oracle, "INSERT INTO orders (id) VALUES (41)")
	answers := func(query string, args ...string) {
		t.Helper()
		assert.Greater(t, len(sameText(t, f, pair, query, args...)), 1, "no rows for %s", query)
	}

	for _, query := range []string{
		"SHOW TABLES", "SHOW FULL TABLES FROM $db", "SHOW TABLES LIKE '%r%'", "SHOW FULL TABLES WHERE Table_type = 'BASE TABLE' AND Tables_in_$db <> 'items'",
		"SHOW COLUMNS FROM notes WHERE Field = 'id'", "DESCRIBE notes orders",
		"SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() ORDER BY 1",
		"SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_COMMENT, ENGINE FROM `INFORMATION_SCHEMA`.`TABLES` t WHERE t.TABLE_NAME IN ('far', 'orders', 'orders_0') AND (TABLE_SCHEMA = '$db' OR 0) ORDER BY 2",
		"SELECT * FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = '$db' ORDER BY TABLE_NAME, ORDINAL_POSITION",
		"SELECT * FROM information_schema.TABLE_CONSTRAINTS WHERE TABLE_SCHEMA = '$db' ORDER BY TABLE_NAME, CONSTRAINT_NAME",
		"SELECT * FROM information_schema.KEY_COLUMN_USAGE WHERE TABLE_SCHEMA = '$db' ORDER BY TABLE_NAME, CONSTRAINT_NAME",
		"SELECT * FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = '$db' ORDER BY TABLE_NAME, CONSTRAINT_NAME",
		"SELECT * FROM information_schema.CHECK_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = '$db' ORDER BY CONSTRAINT_NAME",
		"SELECT information_schema.COLUMNS.TABLE_NAME, COUNT(*) FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() GROUP BY 1 ORDER BY 1",
		"SELECT AUTO_INCREMENT FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 'orders'",
	} {
		answers(query)
	}
	for _, table := range []string{"orders", "items", "far", "users"} {
		for _, query := range []string{"SHOW CREATE TABLE ", "SHOW FULL COLUMNS FROM ", "SHOW FIELDS IN $db.", "DESCRIBE "} {
			answers(query + table)
		}
		// As GORM, goose and atlas ask.
		answers("SELECT count(*) FROM information_schema.tables WHERE table_schema = ? AND table_name = ? AND table_type = ?", "$db", table, "BASE TABLE")
		answers("SELECT column_name, column_default, is_nullable = 'YES', data_type, character_maximum_length, column_type, column_key, extra, column_comment,"+
			" numeric_precision, numeric_scale, datetime_precision FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ORDINAL_POSITION", "$db", table)
		answers("SELECT TABLE_NAME, COLUMN_NAME, INDEX_NAME, NON_UNIQUE FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? ORDER BY INDEX_NAME, SEQ_IN_INDEX", "$db", table)
		answers("SELECT EXISTS (SELECT 1 FROM information_schema.tables WHERE (database() IS NULL OR table_schema = database()) AND table_name = '" + table + "') AS found")
	}
	answers("SELECT t1.CONSTRAINT_NAME, t1.TABLE_NAME, t1.COLUMN_NAME, t1.REFERENCED_TABLE_NAME, t1.REFERENCED_TABLE_SCHEMA, t2.UPDATE_RULE"+
		" FROM INFORMATION_SCHEMA.KEY_COLUMN_USAGE AS t1 JOIN INFORMATION_SCHEMA.REFERENTIAL_CONSTRAINTS AS t2 ON t1.CONSTRAINT_NAME = t2.CONSTRAINT_NAME"+
		" WHERE t1.REFERENCED_COLUMN_NAME IS NOT NULL AND BINARY t1.TABLE_SCHEMA = ? AND BINARY t2.CONSTRAINT_SCHEMA = ? AND t1.TABLE_SCHEMA = ?"+
		" AND t2.CONSTRAINT_SCHEMA = ? AND t1.TABLE_NAME IN (?, ?) ORDER BY BINARY t1.TABLE_NAME", "$db", "$db", "$db", "$db", "far", "items")
	answers("SHOW INDEX FROM items FROM $db")
	for _, query := range []string{"DESCRIBE words", "SHOW CREATE TABLE words", "SHOW TABLES LIKE 'orders_0'", "SHOW TABLES LIKE 'Orders'", "SELECT nothing FROM information_schema.TABLES"} {
		assert.Len(t, sameText(t, f, pair, query), 1)
	}

	onSource(t, pair.DB, "ANALYZE TABLE orders")
	for _, query := range []string{"SHOW TABLES", "SHOW TABLE STATUS"} {
		ctx, cost := shardmysql.WithCost(t.Context())
		require.NoError(t, testkit.Query(ctx, pair.DB, query).Err)
		assert.Len(t, explained(t, pair.DB, query), cost.Statements, "EXPLAIN SHARDS shows all that %s sends", query)
	}
	status := asText(t, pair.DB, f.Sources[0], "SHOW TABLE STATUS WHERE Name = 'orders' AND `Rows` = 1")
	require.Len(t, status, 2, "the rows of all shards count")
	assert.Equal(t, asText(t, pair.Oracle, f.Oracle, "SHOW TABLE STATUS")[0], status[0])

	pair.Refuses(t, "orders in one statement", "SELECT 1 FROM information_schema.TABLES, orders")
	pair.Refuses(t, "information_schema.TABLES in SET", "SET @n = (SELECT COUNT(*) FROM information_schema.TABLES)")
}
