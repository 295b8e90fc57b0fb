package ddl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/route"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// checkCreated refuses a definition that the table's rule cannot serve.
func checkCreated(l *layout.Layout, t *layout.Table, def *schema.Table) error {
	if !t.Sharded() {
		return nil
	}
	if _, err := route.New(t, def, l.Sources[0].Config); err != nil {
		return err
	}
	for _, index := range def.Indexes {
		if index.Unique && index.Name != "PRIMARY" {
			if err := checkUnique(l, t, def, wholeColumnsOf(index), def.Primary); err != nil {
				return err
			}
		}
	}
	return nil
}

func wholeColumnsOf(index schema.Index) []string {
	columns := make([]string, len(index.Parts))
	for i, part := range index.Parts {
		if !part.Prefix {
			columns[i] = part.Column
		}
	}
	return columns
}

// checkUnique refuses a unique key that would hold on each shard but not across
// them. One that includes the primary key says no more than that does.
func checkUnique(l *layout.Layout, t *layout.Table, def *schema.Table, columns, primary []string) error {
	if !t.Sharded() || len(t.Shards) == 1 || containsAll(columns, primary) {
		return nil
	}
	shown := slices.Clone(columns)
	for i := range shown {
		if shown[i] == "" {
			shown[i] = "a prefix or expression"
		}
	}
	construct := fmt.Sprintf("enforce a unique index on %s (%s) across shards", t.Name, strings.Join(shown, ", "))
	if !containsAll(columns, t.Keys) {
		return fault.Refuse(construct, fmt.Sprintf("add the shard key (%s) to it, or use a plain index and keep the unique values in a table that is sharded by them",
			strings.Join(t.Keys, ", ")))
	}
	router, err := route.New(t, def, l.Sources[0].Config)
	if err == nil && !router.EqualKeysTogether() {
		return fault.Refuse(construct+", since the rule can part keys that the column's collation calls equal",
			"give the shard key a binary type or a binary NO PAD collation")
	}
	return err
}
