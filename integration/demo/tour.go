package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

const (
	pageSize     = 100
	incidentPage = 100
	leastRows    = 2 * incidentPage * pageSize

	columns = "SELECT id, created_at, amount, status FROM orders"
	byID    = columns + " ORDER BY id LIMIT ? OFFSET ?"
	inRange = " WHERE created_at >= ? AND created_at < ?"
	byTime  = columns + inRange + " ORDER BY created_at DESC, id DESC LIMIT ? OFFSET ?"
)

// tour is the demo's story, told to out.
type tour struct {
	out     io.Writer
	rows    int
	fixture *testkit.Fixture
	// db is the shards with default options, and recent with paging=recent.
	// oracle is one unsharded copy.
	db, recent, oracle *sql.DB
}

func run(ctx context.Context, server *testserver.Server, rows int, out io.Writer) (err error) {
	fmt.Fprintf(out, "Loading %s orders into 8 shards on server %s, and into one table to check every page against\n",
		testkit.Thousands(rows), server.Version)
	fixture, err := testkit.BuildOrders(ctx, server, testkit.OrdersSpec{Rows: rows, Progress: testkit.ProgressBar(out, "")})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fixture.Close()) }()
	t := &tour{out: out, rows: rows, fixture: fixture}
	if t.db, err = fixture.Connect(testkit.Access{}); err != nil {
		return err
	}
	defer t.db.Close()
	// The slow plain pages in between must not age its bookmarks.
	if t.recent, err = fixture.Connect(testkit.Access{Options: "paging=recent&staleness=1m"}); err != nil {
		return err
	}
	defer t.recent.Close()
	if t.oracle, err = sql.Open("mysql", fixture.OracleDSN(testkit.Access{})); err != nil {
		return err
	}
	defer t.oracle.Close()

	t.heading("The topology: shards.yaml, after its sources a to h")
	fmt.Fprintf(out, "%s\ndb, err := sql.Open(\"shardmysql\", \"file:shards.yaml\")\n", fixture.Topology())
	for _, chapter := range []func(context.Context) error{t.walk, t.incident, t.anyPage, t.busyTable} {
		if err := chapter(ctx); err != nil {
			return err
		}
	}
	fmt.Fprintln(out, "\nEvery page and total above was, row for row, that of the unsharded table.")
	return nil
}

func (t *tour) heading(title string) { fmt.Fprintf(t.out, "\n== %s\n\n", title) }

func pageByID(label string, page int) request {
	return request{label, byID, []any{pageSize, (page - 1) * pageSize}}
}

func (t *tour) walk(ctx context.Context) error {
	t.heading("Paging with ordinary SQL")
	fmt.Fprintf(t.out, "%s\n\n", byID)
	if err := t.showRows(ctx, pageByID("page 1", 1)); err != nil {
		return err
	}
	if err := t.recent.QueryRowContext(ctx, "SELECT id FROM orders LIMIT 1").Scan(new(int)); err != nil { // connects, as db has
		return err
	}
	if err := t.compare(ctx, pageByID("page 1", 1), pageByID("page 2", 2), pageByID("page 3", 3)); err != nil {
		return err
	}
	fmt.Fprintln(t.out, "\nFor page 4 the shards get a key bound and a constant limit. By default each also counts its rows before the bound,\n"+
		"so the page is exact whoever has written. With paging=recent it does not, and trusts the last count for a while.")
	return t.explain(ctx, pageByID("page 4", 4))
}

func (t *tour) incident(ctx context.Context) error {
	t.heading(fmt.Sprintf("The incident: three months of orders, and a click on page %d", incidentPage))
	from := testkit.OrderTime(t.rows / 4).Truncate(24 * time.Hour)
	page := func(page int) request {
		args := []any{from.Format(time.DateOnly), from.AddDate(0, 3, 0).Format(time.DateOnly), pageSize, (page - 1) * pageSize}
		return request{fmt.Sprint("page ", page), byTime, args}
	}
	click := page(incidentPage)
	fmt.Fprintf(t.out, "%s  %v\n\nBefore, with paging=plain, every shard sends all rows up to the page's end:\n", click.query, click.args)
	if err := t.explain(plainly(ctx), click); err != nil {
		return err
	}
	fmt.Fprintln(t.out, "\nAfter, the driver locates the page, and fetches only that:")
	if err := t.explain(ctx, click); err != nil {
		return err
	}
	fmt.Fprintln(t.out)
	return t.compare(ctx, click, page(incidentPage+1), page(incidentPage-1))
}

func (t *tour) anyPage(ctx context.Context) error {
	t.heading("Any page of all the orders, by id")
	middle := t.rows * 6 / 10 / pageSize
	err := t.compare(ctx,
		pageByID("jump to page "+testkit.Thousands(middle), middle),
		pageByID("the next page", middle+1),
		pageByID("the page before", middle-1))
	if err != nil {
		return err
	}
	var total int
	for _, db := range []*sql.DB{t.db, t.recent} {
		if err := db.QueryRowContext(ctx, countAll).Scan(&total); err != nil {
			return err
		}
	}
	fmt.Fprintf(t.out, "\nSELECT COUNT(*) FROM orders gives %s, and tells the driver where the end is:\n\n", testkit.Thousands(total))
	return t.compare(ctx, pageByID("the last page", (total+pageSize-1)/pageSize))
}
