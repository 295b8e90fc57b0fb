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
	router, err := route.New(t, def, l.Sources[0].Config)
	for _, index := range def.Indexes {
		if err == nil && index.Name != "PRIMARY" && router.Global(index, def.Primary) {
			err = checkGlobal(t, def, index.WholeColumns())
		}
	}
	return err
}

// checkGlobal refuses a global unique index whose values a write cannot look up
// on the other shards.
func checkGlobal(t *layout.Table, def *schema.Table, columns []string) error {
	if slices.ContainsFunc(columns, func(name string) bool { return name == "" || def.Column(name) != nil && def.Column(name).Generated }) {
		return fault.Refuse(fmt.Sprintf("enforce a unique index of %s on a prefix, an expression or a generated column across shards", t.Name),
			fmt.Sprintf("add the whole shard key (%s) to it, or index whole columns", strings.Join(t.Keys, ", ")))
	}
	return nil
}

// uniqueHazards returns one for each global unique index that the statement adds.
func (a *alter) uniqueHazards(l *layout.Layout, def *schema.Table) (hazards []hazard, err error) {
	t, primary := a.subject.table, def.Primary
	if !t.Sharded() || len(a.uniques) == 0 {
		return nil, nil
	}
	if a.primary != nil {
		primary = a.primary
	}
	router, err := route.New(t, def, l.Sources[0].Config)
	for _, columns := range a.uniques {
		index := schema.Index{Unique: true}
		for _, column := range columns {
			index.Parts = append(index.Parts, schema.IndexPart{Column: column})
		}
		if err == nil && router.Global(index, primary) {
			err = checkGlobal(t, def, columns)
			hazards = append(hazards, hazard{"TRUE", fault.Refuse(
				fmt.Sprintf("check the rows for a new unique index on %s (%s) across shards", t.Name, strings.Join(columns, ", ")),
				"add the shard key ("+strings.Join(t.Keys, ", ")+") to it, or create it while the table is empty")})
		}
	}
	return hazards, err
}
