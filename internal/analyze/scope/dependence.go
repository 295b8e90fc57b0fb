package scope

import (
	"maps"
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/meta/schema"
)

// eachEqual calls visit for each condition column = other that holds for the
// rows of item.
func (b *Block) eachEqual(item *Item, visit func(column *schema.Column, other sqlparser.Expr)) {
	for side, other := range equalities(slices.Concat(b.conditions, item.on)) {
		if it, column := b.Column(side); it == item {
			visit(column, other)
		}
	}
}

// Column returns the definition of e, if it is a column of a sharded or broadcast table.
func (b *Block) Column(e sqlparser.Expr) (*Item, *schema.Column) {
	if name, ok := e.(*sqlparser.ColName); ok {
		if it := b.Resolve(name); it != nil && it.Table != nil && it.has(name.Name.String()) {
			return it, it.Table.Def.Column(name.Name.String())
		}
	}
	return nil, nil
}

// Determines reports whether a row of the block has just one row of item, a
// sharded or broadcast table, for any rows of the known items: whether it is joined to them
// on its whole primary key, with no conversion that could match several.
func (b *Block) Determines(known []*Item, item *Item) bool {
	joined := map[string]bool{}
	b.eachEqual(item, func(column *schema.Column, other sqlparser.Expr) {
		it, partner := b.Column(other)
		if slices.Contains(known, it) && (partner.Type == column.Type && partner.Collation == column.Collation ||
			partner.Integer() && column.Integer()) {
			joined[column.Name] = true
		}
	})
	primary := item.Table.Def.Primary
	return len(primary) > 0 && !slices.ContainsFunc(primary, func(column string) bool { return !joined[column] })
}

// Constants returns the columns of item that WHERE holds to one value. It
// serves to guess a server's plan, and is not exact.
func (b *Block) Constants(item *Item) []string {
	var columns []string
	b.eachEqual(item, func(column *schema.Column, other sqlparser.Expr) {
		switch other.(type) {
		case *sqlparser.Literal, *sqlparser.Argument, sqlparser.BoolVal:
			columns = append(columns, column.Name)
		}
	})
	for _, condition := range b.conditions {
		if is, ok := condition.(*sqlparser.IsExpr); ok && is.Right == sqlparser.IsNullOp {
			if it, column := b.Column(is.Left); it == item {
				columns = append(columns, column.Name)
			}
		}
	}
	return columns
}

// KeyColumns returns the item's columns that hold a shard key.
func (it *Item) KeyColumns() []string { return slices.Sorted(maps.Keys(it.keys)) }

// NeverNull reports whether e is a column that no row of the block has NULL in.
func (b *Block) NeverNull(e sqlparser.Expr) bool {
	it, column := b.Column(e)
	return it != nil && !it.Optional && !column.Nullable
}
