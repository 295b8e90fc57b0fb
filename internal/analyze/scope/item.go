package scope

import (
	"slices"
	"strconv"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

func (a *analyzer) item(b *Block, node *sqlparser.AliasedTableExpr) *Item {
	it := &Item{Name: node.As.String(), block: b}
	switch source := node.Expr.(type) {
	case *sqlparser.DerivedTable:
		outer := b.outer
		if source.Lateral {
			outer = &Block{Items: b.Items, outer: b.outer, Coalesces: true}
		}
		a.derive(it, source.Select, node.Columns, outer, b.with, nil)
	case sqlparser.TableName:
		if it.Name == "" {
			it.Name = source.Name.String()
		}
		a.read[node] = true
		a.named(it, source, b)
	default:
		a.refuse("use this kind of table across shards", "select its rows first")
	}
	return it
}

func (a *analyzer) named(it *Item, name sqlparser.TableName, b *Block) {
	if table := a.scope.table(a.text.Logical(name)); table != nil {
		it.Table, it.columns = table, []string{}
		for _, column := range table.Def.Columns {
			if !column.Invisible {
				it.columns = append(it.columns, column.Name)
			}
		}
		if table.Sharded() {
			it.rule, it.keys = table, map[string]int{}
			for index, column := range table.Keys {
				it.keys[strings.ToLower(column)] = index
			}
			a.scope.uses = append(a.scope.uses, it)
		}
		return
	}
	for with := b.with; with != nil && name.Qualifier.IsEmpty(); with = with.earlier {
		switch {
		case with.ID.String() != name.Name.String():
			continue
		case with.recursion != nil:
			a.self(it, b, with)
		case with.clause.Recursive:
			own := *with
			own.recursion = &recursion{user: b, first: len(a.scope.Blocks)}
			a.derive(it, with.Subquery, with.Columns, nil, &own, own.recursion)
		default:
			a.derive(it, with.Subquery, with.Columns, nil, with.earlier, nil)
		}
		a.read[with.CommonTableExpr] = true
		return
	}
	if name.Qualifier.IsEmpty() && b.with.mayMean(name.Name.String()) {
		a.giveUp("tell whether "+name.Name.String()+" is a table or a WITH query", "define each WITH query before its first use, and write its name in one letter case")
	}
	if name.Qualifier.IsEmpty() && name.Name.String() == "dual" {
		it.columns = []string{}
		return
	}
	it.Unsharded, it.Spelling, a.scope.Unsharded = true, sqlparser.String(name), name.Name.String()
}

// derive makes it stand for a derived table or a WITH query. R is nil unless
// that may be recursive.
func (a *analyzer) derive(it *Item, query sqlparser.TableStatement, renamed sqlparser.Columns, outer *Block, with *withQuery, r *recursion) {
	blocks := a.query(query, outer, with)
	it.columns = columnNames(blocks[0], renamed)
	for _, b := range blocks {
		b.Use.Kind, b.Use.Item = AsTable, it
		a.checkRandom(b)
		a.checkRowOrder(b, query)
	}
	distributes := a.branchesDistribute(blocks) && onlyAppends(query) && r.holds(blocks) && !a.passesOrderOut(it, query, blocks[0])
	for _, b := range blocks {
		switch lead := b.Lead(); {
		case lead == nil, b.tied:
		case !distributes:
			a.needMerge(b, "read the derived table "+it.Name+" across shards, since it groups, limits, sorts or unites the rows of several",
				"run it as a query of its own, or, if it reads columns of an outer query, "+Materialize(lead.Name))
		case len(blocks) > 1:
			it.rule, it.branches = lead.rule, append(it.branches, lead)
		default:
			it.rule, it.keys = lead.rule, it.keysAt(b.keyPositions())
			it.follows, lead.follows = append(it.follows, lead), append(lead.follows, it)
		}
	}
	a.checkRecursion(r, blocks, distributes)
}

// columnNames returns those of a derived table whose first block is b, or nil
// when they are not known. An expression with no alias has an empty name.
func columnNames(b *Block, renamed sqlparser.Columns) (names []string) {
	if b.Node == nil {
		return nil
	}
	for i, output := range b.Outputs(b.Node) {
		if i < len(renamed) {
			output.Name = renamed[i].String()
		}
		names = append(names, output.Name)
	}
	return names
}

// keyPositions gives the shard key, by its index, that a column of the result of
// b holds. The block must have a Lead.
func (b *Block) keyPositions() map[int]int {
	lead, positions := b.Lead(), map[int]int{}
	for i, output := range b.Outputs(b.Node) {
		if k, ok := b.keyOf(output.Expr); ok && !k.item.Optional && k.item.root() == lead.root() && (k.item == lead || len(lead.rule.Keys) == 1) {
			positions[i] = k.index
		}
	}
	return positions
}

// keysAt returns keyPositions by the names of the item's columns.
func (it *Item) keysAt(positions map[int]int) map[string]int {
	keys := map[string]int{}
	for position, index := range positions {
		keys[strings.ToLower(it.columns[position])] = index
	}
	return keys
}

func (a *analyzer) distributes(b *Block) bool {
	return !a.dropsClauses && !b.crossesShards && b.Distributes(b.Node)
}

// branchesDistribute reports whether the blocks of a UNION are placed alike,
// and the rows of each are those that the shards give for it.
func (a *analyzer) branchesDistribute(blocks []*Block) bool {
	return !slices.ContainsFunc(blocks, func(b *Block) bool {
		lead := b.Lead()
		return lead == nil || b.tied || !a.distributes(b) || !lead.rule.Colocated(blocks[0].Lead().rule.Table)
	})
}

// onlyAppends reports whether query is blocks under UNION ALL, with no LIMIT.
func onlyAppends(query sqlparser.TableStatement) bool {
	union, ok := query.(*sqlparser.Union)
	return !ok || !union.Distinct && union.Limit == nil && onlyAppends(union.Left) && onlyAppends(union.Right)
}

// KeepsRows reports whether sel gives one row, made from it alone, for each
// that its FROM and WHERE give.
func KeepsRows(sel *sqlparser.Select) bool {
	aggregate, window := sqltext.Aggregates(sel)
	return !aggregate && !window && !sel.Distinct && sel.GroupBy == nil && sel.Having == nil
}

// Output is one column of a SELECT's result.
type Output struct {
	// Name is the alias or the column's name, and else empty.
	Name string
	Expr sqlparser.Expr
	// Item is the index in the select list of the expression, or of its *.
	Item int
}

// Outputs returns the columns of sel, whose block is b, with each * spelled
// out. It returns nil when a * stands for columns that are not known.
func (b *Block) Outputs(sel *sqlparser.Select) []Output {
	var outputs []Output
	for i, column := range sel.GetColumns() {
		switch column := column.(type) {
		case *sqlparser.AliasedExpr:
			name := strings.TrimLeft(column.As.String(), " ") // as a server does
			if plain, ok := column.Expr.(*sqlparser.ColName); ok && name == "" {
				name = plain.Name.String()
			}
			outputs = append(outputs, Output{Name: name, Expr: column.Expr, Item: i})
		case *sqlparser.StarExpr:
			for _, it := range b.Items {
				switch qualifier := column.TableName.Name.String(); {
				case qualifier != "" && qualifier != it.Name:
					continue
				case it.columns == nil, qualifier == "" && b.Coalesces:
					return nil
				}
				for _, name := range it.columns {
					outputs = append(outputs, Output{Name: name, Expr: it.column(sqlparser.NewIdentifierCI(name)), Item: i})
				}
			}
		}
	}
	return outputs
}

// Position returns the column, from 1, that a number in ORDER BY or GROUP BY names.
func Position(term sqlparser.Expr) (int, bool) {
	literal, ok := term.(*sqlparser.Literal)
	if !ok || literal.Type != sqlparser.IntVal {
		return 0, false
	}
	position, err := strconv.Atoi(literal.Val)
	return position, err == nil && position > 0
}

// PrimaryColumn returns the first column of the item's primary key, or nil if
// it has none. The item may be nil.
func (it *Item) PrimaryColumn() *schema.Column {
	if it == nil || it.Table == nil || len(it.Table.Def.Primary) == 0 {
		return nil
	}
	return it.Table.Def.Column(it.Table.Def.Primary[0])
}
