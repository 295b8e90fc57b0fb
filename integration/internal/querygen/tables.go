package querygen

import (
	"fmt"
	"slices"
)

// kind is a class of types that compare with each other.
type kind int

const (
	integer kind = iota
	decimal
	float
	text
	datetime
	duration
	enum
	binary
)

// column is an expression that a query can use.
type column struct {
	sql  string
	kind kind
	// samples are values worth comparing it with.
	samples []any
	// folds says that it has values that are equal without being the same.
	folds bool
	// wide says that arithmetic on it can overflow or round.
	wide bool
	// key says that it holds ids of orders, and user that it holds ids of users.
	key, user bool
}

// relation is a FROM clause.
type relation struct {
	from    string
	columns []column
	// identity is expressions in which no two different rows are equal.
	identity []string
	// where holds conditions that it needs, or that keep it small.
	where []string
}

var orderIDs = []any{1, 7, 99, 100, 101, 640, 1500, 2100, 2101, 2950, 3000, 3001}

func (g *generator) named(table string, columns ...column) relation {
	name := g.alias(table[:1])
	for i := range columns {
		columns[i].sql = name + "." + columns[i].sql
	}
	return relation{from: table + pick(g, " ", " AS ") + name, columns: columns, identity: []string{name + ".id"}}
}

func (g *generator) orders() relation {
	return g.named("orders",
		column{sql: "id", samples: orderIDs, key: true},
		column{sql: "user_id", samples: []any{1, 3, 17, 40, 41}, user: true},
		column{sql: "created_at", kind: datetime, samples: []any{"2024-01-02", "2024-01-09 12:00:00", "2024-01-18 03:00:00.250"}},
		column{sql: "paid_at", kind: datetime, samples: []any{"2024-03-05", "2024-06-01 00:00:00", "2024-09-10"}},
		column{sql: "amount", kind: decimal, samples: []any{0, -20, 99.5, 300, 540}},
		column{sql: "score", kind: float, samples: []any{0, -12.5, 3.125, 24}},
		column{sql: "ratio", kind: float, samples: []any{0, 0.5, 1.1, 2.5}, wide: true},
		column{sql: "big", samples: []any{300, 2999, uint64(18446744073709551400)}, wide: true},
		column{sql: "exact", kind: decimal, samples: []any{0}, wide: true},
		column{sql: "status", kind: enum, samples: []any{"new", "paid", "shipped", "cancelled"}},
		column{sql: "name", kind: text, samples: []any{"bob", "emile", "Zoe", "strasse", "李雷", "", "o'neil", `a\b`}, folds: true},
		column{sql: "legacy", kind: text, samples: []any{"a", "a ", "b", ""}, folds: true},
		column{sql: "code", kind: binary, samples: []any{"", "a"}},
		column{sql: "`rank`", samples: []any{-10, -1, 0, 4, 10}},
		column{sql: "dur", kind: duration, samples: []any{"00:00:00", "-20:30:00", "100:00:00"}},
	)
}

func (g *generator) items() relation {
	return g.named("items",
		column{sql: "order_id", samples: orderIDs, key: true},
		column{sql: "id", samples: []any{5, 400, 2500, 4990}},
		column{sql: "sku", kind: text, samples: []any{"sku-1", "sku-20", "SKU-36"}},
		column{sql: "qty", samples: []any{1, 2, 5}},
	)
}

func (g *generator) users() relation {
	return g.named("users",
		column{sql: "id", samples: []any{1, 20, 40, 43}, user: true},
		column{sql: "name", kind: text, samples: []any{"user 1", "user 3", "User 44"}},
		column{sql: "country", kind: text, samples: []any{"CN", "de", "US"}},
	)
}

// few returns a condition that keeps few orders, by a column of their ids.
func (g *generator) few(key column) string {
	from := pick(g, 1, 60, 90, 2050, 2870, 2980, g.IntN(3000))
	switch g.IntN(8) {
	case 0:
		return key.sql + " = " + g.value(from)
	case 1:
		return fmt.Sprintf("%s IN (%s, %s, %s)", key.sql, g.value(from), g.value(from+12), g.value(g.IntN(3100)))
	case 2:
		return fmt.Sprintf("(%s < %s OR %[1]s > %[3]s)", key.sql, g.value(g.IntN(40)), g.value(2960+g.IntN(50)))
	}
	return fmt.Sprintf("%s BETWEEN %s AND %s", key.sql, g.value(from), g.value(from+g.IntN(90)))
}

// narrowed mostly restricts a relation whose first column holds ids of orders,
// since whole tables are slow to compare.
func (g *generator) narrowed(r relation) relation {
	if g.chance(94) {
		r.where = append(r.where, g.few(r.columns[0]))
	}
	return r
}

