package route

import (
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"
)

// Compile keeps what a list of conditions, all of which must hold, says of the
// shard keys. keyOf tells which of the table's Keys a column is, if any.
// Placeholders are the arguments v1, v2 and so on.
func (r *Router) Compile(conds []sqlparser.Expr, keyOf func(*sqlparser.ColName) (key int, ok bool)) *Filter {
	c := compiler{router: r, keyOf: keyOf}
	f := &Filter{router: r}
	for _, cond := range conds {
		c.and(&f.root, cond)
	}
	return f
}

type compiler struct {
	router *Router
	keyOf  func(*sqlparser.ColName) (int, bool)
}

func (c compiler) key(expr sqlparser.Expr) *key {
	if column, ok := expr.(*sqlparser.ColName); ok {
		if i, ok := c.keyOf(column); ok && i < len(c.router.keys) {
			return c.router.keys[i]
		}
	}
	return nil
}

// and adds a condition to a conjunction. Leaving one out is always safe.
func (c compiler) and(into *conjunction, cond sqlparser.Expr) {
	switch e := cond.(type) {
	case *sqlparser.AndExpr:
		c.and(into, e.Left)
		c.and(into, e.Right)
	case *sqlparser.OrExpr:
		if branches, ok := c.or(nil, e); ok {
			into.choices = append(into.choices, branches)
		}
	case *sqlparser.BetweenExpr:
		if k := c.key(e.Left); k != nil && e.IsBetween {
			from, to := operandOf(e.From), operandOf(e.To)
			if from.knowable() && to.knowable() {
				into.limit(k, limit{operator: between, value: from, upTo: to})
			}
		}
	case *sqlparser.ComparisonExpr:
		if e.Modifier == sqlparser.Missing {
			c.comparison(into, e)
		}
	}
}

// or flattens a chain of ORs, and returns false if a branch proves nothing.
func (c compiler) or(branches []conjunction, cond sqlparser.Expr) ([]conjunction, bool) {
	if e, isOr := cond.(*sqlparser.OrExpr); isOr {
		branches, ok := c.or(branches, e.Left)
		if !ok {
			return nil, false
		}
		return c.or(branches, e.Right)
	}
	var branch conjunction
	c.and(&branch, cond)
	return append(branches, branch), len(branch.lists)+len(branch.ranges)+len(branch.choices) > 0
}

// operators gives each ordering, as seen from the left and from the right.
var operators = map[sqlparser.ComparisonExprOperator][2]operator{
	sqlparser.LessThanOp:     {below, above},
	sqlparser.LessEqualOp:    {atMost, atLeast},
	sqlparser.GreaterThanOp:  {above, below},
	sqlparser.GreaterEqualOp: {atLeast, atMost},
}

func (c compiler) comparison(into *conjunction, e *sqlparser.ComparisonExpr) {
	switch e.Operator {
	case sqlparser.EqualOp, sqlparser.NullSafeEqualOp:
		form := list{alone: true, nullSafe: e.Operator == sqlparser.NullSafeEqualOp}
		c.in(into, e.Left, []sqlparser.Expr{e.Right}, form)
		c.in(into, e.Right, []sqlparser.Expr{e.Left}, form)
	case sqlparser.InOp:
		if values, ok := e.Right.(sqlparser.ValTuple); ok {
			c.in(into, e.Left, values, list{alone: len(values) == 1, hole: isListHole(values)})
		}
	default:
		if seen, ok := operators[e.Operator]; ok {
			c.ordering(into, e.Left, seen[0], e.Right)
			c.ordering(into, e.Right, seen[1], e.Left)
		}
	}
}

// in reads (a, b) IN ((1, 2), (3, 4)) as a IN (1, 3) AND b IN (2, 4). That is
// how a server chooses the type in which to compare each column.
func (c compiler) in(into *conjunction, left sqlparser.Expr, values []sqlparser.Expr, form list) {
	if columns, isTuple := left.(sqlparser.ValTuple); isTuple {
		form.alone, form.hole = false, false
		for i, column := range columns {
			if parts, ok := partsAt(values, i, len(columns)); ok {
				c.in(into, column, parts, form)
			}
		}
		return
	}
	if form.key = c.key(left); form.key == nil {
		return
	}
	form.values = make([]operand, len(values))
	for i, value := range values {
		if form.values[i] = operandOf(value); !form.values[i].knowable() {
			return
		}
	}
	into.lists = append(into.lists, form)
}

// isListHole reports whether a list is written as sqltext.ListHole.
func isListHole(list sqlparser.ValTuple) bool {
	_, placeholder := list[0].(*sqlparser.Argument)
	return placeholder && len(list) == 2 && sqlparser.IsNull(list[1])
}

func partsAt(rows []sqlparser.Expr, position, width int) ([]sqlparser.Expr, bool) {
	parts := make([]sqlparser.Expr, len(rows))
	for i, row := range rows {
		tuple, _ := row.(sqlparser.ValTuple)
		if len(tuple) != width || isListHole(tuple) { // the NULL of a hole is not what is sent
			return nil, false
		}
		parts[i] = tuple[position]
	}
	return parts, true
}

// ordering reads (a, b) > (1, 2) as a >= 1.
func (c compiler) ordering(into *conjunction, left sqlparser.Expr, op operator, right sqlparser.Expr) {
	columns, _ := left.(sqlparser.ValTuple)
	if values, _ := right.(sqlparser.ValTuple); len(columns) > 0 && len(values) > 0 {
		left, right = columns[0], values[0]
		if op == below || op == atMost {
			op = atMost
		} else {
			op = atLeast
		}
	}
	if k, value := c.key(left), operandOf(right); k != nil && value.knowable() {
		into.limit(k, limit{operator: op, value: value, alone: columns == nil})
	}
}

func (c *conjunction) limit(k *key, l limit) {
	i := slices.IndexFunc(c.ranges, func(r keyRange) bool { return r.key == k })
	if i < 0 {
		i, c.ranges = len(c.ranges), append(c.ranges, keyRange{key: k})
	}
	c.ranges[i].limits = append(c.ranges[i].limits, l)
}
