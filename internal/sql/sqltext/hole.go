package sqltext

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strconv"
)

// A plan is made before its arguments are known, and before the rows that one
// of its nodes hands to another. These are the arguments that stand in for them.

// Slot is an argument of a plan: the one that a call will have at this index.
type Slot int

// Slots returns the slots of the first n arguments.
func Slots(n int) []driver.Value {
	slots := make([]driver.Value, n)
	for i := range slots {
		slots[i] = Slot(i)
	}
	return slots
}

// Bind returns slots with the value of each Slot in its place.
func Bind(slots, args []driver.Value) []driver.Value {
	bound := slices.Clone(slots)
	for i, arg := range slots {
		if slot, ok := arg.(Slot); ok {
			bound[i] = args[slot]
		}
	}
	return bound
}

// Fill is the argument of a hole: a placeholder that gives way to SQL, together
// with all else within its parentheses. So IN (?, NULL) can be parsed and routed
// once, and sent with a list of any length or with a subquery.
type Fill struct {
	Expr
	// Listed says that Args are all the values that it gives, so that a router may go by them.
	Listed bool
}

// ListHole stands in parentheses for values, or for a subquery that gives them.
// No analysis takes it for a single value.
const ListHole = "?, NULL"

// MaxListed is the most values that fill a list as arguments.
const MaxListed = 1000

// FillList returns the fill of a ListHole after IN.
func FillList(values []driver.Value) Fill {
	if len(values) == 0 {
		return Fill{Plain("SELECT 0 FROM DUAL WHERE FALSE"), true}
	}
	return Fill{List(values), true}
}

// FirstShard is an argument that is true on the first of the shards that a
// statement goes to, and false on the others.
type FirstShard struct{}

// Filled returns e as a server can take it, with SQL in place of each Fill and
// FirstShard. First says whether it goes to the first of its shards.
func (e Expr) Filled(first bool) Expr {
	if !slices.ContainsFunc(e.Args, standsIn) {
		return e
	}
	s := Scan(e.SQL, Names{})
	var b Builder
	at, args := 0, e.Args
	for i, token := range s.Tokens {
		if token.Kind != Param {
			continue
		}
		replaced, by := Span{i, i + 1}, Expr{SQL: "?", Args: args[:1]}
		switch arg := args[0].(type) {
		case Fill:
			replaced, by = s.Enclosing(i), arg.Expr
		case FirstShard:
			by = Plain(strconv.FormatBool(first))
		}
		b.Text(e.SQL[at:s.Tokens[replaced.From].Start]).Add(by)
		at = s.Tokens[replaced.To-1].End
		args = args[1:]
	}
	return b.Text(e.SQL[at:]).Expr()
}

func standsIn(arg driver.Value) bool {
	switch arg.(type) {
	case Fill, FirstShard:
		return true
	}
	return false
}

// AppendType appends what an argument's type is known by.
func AppendType(text []byte, arg driver.Value) []byte {
	if fill, ok := arg.(Fill); ok && !fill.Listed {
		text = append(text, fill.SQL...)
	}
	return fmt.Appendf(text, "%T;", arg)
}