func (g *generator) table() relation {
	return g.narrowed(pick(g, g.orders, g.orders, g.orders, g.items)())
}

func joined(left relation, how string, right relation, on string) relation {
	r := relation{
		from:     left.from + how + right.from,
		columns:  slices.Concat(left.columns, right.columns),
		identity: slices.Concat(left.identity, right.identity),
		where:    slices.Concat(left.where, right.where),
	}
	if how == ", " {
		r.from, r.where = "("+r.from+")", append(r.where, on)
	} else {
		r.from += " ON " + on
	}
	return r
}

func equal(a, b column) string { return a.sql + " = " + b.sql }

// on returns a join's condition, at times with a further one on r.
func (g *generator) on(a, b column, r relation) string {
	if g.chance(30) {
		return equal(a, b) + " AND " + g.condition(r, 0)
	}
	return equal(b, a)
}

func (g *generator) anyJoin() string {
	return pick(g, " JOIN ", " INNER JOIN ", " LEFT JOIN ", " LEFT OUTER JOIN ", ", ")
}

// join returns a join that keeps the rows of a sharded table.
func (g *generator) join() relation {
	o, i, u := g.orders(), g.items(), g.users()
	switch g.IntN(16) {
	case 0, 1, 2:
		return joined(g.narrowed(o), g.anyJoin(), u, g.on(o.columns[1], u.columns[0], u))
	case 3:
		return joined(u, pick(g, " JOIN ", " RIGHT JOIN "), g.narrowed(o), g.on(o.columns[1], u.columns[0], u))
	case 4, 5:
		return joined(g.narrowed(i), g.anyJoin(), o, g.on(o.columns[0], i.columns[0], o))
	case 6:
		return joined(i, " RIGHT JOIN ", g.narrowed(o), g.on(o.columns[0], i.columns[0], i))
	case 7, 8:
		r := joined(g.narrowed(o), g.anyJoin(), i, g.on(o.columns[0], i.columns[0], i))
		return joined(r, g.anyJoin(), u, g.on(o.columns[1], u.columns[0], r))
	case 9:
		other := g.items()
		r := joined(i, g.anyJoin(), other, g.on(i.columns[0], other.columns[0], other))
		r.from = "(" + r.from + ")"
		return joined(g.narrowed(o), " LEFT JOIN ", r, equal(o.columns[0], i.columns[0]))
	case 10: // not on the shard keys, unless one shard has both sides
		i.where = append(i.where, g.few(i.columns[0]))
		return joined(g.narrowed(o), " JOIN ", i, equal(o.columns[1], i.columns[3]))
	}
	return joined(g.narrowed(o), g.anyJoin(), i, g.on(o.columns[0], i.columns[0], i))
}

// keptCopy returns an outer join that keeps the rows of the broadcast table.
func (g *generator) keptCopy() relation {
	o, i, u := g.orders(), g.items(), g.users()
	on := g.on(u.columns[0], o.columns[1], pick(g, o, u)) + " AND " + g.few(o.columns[0])
	r := joined(u, " LEFT JOIN ", o, on)
	switch g.IntN(8) {
	case 0:
		r = joined(o, " RIGHT JOIN ", u, on)
	case 1:
		r = joined(r, pick(g, " LEFT JOIN ", " JOIN "), i, g.on(o.columns[0], i.columns[0], i))
	case 2:
		both := joined(o, pick(g, " LEFT JOIN ", " JOIN "), i, equal(o.columns[0], i.columns[0]))
		both.from = "(" + both.from + ")"
		r = joined(u, " LEFT JOIN ", both, on)
	case 3:
		r.where = append(r.where, o.columns[0].sql+" IS NULL")
	}
	return r
}

func (g *generator) source() relation {
	return pick(g, g.table, g.table, g.table, g.table, g.table, g.join, g.join, g.users)()
}

// joinedTo at times joins a derived table to a table, by a column of ids.
func (g *generator) joinedTo(derived relation) relation {
	at := slices.IndexFunc(derived.columns, func(c column) bool { return c.key || c.user })
	if at < 0 || g.chance(40) {
		return derived
	}
	c, other := derived.columns[at], g.users()
	partner := other.columns[0]
	switch {
	case c.key:
		other = pick(g, g.orders, g.items)()
		partner = other.columns[0]
	case g.chance(30):
		other = g.orders()
		other.where, partner = []string{g.few(other.columns[0])}, other.columns[1]
	}
	if g.chance(50) {
		return joined(derived, g.anyJoin(), other, equal(c, partner))
	}
	if partner.key {
		other = g.narrowed(other)
	}
	return joined(other, g.anyJoin(), derived, equal(c, partner))
}
