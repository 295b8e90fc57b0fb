package whole

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testlink"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

func TestAReadWaitsForAnUnfinishedCommit(t *testing.T) {
	for _, commitsBefore := range []int{0, 1} { // The first also makes the table.
		b, tap := newBank(t), new(testlink.Tap)
		db := b.open(t, access{user: b.reader, tap: tap})
		require.NoError(t, adds(t.Context(), db, total, pageOfBalances))
		for range commitsBefore {
			require.NoError(t, transfer(t.Context(), b.open(t, access{}), 2, 3))
		}
		finish := b.halfway(t)
		require.ErrorIs(t, adds(t.Context(), b.open(t, access{options: "snapshot=shard"}), total, sumOfBalances), errTorn)
		require.NoError(t, adds(t.Context(), db, 99, "SELECT balance FROM accounts WHERE id = 0"), "one source does not wait")

		// Past its first look for a lost commit, which this is not.
		var stalled *shardmysql.SnapshotError
		require.ErrorAs(t, adds(t.Context(), b.open(t, access{options: "waitTimeout=1s"}), total, pageOfBalances), &stalled)
		require.Equal(t, shardmysql.SnapshotError{Source: "a", Peer: "b"}, *stalled)

		done := make(chan error, len(reads))
		for _, r := range reads {
			go func() { done <- r.run(t.Context(), db) }()
		}
		await(t, "a reader closes the gate", func() bool { return sent(tap, "shardmysql.gate") })
		finish()
		for range reads {
			require.NoError(t, <-done)
		}
	}
}

func sent(tap *testlink.Tap, text string) bool {
	return slices.ContainsFunc(tap.Ran(), func(statement string) bool { return strings.Contains(statement, text) })
}

func TestOneSourcePaysNothing(t *testing.T) {
	b, tap := newBank(t), new(testlink.Tap)
	db := b.open(t, access{tap: tap})
	const page = "SELECT balance FROM accounts WHERE id IN (0, 2, 4, 6) ORDER BY id LIMIT 10"
	require.NoError(t, transfer(t.Context(), db, 1, 8))
	require.NoError(t, adds(t.Context(), db, 400, page))
	tap.Ran()

	require.NoError(t, transfer(t.Context(), db, 0, 2))
	require.NoError(t, adds(t.Context(), db, 400, "SELECT SUM(balance) FROM accounts WHERE id IN (0, 2, 4, 6)"))
	assert.False(t, sent(tap, "shardmysql_commits"))

	require.NoError(t, adds(t.Context(), db, 400, page))
	assert.Len(t, onAccounts(tap), 1, "both shards in one statement")
	require.NoError(t, adds(t.Context(), db, total, pageOfBalances))
	tap.Ran()
	require.NoError(t, adds(t.Context(), db, total, pageOfBalances))
	for _, statement := range onAccounts(tap) {
		assert.Contains(t, statement, "shardmysql_commits", "each source's statement carries its checksums")
	}
}

func onAccounts(tap *testlink.Tap) []string {
	return slices.DeleteFunc(tap.Ran(), func(statement string) bool { return !strings.Contains(statement, "FROM `accounts_") })
}

// The first release commits by XA, and knows no checksums.
func TestCommitsWithoutChecksumsFailNoRead(t *testing.T) {
	b := newBank(t)
	db := b.open(t, access{})
	require.NoError(t, transfer(t.Context(), db, 0, 1))
	branch, err := b.direct[1].Conn(t.Context())
	require.NoError(t, err)
	defer branch.Close()
	xid := "'" + b.databases[1] + "'"
	for _, statement := range []string{"XA START " + xid, "UPDATE accounts_1 SET balance = balance + 5 WHERE id = 1", "XA END " + xid, "XA PREPARE " + xid} {
		_, err := branch.ExecContext(t.Context(), statement)
		require.NoError(t, err)
	}
	b.exec(t, 0, "UPDATE accounts_0 SET balance = balance - 5 WHERE id = 0")
	assert.NoError(t, transfer(t.Context(), db, 2, 3))
	assert.NoError(t, adds(t.Context(), db, total-5, sumOfBalances))
	_, err = branch.ExecContext(t.Context(), "XA COMMIT "+xid)
	require.NoError(t, err)
	for _, r := range reads {
		require.NoError(t, r.run(t.Context(), db), r.name)
	}
}

func TestAReaderThatCannotSeeTheChecksumsIsToldTheGrant(t *testing.T) {
	b := newBank(t)
	user := b.user(t, "SELECT ON {db}.accounts_{0}", "SELECT ON {db}.accounts_{1}")
	db := b.open(t, access{user: user})
	require.NoError(t, adds(t.Context(), db, 200, "SELECT SUM(balance) FROM accounts WHERE id IN (0, 2)"))
	require.NoError(t, adds(t.Context(), b.open(t, access{user: user, options: "snapshot=shard"}), total, sumOfBalances))
	for range b.direct {
		var denied *shardmysql.GrantError
		require.ErrorAs(t, adds(t.Context(), db, total, pageOfBalances), &denied)
		require.ErrorContains(t, denied, "snapshot=shard")
		b.exec(t, int(denied.Source[0]-'a'), denied.Grant)
	}
	require.NoError(t, adds(t.Context(), db, total, pageOfBalances))
}

