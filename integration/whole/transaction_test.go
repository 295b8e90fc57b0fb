package whole

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testlink"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

func begin(t *testing.T, db *sql.DB, options sql.TxOptions) *sql.Tx {
	t.Helper()
	tx, err := db.BeginTx(context.Background(), &options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

const (
	balanceOnA = "SELECT balance FROM accounts WHERE id = 0"
	balanceOnB = "SELECT balance FROM accounts WHERE id = 1"
)

func TestOneViewThroughout(t *testing.T) {
	for name, c := range map[string]struct {
		options sql.TxOptions
		params  string
		writes  bool
	}{
		"read-only":       {options: sql.TxOptions{ReadOnly: true}},
		"repeatable read": {options: sql.TxOptions{Isolation: sql.LevelRepeatableRead}},
		"after a write":   {options: sql.TxOptions{Isolation: sql.LevelRepeatableRead}, writes: true},
		"by the DSN":      {params: isolationVariable(t) + "='REPEATABLE-READ'"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBank(t)
			db := b.open(t, access{params: c.params})
			tx := begin(t, db, c.options)
			if c.writes {
				require.NoError(t, transferIn(t.Context(), tx, 10, 11))
			}
			require.NoError(t, adds(t.Context(), tx, 1, "SELECT 1"))
			require.NoError(t, transfer(t.Context(), db, 0, 1))
			require.NoError(t, adds(t.Context(), tx, 99, balanceOnA), "the view begins with the first read of a table")
			require.NoError(t, transfer(t.Context(), db, 0, 1))
			require.NoError(t, transfer(t.Context(), db, 1, 3))
			require.NoError(t, adds(t.Context(), tx, 101, balanceOnB))
			require.NoError(t, adds(t.Context(), tx, 200, "SELECT SUM(balance) FROM accounts WHERE id < 2"))
			require.NoError(t, adds(t.Context(), tx, total, pageOfBalances))
			require.NoError(t, tx.Commit())
		})
	}
}

func isolationVariable(t *testing.T) string {
	if testserver.Shared(t).MariaDB {
		return "tx_isolation"
	}
	return "transaction_isolation"
}

func TestAViewThatCannotBeTakenEndsTheTransaction(t *testing.T) {
	b := newBank(t)
	db := b.open(t, access{})
	tx := begin(t, db, sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	require.NoError(t, transferIn(t.Context(), tx, 10, 11))
	finish := b.halfway(t)
	require.EqualValues(t, 1213, testkit.ErrorNumber(adds(t.Context(), tx, total, sumOfBalances)))
	require.ErrorAs(t, tx.Commit(), new(*shardmysql.AbortedError))
	finish()
	require.NoError(t, adds(t.Context(), db, 100, "SELECT balance FROM accounts WHERE id = 10"))
}

func TestEachStatementOfATransactionIsWhole(t *testing.T) {
	for _, level := range []sql.IsolationLevel{sql.LevelDefault, sql.LevelReadCommitted} {
		for _, own := range []int{0, 7} {
			b := newBank(t)
			db := b.open(t, access{})
			require.NoError(t, transfer(t.Context(), db, 2, 3))
			tx := begin(t, db, sql.TxOptions{Isolation: level})
			require.NoError(t, adds(t.Context(), tx, 100, balanceOnA))
			if own > 0 {
				_, err := tx.Exec("UPDATE accounts SET balance = balance + ? WHERE id = 10", own)
				require.NoError(t, err)
			}
			require.NoError(t, transfer(t.Context(), db, 0, 1))
			for _, query := range []string{
				pageOfBalances, sumOfBalances, "SELECT balance FROM accounts",
				"SELECT (SELECT balance FROM accounts WHERE id = 1) + (SELECT SUM(balance) FROM accounts WHERE id <> 1)",
			} {
				require.NoError(t, adds(t.Context(), tx, total+own, query), "%v", level)
			}
			if own == 0 {
				require.NoError(t, transfer(t.Context(), db, 0, 1), "it has locked nothing")
			}
			require.NoError(t, tx.Commit())
		}
	}
}

func TestRowsThatComeBehindALockingReadAreSeen(t *testing.T) {
	b, tap := newBank(t), new(testlink.Tap)
	other := b.open(t, access{})
	tx := begin(t, b.open(t, access{tap: tap}), sql.TxOptions{Isolation: sql.LevelReadCommitted})
	require.NoError(t, transferIn(t.Context(), tx, 10, 11))
	inserted := make(chan error, 1)
	tap.Before("FROM `accounts_3`", func(*testlink.Link) {
		inserted <- testkit.Exec(t.Context(), other, "INSERT INTO accounts VALUES (100, 5), (103, -5)").Err
	})
	require.NoError(t, adds(t.Context(), tx, total, "SELECT balance + (SELECT MAX(id) - 11 FROM tokens) FROM accounts ORDER BY id LIMIT 100"))
	require.NoError(t, <-inserted)
	testkit.RequireRefusal(t, "RAND", adds(t.Context(), tx, total, "SELECT balance FROM accounts ORDER BY RAND()"))
}

func TestALockInASubqueryAloneIsRefused(t *testing.T) {
	db := newBank(t).open(t, access{})
	const query = "SELECT SUM(balance) FROM accounts a WHERE EXISTS (SELECT 1 FROM accounts b WHERE b.id = a.id FOR UPDATE)"
	testkit.RequireRefusal(t, "in a subquery alone", adds(t.Context(), db, total, query))
	require.NoError(t, adds(t.Context(), db, total, query+" LOCK IN SHARE MODE"))
	require.NoError(t, adds(t.Context(), db, 100, query+" AND a.id = 1"))
}

func TestAnAlterThatWaitsForATransactionDoesNotStopItsReads(t *testing.T) {
	b := newBank(t)
	db := b.open(t, access{})
	tx := begin(t, db, sql.TxOptions{})
	require.NoError(t, adds(t.Context(), tx, 100, balanceOnA))
	require.NoError(t, transfer(t.Context(), db, 2, 3))
	altered := make(chan error, 1)
	go func() {
		altered <- testkit.Exec(context.Background(), b.direct[0], "ALTER TABLE accounts_0 COMMENT 'altered'").Err
	}()
	await(t, "the ALTER waits", func() bool {
		return adds(t.Context(), b.direct[0], 1, "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND STATE LIKE '%metadata lock'") == nil
	})
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.NoError(t, adds(ctx, tx, total, sumOfBalances))
	require.NoError(t, tx.Commit())
	require.NoError(t, <-altered)
}

// On one source too, a transaction may commit between the statements for two shards.
func TestOneSourceHasOneSnapshot(t *testing.T) {
	for _, level := range []string{"REPEATABLE-READ", "READ-COMMITTED", "SERIALIZABLE"} {
		b, tap := newBank(t, testserver.Shared(t)), new(testlink.Tap)
		db, other := b.open(t, access{tap: tap, params: isolationVariable(t) + "='" + level + "'"}), b.open(t, access{})
		const query = "SELECT (SELECT balance FROM accounts WHERE id = 0) + (SELECT SUM(balance) FROM accounts WHERE id = 1 LIMIT 1) + (SELECT SUM(balance) FROM accounts WHERE id > 1)"
		require.NoError(t, adds(t.Context(), db, total, query))
		moved := make(chan error, 1)
		tap.Before("id > 1", func(*testlink.Link) { moved <- transfer(t.Context(), other, 0, 3) })
		require.NoError(t, adds(t.Context(), db, total, query), level)
		require.NoError(t, <-moved)
	}
}

func TestAPinnedConnectionIsFreeUnderOpenRows(t *testing.T) {
	b := newBank(t)
	conn, err := b.open(t, access{user: b.user(t, "ALL ON {db}.*")}).Conn(t.Context())
	require.NoError(t, err)
	defer conn.Close()
	exec := func(statement string) {
		t.Helper()
		require.NoError(t, testkit.Exec(t.Context(), conn, statement).Err)
	}
	exec("CREATE TABLE seen (id INT)")
	exec("DO GET_LOCK('" + b.databases[0] + "', 0)")
	rows, err := conn.QueryContext(t.Context(), "SELECT CONCAT(id) FROM accounts")
	require.NoError(t, err)
	defer rows.Close()
	for rows.Next() {
		exec("INSERT INTO seen VALUES (1)")
	}
	require.NoError(t, rows.Err())
	require.NoError(t, adds(t.Context(), b.direct[0], accounts, "SELECT COUNT(*) FROM seen"))

	exec("LOCK TABLES seen WRITE")
	require.Error(t, adds(t.Context(), conn, total, "SELECT CONCAT(balance) FROM accounts"))
	require.Equal(t, uint16(1100), testkit.ErrorNumber(adds(t.Context(), conn, 100, balanceOnA)), "the lock still holds")
	exec("UNLOCK TABLES")
	require.NoError(t, adds(t.Context(), conn, total, "SELECT CONCAT(balance) FROM accounts"))
}

func run(t *testing.T, q testkit.Querier, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		require.NoError(t, testkit.Exec(t.Context(), q, statement).Err, statement)
	}
}

// A server drops the snapshot at a rollback to a savepoint that came before its first statement.
func TestARollbackToASavepointTearsNoRead(t *testing.T) {
	b := newBank(t)
	db := b.open(t, access{})
	require.NoError(t, transfer(t.Context(), db, 2, 3))
	const write = "UPDATE accounts SET balance = balance + 1 WHERE id = 10"
	after := func(level sql.IsolationLevel, statements ...string) error {
		tx := begin(t, db, sql.TxOptions{Isolation: level})
		defer tx.Rollback() //nolint:errcheck // Its write is undone.
		run(t, tx, statements...)
		require.NoError(t, transfer(t.Context(), db, 0, 1))
		return adds(t.Context(), tx, total, sumOfBalances)
	}
	require.NoError(t, after(sql.LevelDefault, "SAVEPOINT s", write, sumOfBalances, "ROLLBACK TO s"))
	require.NoError(t, after(sql.LevelRepeatableRead, "SAVEPOINT s", sumOfBalances, write, "ROLLBACK TO s"))
	require.EqualValues(t, 1213, testkit.ErrorNumber(after(sql.LevelRepeatableRead, "SAVEPOINT s", write, sumOfBalances, "ROLLBACK TO s")))
}

func TestATransactionKeepsItsLevel(t *testing.T) {
	b := newBank(t)
	db := b.open(t, access{params: isolationVariable(t) + "='READ-COMMITTED'"})
	require.NoError(t, transfer(t.Context(), db, 2, 3))
	tx := begin(t, db, sql.TxOptions{})
	run(t, tx, balanceOnA, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ", sumOfBalances, balanceOnB)
	require.NoError(t, transfer(t.Context(), db, 0, 1))
	require.NoError(t, adds(t.Context(), tx, total, sumOfBalances))
	require.NoError(t, adds(t.Context(), tx, 101, balanceOnB))
}

func TestAReadOnlySessionHasOneView(t *testing.T) {
	b := newBank(t)
	db := b.open(t, access{})
	conn, err := db.Conn(t.Context())
	require.NoError(t, err)
	defer conn.Close()
	run(t, conn, "SET SESSION TRANSACTION READ ONLY", "BEGIN", balanceOnA)
	require.NoError(t, transfer(t.Context(), db, 0, 1))
	require.NoError(t, adds(t.Context(), conn, 100, balanceOnB))
}

func TestATransactionSurvivesAReadThatIsCancelledWhileItWaits(t *testing.T) {
	b, tap := newBank(t), new(testlink.Tap)
	finish := b.halfway(t)
	tx := begin(t, b.open(t, access{tap: tap}), sql.TxOptions{ReadOnly: true})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	tap.After("DO RELEASE_LOCK", func(*testlink.Link) { cancel() })
	require.ErrorIs(t, adds(ctx, tx, total, sumOfBalances), context.Canceled)
	finish()
	require.NoError(t, inParts(t.Context(), tx))
	require.NoError(t, tx.Commit())
}
