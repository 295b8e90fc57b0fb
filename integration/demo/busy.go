package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

const (
	countAll    = "SELECT COUNT(*) FROM orders"
	newestFirst = columns + " ORDER BY created_at DESC, id DESC LIMIT ? OFFSET ?"
	// thinkTime is how long the table is written between two clicks.
	thinkTime = 300 * time.Millisecond
	// earlierPages also let the server open its tables. Each that it opens has the driver inspect the journals again.
	earlierPages = 12
)

// click is a pager's total and page, and what they cost.
type click struct {
	total     int
	page      testkit.Result
	elapsed   time.Duration
	rowsRead  int64
	journaled bool
}

func (t *tour) busyTable(ctx context.Context) (err error) {
	t.heading("A pager on a busy table, with one more line of topology: " + testkit.OrdersJournal)
	spec := testkit.OrdersSpec{Rows: t.rows}
	access := testkit.Access{Topology: spec.JournaledTopology()}
	if err := t.fixture.InstallJournals(ctx, access); err != nil {
		return err
	}
	time.Sleep(time.Second) // a new journal can be used from the next second on
	journaled, err := t.fixture.Connect(access)
	if err != nil {
		return err
	}
	defer journaled.Close()
	writer, err := testkit.NewOrdersWriter(spec.Tables(t.fixture))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, writer.Close()) }()

	fmt.Fprintf(t.out, "%s\n%s\n\nAnother client inserts, updates and deletes %d times a second, past the driver. It waits during each click,\n"+
		"so that the answers can be compared. The pager has read the %d pages before. With a journal, only the first was counted.\n\n",
		countAll, newestFirst, testkit.WritesPerSecond, earlierPages)
	first := t.rows * 9 / 10 / pageSize
	writer.Resume()
	for page := first - earlierPages; page < first; page++ {
		if _, err := t.click(ctx, journaled, t.fixture.User, page); err != nil {
			return err
		}
	}
	if _, err := t.click(ctx, t.db, t.fixture.User, first-1); err != nil {
		return err
	}
	const format = "%-11s %10s | %10s %9s | %10s %9s | %10s %9s  %s\n"
	fmt.Fprintf(t.out, "%-22s | %-20s | %-20s | %s\n", "", "one MySQL", "shardmysql", "shardmysql with the journal")
	fmt.Fprintf(t.out, format, "", "total", "rows read", "time", "rows read", "time", "rows read", "time", "from")
	for page := first; page < first+3; page++ {
		writer.Resume()
		time.Sleep(thinkTime)
		if _, err := writer.Pause(); err != nil {
			return err
		}
		one, oneErr := t.click(ctx, t.oracle, t.fixture.OracleUser, page)
		without, withoutErr := t.click(ctx, t.db, t.fixture.User, page)
		with, withErr := t.click(ctx, journaled, t.fixture.User, page)
		if err := errors.Join(oneErr, withoutErr, withErr); err != nil {
			return err
		}
		cells := []any{"page " + testkit.Thousands(page), testkit.Thousands(one.total)}
		for _, c := range []click{one, without, with} {
			if diff := testkit.Diff(c.page, one.page); diff != "" || c.total != one.total {
				return fmt.Errorf("page %d of %d orders differs from the unsharded table's, of %d: %s", page, c.total, one.total, diff)
			}
			cells = append(cells, testkit.Thousands(c.rowsRead), milliseconds(c.elapsed))
		}
		from := "a count"
		if with.journaled {
			from = "the journal"
		}
		fmt.Fprintf(t.out, format, append(cells, from)...)
	}
	return nil
}

// click reads the total and a page through a pool, whose work the server counts for user.
func (t *tour) click(ctx context.Context, db *sql.DB, user string, page int) (c click, err error) {
	before, err := t.fixture.Server.Counters(ctx, user)
	if err != nil {
		return c, err
	}
	metered, cost := shardmysql.WithCost(ctx)
	start := time.Now()
	totalErr := db.QueryRowContext(metered, countAll).Scan(&c.total)
	c.page = testkit.Query(metered, db, newestFirst, pageSize, (page-1)*pageSize)
	c.elapsed, c.journaled = time.Since(start), cost.Journaled
	after, err := t.fixture.Server.Counters(ctx, user)
	c.rowsRead = after.Sub(before).RowsRead
	return c, errors.Join(totalErr, c.page.Err, err)
}
