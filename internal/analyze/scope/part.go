package scope

import (
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// UseKind is what a statement takes from one of its inner blocks.
type UseKind uint8

// The kinds of use.
const (
	// AsTable is a derived table, a WITH query or a branch of the statement's UNION.
	AsTable UseKind = iota + 1
	// AsValue is a subquery that may give one row at most.
	AsValue
	// AsSet is a subquery after IN, ANY or ALL.
	AsSet
	// AsTest is a subquery after EXISTS.
	AsTest
)

// Use says how an inner block is used.
type Use struct {
	Kind UseKind
	// United says that the block is one branch of a UNION that is used so.
	United bool
	// Recursive says that this UNION reads itself.
	Recursive bool
	// Item is the derived table that the block makes, if any.
	Item *Item
	// Comparison, if not nil, has the subquery as its right side. Partner is its
	// left side, if that is a column of a sharded or broadcast table.
	Comparison *sqlparser.ComparisonExpr
	Partner    *schema.Column
}

// locality is what keeps a block from being evaluated on each shard.
type locality struct {
	// needsMerge says that its user needs its rows from all shards together.
	needsMerge bool
	// crossesShards says that a row of its own FROM can need rows of several shards.
	crossesShards bool
	// needsPlanning says that it, or a query inside it, cannot run on each shard.
	needsPlanning bool
	// settled says that its WHERE makes its broadcast join local.
	settled bool
	// aggregatedInside says that a subquery holds an aggregate of its columns
	// alone, as in (SELECT MAX(o.id)). SQL computes that in this block.
	aggregatedInside bool
}

// NeedsMerge reports whether the user of b needs its rows from all shards together.
func (b *Block) NeedsMerge() bool { return b.needsMerge }

// Parts returns the outermost inner blocks that keep the statement from being
// local, and that can run by themselves. A WITH query comes once for each use.
func (s *Scope) Parts() []*Block {
	return s.outermost(func(b *Block) bool { return b.needsMerge || b.crossesShards || b.needsPlanning && b.Lead() == nil })
}

// UnshardedParts returns the outermost inner blocks that read a table of the
// first source and no sharded one, and that can run by themselves.
func (s *Scope) UnshardedParts() []*Block {
	unsharded, sharded := s.reading(func(it *Item) bool { return it.Unsharded }), s.reading((*Item).Sharded)
	return s.outermost(func(b *Block) bool { return unsharded[b] && !sharded[b] })
}

// PartsReading returns the outermost inner blocks that read a wanted table, and
// that can run by themselves.
func (s *Scope) PartsReading(wanted func(*Item) bool) []*Block {
	reads := s.reading(wanted)
	return s.outermost(func(b *Block) bool { return reads[b] })
}

func (s *Scope) reading(wanted func(*Item) bool) map[*Block]bool {
	reads := map[*Block]bool{}
	for _, b := range s.Blocks {
		for within := b; within != nil && slices.ContainsFunc(b.Items, wanted); within = within.Parent {
			reads[within] = true
		}
	}
	return reads
}

// DerivedParts returns the blocks of the last sharded derived table in the top
// block that can run by itself. With its rows at hand, it can be joined on any
// columns.
func (s *Scope) DerivedParts() []*Block {
	if s.Top == nil || !s.Top.crossesShards {
		return nil
	}
	for _, it := range slices.Backward(s.Top.Items) {
		if parts := s.outermost(func(b *Block) bool { return b.Use.Item == it && it.Sharded() }); len(parts) > 0 {
			return parts
		}
	}
	return nil
}

func (s *Scope) outermost(wanted func(*Block) bool) []*Block {
	var found []*Block
	covered := map[*Block]bool{}
	for _, b := range s.Blocks {
		if covered[b] = covered[b.Parent]; !covered[b] && !s.incomplete && b != s.Top && b.Node != nil && !b.Correlated && wanted(b) {
			found, covered[b] = append(found, b), true
		}
	}
	return found
}

// aliases returns the aliases of sel that do not just repeat a column's name.
func aliases(sel *sqlparser.Select) []string {
	var names []string
	for _, column := range sel.GetColumns() {
		if item, ok := column.(*sqlparser.AliasedExpr); ok && item.As.NotEmpty() {
			if plain, ok := item.Expr.(*sqlparser.ColName); !ok || !plain.Name.Equal(item.As) {
				names = append(names, item.As.Lowered())
			}
		}
	}
	return names
}

// references notes which enclosing blocks b reads and aggregates. Aliased is b
// as the clauses after WHERE see it.
func (a *analyzer) references(b, aliased *Block) {
	if b.outer == nil {
		return
	}
	owners := func(names *Block, node sqlparser.SQLNode) (blocks []*Block) {
		for _, column := range sqltext.Own[*sqlparser.ColName](node) {
			owner := b
			if it := names.Resolve(column); it != nil && it.block != nil {
				owner = it.block
			}
			blocks = append(blocks, owner)
		}
		return blocks
	}
	sel := b.Node
	for names, clauses := range map[*Block][]sqlparser.SQLNode{
		b:       {sel.SelectExprs, sqlparser.TableExprs(sel.From), sel.Where},
		aliased: {sel.GroupBy, sel.Having, sel.Windows, sel.OrderBy},
	} {
		for _, clause := range clauses {
			for _, owner := range owners(names, clause) {
				for inner := b; inner != nil && inner != owner; inner = inner.Parent {
					inner.Correlated = true
				}
			}
			for _, call := range sqltext.Own[sqlparser.AggrFunc](clause) {
				if blocks := owners(names, call); len(blocks) > 0 && !slices.Contains(blocks, b) {
					a.aggregatesOutside(blocks)
				}
			}
		}
	}
}

func (a *analyzer) aggregatesOutside(owners []*Block) {
	for _, owner := range owners {
		owner.aggregatedInside = true
		a.needPlanning(owner, "aggregate an outer query's columns in a subquery across shards", "compute the aggregate in the outer query")
	}
}

// Equated calls visit for each pair of columns that every row of the block has
// equal, of which the first belongs to item.
func (b *Block) Equated(item *Item, visit func(column, other *sqlparser.ColName)) {
	for x, y := range equalities(b.conditions) {
		column, _ := x.(*sqlparser.ColName)
		if other, _ := y.(*sqlparser.ColName); column != nil && other != nil && b.Resolve(column) == item {
			visit(column, other)
		}
	}
}
