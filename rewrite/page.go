package rewrite

import (
	"database/sql/driver"
	"slices"
	"strconv"
)

// Order is the order of a SELECT's rows, which are its groups if it has GROUP BY.
// Its methods return the edits that read a page of it, or count the rows on the way
// to one. The SELECT must have no DISTINCT, window or ROLLUP, nor aggregate without GROUP BY.
type Order struct {
	// Keys must tell all rows apart, unless no Cut has a Key.
	Keys []Key
	// Index, if set, names an index of the last table of FROM that gives the order.
	Index string
	// Having puts bounds in HAVING, as an order by an aggregate needs. Otherwise they
	// go in WHERE, and each key must be equal for all rows of a group.
	Having bool
}

// Cut is a place between two rows of an Order. The zero Cut is before all rows.
type Cut struct {
	// Key has a row's value for each key. That row need not exist. Key is nil for
	// the cuts before and after all rows.
	Key []driver.Value
	// After says that the cut is just after the row, and not just before it.
	After bool
}

// Page returns the edit that reads limit rows from a cut: a key bound, and a
// limit that does not depend on how many rows lie before the cut. Backward reads
// towards the start, and gives the rows in the flipped order.
//
// The server first passes over skip rows. With a limit of 1, that is a probe.
func (o Order) Page(from Cut, backward bool, skip, limit uint64) Edit {
	keys := o.keys(backward)
	edit := Edit{
		Index: o.Index, Bound: from.bound(keys, backward), having: o.Having,
		OrderBy: OrderBy(keys), Limit: Expr{SQL: strconv.FormatUint(limit, 10)},
	}
	if skip > 0 {
		// As an argument, so that probes at all depths share a prepared statement.
		edit.Limit = Expr{SQL: edit.Limit.SQL + " OFFSET ?", Args: []driver.Value{skip}}
	}
	return edit
}

// keys returns the keys, flipped if backward.
func (o Order) keys(backward bool) []Key {
	if !backward {
		return o.Keys
	}
	flipped := slices.Clone(o.Keys)
	for i := range flipped {
		flipped[i].Desc = !flipped[i].Desc
	}
	return flipped
}

// bound returns the key bound: the condition that a row lies past the cut, going
// the way that keys sort. It is empty if every row does.
func (c Cut) bound(keys []Key, backward bool) Expr {
	switch inclusive := c.After == backward; {
	case c.Key != nil:
		return After(keys, c.Key, inclusive)
	case inclusive:
		return Expr{}
	}
	return Expr{SQL: "FALSE"}
}
