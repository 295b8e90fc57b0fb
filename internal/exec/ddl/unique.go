package ddl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/analyze/route"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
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
			if _, err := checkUnique(l, t, def, wholeColumnsOf(index), def.Primary); err != nil {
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

// spansShards reports whether rows that a unique key calls equal may belong on
// different shards. One that includes the primary key says no more than that does.
func spansShards(l *layout.Layout, t *layout.Table, def *schema.Table, columns, primary []string) (bool, error) {
	if !t.Sharded() || len(t.Shards) == 1 || containsAll(columns, primary) {
		return false, nil
	}
	if !containsAll(columns, t.Keys) {
		return true, nil
	}
	router, err := route.New(t, def, l.Sources[0].Config)
	return err == nil && !router.EqualKeysTogether(), err
}

// checkUnique refuses a unique key that spans shards, if writes cannot look up
// its values on the others.
func checkUnique(l *layout.Layout, t *layout.Table, def *schema.Table, columns, primary []string) (spans bool, err error) {
	if spans, err = spansShards(l, t, def, columns, primary); !spans {
		return false, err
	}
	if slices.ContainsFunc(columns, func(name string) bool { return name == "" || def.Column(name) != nil && def.Column(name).Generated }) {
		return true, fault.Refuse(fmt.Sprintf("enforce a unique index of %s on a prefix, an expression or a generated column across shards", t.Name),
			fmt.Sprintf("add the whole shard key (%s) to it, or index whole columns", strings.Join(t.Keys, ", ")))
	}
	return true, nil
}
