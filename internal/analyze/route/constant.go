package route

import (
	"database/sql/driver"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/config/rule"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

type kind uint8

const (
	unknown kind = iota // only the server can tell the value
	null
	integer   // number
	decimal   // text, as written
	double    // float
	text      // text
	bytes     // text; a binary string
	hexNumber // text; 0x41, a binary string or, beside a number, a number
	temporal  // text; DATE '...' or TIMESTAMP '...'
	goTime    // time
)

// A constant is the value of a literal or an argument, before it meets a column.
type constant struct {
	kind   kind
	number rule.Int
	float  float64
	text   string
	time   time.Time
	// maybeBinary marks a []byte: text if prepared, a binary string if interpolated.
	maybeBinary bool
}

func fromValue(value driver.Value) constant {
	switch v := value.(type) {
	case nil:
		return constant{kind: null}
	case int64:
		return constant{kind: integer, number: rule.Signed(v)}
	case uint64:
		return constant{kind: integer, number: rule.Unsigned(v)}
	case bool:
		if v {
			return constant{kind: integer, number: rule.Signed(1)}
		}
		return constant{kind: integer}
	case float64:
		return constant{kind: double, float: v}
	case string:
		return constant{kind: text, text: v}
	case []byte:
		if v == nil {
			return constant{kind: null}
		}
		return constant{kind: text, text: string(v), maybeBinary: true}
	case time.Time:
		return constant{kind: goTime, time: v}
	case sqltext.Fill:
		if v.Listed && len(v.Args) == 1 {
			return fromValue(v.Args[0])
		}
	}
	return constant{}
}

func fromLiteral(literal *sqlparser.Literal) constant {
	switch literal.Type {
	case sqlparser.IntVal:
		if n, ok := rule.ParseInt(literal.Val); ok {
			return constant{kind: integer, number: n}
		}
		return constant{kind: decimal, text: literal.Val}
	case sqlparser.DecimalVal:
		return constant{kind: decimal, text: literal.Val}
	case sqlparser.FloatVal:
		if f, err := strconv.ParseFloat(literal.Val, 64); err == nil {
			return constant{kind: double, float: f}
		}
	case sqlparser.StrVal:
		return constant{kind: text, text: literal.Val}
	case sqlparser.HexNum:
		if digits, ok := strings.CutPrefix(literal.Val, "0x"); ok {
			return unhex(hexNumber, digits)
		}
	case sqlparser.HexVal:
		// Beside a number, MySQL reads x'07' as 7 and MariaDB as 0.
		return unhex(bytes, literal.Val)
	case sqlparser.DateVal, sqlparser.TimestampVal:
		return constant{kind: temporal, text: literal.Val}
	default:
	}
	return constant{}
}

func unhex(as kind, digits string) constant {
	decoded, err := hex.DecodeString(strings.Repeat("0", len(digits)%2) + digits)
	if err != nil {
		return constant{}
	}
	return constant{kind: as, text: string(decoded)}
}

// An operand is an expression whose value may be known once the arguments are.
type operand struct {
	literal constant
	// position is that of a placeholder, from 1; zero for a literal.
	position int
	// convert is what the statement does to the placeholder's value, if anything.
	convert func(constant) constant
}

func (o *operand) value(args []driver.Value) constant {
	switch {
	case o.position == 0:
		return o.literal
	case o.position > len(args):
		return constant{}
	case o.convert != nil:
		return o.convert(fromValue(args[o.position-1]))
	}
	return fromValue(args[o.position-1])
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
		values[i].literal = fromValue(arg)
	}
	return values, true
}

func (o *operand) knowable() bool { return o.position != 0 || o.literal.kind != unknown }

func operandOf(expr sqlparser.Expr) operand {
	switch e := expr.(type) {
	case *sqlparser.Literal:
		return operand{literal: fromLiteral(e)}
	case *sqlparser.NullVal:
		return operand{literal: constant{kind: null}}
	case sqlparser.BoolVal:
		return operand{literal: fromValue(bool(e))}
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
	return operand{}
}

// functionOperand knows the functions by which programs write a binary UUID.
func functionOperand(call *sqlparser.FuncExpr) operand {
	name := call.Name.Lowered()
	switch {
	case !call.Qualifier.IsEmpty():
	case name == "unhex" && len(call.Exprs) == 1:
		return converted(call.Exprs[0], func(c constant) constant {
			if c.kind != text {
				return constant{}
			}
			return unhex(bytes, c.text)
		})
	case name == "uuid_to_bin" && len(call.Exprs) == 1:
		return converted(call.Exprs[0], uuidToBin)
	case name == "uuid_to_bin" && len(call.Exprs) == 2:
		switch swap := operandOf(call.Exprs[1]).literal; {
		case swap.kind != integer:
		case swap.number == rule.Signed(0):
			return converted(call.Exprs[0], uuidToBin)
		case swap.number == rule.Signed(1):
			return converted(call.Exprs[0], uuidToSwappedBin)
		}
	}
	return operand{}
}

func converted(expr sqlparser.Expr, convert func(constant) constant) operand {
	switch inner := operandOf(expr); {
	case inner.position == 0:
		return operand{literal: convert(inner.literal)}
	case inner.convert == nil:
		return operand{position: inner.position, convert: convert}
	}
	return operand{}
}

func negate(c constant) constant {
	switch {
	case c.kind == integer && !c.number.Neg().Less(rule.Signed(-1<<63)):
		return constant{kind: integer, number: c.number.Neg()}
	case c.kind == decimal && !strings.HasPrefix(c.text, "-"):
		return constant{kind: decimal, text: "-" + c.text}
	case c.kind == double:
		return constant{kind: double, float: -c.float}
	}
	return constant{}
}

func asBytes(c constant) constant {
	if c.kind != text && c.kind != bytes && c.kind != hexNumber {
		return constant{}
	}
	return constant{kind: bytes, text: c.text}
}

// uuidToBin reads 32 hexadecimal digits, with or without the usual dashes.
func uuidToBin(c constant) constant {
	digits := c.text
	if len(digits) == 36 && digits[8] == '-' && digits[13] == '-' && digits[18] == '-' && digits[23] == '-' {
		digits = strings.ReplaceAll(digits, "-", "")
	}
	if c.kind != text || len(digits) != 32 {
		return constant{}
	}
	return unhex(bytes, digits)
}

func uuidToSwappedBin(c constant) constant {
	if c = uuidToBin(c); c.kind == bytes {
		c.text = c.text[6:8] + c.text[4:6] + c.text[:4] + c.text[8:]
	}
	return c
}
