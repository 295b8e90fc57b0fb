package rewrite

import (
	"database/sql/driver"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Key is one term of an order.
type Key struct {
	// Expr is a column, or an expression in parentheses.
	Expr Expr
	// OfGroup, if set, stands for Expr where a SELECT has formed its groups, and a
	// server would not take Expr itself. It is an aggregate, such as MIN(Expr).
	OfGroup Expr
	Desc    bool
	// Nullable says that the key may be NULL, which sorts before all values.
	Nullable bool
	// Compare returns the condition that the key sorts "<", "=" or ">" a value
	// that is not nil. It is needed only for a type that WHERE compares in
	// another way than ORDER BY does, such as ENUM.
	Compare func(operator string, value driver.Value) Expr
}

// Sorted returns the key as ORDER BY and the select list spell it.
func (k *Key) Sorted() Expr {
	if k.OfGroup.SQL != "" {
		return k.OfGroup
	}
	return k.Expr
}

// OrderBy returns the terms of ORDER BY for keys.
func OrderBy(keys []Key) Expr {
	var b sqltext.Builder
	for i, key := range keys {
		if i > 0 {
			b.Text(", ")
		}
		if b.Add(sqltext.Expr(key.Sorted())); key.Desc {
			b.Text(" DESC")
		}
	}
	return Expr(b.Expr())
}

// After returns the condition that a row sorts after the one whose keys have
// the given values, one for each key. If inclusive, that row passes too.
//
// The condition is spelled out as a > ? OR a = ? AND b > ?, because MySQL
// does not seek in an index for (a, b) > (?, ?).
func After(keys []Key, values []driver.Value, inclusive bool) Expr {
	var either []sqltext.Expr
	var same sqltext.Expr
	for i, key := range keys {
		if later, some := key.later(values[i]); some {
			either = append(either, sqltext.Join(" AND ", same, later))
		}
		same = sqltext.Join(" AND ", same, key.compare("=", values[i]))
	}
	if inclusive {
		either = append(either, same)
	}
	switch len(either) {
	case 0:
		return Expr{SQL: "FALSE"}
	case 1:
		return Expr(either[0])
	}
	return Expr(sqltext.Join(" OR ", either...).Wrap("(", ")"))
}

// later returns the condition that the key sorts after value, if any can.
func (k *Key) later(value driver.Value) (sqltext.Expr, bool) {
	e := sqltext.Expr(k.Expr)
	switch {
	case value == nil:
		return e.Wrap("", " IS NOT NULL"), !k.Desc
	case !k.Desc:
		return k.compare(">", value), true
	case k.Nullable:
		return sqltext.Join(" OR ", k.compare("<", value), e.Wrap("", " IS NULL")).Wrap("(", ")"), true
	}
	return k.compare("<", value), true
}

func (k *Key) compare(operator string, value driver.Value) sqltext.Expr {
	switch {
	case value == nil:
		return sqltext.Expr(k.Expr).Wrap("", " IS NULL")
	case k.Compare != nil:
		return sqltext.Expr(k.Compare(operator, value))
	}
	var b sqltext.Builder
	return b.Add(sqltext.Expr(k.Expr)).Text(" ", operator, " ").Value(value).Expr()
}
