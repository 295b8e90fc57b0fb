package scope

import (
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sqltext"
)

// maxBlocks bounds the analysis, in which a WITH query counts once for each use.
const maxBlocks = 10_000

type analyzer struct {
	text   *sqltext.Statement
	scope  *Scope
	blocks int
	// later holds expressions of the FROM being read, whose subqueries are
	// judged once it is known which of its items are optional.
	later []deferred
}

type deferred struct {
	block *Block
	node  sqlparser.SQLNode
}

func (a *analyzer) notLocal(construct, wayOut string) {
	if a.scope.NotLocal == nil {
		a.scope.NotLocal = fault.Refuse(construct, wayOut)
	}
}

func (a *analyzer) finish() {
	if a.scope.incomplete = a.blocks > maxBlocks; a.scope.incomplete {
		a.notLocal("analyse a statement of so many query blocks", "split it")
	}
	if a.text.DropsClauses() {
		a.notLocal("merge a query in nested parentheses across shards", "write the inner query as a derived table")
	}
}

// withQuery is a WITH query in a chain of those that are visible.
type withQuery struct {
	*sqlparser.CommonTableExpr
	recursive bool
	// opaque marks a recursive query as its own text sees it.
	opaque  bool
	earlier *withQuery
}

func withQueries(with *sqlparser.With, visible *withQuery) *withQuery {
	if with != nil {
		for _, cte := range with.CTEs {
			visible = &withQuery{CommonTableExpr: cte, recursive: with.Recursive, earlier: visible}
		}
	}
	return visible
}

func (a *analyzer) block(from []sqlparser.TableExpr, where *sqlparser.Where, outer *Block, with *withQuery) *Block {
	b := &Block{outer: outer, with: with}
	if a.blocks++; a.blocks > maxBlocks {
		return b
	}
	enclosing := a.later
	a.later = nil
	_, b.conditions = a.from(b, &sqlparser.ParenTableExpr{Exprs: from})
	later := a.later
	a.later = enclosing
	if where != nil {
		b.conditions = append(b.conditions, conjuncts(where.Expr)...)
		later = append(later, deferred{b, where.Expr})
	}
	b.unite(b.conditions, b.Items)
	a.checkGroups(b)
	for _, it := range b.Items {
		if it.Table != nil && it.Sharded() {
			b.compileFilter(it)
		}
	}
	for _, d := range later {
		a.subqueries(d.block, d.node)
	}
	return b
}

// checkGroups requires that the sharded items are all tied to each other or,
// in a subquery, each to a row of an enclosing block.
func (a *analyzer) checkGroups(b *Block) {
	tied := map[*Item]bool{}
	for _, t := range b.ties(b.conditions) {
		if slices.Contains(b.Items, t.a) && !slices.Contains(b.Items, t.b) {
			t.a.follows = append(t.a.follows, t.b)
			tied[t.a.root()] = true
		}
	}
	var first *Item
	b.tied = true
	for _, it := range b.Items {
		if !it.Sharded() {
			continue
		}
		b.tied = b.tied && tied[it.root()]
		if first == nil {
			first = it
		} else if it.root() != first.root() && (!tied[it.root()] || !tied[first.root()]) {
			a.refuseJoin([]*Item{first}, it)
		}
	}
}

func (b *Block) compileFilter(it *Item) {
	conditions := b.conditions
	if it.Optional {
		// A row of NULLs can pass IS NULL or <=>, and comes from lacking a row
		// on any shard. It passes no other plain comparison.
		conditions = slices.Concat(it.on, conditions)
		conditions = slices.DeleteFunc(conditions, func(e sqlparser.Expr) bool {
			c, ok := e.(*sqlparser.ComparisonExpr)
			_, between := e.(*sqlparser.BetweenExpr)
			return !between && (!ok || c.Operator == sqlparser.NullSafeEqualOp)
		})
	}
	it.filter = it.Table.Router.Compile(conditions, func(column *sqlparser.ColName) (int, bool) {
		k, ok := b.keyOf(column)
		return k.index, ok && k.item == it
	})
}

func (a *analyzer) selectBlock(node *sqlparser.Select, outer *Block, with *withQuery) *Block {
	b := a.block(node.From, node.Where, outer, withQueries(node.With, with))
	a.subqueries(b, node.SelectExprs, node.GroupBy, node.Having, node.Windows, node.OrderBy)
	return b
}

// query analyses a SELECT or a UNION, and returns its blocks.
func (a *analyzer) query(node sqlparser.TableStatement, outer *Block, with *withQuery) []*Block {
	switch node := node.(type) {
	case *sqlparser.Select:
		return []*Block{a.selectBlock(node, outer, with)}
	case *sqlparser.Union:
		with = withQueries(node.With, with)
		a.subqueries(&Block{outer: outer, with: with, Items: []*Item{{}}}, node.OrderBy)
		return append(a.query(node.Left, outer, with), a.query(node.Right, outer, with)...)
	}
	b := &Block{outer: outer, with: with}
	a.subqueries(b, node)
	return []*Block{b}
}

// subqueries analyses the subqueries in nodes, which belong to b. One that
// reads a sharded table must need only the shard of b's row.
func (a *analyzer) subqueries(b *Block, nodes ...sqlparser.SQLNode) {
	var visit func(sqlparser.SQLNode) bool
	visit = func(node sqlparser.SQLNode) bool {
		switch node := node.(type) {
		case *sqlparser.ComparisonExpr:
			inner, ok := node.Right.(*sqlparser.Subquery)
			if !ok || node.Operator != sqlparser.InOp && node.Operator != sqlparser.NotInOp {
				return true
			}
			sqltext.Walk(node.Left, visit)
			a.subquery(b, inner, node.Left)
			return false
		case *sqlparser.Subquery:
			a.subquery(b, node, nil)
			return false
		}
		return true
	}
	for _, node := range nodes {
		if node != nil {
			sqltext.Walk(node, visit)
		}
	}
}

// subquery analyses one subquery. Member is the left side of its IN, if any.
func (a *analyzer) subquery(b *Block, node *sqlparser.Subquery, member sqlparser.Expr) {
	for _, inner := range a.query(node.Select, b, b.with) {
		sel, _ := node.Select.(*sqlparser.Select)
		if !inner.tied && inner.Lead() != nil && !tieMember(b, member, inner, sel) {
			lead := inner.Lead()
			a.notLocal("run a subquery on "+lead.Name+" across shards",
				"correlate it with the outer query on the shard key ("+lead.rule.Keys[0]+"), or run it first and pass its values as arguments")
		}
	}
}

// tieMember reports whether member IN (sel) compares two shard keys that are
// never NULL, so that any match lies on the shard of the outer row.
func tieMember(outer *Block, member sqlparser.Expr, inner *Block, sel *sqlparser.Select) bool {
	if member == nil || sel == nil || sel.GetColumnCount() != 1 || !inner.Distributes(sel) {
		return false
	}
	item, ok := sel.GetColumns()[0].(*sqlparser.AliasedExpr)
	if !ok {
		return false
	}
	left, leftOK := outer.keyOf(member)
	right, rightOK := inner.keyOf(item.Expr)
	if !leftOK || !rightOK || !slices.Contains(inner.Items, right.item) || !together(left, right) {
		return false
	}
	for _, k := range []key{left, right} {
		if t := k.item.rule; len(t.Keys) > 1 || k.item.Optional || t.Def.Column(t.Keys[0]).Nullable {
			return false
		}
	}
	right.item.follows = append(right.item.follows, left.item)
	return true
}
