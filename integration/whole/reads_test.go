package whole

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// errTorn is a read's error if it gave what never existed.
var errTorn = errors.New("the read is torn")

// read is a way to look at the bank.
type read struct {
	name string
	run  func(context.Context, *sql.DB) error
}

// adds requires that the last column of a query's rows adds up to want.
func adds(ctx context.Context, q testkit.Querier, want int, query string) error {
	got, err := sum(ctx, q, query)
	if err == nil && got != want {
		return fmt.Errorf("%w: %s gives %d, not %d", errTorn, query, got, want)
	}
	return err
}

func sum(ctx context.Context, q testkit.Querier, query string) (all int, err error) {
	result := testkit.Query(ctx, q, query)
	for _, row := range result.Rows {
		var n int
		if _, err := fmt.Sscan(text(row[len(row)-1]), &n); err != nil {
			return 0, err
		}
		all += n
	}
	return all, result.Err
}

func text(value any) string {
	if raw, ok := value.([]byte); ok {
		return string(raw)
	}
	return fmt.Sprint(value)
}

func statement(name string, want int, query string) read {
	return read{name, func(ctx context.Context, db *sql.DB) error { return adds(ctx, db, want, query) }}
}

func transaction(name string, options sql.TxOptions, work func(context.Context, *sql.Tx) error) read {
	return read{name, func(ctx context.Context, db *sql.DB) error {
		tx, err := db.BeginTx(ctx, &options)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // It has only read.
		return work(ctx, tx)
	}}
}

const (
	sumOfBalances  = "SELECT SUM(balance) FROM accounts"
	pageOfBalances = "SELECT id, balance FROM accounts ORDER BY balance, id LIMIT 100"
	sumOfTokens    = tokens * (tokens - 1) / 2
)

// inParts reads the total by several statements, of which the first has one shard.
func inParts(ctx context.Context, tx *sql.Tx) error {
	first, err := sum(ctx, tx, "SELECT balance FROM accounts WHERE id = 0")
	if err != nil {
		return err
	}
	second, err := sum(ctx, tx, "SELECT balance FROM accounts WHERE id = 1")
	if err != nil {
		return err
	}
	return adds(ctx, tx, total-first-second, "SELECT SUM(balance) FROM accounts WHERE id > 1")
}

// afterOneShard reads the total in one statement, once another has begun a source's snapshot.
func afterOneShard(ctx context.Context, tx *sql.Tx) error {
	if _, err := sum(ctx, tx, "SELECT balance FROM accounts WHERE id = 0"); err != nil {
		return err
	}
	return errors.Join(adds(ctx, tx, total, sumOfBalances), adds(ctx, tx, total, pageOfBalances))
}

var reads = []read{
	statement("aggregate", total, sumOfBalances),
	statement("groups", total, "SELECT id % 7, SUM(balance) FROM accounts GROUP BY 1"),
	statement("page", total, pageOfBalances),
	statement("page of expressions", total, "SELECT CONCAT(balance, '') FROM accounts ORDER BY id LIMIT 100"),
	statement("stream", total, "SELECT balance FROM accounts ORDER BY id"),
	statement("subqueries", total, "SELECT (SELECT balance FROM accounts WHERE id = 1) + (SELECT SUM(balance) FROM accounts WHERE id <> 1)"),
	statement("union", total, "SELECT balance FROM accounts WHERE id < 9 UNION ALL SELECT SUM(balance) FROM accounts WHERE id >= 9"),
	statement("count of moving rows", tokens, "SELECT COUNT(*) FROM tokens"),
	statement("page of moving rows", 9+10+11, "SELECT id FROM tokens ORDER BY id LIMIT 5 OFFSET 9"),
	statement("moving row", 1, "SELECT 1 FROM tokens WHERE id = 3"),
	statement("stream of moving rows", sumOfTokens, "SELECT id FROM tokens"),
	transaction("read-only", sql.TxOptions{ReadOnly: true}, inParts),
	transaction("repeatable read", sql.TxOptions{Isolation: sql.LevelRepeatableRead}, inParts),
	transaction("default level", sql.TxOptions{}, afterOneShard),
	transaction("read committed", sql.TxOptions{Isolation: sql.LevelReadCommitted}, afterOneShard),
}
