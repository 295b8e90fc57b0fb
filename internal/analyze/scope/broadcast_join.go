package scope

import (
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// BroadcastJoin is an outer join that keeps the rows of broadcast tables, and looks for
// their partners on all shards, as in users LEFT JOIN orders. Each shard would give a
// row of NULLs wherever it has no partner itself. So the block is local only
// once its WHERE lets such rows through on one shard alone: see AnalyzeSettled.
type BroadcastJoin struct {
	Node *sqlparser.JoinTableExpr
	// Kept and Sought are the items of its two sides.
	Kept, Sought []*Item
	// Inputs are the columns of Kept that decide whether a row has a partner.
	Inputs []*sqlparser.ColName
	// Witness is a column that is NULL just when a row has none.
	Witness *sqlparser.ColName

	// anchor is a sharded item that every partner has a row of.
	anchor *Item
}

// broadcastJoin returns the outer join as a BroadcastJoin, or nil if it is none or is
// not understood. Right is not yet optional.
func (b *Block) broadcastJoin(node *sqlparser.JoinTableExpr, left, right []*Item, on []sqlparser.Expr) *BroadcastJoin {
	j := &BroadcastJoin{Node: node, Kept: left, Sought: right, anchor: (&Block{Items: right}).Lead()}
	if j.anchor == nil || node.Condition == nil || slices.ContainsFunc(left, (*Item).Sharded) ||
		len(on) != len(sqlparser.SplitAndExpression(nil, node.Condition.On))+len(node.Condition.Using) {
		return nil
	}
	for _, condition := range on {
		for _, column := range sqltext.All[*sqlparser.ColName](condition) {
			if it := b.Resolve(column); slices.Contains(left, it) && (it.columns == nil || it.has(column.Name.String())) {
				j.Inputs = append(j.Inputs, it.column(column.Name))
			}
		}
	}
	for side := range equalities(on) {
		if column, ok := side.(*sqlparser.ColName); ok && j.Witness == nil && slices.Contains(right, b.Resolve(column)) {
			j.Witness = column
		}
	}
	if j.Witness == nil && j.anchor.Table != nil {
		for _, column := range j.anchor.Table.Def.Columns {
			if j.Witness == nil && !column.Nullable {
				j.Witness = j.anchor.column(sqlparser.NewIdentifierCI(column.Name))
			}
		}
	}
	if j.Witness == nil {
		return nil
	}
	return j
}

// checkBroadcastJoin notes a broadcast join that nothing makes local yet.
func (a *analyzer) checkBroadcastJoin(b *Block) {
	if b.BroadcastJoin == nil {
		return
	}
	if a.settled && b.Parent == nil {
		b.settled = true
		return
	}
	a.refuseJoin(nil, b.BroadcastJoin.anchor)
}

// Unsettled reports whether b has a broadcast join that keeps it from being local.
func (b *Block) Unsettled() bool { return b.BroadcastJoin != nil && !b.settled }

// anchor returns an item whose shards are all that a local block needs.
func (b *Block) anchor() *Item {
	if lead := b.Lead(); lead != nil || b.BroadcastJoin == nil {
		return lead
	}
	return b.BroadcastJoin.anchor
}
