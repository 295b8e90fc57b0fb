package testkit

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// CheckTables reads tables behind the driver's back, and requires that their
// shards hold exactly the oracle's rows, each where [Spec.Place] puts it. Every
// copy of a broadcast table must hold them all.
func (f *Fixture) CheckTables(tb testing.TB, tables ...string) {
	tb.Helper()
	require.NotEmpty(tb, tables, "CheckTables needs tables")
	for _, table := range tables {
		require.NoError(tb, f.checkTable(tb.Context(), table))
	}
}

func (f *Fixture) checkTable(ctx context.Context, table string) error {
	columns, err := f.storedColumns(ctx, table)
	if err != nil {
		return err
	}
	if columns == "" {
		return fmt.Errorf("the oracle has no table %s", table)
	}
	read := func(from string) Result {
		return QueryPrepared(ctx, f.Server.Root, "SELECT "+columns+" FROM "+from).Sorted()
	}
	whole := quote(f.Oracle, table)
	unplaced := "TRUE"
	for shard, name := range f.Shards(table) {
		belongs, err := f.belongs(table, shard)
		if err != nil {
			return err
		}
		unplaced += " AND NOT (" + belongs + ")"
		got, want := read(name), read(whole+" WHERE "+belongs)
		if got.Err != nil {
			return got.Err
		}
		if want.Err != nil {
			return want.Err
		}
		if diff := DiffRows(got.Rows, want.Rows); diff != "" {
			return fmt.Errorf("shard %d of %s (%s) differs from the oracle: %s", shard, table, name, diff)
		}
	}
	rest := read(whole + " WHERE " + unplaced)
	if len(rest.Rows) > 0 {
		return fmt.Errorf("%d rows of the oracle's %s belong to no shard", len(rest.Rows), table)
	}
	return rest.Err
}

// CheckPlacement requires only that every row of a table is on its shard, for
// tests that do not keep the oracle in step. It returns each shard's row count.
func (f *Fixture) CheckPlacement(tb testing.TB, table string) []int {
	tb.Helper()
	shards := f.Shards(table)
	counts := make([]int, len(shards))
	for shard, name := range shards {
		belongs, err := f.belongs(table, shard)
		require.NoError(tb, err)
		var placed int
		row := f.Server.Root.QueryRowContext(tb.Context(), "SELECT COUNT(*), COALESCE(SUM("+belongs+"), 0) FROM "+name)
		require.NoError(tb, row.Scan(&counts[shard], &placed))
		require.Equal(tb, counts[shard], placed, "rows of %s that belong there", name)
	}
	return counts
}
