package route

import (
	"database/sql/driver"
	"strconv"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/config/rule"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// fromArg is value.FromArg, which also knows a hole that is filled with one value.
func fromArg(arg driver.Value) value.Constant {
	if fill, ok := arg.(sqltext.Fill); ok && fill.Listed && len(fill.Args) == 1 {
		arg = fill.Args[0]
	}
	return value.FromArg(arg)
}

// An operand is an expression whose value may be known once the arguments are.
type operand struct {
	literal value.Constant
	// position is that of a placeholder, from 1; zero for a literal.
	position int
	// convert is what the statement does to the placeholder's value, if anything.
	convert func(value.Constant) value.Constant
}

func (o *operand) value(args []driver.Value) value.Constant {
	switch {
	case o.position == 0:
		return o.literal
	case o.position > len(args):
		return value.Constant{}
	case o.convert != nil:
		return o.convert(fromArg(args[o.position-1]))
	}
	return fromArg(args[o.position-1])
}

// listed returns the values that fill the placeholder o, if it is a hole and they are known.
func (o *operand) listed(args []driver.Value) ([]operand, bool) {
	if o.position == 0 || o.position > len(args) {
		return nil, false
	}
	fill, _ := args[o.position-1].(sqltext.Fill)
	if !fill.Listed {
		return nil, false
	}
	values := make([]operand, len(fill.Args))
	for i, arg := range fill.Args {
		values[i].literal = fromArg(arg)
	}
	return values, true
}

func (o *operand) knowable() bool { return o.position != 0 || o.literal.Class != value.Unsupported }

func operandOf(expr sqlparser.Expr) operand {
	switch e := expr.(type) {
	case *sqlparser.Literal:
		if e.Type == sqlparser.TimeVal { // it has the date of the day on which it is read
			return operand{}
		}
	case *sqlparser.Argument:
		digits, isPlaceholder := strings.CutPrefix(e.Name, "v")
		if position, err := strconv.Atoi(digits); isPlaceholder && err == nil && position > 0 {
			return operand{position: position}
		}
	case *sqlparser.UnaryExpr:
		if e.Operator == sqlparser.UMinusOp {
			return converted(e.Expr, negate)
		}
	case *sqlparser.IntroducerExpr:
		if name := strings.TrimSpace(e.CharacterSet); strings.EqualFold(name, "_binary") {
			return converted(e.Expr, asBytes)
		}
	case *sqlparser.FuncExpr:
		return functionOperand(e)
	}
	return operand{literal: value.FromLiteral(expr)}
}

// functionOperand knows the functions by which programs write a binary UUID.
func functionOperand(call *sqlparser.FuncExpr) operand {
	name := call.Name.Lowered()
	switch {
	case !call.Qualifier.IsEmpty():
	case name == "unhex" && len(call.Exprs) == 1:
		return converted(call.Exprs[0], func(c value.Constant) value.Constant {
			if c.Class != value.Text {
				return value.Constant{}
			}
			return value.Unhex(value.Binary, c.Text)
		})
	case name == "uuid_to_bin" && len(call.Exprs) == 1:
		return converted(call.Exprs[0], uuidToBin)
	case name == "uuid_to_bin" && len(call.Exprs) == 2:
		switch swap := operandOf(call.Exprs[1]).literal; {
		case swap.Class != value.Integer:
		case swap.Number == rule.Signed(0):
			return converted(call.Exprs[0], uuidToBin)
		case swap.Number == rule.Signed(1):
			return converted(call.Exprs[0], uuidToSwappedBin)
		}
	}
	return operand{}
}

func converted(expr sqlparser.Expr, convert func(value.Constant) value.Constant) operand {
	switch inner := operandOf(expr); {
	case inner.position == 0:
		return operand{literal: convert(inner.literal)}
	case inner.convert == nil:
		return operand{position: inner.position, convert: convert}
	}
	return operand{}
}

func negate(c value.Constant) value.Constant {
	switch {
	case c.Class == value.Integer && !c.Number.Neg().Less(rule.Signed(-1<<63)):
		return value.Constant{Class: value.Integer, Number: c.Number.Neg()}
	case c.Class == value.Decimal && !strings.HasPrefix(c.Text, "-"):
		return value.Constant{Class: value.Decimal, Text: "-" + c.Text}
	case c.Class == value.Float:
		return value.Constant{Class: value.Float, Float: -c.Float}
	}
	return value.Constant{}
}

func asBytes(c value.Constant) value.Constant {
	if c.Class != value.Text && c.Class != value.Binary && c.Class != value.Bit {
		return value.Constant{}
	}
	return value.Constant{Class: value.Binary, Text: c.Text}
}

// uuidToBin reads 32 hexadecimal digits, with or without the usual dashes.
func uuidToBin(c value.Constant) value.Constant {
	digits := c.Text
	if len(digits) == 36 && digits[8] == '-' && digits[13] == '-' && digits[18] == '-' && digits[23] == '-' {
		digits = strings.ReplaceAll(digits, "-", "")
	}
	if c.Class != value.Text || len(digits) != 32 {
		return value.Constant{}
	}
	return value.Unhex(value.Binary, digits)
}

func uuidToSwappedBin(c value.Constant) value.Constant {
	if c = uuidToBin(c); c.Class == value.Binary {
		c.Text = c.Text[6:8] + c.Text[4:6] + c.Text[:4] + c.Text[8:]
	}
	return c
}
