package querygen

import (
	"fmt"
	"strconv"
	"strings"
)

// wrapped returns a pager's query around another, whose ORDER BY alone sorts it.
func (g *generator) wrapped() string {
	var q query
	switch g.IntN(4) {
	case 0:
		q = g.grouped(g.source(), 0)
	case 1:
		q, g.mysqlOnly = g.plain(g.table(), 0), true // MariaDB drops the order of a table that it merges
	default:
		q = g.union()
	}
	if g.chance(30) {
		q = query{sql: "(" + q.sql + ")", columns: q.columns}
	}
	sql, with := q.sql+g.orderBy(q), ""
	for depth := range 1 + g.IntN(4)/3 {
		name := g.alias("p")
		from := "(" + sql + ") " + name
		if depth == 0 && g.chance(25) {
			with, from = "WITH "+name+" AS ("+sql+") ", name
		}
		sql = "SELECT " + pick(g, "*", name+".*") + " FROM " + from
	}
	return with + sql + g.maybe(80, g.limit())
}

// unaliased returns a UNION or a derived table whose columns have no aliases, or odd ones.
func (g *generator) unaliased() string {
	r := g.table()
	first := g.several(2, func() column { return g.exact(r) })
	var items, nulls, positions []string
	for i, c := range first {
		alias := strconv.Itoa(i)
		items = append(items, c.sql+g.maybe(25, " AS `"+pick(g, "a b", "a.b", "``", "é", strings.Repeat("n", 63))+alias+"`"))
	}
	items = append(items, pick(g, "NULL", "7", "'a b'", r.identity[0]+" % 3", "LENGTH(CONCAT("+r.identity[0]+", '"+strings.Repeat("x", 70)+"'))"))
	for i := range items {
		nulls, positions = append(nulls, "NULL"), append(positions, strconv.Itoa(i+1)+g.maybe(30, " DESC"))
	}
	sql, order := "SELECT "+strings.Join(items, ", ")+g.filtered(r, 0), " ORDER BY "+strings.Join(positions, ", ")
	switch g.IntN(4) {
	case 0:
		sql = "SELECT " + g.maybe(50, "DISTINCT ") + "* FROM (" + sql + ") d"
	case 1:
		sql = "SELECT * FROM (" + sql + order + g.limit() + ") d"
	case 2:
		sql += pick(g, " UNION ", " UNION ALL ") + "SELECT " + strings.Join(nulls, ", ") + g.filtered(g.table(), 0)
	default:
		sql += pick(g, " UNION ", " UNION ALL ") + sql
	}
	return sql + order + g.maybe(50, g.limit())
}

// recursion returns a walk of a few steps, which may or may not stay on its shard.
func (g *generator) recursion() string {
	o := g.orders()
	o.where = append(o.where, g.few(o.columns[0]))
	start := "SELECT " + o.columns[0].sql + ", " + o.columns[1].sql + ", 0" + g.filtered(o, 0)
	if g.chance(15) {
		start = "SELECT id, id, 0 FROM users WHERE id < 9"
	}
	step := pick(g,
		"SELECT r.id, i.qty, depth + 1 FROM r JOIN items i ON i.order_id = r.id",
		"SELECT i.order_id, i.qty, depth + 1 FROM items i JOIN r ON i.order_id = r.id",
		"SELECT i.qty, r.n, depth + 1 FROM r JOIN items i ON i.order_id = r.id",
		"SELECT o.id, o.user_id, depth + 1 FROM r JOIN orders o ON o.id = r.n",
		"SELECT r.id, u.id + 1, depth + 1 FROM r JOIN users u ON u.id = r.n",
		"SELECT r.id + 1, n, depth + 1 FROM r",
		"SELECT r.id, (SELECT COUNT(*) FROM items WHERE order_id = r.id), depth + 1 FROM r")
	columns := []column{{sql: "id", samples: orderIDs, key: true}, {sql: "n", samples: []any{1, 3, 17}}, {sql: "depth", samples: []any{0, 1, 2}}}
	return fmt.Sprintf("WITH RECURSIVE r (id, n, depth) AS (%s%s%s WHERE depth < 2) ", start, " UNION "+g.maybe(85, "ALL "), step) +
		g.ordered(g.block(g.joinedTo(query{columns: columns}.as("r", "r")), 0))
}
