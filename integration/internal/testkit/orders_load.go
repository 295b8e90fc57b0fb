package testkit

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
)

const ordersColumns = `(
  id BIGINT NOT NULL PRIMARY KEY,
  user_id BIGINT NOT NULL,
  created_at DATETIME NOT NULL,
  deleted_at DATETIME NULL,
  amount DECIMAL(12,2) NOT NULL,
  status ENUM('new','paid','shipped','cancelled') NOT NULL,
  note VARCHAR(64) NOT NULL
)`

const ordersIndexes = "ADD KEY (created_at), ADD KEY (deleted_at)"

// ordersValues computes a row from its id.
const ordersValues = `id,
  1 + CRC32(CONCAT('u', id)) % 50000,
  TIMESTAMP '2024-01-01 00:00:00' + INTERVAL (id + CRC32(CONCAT('c', id)) % 20) DIV 2 MINUTE,
  IF(CRC32(CONCAT('d', id)) % 20 = 0, TIMESTAMP '2024-02-01 00:00:00' + INTERVAL id DIV 2 MINUTE, NULL),
  CRC32(CONCAT('a', id)) % 100000 / 100,
  1 + CRC32(CONCAT('s', id)) % 4,
  CONCAT('order ', id, ' by way of ', CRC32(id))`

const (
	loadChunk   = 50_000 // rows a statement
	loadWorkers = 4
)

// ordersLoader makes the rows on the server, so that none crosses the network.
type ordersLoader struct {
	*Fixture
	orders OrdersSpec

	mu          sync.Mutex
	done, total int
}

// progression is the ids first, first+step ... of one physical table.
type progression struct{ first, step, count int }

func (l *ordersLoader) load(ctx context.Context) error {
	// Processes that keep their tables take turns, and the later one finds them.
	lock, err := l.Server.Root.Conn(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	var locked bool
	if err := lock.QueryRowContext(ctx, "SELECT GET_LOCK(?, 3600)", l.Oracle).Scan(&locked); err != nil {
		return err
	}
	if !locked {
		return errors.New("another process has been loading " + l.Oracle + " for an hour")
	}
	err = l.loadMissing(ctx)
	_, unlockErr := lock.ExecContext(context.WithoutCancel(ctx), "DO RELEASE_LOCK(?)", l.Oracle)
	return errors.Join(err, unlockErr)
}

func (l *ordersLoader) loadMissing(ctx context.Context) error {
	for _, database := range append([]string{l.Oracle}, l.Sources...) {
		if err := l.exec(ctx, "CREATE DATABASE IF NOT EXISTS "+quote(database)+" CHARACTER SET utf8mb4"); err != nil {
			return err
		}
	}
	names := append([]string{quote(l.Oracle, "orders")}, l.Shards("orders")...)
	ids := append([]progression{{1, 1, l.orders.Rows}}, l.orders.progressions()...)
	var missing []int
	for i, name := range names {
		// The indexes come last, so a table that has them is complete.
		if l.exec(ctx, "SELECT 1 FROM "+name+" USE INDEX (created_at) LIMIT 0") != nil {
			missing = append(missing, i)
			l.total += 2 * ids[i].count
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if err := l.createNumbers(ctx); err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(loadWorkers)
	for _, i := range missing {
		group.Go(func() error { return l.loadTable(groupCtx, names[i], ids[i]) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return l.exec(ctx, "DROP TABLE "+l.numbers())
}

func (l *ordersLoader) numbers() string { return quote(l.Oracle, "numbers") }

// createNumbers makes a table of the numbers below the size of a chunk.
func (l *ordersLoader) createNumbers(ctx context.Context) error {
	return l.exec(ctx,
		"CREATE TABLE IF NOT EXISTS "+l.numbers()+" (n INT PRIMARY KEY)",
		fmt.Sprintf(`INSERT IGNORE INTO %s
			WITH RECURSIVE d (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM d WHERE n < 249)
			SELECT 250 * a.n + b.n AS n FROM d a, d b WHERE 250 * a.n + b.n < %d ORDER BY 1`,
			l.numbers(), min(loadChunk, l.orders.Rows)))
}

func (l *ordersLoader) loadTable(ctx context.Context, name string, ids progression) error {
	if err := l.exec(ctx, "DROP TABLE IF EXISTS "+name, "CREATE TABLE "+name+" "+ordersColumns); err != nil {
		return err
	}
	for start := 0; start < ids.count; start += loadChunk {
		count := min(loadChunk, ids.count-start)
		err := l.exec(ctx, fmt.Sprintf("INSERT INTO %s SELECT %s FROM (SELECT %d + %d * n AS id FROM %s WHERE n < %d) ids",
			name, ordersValues, ids.first+ids.step*start, ids.step, l.numbers(), count))
		if err != nil {
			return err
		}
		l.advance(count)
	}
	err := l.exec(ctx, "ALTER TABLE "+name+" "+ordersIndexes, "ANALYZE TABLE "+name)
	l.advance(ids.count)
	return err
}

func (l *ordersLoader) advance(rows int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.done += rows
	if l.orders.Progress != nil {
		l.orders.Progress(l.done, l.total)
	}
}

// progressions returns the ids of each shard.
func (o OrdersSpec) progressions() []progression {
	ids := make([]progression, o.Shards)
	if !o.Skewed {
		for first := 1; first <= o.Shards; first++ {
			ids[first%o.Shards] = progression{first, o.Shards, (o.Rows-first)/o.Shards + 1}
		}
		return ids
	}
	first := 1
	for shard, bound := range append(o.bounds(), o.Rows+1) {
		ids[shard] = progression{first, 1, max(0, min(bound, o.Rows+1)-first)}
		first = bound
	}
	return ids
}
