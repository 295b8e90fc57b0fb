package testkit

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// WritesPerSecond is the pace of an [OrdersWriter].
const WritesPerSecond = 100

// OrdersTables says where a fixture's orders are. It can go to another process as JSON.
type OrdersTables struct {
	// DSN is root's, so that the server does not count the writes for the fixture's users.
	DSN    string
	Oracle string
	Shards []string
	Rows   int
	// Bounds are those of the range rule, and nil for mod.
	Bounds []int
}

// Tables returns the tables of a fixture that was built from o.
func (o OrdersSpec) Tables(f *Fixture) OrdersTables {
	o = o.withDefaults()
	tables := OrdersTables{DSN: f.Server.DSN(""), Oracle: quote(f.Oracle, "orders"), Shards: f.Shards("orders"), Rows: o.Rows}
	if o.Skewed {
		tables.Bounds = o.bounds()
	}
	return tables
}

func (t OrdersTables) shardOf(id int) string {
	if t.Bounds == nil {
		return t.Shards[id%len(t.Shards)]
	}
	shard, _ := slices.BinarySearch(t.Bounds, id+1)
	return t.Shards[shard]
}

// OrdersWriter writes to the shards and to the oracle alike, through go-sql-driver.
// Of ten writes, seven add an order, two change the status of any order, and one deletes any.
type OrdersWriter struct {
	tables OrdersTables
	db     *sql.DB
	random *rand.Rand

	writes, lastID int
	// changed holds the ids of loaded rows that were updated or deleted.
	changed []int

	// stop is nil during a pause.
	stop    chan struct{}
	stopped chan error
}

// NewOrdersWriter returns a writer that is paused. The caller closes it.
func NewOrdersWriter(tables OrdersTables) (*OrdersWriter, error) {
	db, err := sql.Open("mysql", tables.DSN)
	if err != nil {
		return nil, err
	}
	return &OrdersWriter{tables: tables, db: db, random: rand.New(rand.NewPCG(1, 1)), lastID: tables.Rows, stopped: make(chan error)}, nil
}

// Resume writes at once, and goes on in the background. It makes up for any delay.
func (w *OrdersWriter) Resume() {
	if w.stop != nil {
		return
	}
	stop := make(chan struct{})
	w.stop = stop
	go func() {
		for due := time.Now(); ; {
			if err := w.write(); err != nil {
				w.stopped <- err
				return
			}
			due = due.Add(time.Second / WritesPerSecond)
			select {
			case <-stop:
				w.stopped <- nil
				return
			case <-time.After(time.Until(due)):
			}
		}
	}()
}

// Pause waits until both copies hold the same rows, and returns the number of all writes so far.
func (w *OrdersWriter) Pause() (writes int, err error) {
	if w.stop != nil {
		close(w.stop)
		w.stop, err = nil, <-w.stopped
	}
	return w.writes, err
}

func (w *OrdersWriter) write() error {
	id := 1 + w.random.IntN(w.lastID)
	var statement func(table string) string
	switch w.writes++; w.writes % 10 {
	case 2, 7:
		statement = func(table string) string {
			return fmt.Sprintf("UPDATE %s SET status = (status + 0) %% 4 + 1 WHERE id = %d", table, id)
		}
	case 4:
		statement = func(table string) string { return fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, id) }
	default:
		w.lastID++
		id = w.lastID
		statement = func(table string) string { return "INSERT INTO " + table + selectLoaded(id) }
	}
	if id <= w.tables.Rows {
		w.changed = append(w.changed, id)
	}
	oracle := make(chan error)
	go func() { oracle <- w.exec(statement(w.tables.Oracle)) }()
	return errors.Join(w.exec(statement(w.tables.shardOf(id))), <-oracle)
}

// selectLoaded returns a query for orders as the loader makes them.
func selectLoaded(ids ...int) string {
	return " SELECT " + ordersValues + " FROM (SELECT " + strings.ReplaceAll(joinInts(ids), ",", " AS id UNION SELECT") + " AS id) ids"
}

// exec cannot be canceled, since that would leave the copies different.
func (w *OrdersWriter) exec(statement string) error {
	_, err := w.db.ExecContext(context.Background(), statement)
	return err
}

// Close undoes all the writes.
func (w *OrdersWriter) Close() error {
	_, err := w.Pause()
	changed := map[string][]int{w.tables.Oracle: w.changed}
	for _, id := range w.changed {
		shard := w.tables.shardOf(id)
		changed[shard] = append(changed[shard], id)
	}
	for _, table := range append([]string{w.tables.Oracle}, w.tables.Shards...) {
		err = errors.Join(err, w.exec(fmt.Sprintf("DELETE FROM %s WHERE id > %d", table, w.tables.Rows)))
		for ids := range slices.Chunk(changed[table], 100) {
			err = errors.Join(err, w.exec("REPLACE INTO "+table+selectLoaded(ids...)))
		}
	}
	return errors.Join(err, w.db.Close())
}
