package integration

import (
	"database/sql"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// BenchmarkHotMoves has 8 writers give 20 rows new owners, on one server and then on
// 4 shards of 2 sources. Three in four of those changes move the row.
func BenchmarkHotMoves(b *testing.B) {
	const writers, changes = 8, 400
	const move = "UPDATE tickets SET owner = ?, n = n + 1 WHERE id = ?"
	ctx := b.Context()
	for _, load := range []struct {
		name   string
		change func(db *sql.DB, id, owner int) error
	}{
		{"update", func(db *sql.DB, id, owner int) error { return testkit.Exec(ctx, db, move, owner, id).Err }},
		{"upsert", func(db *sql.DB, id, owner int) error {
			return testkit.Exec(ctx, db, "INSERT INTO tickets (id, owner) VALUES (?, ?) ON DUPLICATE KEY UPDATE owner = VALUES(owner), n = n + 1", id, owner).Err
		}},
		{"transaction", func(db *sql.DB, id, owner int) error {
			return inTransaction(ctx, db, func(tx *sql.Tx) error {
				if err := testkit.Query(ctx, tx, "SELECT n FROM tickets WHERE id = ? FOR UPDATE", id).Err; err != nil {
					return err
				}
				return testkit.Exec(ctx, tx, move, owner, id).Err
			})
		}},
		{"two rows", func(db *sql.DB, id, owner int) error {
			other := 1 + owner%hotRows
			return inTransaction(ctx, db, func(tx *sql.Tx) error {
				if err := testkit.Exec(ctx, tx, move, owner/hotRows, min(id, other)).Err; err != nil {
					return err
				}
				return testkit.Exec(ctx, tx, move, owner/hotRows+id, max(id, other)).Err
			})
		}},
	} {
		b.Run(load.name, func(b *testing.B) {
			pair := testkit.New(b, ticketSpec("KEY (owner)")).Open(b, testkit.Access{})
			pair.Oracle.SetMaxIdleConns(writers)
			pair.DB.SetMaxIdleConns(writers)
			var mu sync.Mutex
			var failures int
			var longest, one, sharded time.Duration
			run := func(db *sql.DB, seed uint64) time.Duration {
				began := time.Now()
				var left atomic.Int64
				left.Store(changes)
				var group sync.WaitGroup
				for writer := range uint64(writers) {
					group.Go(func() {
						for random := rand.New(rand.NewPCG(seed, writer)); left.Add(-1) >= 0; {
							began := time.Now()
							err := load.change(db, 1+random.IntN(hotRows), random.IntN(1000))
							mu.Lock()
							if longest = max(longest, time.Since(began)); err != nil {
								failures++
								assert.EqualValues(b, 1213, testkit.ErrorNumber(err), err)
							}
							mu.Unlock()
						}
					})
				}
				group.Wait()
				return time.Since(began)
			}
			for seed := uint64(0); b.Loop(); seed++ {
				one += run(pair.Oracle, seed)
				sharded += run(pair.DB, seed)
			}
			b.ReportMetric(float64(sharded)/float64(one), "times-one-server")
			b.ReportMetric(float64(b.N*changes)/sharded.Seconds(), "changes/s")
			b.ReportMetric(float64(longest.Milliseconds()), "longest-ms")
			b.ReportMetric(float64(failures), "deadlocks")
		})
	}
}
