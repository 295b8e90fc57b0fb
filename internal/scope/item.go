package scope

import (
	"slices"
	"strconv"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/sqltext"
)

func (a *analyzer) item(b *Block, node *sqlparser.AliasedTableExpr) *Item {
	it := &Item{Name: node.As.String(), block: b}
	switch source := node.Expr.(type) {
	case *sqlparser.DerivedTable:
		outer := b.outer
		if source.Lateral {
			outer = &Block{Items: b.Items, outer: b.outer, Coalesces: true}
		}
		a.derive(it, source.Select, node.Columns, outer, b.with)
	case sqlparser.TableName:
		if it.Name == "" {
			it.Name = source.Name.String()
		}
		a.named(it, source, b)
	}
	return it
}

func (a *analyzer) named(it *Item, name sqlparser.TableName, b *Block) {
	if table := a.scope.table(a.text.Listed(name)); table != nil {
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
		case with.opaque:
			for inner := b; inner != nil && inner != with.user; inner = inner.Parent {
				inner.Correlated = true // it reads rows that only the recursion has
			}
		case with.recursive:
			a.derive(it, with.Subquery, with.Columns, nil, &withQuery{CommonTableExpr: with.CommonTableExpr, opaque: true, user: b, earlier: with.earlier})
		default:
			a.derive(it, with.Subquery, with.Columns, nil, with.earlier)
		}
		return
	}
	if name.Qualifier.IsEmpty() && name.Name.String() == "dual" {
		it.columns = []string{}
		return
	}
	it.Unlisted, a.scope.Unlisted = true, name.Name.String()
}

// derive makes it stand for a derived table or a WITH query.
func (a *analyzer) derive(it *Item, query sqlparser.TableStatement, renamed sqlparser.Columns, outer *Block, with *withQuery) {
	blocks := a.query(query, outer, with)
	first, err := sqlparser.GetFirstSelect(query)
	if err != nil || first == nil {
		return
	}
	outputs := blocks[0].Outputs(first)
	for i, output := range outputs {
		if i < len(renamed) {
			output.Name = renamed[i].String()
		}
		it.columns = append(it.columns, output.Name)
	}
	for _, b := range blocks {
		b.Use.Kind, b.Use.Item = AsTable, it
		a.checkDraws(b)
	}
	if union, ok := query.(*sqlparser.Union); ok && onlyAppends(union) && a.branchesDistribute(blocks) {
		for _, b := range blocks {
			it.rule, it.branches = b.Lead().rule, append(it.branches, b.Lead())
		}
		return
	}
	for _, b := range blocks {
		lead := b.Lead()
		switch {
		case lead == nil, b.tied:
		case len(blocks) > 1 || !a.distributes(b) || a.lendsOrder(b):
			a.apart(b, "read the derived table "+it.Name+" across shards, since it groups, limits or unites the rows of several",
				"group or correlate it by the shard key ("+lead.rule.Keys[0]+"), or run it as a query of its own")
		default:
			it.rule, it.keys = lead.rule, map[string]int{}
			for i, output := range outputs {
				if k, ok := b.keyOf(output.Expr); ok && !k.item.Optional && k.item.root() == lead.root() && (k.item == lead || len(lead.rule.Keys) == 1) {
					it.keys[strings.ToLower(it.columns[i])] = k.index
				}
			}
			it.follows, lead.follows = append(it.follows, lead), append(lead.follows, it)
		}
	}
}

func (a *analyzer) distributes(b *Block) bool {
	return !a.dropsClauses && !b.faulty && b.Distributes(b.Node)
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

// lendsOrder reports whether the ORDER BY of b, a derived table, orders the
// block that reads it. MariaDB ignores it.
func (a *analyzer) lendsOrder(b *Block) bool {
	user := b.Parent.Node
	if a.scope.Settings.MariaDB || len(b.Node.OrderBy) == 0 || user == nil || len(user.From) != 1 {
		return false
	}
	_, alone := user.From[0].(*sqlparser.AliasedTableExpr)
	return alone && KeepsRows(user) && len(user.OrderBy) == 0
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
			name := column.As.String()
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
