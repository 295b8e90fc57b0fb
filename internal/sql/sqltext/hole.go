package sqltext

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strconv"
)

// A plan is made before its arguments are known, and before the rows that one
// of its nodes hands to another. These are the arguments that stand in for them.

// Slot is an argument of a plan: the one that a call will have at Index.
type Slot struct {
	Index int
	// Empty is set for a hole. It fills the hole where no rows are at hand, as
	// when a statement is described or explained.
	Empty *Fill
}

// Slots returns the slots of the first n arguments.
func Slots(n int) []driver.Value {
	slots := make([]driver.Value, n)
	for i := range slots {
		slots[i] = Slot{Index: i}
	}
	return slots
}

// Bind returns slots with the value of each Slot in its place. A hole that args
// does not reach is left empty.
func Bind(slots, args []driver.Value) []driver.Value {
	bound := slices.Clone(slots)
	for i, arg := range slots {
		switch slot, ok := arg.(Slot); {
		case ok && slot.Index < len(args):
			bound[i] = args[slot.Index]
		case ok:
			bound[i] = *slot.Empty
		}
	}
	return bound
}

// Fill is the argument of a hole: a placeholder that gives way to SQL, together
// with all that follows it within its parentheses. So IN (?, NULL) can be parsed
// and routed once, and sent with a list of any length or with a subquery.
type Fill struct {
	Expr
	// Listed says that Args are all the values that it gives, so that a router may go by them.
	Listed bool
}

// ListHole stands in parentheses for values, or for a subquery that gives them.
// No analysis takes it for a single value.
const ListHole = "?, NULL"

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
		b.Text(e.SQL[at:token.Start])
		switch arg := args[0].(type) {
		case Fill:
			b.Add(arg.Expr)
			at = s.Tokens[s.Enclosing(i).To].Start
		case FirstShard:
			b.Text(strconv.FormatBool(first))
			at = token.End
		default:
			b.Value(arg)
			at = token.End
		}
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
