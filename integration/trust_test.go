package integration

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

const numbersPage = "SELECT id FROM t ORDER BY n LIMIT ?, 10"

// technique reads a page that must equal the oracle's, and says how it was located.
func technique(t *testing.T, twin testkit.Twin, query string, args ...any) string {
	t.Helper()
	ctx, cost := shardmysql.WithCost(t.Context())
	twin.WithContext(ctx).QueryOnce(t, query, args...)
	return cost.Technique
}

func TestAnotherProcessesWriteShows(t *testing.T) {
	fixture := testkit.New(t, modNumbers(6000))
	writer := fixture.Open(t, testkit.Access{})
	patient := fixture.Open(t, testkit.Access{Options: "paging=recent&staleness=1h"})
	recent := fixture.Open(t, testkit.Access{Options: "paging=recent&staleness=200ms"})
	exact := fixture.Open(t, testkit.Access{Options: "paging=exact"})
	for _, reader := range []*testkit.Pair{patient, recent, exact} {
		reader.QueryOnce(t, numbersPage, 5000)
	}
	writer.Exec(t, "DELETE FROM t WHERE id = 1")
	writer.Exec(t, "DELETE FROM t WHERE id = 5012")
	written := time.Now()

	ctx, cost := shardmysql.WithCost(t.Context())
	exact.WithContext(ctx).QueryOnce(t, numbersPage, 5010)
	assert.Equal(t, 1, cost.Rounds, "the hint is counted again as the page is fetched")

	stale := testkit.Query(t.Context(), patient.DB, numbersPage, 5010).Rows
	assert.Equal(t, [][]any{{int64(5011)}, {int64(5013)}}, stale[:2], "the start is stale, and the rows are fresh")
	patient.WithContext(shardmysql.WithPaging(t.Context(), shardmysql.PagingExact)).QueryOnce(t, numbersPage, 5010)

	// A walk does not keep a position alive: each bookmark inherits its age.
	for offset := 5010; time.Since(written) <= 200*time.Millisecond; offset ^= 2 {
		require.NoError(t, testkit.Query(t.Context(), recent.DB, numbersPage, offset).Err)
	}
	recent.QueryOnce(t, numbersPage, 5020)
}

func TestOwnWritesShowAtOnce(t *testing.T) {
	pair := testkit.New(t, modNumbers(6000)).Open(t, testkit.Access{Options: "paging=recent&staleness=1h"})
	pair.QueryOnce(t, numbersPage, 5000)
	require.Equal(t, "keyset", technique(t, pair.Twin, numbersPage, 5010))
	pair.Exec(t, "DELETE FROM t WHERE id = 1")
	assert.Equal(t, "second-query", technique(t, pair.Twin, numbersPage, 5020))

	tx := pair.Begin(t)
	tx.Exec(t, "DELETE FROM t WHERE id = 2")
	assert.Equal(t, "second-query", technique(t, tx.Twin, numbersPage, 5030), "a transaction trusts no bookmark")
	assert.Equal(t, "keyset", technique(t, pair.Twin, numbersPage, 5030), "and stores none, and others do not see it yet")
	tx.Commit(t)
	assert.Equal(t, "second-query", technique(t, pair.Twin, numbersPage, 5040))
}

func TestBookmarksBelongToOneMeaning(t *testing.T) {
	pair := testkit.New(t, modNumbers(6000)).Open(t, testkit.Access{Options: "paging=recent&staleness=1h"})
	const filtered = "SELECT id FROM t WHERE n > ? ORDER BY n LIMIT ?, 10"
	pair.QueryOnce(t, filtered, 100, 3000)
	assert.Equal(t, "keyset", technique(t, pair.Twin, "select * from `t` where (`t`.`n` > 100) order by t.n asc limit 10 offset 3010"))
	assert.NotEqual(t, "keyset", technique(t, pair.Twin, filtered, 101, 3020))

	const byClock = "SELECT id FROM t WHERE n > YEAR(NOW()) ORDER BY n LIMIT ?, 10"
	pair.QueryOnce(t, byClock, 3000)
	assert.Equal(t, "second-query", technique(t, pair.Twin, byClock, 3010))

	const byZone = "SELECT id FROM t WHERE n > HOUR(FROM_UNIXTIME(0)) ORDER BY n LIMIT ?, 10"
	conn := pair.Conn(t)
	conn.Exec(t, "SET time_zone = '+01:00'")
	conn.QueryOnce(t, byZone, 3000)
	require.Equal(t, "keyset", technique(t, conn, byZone, 3010))
	conn.Exec(t, "SET time_zone = '+05:00'")
	assert.NotEqual(t, "keyset", technique(t, conn, byZone, 3020))

	assert.Equal(t, "plain", technique(t, pair.Twin, filtered, 100, 0))
	ctx, cost := shardmysql.WithCost(shardmysql.WithPaging(t.Context(), shardmysql.PagingPlain))
	pair.WithContext(ctx).QueryOnce(t, filtered, 100, 1000)
	assert.Equal(t, int64(4*1010), cost.RowsMoved)
}

