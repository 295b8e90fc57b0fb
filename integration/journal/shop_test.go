package journal

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

// A shop is a table of orders on four shards, which clients write past the driver.
// Its ids run up to shopIDs, and at first every third has a row.
const (
	shopIDs    = 24_000
	shopShards = 4
	shopTable  = `CREATE TABLE orders (id INT PRIMARY KEY, slot INT NOT NULL UNIQUE, created_at DATETIME(3) NOT NULL, status VARCHAR(10),
		note INT NOT NULL DEFAULT 0, KEY (created_at), KEY (status, created_at))`
)

type shop struct {
	*testkit.Fixture
	// ranged says that the rule is range, and not mod.
	ranged bool
	// root reaches every database, and takes scripts.
	root *sql.DB
}

// newShop deals the shards to one source or to two. Marks is YAML.
func newShop(t *testing.T, sources int, ranged bool, marks string) *shop {
	t.Helper()
	rule, place := "rule: mod", testkit.Mod("id", shopShards)
	if ranged {
		rule, place = "rule: range, bounds: [6000, 12000, 18000]", testkit.Range("id", 6000, 12000, 18000)
	}
	var shards []string
	for shard := range shopShards {
		shards = append(shards, fmt.Sprintf("%s.orders_%d", testkit.SourceName(shard%sources), shard))
	}
	f := journaled(t, testkit.Spec{
		Sources: sources,
		Setup: shopTable + `; INSERT INTO orders (id, slot, created_at, status)
			WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 99)
			SELECT id, id, '2026-01-01' + INTERVAL id * 7919 % 5000 * 100000 MICROSECOND, ELT(1 + id DIV 3 % 5, 'new', 'paid', 'PAID', 'sent')
			FROM (SELECT 3 * (100 * a.i + b.i) AS id FROM n a, n b WHERE a.i < 80) AS ids`,
		Topology: fmt.Sprintf("tables: {orders: {key: id, %s, shards: [%s], journal: [created_at, status], marks: [%s]}}", rule, strings.Join(shards, ", "), marks),
		Place:    map[string]string{"orders": place},
	})
	return shopOf(t, f, ranged)
}

// customShop has another table as its orders, on two sources.
func customShop(t *testing.T, setup, journal string) *shop {
	t.Helper()
	return shopOf(t, journaled(t, testkit.Spec{
		Sources: 2, Setup: setup,
		Topology: "tables: {orders: {key: id, rule: mod, shards: [a.orders_0, b.orders_1, a.orders_2, b.orders_3], journal: [" + journal + "]}}",
		Place:    map[string]string{"orders": testkit.Mod("id", shopShards)},
	}), false)
}

// ids returns a derived table of the ids below n, which is whole hundreds.
func ids(n int) string {
	return fmt.Sprintf("(WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 99) SELECT 100 * a.i + b.i AS id FROM n a, n b WHERE a.i < %d) AS ids", n/100)
}

func shopOf(t *testing.T, f *testkit.Fixture, ranged bool) *shop {
	t.Helper()
	config := server.Config("")
	config.MultiStatements = true
	root, err := sql.Open("mysql", config.FormatDSN())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, root.Close()) })
	root.SetMaxIdleConns(16)
	return &shop{Fixture: f, ranged: ranged, root: root}
}

// asReader returns the shop as an account sees it that has SELECT alone.
func (s *shop) asReader(t *testing.T) *shop {
	t.Helper()
	limited, fixture := *s, *s.Fixture
	limited.Fixture, fixture.User = &fixture, testserver.UniqueName()
	script := fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", fixture.User, testkit.Password)
	for _, database := range s.Sources {
		script += "; GRANT SELECT ON " + database + ".* TO " + fixture.User
	}
	_, err := s.root.Exec(script)
	require.NoError(t, err)
	return &limited
}

func (s *shop) shard(number int) string { return s.Shards("orders")[number] }

func (s *shop) oracle() string { return s.Oracle + ".orders" }

// id returns the nth of the ids that belong on a shard.
func (s *shop) id(shard, n int) int {
	if n %= shopIDs / shopShards; s.ranged {
		return shard*shopIDs/shopShards + n
	}
	return n*shopShards + shard
}

// on is the condition that a row belongs on a shard.
func (s *shop) on(shard int) string {
	if s.ranged {
		return fmt.Sprintf("id DIV %d = %d", shopIDs/shopShards, shard)
	}
	return fmt.Sprintf("id %% %d = %d", shopShards, shard)
}

// onShard runs a script as root, in a shard's database. In it {t} stands for that shard and {db} for the
// database; {oracle} is the unsharded table, and {own} the condition that a row belongs on the shard.
func (s *shop) onShard(t *testing.T, shard int, script string) {
	t.Helper()
	database := s.Sources[shard%len(s.Sources)]
	names := strings.NewReplacer("{t}", fmt.Sprint("orders_", shard), "{db}", database, "{oracle}", s.oracle(), "{own}", s.on(shard))
	_, err := s.root.Exec("USE " + database + "; " + names.Replace(script))
	require.NoError(t, err)
}

// write runs a statement on a shard, and on its rows in the oracle. It has {t} for the table, and {own}.
func (s *shop) write(t *testing.T, shard int, statement string) {
	t.Helper()
	s.onShard(t, shard, statement+"; "+strings.ReplaceAll(statement, "{t}", "{oracle}"))
}

// journalOf returns the name of a shard's journal.
func (s *shop) journalOf(t *testing.T, shard int) (name string) {
	t.Helper()
	require.NoError(t, s.root.QueryRow("SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME LIKE ?",
		s.Sources[shard%len(s.Sources)], fmt.Sprintf("shardmysql_j1_orders_%d_%%", shard)).Scan(&name))
	return name
}

// costOf compares a query with the oracle, and returns what it cost.
func costOf(t *testing.T, twin testkit.Twin, query string, args ...any) shardmysql.Cost {
	t.Helper()
	ctx, cost := shardmysql.WithCost(t.Context())
	twin.WithContext(ctx).QueryOnce(t, query, args...)
	return *cost
}

// until tries again until a step holds, and ends the test if it never does.
func until(t *testing.T, what string, step func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !step(); time.Sleep(50 * time.Millisecond) {
		require.False(t, time.Now().After(deadline), "waiting until %s", what)
	}
}

// spared reports whether the journal answered a query, and the servers read fewer rows than a shard has.
func (s *shop) spared(t *testing.T, twin testkit.Twin, query string, args ...any) bool {
	t.Helper()
	var cost shardmysql.Cost
	read := s.Measure(t, func() { cost = costOf(t, twin, query, args...) }).RowsRead
	return cost.Journaled && read < 1500
}
