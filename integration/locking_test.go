package integration

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

func requireLocked(t *testing.T, tx testkit.Tx, query string) {
	t.Helper()
	const mariaDBTimeout, mySQLNoWait = 1205, 3572
	require.Contains(t, []uint16{mariaDBTimeout, mySQLNoWait}, testkit.ErrorNumber(tx.MayFail().QueryOnce(t, query).Err), query)
}

func TestLockingReads(t *testing.T) {
	fixture := withNotes(t)
	pair := fixture.Open(t, testkit.Access{})
	const joined = "SELECT o.id, u.name FROM orders o JOIN users u ON u.id = o.user_id WHERE o.id = 1 " // on the second source
	const buyer = "SELECT id FROM users WHERE id = 1 + CRC32('u1') % 40 FOR UPDATE NOWAIT"

	t.Run("across shards", func(t *testing.T) {
		first, second := pair.Begin(t), pair.Begin(t)
		first.QueryOnce(t, "SELECT id FROM orders WHERE id IN (1, 2, 3) ORDER BY id FOR UPDATE")
		requireLocked(t, second, "SELECT id FROM orders WHERE id IN (3, 4) ORDER BY id FOR UPDATE NOWAIT")
		require.Len(t, second.QueryOnce(t, "SELECT id FROM orders WHERE id IN (1, 2, 3, 5, 6) ORDER BY id FOR UPDATE SKIP LOCKED").Rows, 2)
	})
	t.Run("shared", func(t *testing.T) {
		first, second := pair.Begin(t), pair.Begin(t)
		first.QueryOnce(t, "SELECT SUM(amount) FROM orders WHERE id IN (1, 2) LOCK IN SHARE MODE")
		second.QueryOnce(t, "SELECT id FROM orders WHERE id IN (1, 2) ORDER BY id LOCK IN SHARE MODE")
		requireLocked(t, second, "SELECT id FROM orders WHERE id = 2 FOR UPDATE NOWAIT")
	})
	t.Run("queue", func(t *testing.T) {
		for range 3 {
			require.Len(t, pair.Begin(t).QueryOnce(t, "SELECT id FROM orders WHERE id > ? ORDER BY id LIMIT 4 FOR UPDATE SKIP LOCKED", 10).Rows, 4)
		}
		for _, want := range []int{2, 1, 0} {
			require.Len(t, pair.Begin(t).QueryOnce(t, "SELECT id FROM orders WHERE id > 2997 ORDER BY id LIMIT 2 FOR UPDATE SKIP LOCKED").Rows, want)
		}
	})
	t.Run("broadcast", func(t *testing.T) {
		first, second := pair.Begin(t), pair.Begin(t)
		first.QueryOnce(t, joined+"FOR UPDATE")
		requireLocked(t, second, buyer)
		second.Refuses(t, "lock rows of the broadcast table users in this join", joined+"FOR UPDATE SKIP LOCKED")
	})
	t.Run("broadcast in an inner query", func(t *testing.T) {
		tx := pair.Begin(t)
		tx.Refuses(t, "lock rows of the broadcast table users", "SELECT id FROM orders WHERE id = 1 AND user_id IN (SELECT id FROM users FOR UPDATE)")
		tx.Refuses(t, "lock rows of the broadcast table users", "SELECT id FROM orders WHERE id = 1 UNION SELECT id FROM users WHERE id = 3 FOR UPDATE")
		tx.QueryOnce(t, "SELECT id FROM orders WHERE id = 1 AND user_id IN (SELECT id FROM users) FOR UPDATE")
		tx.QueryOnce(t, "SELECT id FROM orders WHERE id = 2 AND user_id IN (SELECT id FROM users FOR UPDATE)") // on the first source
	})
	t.Run("OF", func(t *testing.T) {
		first, second := pair.Begin(t), pair.Begin(t)
		if fixture.Server.MariaDB {
			const syntax = 1064
			require.Error(t, first.Fails(t, syntax, joined+"FOR UPDATE OF o"))
			return
		}
		first.QueryOnce(t, joined+"FOR UPDATE OF o")
		first.QueryOnce(t, "SELECT orders.id FROM orders JOIN users ON users.id = user_id WHERE orders.id IN (7, 8) ORDER BY 1 FOR SHARE OF orders NOWAIT")
		second.QueryOnce(t, buyer)
		requireLocked(t, second, "SELECT id FROM orders WHERE id IN (1, 2) FOR SHARE NOWAIT")
	})
}
