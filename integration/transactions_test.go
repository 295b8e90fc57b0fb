package integration

import (
	"database/sql"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// accountsSpec has one account on each of two sources.
var accountsSpec = testkit.Spec{
	Sources:  2,
	Setup:    "CREATE TABLE accounts (id INT PRIMARY KEY, balance INT NOT NULL); INSERT INTO accounts VALUES (0, 0), (1, 0)",
	Topology: "tables: {accounts: {key: id, rule: mod}}",
	Place:    map[string]string{"accounts": testkit.Mod("id", 2)},
}

func openAccounts(t *testing.T, options string) (*testkit.Fixture, *sql.DB) {
	f := testkit.New(t, accountsSpec)
	return f, f.Open(t, testkit.Access{Options: options}).DB
}

func committedBalances(t *testing.T, f *testkit.Fixture) (balances [2]int) {
	for source := range balances {
		require.NoError(t, f.Source(t, source).QueryRow("SELECT SUM(balance) FROM accounts").Scan(&balances[source]))
	}
	return balances
}

// An implicit commit would keep the first source's half of a transfer.
func TestImplicitCommitCannotTearATransaction(t *testing.T) {
	f, db := openAccounts(t, "")
	_, err := f.Source(t, 0).Exec("CREATE PROCEDURE finish() COMMIT")
	require.NoError(t, err)

	const commits = "since it may commit"
	for statement, cause := range map[string]string{
		"CREATE TABLE notes (id INT)": commits, "/* why */ drop table if exists notes": commits, "/*!40000 DROP TABLE IF EXISTS notes */": commits,
		"ALTER TABLE accounts ADD note INT": commits, "TRUNCATE accounts": commits, "ANALYZE TABLE notes": commits, "LOCK TABLES notes READ": commits,
		"CALL finish()": commits, "SET autocommit = 0": "turn autocommit off", "XA START 'x'": "XA statements",
	} {
		tx, err := db.Begin()
		require.NoError(t, err)
		_, debit := tx.Exec("UPDATE accounts SET balance = balance - 5 WHERE id = 0")
		_, credit := tx.Exec("UPDATE accounts SET balance = balance + 5 WHERE id = 1")
		_, err = tx.Exec(statement)
		require.NoError(t, errors.Join(debit, credit, tx.Rollback()))
		require.Equal(t, [2]int{0, 0}, committedBalances(t, f), statement)
		testkit.RequireRefusal(t, cause, err, statement)
	}
}

func TestTransferAcrossSources(t *testing.T) {
	for options, want := range map[string][2]int{"commit=xa": {-5, 5}, "commit=single": {-5, 0}} {
		f, db := openAccounts(t, options)
		tx, err := db.Begin()
		require.NoError(t, err)
		_, err = tx.Exec("UPDATE accounts SET balance = balance - 5 WHERE id = 0")
		require.NoError(t, err)
		_, err = tx.Exec("UPDATE accounts SET balance = balance + 5 WHERE id = 1")
		if want[1] == 0 {
			testkit.RequireRefusal(t, "under commit=single", err)
		} else {
			require.NoError(t, err)
		}
		require.Equal(t, [2]int{0, 0}, committedBalances(t, f))
		require.NoError(t, tx.Commit())
		require.Equal(t, want, committedBalances(t, f))
	}
}

func TestSessionStateStaysWithItsConnection(t *testing.T) {
	_, db := openAccounts(t, "")
	const query = "SELECT CONCAT(IFNULL(@a, '-'), ' ', FROM_UNIXTIME(0) = '1970-01-01 05:45:00') FROM accounts WHERE id = 1"
	var got string

	db.SetMaxOpenConns(1)
	_, err := db.Exec("SET @a = ?, time_zone = '+05:45'", "mine")
	require.NoError(t, err)
	require.NoError(t, db.QueryRow(query).Scan(&got))
	require.Equal(t, "mine 1", got)

	db.SetMaxOpenConns(2)
	owner, err := db.Conn(t.Context())
	require.NoError(t, err)
	require.NoError(t, db.QueryRow(query).Scan(&got))
	require.Equal(t, "- 0", got)

	var free int
	_, err = owner.ExecContext(t.Context(), "DO GET_LOCK(DATABASE(), 0)")
	require.NoError(t, err)
	require.NoError(t, db.QueryRow("SELECT IS_FREE_LOCK(DATABASE())").Scan(&free))
	require.Zero(t, free)
	require.NoError(t, owner.Close())
	require.NoError(t, db.QueryRow("SELECT IS_FREE_LOCK(DATABASE())").Scan(&free))
	require.Equal(t, 1, free, "an idle connection holds no lock")
}

func TestACallersOwnStateEndsWithItsConn(t *testing.T) {
	_, db := openAccounts(t, "")
	db.SetMaxOpenConns(1)
	const query = "SELECT IFNULL(@a, 0) FROM accounts WHERE id = 1"
	var got int
	owner, err := db.Conn(t.Context())
	require.NoError(t, err)
	_, err = owner.ExecContext(t.Context(), "SET @a = 7")
	require.NoError(t, err)
	require.NoError(t, owner.QueryRowContext(t.Context(), query).Scan(&got))
	require.Equal(t, 7, got)
	require.NoError(t, owner.Close())
	require.NoError(t, db.QueryRow(query).Scan(&got))
	require.Zero(t, got)
}

func TestAProgramThatCommitsCannotTearATransaction(t *testing.T) {
	_, db := openAccounts(t, "")
	_, err := db.Exec("CREATE PROCEDURE commits() COMMIT")
	require.NoError(t, err)
	tx, err := db.Begin()
	require.NoError(t, err)
	for range 2 {
		_, err = tx.Exec("CALL commits()")
		require.NoError(t, err)
	}
	_, err = tx.Exec("DELETE FROM accounts WHERE id IN (1, 2)")
	require.ErrorContains(t, err, "has called a program")
	require.NoError(t, tx.Rollback())
	_, err = db.Exec("DELETE FROM accounts WHERE id IN (1, 2)")
	require.NoError(t, err)
}

// The budget is that of max_connections=50.
func TestNestedQueriesAndTransactionsShareASmallBudget(t *testing.T) {
	f := testkit.New(t, accountsSpec)
	db := f.Open(t, testkit.Access{Options: "maxConns=25&fanoutConns=5&waitTimeout=3m", Params: "innodb_lock_wait_timeout=180"}).DB
	queries := []string{"SELECT id FROM accounts", "SELECT id FROM accounts WHERE id = 1", "SELECT id FROM accounts ORDER BY id LIMIT 1, 1"}
	nested := func(outer, inner string) error {
		rows, err := db.Query(outer)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			err = errors.Join(err, db.QueryRow(inner).Scan(new(int)))
		}
		return errors.Join(err, rows.Err())
	}
	transfer := func(inner string) error {
		tx, err := db.Begin()
		if err != nil {
			return err
		}
		_, debit := tx.Exec("UPDATE accounts SET balance = balance - 1 WHERE id = 0")
		outside := db.QueryRow(inner).Scan(new(int))
		_, credit := tx.Exec("UPDATE accounts SET balance = balance + 1 WHERE id = 1")
		return errors.Join(debit, outside, credit, tx.Commit())
	}

	var group sync.WaitGroup
	for caller := range 500 {
		group.Go(func() {
			if caller%5 == 0 {
				assert.NoError(t, transfer(queries[caller%3]))
			} else {
				assert.NoError(t, nested(queries[caller%3], queries[caller/3%3]))
			}
		})
	}
	group.Wait()
	require.Equal(t, [2]int{-100, 100}, committedBalances(t, f))
}
