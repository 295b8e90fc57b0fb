package value

import (
	"database/sql/driver"
	"encoding/hex"
	"encoding/json"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/config/rule"
)

// A Constant is the value of a literal or an argument, before it meets a column.
type Constant struct {
	// Class is Unsupported if only a server can tell the value. It is Bit for
	// 0x41, which is a binary string or, beside a number, a number.
	Class Class
	// Number is set for an Integer, Float for a Float, and Time for a time.Time.
	Number rule.Int
	Float  float64
	Time   time.Time
	// Text holds a string, and any other literal but an Integer as it is written.
	Text string
	// MaybeBinary marks a []byte: text if prepared, a binary string if interpolated.
	MaybeBinary bool
}

// FromArg returns the constant that an argument is sent as.
func FromArg(arg driver.Value) Constant {
	switch v := arg.(type) {
	case nil:
		return Constant{Class: Null}
	case int64:
		return Constant{Class: Integer, Number: rule.Signed(v)}
	case uint64:
		return Constant{Class: Integer, Number: rule.Unsigned(v)}
	case bool:
		if v {
			return Constant{Class: Integer, Number: rule.Signed(1)}
		}
		return Constant{Class: Integer}
	case float64:
		return Constant{Class: Float, Float: v}
	case string:
		return Constant{Class: Text, Text: v}
	case json.RawMessage:
		if v != nil { // that is NULL or empty, by the protocol
			return Constant{Class: Text, Text: string(v)}
		}
	case []byte:
		if v == nil {
			return Constant{Class: Null}
		}
		return Constant{Class: Text, Text: string(v), MaybeBinary: true}
	case time.Time:
		return Constant{Class: Temporal, Time: v}
	}
	return Constant{}
}

// FromLiteral returns the constant that e is, if it is a literal.
func FromLiteral(e sqlparser.Expr) Constant {
	switch e := e.(type) {
	case *sqlparser.NullVal:
		return Constant{Class: Null}
	case sqlparser.BoolVal:
		return FromArg(bool(e))
	case *sqlparser.Literal:
		switch e.Type {
		case sqlparser.IntVal:
			if n, ok := rule.ParseInt(e.Val); ok {
				return Constant{Class: Integer, Number: n}
			}
			return Constant{Class: Decimal, Text: e.Val}
		case sqlparser.DecimalVal:
			return Constant{Class: Decimal, Text: e.Val}
		case sqlparser.FloatVal:
			if f, err := strconv.ParseFloat(e.Val, 64); err == nil {
				return Constant{Class: Float, Float: f, Text: e.Val}
			}
		case sqlparser.StrVal:
			return Constant{Class: Text, Text: e.Val}
		case sqlparser.HexNum:
			if digits, ok := strings.CutPrefix(e.Val, "0x"); ok {
				return Unhex(Bit, digits)
			}
		case sqlparser.HexVal:
			// Beside a number, MySQL reads x'07' as 7 and MariaDB as 0.
			return Unhex(Binary, e.Val)
		case sqlparser.DateVal, sqlparser.TimeVal, sqlparser.TimestampVal:
			return Constant{Class: Temporal, Text: e.Val}
		default:
		}
	}
	return Constant{}
}

// Unhex returns the constant of a class that has the bytes of hexadecimal digits.
func Unhex(class Class, digits string) Constant {
	decoded, err := hex.DecodeString(strings.Repeat("0", len(digits)%2) + digits)
	if err != nil {
		return Constant{}
	}
	return Constant{Class: class, Text: string(decoded)}
}

// String returns the constant as text, with no quotes. A time.Time is in its own zone.
func (c Constant) String() string {
	switch {
	case c.Class == Integer:
		return c.Number.String()
	case c.Class == Float && c.Text == "":
		return strconv.FormatFloat(c.Float, 'f', -1, 64)
	case c.Class == Temporal && c.Text == "":
		return c.Time.Format(time.DateTime)
	}
	return c.Text
}

// ArgOf returns the argument of e, or nil if e is no placeholder. Args are those
// of the text that e was parsed from.
func ArgOf(e sqlparser.Expr, args []driver.Value) driver.Value {
	if placeholder, ok := e.(*sqlparser.Argument); ok {
		// The parser calls the placeholders v1, v2 and so on.
		if n, _ := strconv.Atoi(strings.TrimPrefix(placeholder.Name, "v")); n > 0 && n <= len(args) {
			return args[n-1]
		}
	}
	return nil
}

// IsASCII reports whether s means the same in every character set that a connection can have.
func IsASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}
