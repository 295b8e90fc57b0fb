package querygen

import (
	"fmt"
	"slices"
	"strings"
)

// columnWhere returns a column of r that passes a test, or else a constant.
func (g *generator) columnWhere(r relation, test func(column) bool) column {
	passing := slices.DeleteFunc(slices.Clone(r.columns), func(c column) bool { return !test(c) })
	if len(passing) == 0 {
		return column{sql: "(1 + 1)", samples: []any{2}}
	}
	return pick(g, passing...)
}

func summable(c column) bool { return c.kind <= float && !c.wide }

// expression returns a column of r, or something computed from one.
func (g *generator) expression(r relation) column {
	c := pick(g, r.columns...)
	if g.chance(70) || c.wide {
		return c
	}
	as := func(k kind, format string, samples ...any) column {
		return column{sql: strings.ReplaceAll(format, "$", c.sql), kind: k, samples: samples, folds: c.folds && k == text}
	}
	switch c.kind {
	case integer:
		return pick(g, as(integer, "$ % 7", 0, 3), as(integer, "$ + 1", c.samples...), as(integer, "COALESCE($, 0)", c.samples...),
			as(integer, "$ DIV 10", 0, 9), as(decimal, "$ * 0.25", 1, 50), as(text, "CONCAT('n', $)", "n1", "n3"),
			as(text, "CASE WHEN $ > 3 THEN 'high' ELSE 'low' END", "high"))
	case decimal:
		return pick(g, as(decimal, "$ * 2", c.samples...), as(decimal, "ABS($)", c.samples...), as(decimal, "ROUND($, 1)", c.samples...), as(integer, "SIGN($)", 1))
	case float:
		return pick(g, as(float, "$ + 1", c.samples...), as(float, "IFNULL($, 2)", c.samples...))
	case text:
		return pick(g, as(text, "UPPER($)", c.samples...), as(text, "LEFT($, 5)", c.samples...), as(integer, "CHAR_LENGTH($)", 3, 5), as(text, "HEX($)", "61"))
	case datetime:
		return pick(g, as(datetime, "DATE($)", "2024-01-05", "2024-04-01"), as(integer, "DAY($)", 1, 9), as(text, "DATE_FORMAT($, '%Y-%m')", "2024-01"))
	case enum:
		return pick(g, as(text, "CONCAT($)", c.samples...), as(integer, "($ = 'paid')", 0, 1))
	}
	return as(integer, "($ IS NULL)", 0, 1)
}

// exact returns an expression whose equal values are the same.
func (g *generator) exact(r relation) column {
	if c := g.expression(r); !c.folds {
		return c
	}
	return g.columnWhere(r, func(c column) bool { return !c.folds })
}

func (g *generator) sample(c column) string { return g.value(pick(g, c.samples...)) }

func (g *generator) comparison() string { return pick(g, " = ", " <> ", " < ", " <= ", " > ", " >= ") }

// condition returns a condition on r, with subqueries up to depth deep.
func (g *generator) condition(r relation, depth int) string {
	if depth > 0 {
		return g.subqueryCondition(r, depth-1)
	}
	c := g.expression(r)
	switch g.IntN(12) {
	case 0:
		return c.sql + pick(g, " IS NULL", " IS NOT NULL", " IS NOT NULL")
	case 1:
		return fmt.Sprintf("%s%s IN (%s, %s)", c.sql, g.maybe(50, " NOT"), g.sample(c), g.sample(c))
	case 2, 3:
		return "(" + g.condition(r, 0) + " OR " + g.condition(r, 0) + ")"
	case 4:
		return "NOT (" + g.condition(r, 0) + ")"
	case 5:
		return fmt.Sprintf("%s%s BETWEEN %s AND %s", c.sql, g.maybe(50, " NOT"), g.value(c.samples[0]), g.sample(c))
	case 6:
		if c.kind == text {
			return c.sql + " LIKE " + g.value(pick(g, "%o%", "s%", "%1"))
		}
		return c.sql + " <=> " + pick(g, g.sample(c), "NULL")
	}
	return c.sql + g.comparison() + g.sample(c)
}

// filtered returns the FROM and WHERE clauses of a block over r.
func (g *generator) filtered(r relation, depth int) string {
	conditions := slices.Clone(r.where)
	if depth > 0 {
		conditions = append(conditions, g.condition(r, depth))
	}
	for g.chance(30) {
		conditions = append(conditions, g.condition(r, 0))
	}
	if len(conditions) == 0 {
		return " FROM " + r.from
	}
	return " FROM " + r.from + " WHERE " + strings.Join(conditions, " AND ")
}

// aggregate returns an aggregate function over r.
func (g *generator) aggregate(r relation) column {
	counts := []any{0, 1, 2, 5, 30}
	number, exact := g.columnWhere(r, summable), g.exact(r)
	distinct := g.maybe(25, "DISTINCT ")
	switch g.IntN(14) {
	case 0, 1:
		// MySQL counts 1 for the NULL of a constant subquery that a derived table selects.
		if strings.Contains(r.from, ", (SELECT ") || strings.Contains(r.from, "SELECT (SELECT ") {
			distinct = ""
		}
		return column{sql: "COUNT(" + distinct + g.expression(r).sql + ")", samples: counts}
	case 2, 3:
		return column{sql: "SUM(" + distinct + number.sql + ")", kind: max(number.kind, decimal), samples: number.samples}
	case 4:
		return column{sql: "AVG(" + distinct + number.sql + ")", kind: max(number.kind, decimal), samples: number.samples, wide: true}
	case 5, 6, 7:
		exact.sql = pick(g, "MIN(", "MAX(") + exact.sql + ")"
		return exact
	case 8:
		c := g.columnWhere(r, func(c column) bool { return c.kind == integer })
		return column{sql: pick(g, "BIT_OR(", "BIT_AND(", "BIT_XOR(") + c.sql + ")", samples: counts, wide: true}
	case 9:
		c := g.columnWhere(r, func(c column) bool { return c.kind == integer && !c.wide })
		// Few and short, since servers cut a long result in different places.
		sql := fmt.Sprintf("GROUP_CONCAT(DISTINCT %s %% 9 ORDER BY %[1]s %% 9%s%s)", c.sql, g.maybe(50, " DESC"), g.maybe(50, " SEPARATOR '/'"))
		return column{sql: sql, kind: text, samples: []any{"1"}, wide: true}
	case 10:
		return column{sql: "COALESCE(SUM(" + number.sql + "), 0) + COUNT(*)", kind: max(number.kind, decimal), samples: counts}
	}
	return column{sql: "COUNT(*)", samples: counts}
}
