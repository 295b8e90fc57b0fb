package main

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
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
func read(ctx context.Context, db *sql.DB, r request, want testkit.Result) (price, error) {
	ctx, cost := shardmysql.WithCost(ctx)
	start := time.Now()
	got := testkit.Query(ctx, db, r.query, r.args...)
	elapsed := time.Since(start)
	if got.Err != nil {
		return price{}, got.Err
	}
	if diff := testkit.Diff(got, want); diff != "" {
		return price{}, fmt.Errorf("%s differs from the unsharded table's: %s", r.label, diff)
	}
	return price{*cost, elapsed}, nil
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

// compare reads pages in each mode of paging, and prints their prices.
func (t *tour) compare(ctx context.Context, requests ...request) error {
	const format = "%-20s | %10s %9s  %-13s | %10s %9s | %10s %9s\n"
	fmt.Fprintf(t.out, "%-20s | %-35s | %-20s | %s\n", "", "shardmysql, default options", "paging=recent", "paging=plain")
	fmt.Fprintf(t.out, format, "", "rows moved", "time", "technique", "rows moved", "time", "rows moved", "time")
	for _, r := range requests {
		want := testkit.Query(ctx, t.oracle, r.query, r.args...)
		exact, exactErr := read(ctx, t.db, r, want)
		recent, recentErr := read(ctx, t.recent, r, want)
		plain, plainErr := read(plainly(ctx), t.db, r, want)
		if err := cmp.Or(exactErr, recentErr, plainErr); err != nil {
			return err
		}
		fmt.Fprintf(t.out, format, r.label, testkit.Thousands(exact.RowsMoved), milliseconds(exact.elapsed), exact.Technique,
			testkit.Thousands(recent.RowsMoved), milliseconds(recent.elapsed), testkit.Thousands(plain.RowsMoved), milliseconds(plain.elapsed))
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
