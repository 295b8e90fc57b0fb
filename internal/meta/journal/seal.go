package journal

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

const (
	// Kept is how many sealed images a journal keeps, and the most that a reader passes over.
	Kept = 50_000
	// BatchImages bounds a batch. MariaDB would turn a list of 1,000 into a subquery.
	BatchImages = 900
)

// Seal puts committed images of the journal with a name into one batch, and prunes
// old batches. It returns their number, which is zero if another process is at it.
// It waits for no writer, and no writer for it. The connection must be in autocommit mode.
func Seal(ctx context.Context, conn *backend.Conn, name string) (sealed int, err error) {
	if err = conn.Do(ctx, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"); err == nil {
		err = conn.Do(ctx, "START TRANSACTION")
	}
	if err == nil {
		sealed, err = sealBatch(ctx, conn, sqltext.Quote(name))
	}
	if err == nil {
		err = conn.Do(ctx, "COMMIT AND NO CHAIN NO RELEASE")
	}
	if err != nil {
		conn.Discard() // which rolls back
		return 0, err
	}
	return sealed, nil
}

func sealBatch(ctx context.Context, conn *backend.Conn, table string) (int, error) {
	numbers := func(column, rest string, args ...any) ([][]string, error) {
		return conn.QueryText(ctx, "SELECT CAST("+column+" AS BINARY) FROM "+table+" WHERE "+Batch+fmt.Sprintf(rest, args...))
	}
	if lock, err := numbers(Seq, " = %d AND %s = 0 LIMIT 1 FOR UPDATE SKIP LOCKED", lockBatch, Seq); len(lock) == 0 {
		return 0, err
	}
	latest, err := numbers("MAX("+Batch+")", " < %d LIMIT 1", int64(Unsealed))
	if err != nil {
		return 0, err
	}
	last, err := strconv.ParseInt(latest[0][0], 10, 64)
	if err != nil {
		return 0, err
	}
	// A read without locks sees only what is committed, and an UPDATE by whole keys touches nothing else.
	images, err := numbers(Seq, " = %d LIMIT %d", int64(Unsealed), BatchImages)
	if len(images) == 0 {
		return 0, err
	}
	keys := make([]string, len(images))
	for i, image := range images {
		keys[i] = image[0]
	}
	total := Marker(last).Images() + uint64(len(images))
	marker := total<<randomBits | rand.Uint64N(1<<randomBits) | 1
	statements := []string{
		fmt.Sprintf("UPDATE %s FORCE INDEX (PRIMARY) SET %s = %d WHERE %[2]s = %[4]d AND %s IN (%s)", table, Batch, marker-1, int64(Unsealed), Seq, strings.Join(keys, ",")),
		// IGNORE gives the other columns their types' defaults.
		fmt.Sprintf("INSERT IGNORE INTO %s (%s, %s, %s) VALUES (%d, 0, 0)", table, Batch, Seq, Sign, marker),
	}
	if total > Kept {
		statements = append(statements, fmt.Sprintf("DELETE FROM %s WHERE %s > %d AND %[2]s < %[4]d", table, Batch, lockBatch, (total-Kept)<<randomBits))
	}
	for _, statement := range statements {
		if err := conn.Do(ctx, statement); err != nil {
			return 0, err
		}
	}
	return len(images), nil
}