func TestAnOldTotalNeverShortensAPage(t *testing.T) {
	for name, spec := range map[string]testkit.Spec{
		"mod":   modNumbers(6005),
		"range": numbers(6005, "rule: range, bounds: [3000]", testkit.Range("id", 3000), "a.t_0", "b.t_1"),
	} {
		t.Run(name, func(t *testing.T) {
			fixture := testkit.New(t, spec)
			var readers []*testkit.Pair
			for range 3 {
				readers = append(readers, fixture.Open(t, testkit.Access{Options: "paging=recent&staleness=1h"}))
				readers[len(readers)-1].QueryOnce(t, "SELECT COUNT(*) FROM t")
			}
			require.Equal(t, "reverse", technique(t, readers[0].Twin, numbersPage, 6000))
			writer := fixture.Open(t, testkit.Access{})
			for id := 6006; id < 6014; id++ {
				writer.Exec(t, "INSERT INTO t VALUES (?, ?)", id, id)
			}
			assert.Len(t, readers[1].QueryOnce(t, numbersPage, 6000).Rows, 10)
			assert.Len(t, readers[2].QueryOnce(t, numbersPage, 6010).Rows, 3)
		})
	}
}

func TestAnOldTotalNeverShortensAPageOfRandomKeys(t *testing.T) {
	spec := modNumbers(6005)
	spec.Setup += "; ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (n, id), ADD KEY (id)"
	fixture := testkit.New(t, spec)
	reader := fixture.Open(t, testkit.Access{Options: "paging=recent&staleness=1h"})
	reader.QueryOnce(t, "SELECT COUNT(*) FROM t")
	fixture.Open(t, testkit.Access{}).Exec(t, "INSERT INTO t VALUES (7000, 1), (7001, 2)")
	assert.Len(t, reader.QueryOnce(t, "SELECT id FROM t ORDER BY id LIMIT 6000, 10").Rows, 7)
}

func TestABookmarkThatTheRowsContradictIsDropped(t *testing.T) {
	fixture := testkit.New(t, modNumbers(300))
	reader, writer := fixture.Open(t, testkit.Access{Options: "paging=recent&staleness=1h"}), fixture.Open(t, testkit.Access{})
	reader.QueryOnce(t, numbersPage, 12)
	for id := 1; id <= 5; id++ {
		writer.Exec(t, "DELETE FROM t WHERE id = ?", id)
	}
	assert.Len(t, reader.QueryOnce(t, numbersPage, 2).Rows, 10, "only 7 rows are left before the bookmark")
}

// legacyWrapper is a wrapping driver that knows nothing of connectors.
type legacyWrapper struct {
	inner driver.Driver
	dsn   string
}

func (w legacyWrapper) Connect(context.Context) (driver.Conn, error) { return w.inner.Open(w.dsn) }
func (w legacyWrapper) Driver() driver.Driver                        { return w.inner }

func TestOwnWritesShowUnderAWrapperWithoutConnectors(t *testing.T) {
	fixture := testkit.New(t, modNumbers(6000))
	pair := fixture.Open(t, testkit.Access{})
	dsn, err := fixture.DSN(testkit.Access{Options: "paging=recent&staleness=1h"})
	require.NoError(t, err)
	db := sql.OpenDB(legacyWrapper{pair.DB.Driver(), dsn})
	defer db.Close()
	reader, err := db.Conn(t.Context())
	require.NoError(t, err)
	defer reader.Close()

	require.NoError(t, testkit.Query(t.Context(), reader, numbersPage, 5000).Err)
	_, err = db.Exec("DELETE FROM t WHERE id = 1")
	require.NoError(t, err)
	assert.Equal(t, []any{int64(5012)}, testkit.Query(t.Context(), reader, numbersPage, 5010).Rows[0])
}
