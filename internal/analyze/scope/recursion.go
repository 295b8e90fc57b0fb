package scope

import (
	"maps"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/fault"
)

// recursion is one use of a WITH RECURSIVE query.
//
// The analysis is an induction. It assumes that the rows found so far lie where
// those of the first branch do, and judges the other branches as any join.
// They must then put the same shard keys in the same columns.
type recursion struct {
	// user is the block that reads the query.
	user *Block
	// first is the index in Scope.Blocks of its first branch.
	first int
	// selves are its references to itself.
	selves []*Item
}

// self makes it, an item of b, stand for the rows that a recursion has found.
func (a *analyzer) self(it *Item, b *Block, with *withQuery) {
	r := with.recursion
	r.selves = append(r.selves, it)
	for inner := b; inner != nil && inner != r.user; inner = inner.Parent {
		inner.Correlated = true // it cannot run by itself
	}
	anchor := a.scope.Blocks[r.first]
	if anchor.Node == nil {
		return
	}
	it.columns = columnNames(anchor, with.Columns)
	if lead := anchor.Lead(); lead != nil {
		it.rule, it.keys = lead.rule, it.keysAt(anchor.keyPositions())
	}
}

// holds reports whether the branches, which all have a Lead, bear out what self assumed.
func (r *recursion) holds(branches []*Block) bool {
	if r == nil || len(r.selves) == 0 {
		return true
	}
	assumed := branches[0].keyPositions()
	return !slices.ContainsFunc(branches, func(b *Block) bool {
		found := b.keyPositions()
		maps.DeleteFunc(found, func(position, _ int) bool { _, ok := assumed[position]; return !ok })
		return !maps.Equal(found, assumed)
	})
}

// checkRecursion marks the branches of a recursive query. Local says that each
// shard can run it over its own rows.
func (a *analyzer) checkRecursion(r *recursion, branches []*Block, local bool) {
	if r == nil || len(r.selves) == 0 {
		return
	}
	for _, b := range branches {
		b.Use.Recursive = true
		if local || !b.Correlated {
			continue
		}
		if random := a.text.Traits(a.text.BlockSpan(b.Node)).Random; random != "" {
			a.refuse("use "+random+" in a recursive query across shards, since each shard would draw other values", "run the recursive query by itself first")
		}
		for _, it := range b.Items {
			if it.Table != nil && it.Sharded() && !a.scope.Final {
				a.scope.NotLocal = fault.Refuse("recurse through "+it.Table.Name+" across shards, since a step may lead to another shard",
					"recurse in the program, with one query for each level, or make "+it.Table.Name+" broadcast")
			}
		}
	}
}

// mayMean reports whether a server could take name for a WITH query that the
// analysis does not: one in other letter case, or a later one of a WITH RECURSIVE.
func (w *withQuery) mayMean(name string) bool {
	same := func(cte *sqlparser.CommonTableExpr) bool { return strings.EqualFold(cte.ID.String(), name) }
	for ; w != nil; w = w.earlier {
		if same(w.CommonTableExpr) || w.clause.Recursive && slices.ContainsFunc(w.clause.CTEs, same) {
			return true
		}
	}
	return false
}