// The table is then newer than the snapshots of the transaction that makes it.
func TestTheFirstCommitFollowsARead(t *testing.T) {
	b := newBank(t)
	db := b.open(t, access{})
	earlier := begin(t, db, sql.TxOptions{})
	require.NoError(t, adds(t.Context(), earlier, 100, "SELECT balance FROM accounts WHERE id = 4"))
	tx := begin(t, db, sql.TxOptions{})
	require.NoError(t, adds(t.Context(), tx, total, sumOfBalances))
	require.NoError(t, transferIn(t.Context(), tx, 0, 1))
	require.NoError(t, tx.Commit())
	require.NoError(t, adds(t.Context(), earlier, total, sumOfBalances))
	require.NoError(t, adds(t.Context(), db, total, sumOfBalances))
}

func TestCommitsDoNotWaitForEachOthersChecksums(t *testing.T) {
	b := newBank(t)
	finish := b.halfway(t)
	db := b.open(t, access{})
	done := make(chan error)
	for n := 1; n < 25; n++ {
		go func() { done <- transfer(context.Background(), db, 2*n, 2*n+1) }()
	}
	for n := 1; n < 25; n++ {
		require.NoError(t, <-done)
	}
	finish()
	require.NoError(t, adds(t.Context(), db, total, sumOfBalances))
}

func TestARestoredSourceIsReportedAndRepaired(t *testing.T) {
	for _, restored := range []int{0, 1} {
		b := newBank(t)
		db, reader := b.open(t, access{}), b.open(t, access{user: b.reader})
		tables := []string{"shardmysql_commits", fmt.Sprint("accounts_", restored)}
		require.NoError(t, transfer(t.Context(), db, 0, 1))
		for _, table := range tables {
			b.exec(t, restored, "CREATE TABLE old_"+table+" AS SELECT * FROM "+table)
		}
		require.NoError(t, transfer(t.Context(), db, 0, 1))
		for _, table := range tables {
			b.exec(t, restored, "DELETE FROM "+table, "INSERT INTO "+table+" SELECT * FROM old_"+table)
		}
		require.NoError(t, transfer(t.Context(), db, 2, 3))

		left := total + 1 - 2*restored
		for _, db := range []*sql.DB{reader, db} { // Only the second can repair.
			var lost *shardmysql.SnapshotError
			require.ErrorAs(t, adds(t.Context(), db, left, pageOfBalances), &lost)
			require.Equal(t, shardmysql.SnapshotError{Source: "a", Peer: "b", Lost: true}, *lost)
			require.NoError(t, adds(t.Context(), db, left, pageOfBalances))
		}
		require.NoError(t, transfer(t.Context(), db, 2, 3))
		for _, db := range []*sql.DB{reader, db, b.open(t, access{user: b.reader})} {
			require.NoError(t, adds(t.Context(), db, left, sumOfBalances))
		}
		b.halfway(t)
		require.ErrorAs(t, adds(t.Context(), b.open(t, access{options: "waitTimeout=300ms"}), left, sumOfBalances), new(*shardmysql.SnapshotError), "reads are still checked")
	}
}

func TestRenamingSourcesThatShareADatabaseLosesNoCommit(t *testing.T) {
	server := testserver.Shared(t)
	b := newBank(t, server, server, server)
	for _, table := range []string{"accounts_1", "accounts_4", "tokens_1", "tokens_4"} {
		b.exec(t, 1, fmt.Sprintf("RENAME TABLE %s TO %s.%[1]s", table, b.databases[0]))
	}
	b.databases[1] = b.databases[0]
	all := access{user: b.user(t, "ALL ON {db}.*", "XA_RECOVER_ADMIN ON *.*")}
	db := b.open(t, all)
	require.NoError(t, transfer(t.Context(), db, 0, 1, 2))
	require.NoError(t, adds(t.Context(), db, total, sumOfBalances))

	dsn := b.dsn(t, all)
	path := strings.TrimPrefix(dsn, "file:")
	topology, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, regexp.MustCompile(`\b[ab](, dsn|\.accounts|\.tokens)`).ReplaceAll(topology, []byte("new_$0")), 0o600))
	renamed, err := sql.Open("shardmysql", dsn)
	require.NoError(t, err)
	defer renamed.Close()
	for range 2 {
		require.NoError(t, adds(t.Context(), renamed, total, sumOfBalances))
		require.NoError(t, transfer(t.Context(), renamed, 0, 1, 2))
	}
}
