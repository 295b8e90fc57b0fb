package main

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/internal/testkit"
)

// request is a page that the application asks for.
type request struct {
	label, query string
	args         []any
}

func plainly(ctx context.Context) context.Context {
	return shardmysql.WithPaging(ctx, shardmysql.PagingPlain)
}

// price is what a page cost.
type price struct {
	shardmysql.Cost
	elapsed time.Duration
}

// read runs a request on the shards, and fails unless it gives the oracle's result.
func (t *tour) read(ctx context.Context, r request, want testkit.Result) (price, error) {
	ctx, cost := shardmysql.WithCost(ctx)
	start := time.Now()
	got := testkit.Query(ctx, t.db, r.query, r.args...)
	elapsed := time.Since(start)
	if got.Err != nil {
		return price{}, got.Err
	}
	if diff := testkit.Diff(got, want); diff != "" {
		return price{}, fmt.Errorf("%s differs from the unsharded table's: %s", r.label, diff)
	}
	return price{*cost, elapsed}, nil
}

// compare reads pages with the driver and with paging=plain, and prints their prices.
func (t *tour) compare(ctx context.Context, requests ...request) error {
	const format = "%-20s | %10s %9s | %10s %9s  %s\n"
	milliseconds := func(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
	fmt.Fprintf(t.out, "%-20s | %-20s | %s\n", "", "paging=plain", "shardmysql")
	fmt.Fprintf(t.out, format, "", "rows moved", "time", "rows moved", "time", "technique")
	for _, r := range requests {
		want := testkit.Query(ctx, t.oracle, r.query, r.args...)
		ours, err := t.read(ctx, r, want)
		if err != nil {
			return err
		}
		plain, err := t.read(plainly(ctx), r, want)
		if err != nil {
			return err
		}
		fmt.Fprintf(t.out, format, r.label, testkit.Thousands(plain.RowsMoved), milliseconds(plain.elapsed),
			testkit.Thousands(ours.RowsMoved), milliseconds(ours.elapsed), ours.Technique)
	}
	return nil
}

// showRows prints the start of a page.
func (t *tour) showRows(ctx context.Context, r request) error {
	const shown = 3
	result := testkit.Query(ctx, t.db, r.query, r.args...)
	if result.Err != nil {
		return result.Err
	}
	for _, row := range result.Rows[:min(shown, len(result.Rows))] {
		fmt.Fprintf(t.out, "  %3d  %s  %7s  %s\n", row...)
	}
	fmt.Fprintf(t.out, "  ... %d rows in all\n\n", len(result.Rows))
	return nil
}

// explain prints the SQL that one shard gets in each step.
func (t *tour) explain(ctx context.Context, r request) error {
	rows, err := t.db.QueryContext(ctx, "EXPLAIN SHARDS "+r.query, r.args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	var (
		current string
		count   int
	)
	endStep := func() {
		if count > 1 {
			fmt.Fprintf(t.out, "    ... and the like on %d more shards\n", count-1)
		}
	}
	for rows.Next() {
		var step, technique, source, shard, text, args sql.NullString
		if err := rows.Scan(&step, &technique, &source, &shard, &text, &args); err != nil {
			return err
		}
		if title := step.String + " (" + technique.String + ")"; title != current {
			endStep()
			current, count = title, 0
			fmt.Fprintf(t.out, "  %s\n", title)
		}
		switch count++; {
		case source.String == "":
			fmt.Fprintf(t.out, "    %s\n", text.String)
		case count == 1:
			fmt.Fprintf(t.out, "    %s: %s  %s\n", source.String, text.String, args.String)
		}
	}
	endStep()
	return rows.Err()
}
