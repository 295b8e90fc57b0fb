package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// apart has two sharded tables that are not co-located, and an unsharded one.
func apart(t *testing.T) *testkit.Fixture {
	t.Helper()
	var setup strings.Builder
	for _, table := range []string{"things", "others", "notes"} {
		fmt.Fprintf(&setup, `CREATE TABLE %s (id INT PRIMARY KEY, n INT, d DECIMAL(5,2), at DATETIME);
			INSERT INTO %[1]s VALUES (1, NULL, 2.5, '2020-01-01'), (2, 5, 1, NULL), (3, 2, NULL, '2020-01-02'), (4, 4, 0.75, NULL), (5, 1, 3, NULL), (6, NULL, 7, NULL);`, table)
	}
	return testkit.New(t, testkit.Spec{
		Sources: 2, Setup: setup.String(),
		Topology: "tables: {things: {key: id, rule: mod, shards: [a.things_0, b.things_1, a.things_2]}, others: {key: id, rule: mod, shards: [b.others_0, a.others_1]}}",
		Place:    map[string]string{"things": testkit.Mod("id", 3), "others": testkit.Mod("id", 2)},
	})
}

// rolledBack compares a write and the table that it leaves, and undoes it.
func rolledBack(t *testing.T, pair *testkit.Pair, table, write string) {
	t.Helper()
	tx := pair.Begin(t)
	tx.Exec(t, write)
	tx.QueryOnce(t, "SELECT * FROM "+table+" ORDER BY id")
	tx.Rollback(t)
}

func TestConditionsHoldOnAPartsRows(t *testing.T) {
	pair := apart(t).Open(t, testkit.Access{})
	for _, where := range []string{
		"(id, n) NOT IN (SELECT n, id + 1 FROM others)",
		"(id, id) NOT IN (SELECT n, id FROM notes)",
		"d <> ALL (SELECT id FROM others)",
		"d = ANY (SELECT id FROM others) OR id = 2",
		"id NOT IN (SELECT x.n FROM notes x WHERE x.d > things.d)",
		"id NOT IN (SELECT * FROM (SELECT n FROM others) x WHERE x.n > 9) AND d > 0",
		"EXISTS (SELECT 18446744073709551615 + id, id / 0 FROM others)",
	} {
		t.Run(where, func(t *testing.T) {
			pair.Query(t, "SELECT id FROM things WHERE "+where+" ORDER BY id")
			if !strings.Contains(where, "FROM (") { // in a write, that meets the fault on one server too
				rolledBack(t, pair, "things", "DELETE FROM things WHERE "+where)
			}
		})
	}
	rolledBack(t, pair, "notes", "DELETE IGNORE FROM notes WHERE at IN (SELECT 20200100 + id FROM others)")
}

func TestStatementForgetsAnEmptySubquery(t *testing.T) {
	conn := apart(t).Open(t, testkit.Access{}).Conn(t)
	for _, below := range []int{0, 3, 0, 7} {
		conn.QueryOnce(t, "SELECT id, d NOT IN (SELECT d FROM others WHERE id < ?) AS absent FROM notes ORDER BY id", below)
	}
}

func TestWithQueryThatOnlyAPartReads(t *testing.T) {
	f := apart(t)
	pair := f.Open(t, testkit.Access{})
	for _, query := range []string{
		"WITH x AS (SELECT * FROM others) SELECT id, (SELECT COUNT(*) FROM x) AS x FROM things ORDER BY id",
		"WITH x AS (SELECT * FROM notes), y AS (SELECT * FROM things), z AS (SELECT * FROM others) SELECT id FROM y WHERE n IN (SELECT n FROM x) AND n IN (SELECT id FROM z) ORDER BY id",
		"SELECT id FROM things WHERE EXISTS (WITH x AS (SELECT * FROM others) SELECT 1 FROM things t WHERE t.id = things.id AND t.n IN (SELECT id FROM x)) ORDER BY id",
	} {
		pair.Query(t, query)
	}
	rolledBack(t, pair, "things", "DELETE FROM things WHERE n IN (WITH x AS (SELECT * FROM things) SELECT id + 1 FROM x)")
	if !f.Server.MariaDB {
		rolledBack(t, pair, "things", "WITH x AS (SELECT * FROM others) UPDATE things SET id = id + 100 WHERE n IN (SELECT id FROM x) ORDER BY id LIMIT 2")
	}
}

