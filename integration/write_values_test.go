package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shardmysql/shardmysql/internal/testkit"
)

func TestSelectedValuesAreStoredWhole(t *testing.T) {
	f, pair := openEmpty(t, "tables: {src: {key: id, rule: mod}, dst: {key: id, rule: mod}}", "parseTime=true&timeTruncate=1s",
		"CREATE TABLE src (id INT PRIMARY KEY, a INT, flag TINYINT(1), at DATETIME(3), wide VARCHAR(9) CHARSET utf8mb4)",
		"CREATE TABLE dst (id INT PRIMARY KEY, x DOUBLE, y DECIMAL(20,8), cents DECIMAL(10,2), at DATETIME(3), note VARCHAR(40) CHARSET utf8mb4)",
		"INSERT INTO src VALUES (1, 1, 5, '2024-01-01', _utf8mb4 X'F09F9880'), (2, 1, 0, '2024-01-01 10:00:00.120', 'b'), (3, 2, 1, NULL, NULL)")
	for _, s := range []statement{
		stmt("INSERT INTO dst (id, x, y, cents) SELECT id, a / 3, a / 3, a / 201 FROM src WHERE id > ?", 0),
		stmt("INSERT INTO dst (id, x, y) SELECT 4, AVG(a), AVG(a) FROM src"),
		stmt("INSERT INTO dst (id, y) VALUES (10 / 2, (SELECT AVG(a) FROM src))"),
		stmt("INSERT INTO dst (id, at, note) SELECT id + 10, at, at FROM src"),
		stmt("INSERT INTO dst (id, y) SELECT FLOOR(id / 2) + 30, SUM(a) / 7 FROM src GROUP BY 1"),
		stmt("UPDATE dst SET cents = 30000 * (SELECT AVG(a) FROM src), note = CONCAT((SELECT AVG(a) FROM src)) WHERE id < 3"),
		stmt("UPDATE dst SET y = (SELECT AVG(a) FROM src WHERE a > 9) WHERE id < 3"),
	} {
		pair.Exec(t, s.sql, s.args...)
		pair.Query(t, "SELECT * FROM dst ORDER BY id")
	}
	assert.Contains(t, pair.Refuses(t, "INSERT INTO dst (id, note) SELECT id + 20, a / 3 FROM src").Construct, "quotient")

	narrow := f.Open(t, testkit.Access{Params: "charset=utf8mb3&tinyInt1IsBool=true"})
	assert.Contains(t, narrow.Refuses(t, "INSERT INTO dst (id, note) SELECT id + 20, wide FROM src").Construct, "utf8mb3")
	assert.Contains(t, narrow.Refuses(t, "INSERT INTO dst (id, x) SELECT id + 20, flag FROM src").Construct, "tinyInt1IsBool")
	narrow.Exec(t, "INSERT INTO dst (id, x, note) SELECT id + 20, flag + 0, wide FROM src WHERE id > 1")
	pair.Query(t, "SELECT * FROM dst ORDER BY id")
}

func TestShardsMakeUpNoKeys(t *testing.T) {
	f, pair := openEmpty(t, "tables: {people: {key: id, rule: mod}}", "",
		"CREATE TABLE people (id INT AUTO_INCREMENT PRIMARY KEY, email VARCHAR(20) NOT NULL UNIQUE)",
		"INSERT INTO people VALUES (1, '')")
	assert.Contains(t, pair.Refuses(t, "INSERT IGNORE INTO people VALUES (2, NULL)").Construct, "make up a value for email")
	assert.Contains(t, pair.Refuses(t, "INSERT IGNORE INTO people (id) VALUES (2)").Construct, "make up a value for email")
	pair.Fails(t, 1048, "INSERT INTO people VALUES (2, NULL)")

	assert.Contains(t, pair.Refuses(t, "UPDATE people SET id = 0").Construct, "id is 0")
	f.Open(t, testkit.Access{Params: "sql_mode=NO_AUTO_VALUE_ON_ZERO"}).Exec(t, "UPDATE people SET id = 0")
	assert.Len(t, pair.Query(t, "SELECT * FROM people WHERE id = 0").Rows, 1)
}
