package write

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/run"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/sqltext"
)

// children returns the logical names of the tables that refer to a shard, by a
// foreign key that meets a condition on REFERENTIAL_CONSTRAINTS.
func children(ctx context.Context, call *run.Call, shard layout.Shard, condition string) ([]string, error) {
	rows, err := read(ctx, call, run.Target{Source: shard.Source, Statement: call.Statement(sqltext.Expr{
		SQL: "SELECT TABLE_NAME FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = DATABASE() AND REFERENCED_TABLE_NAME = " +
			schema.Literal(shard.Table) + " AND " + condition + noLimit,
	})})
	names := make([]string, len(rows))
	for i, values := range rows {
		names[i] = call.Catalog.Names().Logical(shard.Source, fmt.Sprintf("%s", values[0]))
	}
	return names, err
}

// checkCascades refuses a change to a table that is not sharded, if foreign keys
// would pass it on to a shard key. The driver's DDL creates no such key, but an
// adopted table can have one.
func (t *table) checkCascades(ctx context.Context, call *run.Call, changes func(column string) bool) error {
	var columns []string
	for i := 0; !t.Sharded() && i < len(t.Def.Indexes); i++ {
		for _, part := range t.Def.Indexes[i].Parts {
			if part.Column != "" && changes(part.Column) {
				columns = append(columns, part.Column)
			}
		}
	}
	return followCascades(ctx, call, t.Table.Table, columns, nil)
}

// followCascades follows a change of a parent's columns. Path holds the tables
// that it came through, to which a server does not return.
func followCascades(ctx context.Context, call *run.Call, parent *layout.Table, columns, path []string) error {
	if len(columns) == 0 || slices.Contains(path, parent.Name) {
		return nil
	}
	var names []string
	for _, shard := range parent.Shards {
		found, err := children(ctx, call, shard, "UPDATE_RULE = 'CASCADE'")
		if err != nil {
			return err
		}
		names = append(names, found...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		child := call.Layout.Table(name)
		if child == nil {
			child = call.Layout.Unlisted(name)
		}
		def, err := call.Catalog.Table(ctx, call.Session, child)
		if err != nil {
			return err
		}
		changed := cascaded(def, parent.Name, columns)
		if at := slices.IndexFunc(child.Keys, func(key string) bool { return containsName(changed, key) }); at >= 0 {
			return fault.Refuse("change "+parent.Name+", since a foreign key would cascade to the shard key "+name+"."+child.Keys[at]+" and leave rows on the wrong shard",
				"insert a new parent, give it the children by an UPDATE, and delete the old one")
		}
		if err := followCascades(ctx, call, child, changed, append(path, parent.Name)); err != nil {
			return err
		}
	}
	return nil
}

// cascaded returns the columns of a child that change with those of a parent.
func cascaded(child *schema.Table, parent string, columns []string) (changed []string) {
	for _, fk := range child.ForeignKeys {
		for i, column := range fk.ParentColumns {
			if fk.Parent == parent && fk.OnUpdate == "CASCADE" && containsName(columns, column) {
				changed = append(changed, fk.Columns[i])
			}
		}
	}
	return changed
}

func containsName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}
