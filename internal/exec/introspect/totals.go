package introspect

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
)

// totals holds the figures of information_schema.TABLES that no one shard has,
// by sharded table and column.
type totals map[*layout.Table]map[string]uint64

const counterColumn = "AUTO_INCREMENT"

// readTotals adds up the shards' sizes, and takes the highest of their counters.
func (d *derivation) readTotals(ctx context.Context) error {
	var columns []string
	for _, c := range d.columns {
		if d.name == "TABLES" && slices.Contains([]string{"TABLE_ROWS", "DATA_LENGTH", "INDEX_LENGTH", "DATA_FREE", counterColumn}, c.Name) {
			columns = append(columns, c.Name)
		}
	}
	d.totals = totals{}
	for source := 0; len(columns) > 0 && source < len(d.call.Layout.Sources); source++ {
		var shards []string
		for _, t := range d.wanted {
			if t.Sharded() {
				shards = append(shards, t.On(source)...)
			}
		}
		if len(shards) == 0 {
			continue
		}
		found, err := d.ask(ctx, source, "SELECT TABLE_NAME, CONCAT("+strings.Join(columns, "), CONCAT(")+") FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND "+
			in("TABLE_NAME", shards)+schema.EveryRow)
		if err != nil {
			return err
		}
		for _, row := range found.Rows {
			t := d.call.Catalog.Names().Owner(source, fmt.Sprintf("%s", row[0]))
			for i, column := range columns {
				if n, err := strconv.ParseUint(fmt.Sprintf("%s", row[i+1]), 10, 64); err == nil { // else NULL
					d.totals.add(t, column, n)
				}
			}
		}
	}
	return nil
}

func (all totals) add(t *layout.Table, column string, n uint64) {
	if all[t] == nil {
		all[t] = map[string]uint64{}
	}
	if column == counterColumn {
		all[t][column] = max(all[t][column], n)
	} else {
		all[t][column] += n
	}
}