func TestWritesThatOneServerRejects(t *testing.T) {
	f := apart(t)
	pair := f.Open(t, testkit.Access{})
	pair.Fails(t, 1235, "DELETE FROM things WHERE n IN ((SELECT id FROM others ORDER BY id LIMIT 2) UNION SELECT 3)")
	if !f.Server.MariaDB {
		pair.Fails(t, 1093, "UPDATE notes x SET d = 0 WHERE n IN (SELECT y.n FROM notes y JOIN others USING (id))")
		pair.Fails(t, 1093, "UPDATE things SET d = 0 WHERE n > (SELECT COUNT(*) FROM things t WHERE t.id = things.id) ORDER BY id LIMIT 2")
	}
}

func TestReturningBesideSubqueries(t *testing.T) {
	f := apart(t)
	pair := f.Open(t, testkit.Access{})
	pair.Refuses(t, "RETURNING", "DELETE FROM notes RETURNING id, (SELECT COUNT(*) FROM things)")
	pair.Refuses(t, "RETURNING", "DELETE FROM things RETURNING id, (SELECT COUNT(*) FROM notes)")
	if f.Server.MariaDB {
		pair.QueryOnce(t, "DELETE FROM notes WHERE id IN (SELECT n FROM things) ORDER BY id RETURNING id, d")
		pair.QueryOnce(t, "DELETE FROM notes ORDER BY id RETURNING id, (SELECT 1) AS one")
	}
}

func TestPartFollowsAWiderInteger(t *testing.T) {
	f := apart(t)
	pair, other := f.Open(t, testkit.Access{}), f.Open(t, testkit.Access{})
	for _, table := range []string{"notes", "others"} {
		query, write := "SELECT id, (SELECT MAX(n) FROM "+table+") AS most FROM things ORDER BY id", "UPDATE things SET n = (SELECT MIN(n) FROM "+table+") DIV 1000"
		pair.QueryOnce(t, query)
		rolledBack(t, pair, "things", write)
		other.Exec(t, "ALTER TABLE "+table+" MODIFY n BIGINT")
		other.Exec(t, "UPDATE "+table+" SET n = IF(id = 1, 2147483648, -2147483649) WHERE id < 3")
		rolledBack(t, pair, "things", write)
		pair.QueryOnce(t, query)
	}
}

func TestForecastOfALockingReadLocksNothing(t *testing.T) {
	pair := testkit.Tables2x3.Shared(t).Open(t, testkit.Access{})
	const query = "SELECT o.id FROM orders o JOIN users u ON u.id = o.user_id WHERE o.id IN (SELECT qty FROM items WHERE id < 9 FOR UPDATE) ORDER BY o.id FOR UPDATE"
	pair.Begin(t).QueryOnce(t, query)
	steps := testkit.Query(t.Context(), pair.Begin(t).Got, "EXPLAIN SHARDS "+query)
	require.NoError(t, steps.Err)
	forecast, _, found := strings.Cut(fmt.Sprintf("%s", steps.Rows), "keep the rows as <keys>")
	require.True(t, found)
	require.NotContains(t, forecast, "FOR UPDATE")
}

func TestUpdateOrderedByAPart(t *testing.T) {
	f := apart(t)
	pair := f.Open(t, testkit.Access{})
	const order = " ORDER BY (SELECT MAX(n) FROM others) + n, id LIMIT 2"
	rolledBack(t, pair, "notes", "UPDATE notes SET d = id"+order)
	if f.Server.MariaDB {
		rolledBack(t, pair, "things", "UPDATE things SET d = id + (SELECT MAX(d) FROM things x)"+order)
		pair.Refuses(t, "reads its own table", "UPDATE notes SET d = id + (SELECT MAX(d) FROM notes x)"+order)
		pair.Refuses(t, "reads its own table", "UPDATE notes SET d = id WHERE n IN (SELECT d FROM notes x) AND d IN (SELECT d FROM others) ORDER BY n LIMIT 2")
	}
}

// MySQL rounds the constant when it looks up the partner of an outer join by key.
func TestOuterJoinOnAFractionGivesEachRowOnce(t *testing.T) {
	for _, params := range []string{"", "interpolateParams=true"} {
		pair := withNotes(t).Open(t, testkit.Access{Params: params})
		for _, on := range []string{"o.id = ?", "o.id = ? AND o.user_id = u.id", "o.id = ? AND o.id = u.id"} {
			for _, id := range []any{2.5, "2.5", 3} {
				pair.Query(t, "SELECT u.id, o.id FROM users u LEFT JOIN orders o ON "+on+" WHERE u.id < 30 ORDER BY 1, 2", id)
			}
		}
	}
}
