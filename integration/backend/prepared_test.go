package backend_test

import (
	"database/sql/driver"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

func TestCachedStatementActsAsAFreshOne(t *testing.T) {
	r := newRig(t, 1).open()
	r.exec("CREATE TABLE v (id BIGINT PRIMARY KEY, u BIGINT UNSIGNED, s VARCHAR(30), d DECIMAL(30, 10), at DATETIME(3), day DATE, KEY (s))")
	r.exec(`INSERT INTO v VALUES (1, 1, '1', 1, '2020-01-02 03:04:05', '2020-01-02'), (2, 2, '1.50', 1.5, '2020-01-02', '2020-01-03'),
		(9007199254740992, 18446744073709551615, 'abc', 9007199254740992, NULL, NULL),
		(9007199254740993, 18446744073709551614, '01', 9007199254740993, NULL, NULL), (0, 0, '', 0, NULL, NULL), (-1, 5, '-1', -1, NULL, NULL)`)
	queries := []string{
		"SELECT ?", "SELECT ? + 1", "SELECT ? / 3", "SELECT COALESCE(?, id) FROM v", "SELECT CONCAT(?, s) FROM v",
		"SELECT id FROM v WHERE id = ?", "SELECT id FROM v WHERE u >= ?", "SELECT id FROM v WHERE s = ?", "SELECT id FROM v WHERE d = ?",
		"SELECT id FROM v WHERE at >= ?", "SELECT id FROM v WHERE day = ?", "SELECT id FROM v WHERE id IN (?, 2)",
		"SELECT id + ? FROM v", "SELECT id FROM v ORDER BY id LIMIT ?", "SELECT DATE_ADD(?, INTERVAL 1 DAY)",
		"SELECT COALESCE(?, day) FROM v", "SELECT GREATEST(?, d) FROM v", "SELECT id FROM v ORDER BY ?, id DESC",
	}
	values := []driver.Value{
		nil, int64(1), int64(2), int64(-1), int64(9007199254740993), int64(20200102), int64(20200102030405), uint64(math.MaxUint64), uint64(1), 1.5, 1e300, true,
		"1", "9007199254740993", "18446744073709551615", "99999999999999999999999", "1.5", "1.50000", "1e0", "abc", "", "1x", "1.5x", " 1", "-1",
		"2020-01-02", "2020-13-45", "2020-01-02 03:04:05", "03:04:05", "2020-01-02 00:00:00", "20200102", "20200102030405", []byte("abc"), []byte("1"),
		time.Date(2020, 1, 2, 0, 0, 0, 0, time.UTC), time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC), time.Date(2020, 1, 2, 3, 4, 5, 6e6, time.UTC),
	}
	conn := r.conn(false)
	random := rand.New(rand.NewPCG(5, 6))
	for _, query := range queries {
		fresh := make([]string, len(values))
		for i, value := range values {
			r.cluster.ForgetStatements()
			fresh[i] = answer(t, conn, query, value)
		}
		for _, i := range append(random.Perm(len(values)), random.Perm(len(values))...) {
			assert.Equal(t, fresh[i], answer(t, conn, query, values[i]), "%s with %#v", query, values[i])
		}
	}
}

func TestCachedStatementFollowsAnotherProcessesDDL(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1).open()
	r.cluster.Timing.StatementLife = time.Second
	conn, other := r.conn(false), r.conn(false)
	agrees := func() bool {
		const query = "SELECT * FROM t WHERE n = ? AND id < 3"
		other.Adopt(nil) // drops its statements
		return answer(t, other, query, "1.0") == answer(t, conn, query, "1.0")
	}
	for _, change := range []string{"UPDATE t SET n = id", "ALTER TABLE t ADD extra INT DEFAULT 4", "ALTER TABLE t DROP extra"} {
		r.exec(change)
		require.True(t, agrees(), change)
	}
	r.exec("ALTER TABLE t MODIFY n VARCHAR(9)")
	r.eventually("the argument is compared as text", agrees)
	r.exec("DROP TABLE t")
	require.True(t, agrees())
}

func TestStatementsOnTheWire(t *testing.T) {
	r := newRig(t, 2)
	r.sources[1].Config.InterpolateParams = true
	r.open()
	r.cluster.Return(r.borrow(0, 1)...)
	sent := func(source int, s backend.Statement) []string {
		r.taps[source].Sent()
		for range 2 {
			conns := r.borrow(source)
			_, err := conns[0].Exec(t.Context(), s)
			require.NoError(t, err)
			r.cluster.Return(conns...)
		}
		return r.taps[source].Sent()
	}
	one := []driver.Value{int64(1)}

	require.Equal(t, []string{"DO ?"}, sent(0, backend.Statement{SQL: "DO ?", Args: one}), "prepared once")
	require.Equal(t, []string{"DO 1", "DO 1"}, sent(1, backend.Statement{SQL: "DO ?", Args: one}))
	require.Equal(t, []string{"DO ?"}, sent(1, backend.Statement{SQL: "DO ?", Args: one, Prepared: true}))
	require.Len(t, sent(0, backend.Statement{SQL: "DO ?" + strings.Repeat(" ", 40<<10), Args: one}), 2, "a long statement is not kept")

	require.Empty(t, sent(0, backend.Statement{SQL: "DO ?", Args: one}))
	require.NoError(t, r.run(1, "/* ours */ ALTER TABLE t ADD extra INT"))
	require.Len(t, sent(0, backend.Statement{SQL: "DO ?", Args: one}), 1, "prepared again after DDL")

	for _, bound := range []struct{ count, size int }{{200, 0}, {10, 30 << 10}} {
		for i := range bound.count {
			sent(0, backend.Statement{SQL: "DO ? + " + strconv.Itoa(i) + strings.Repeat(" ", bound.size), Args: one})
		}
		require.Len(t, sent(0, backend.Statement{SQL: "DO ?", Args: one}), 1, "evicted by %+v", bound)
	}
}
