package dml

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shopspring/decimal"
	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// The other shards are searched for what a column stores, which may not be what
// it was given. A strict server rounds or fails; any other also clips and makes
// up values. A value whose fate the driver cannot tell is refused.

// constantKind is the type in which a constant reaches a server.
type constantKind int

const (
	opaqueConstant constantKind = iota // such as X'00' or UNHEX(?)
	nullConstant
	integerConstant
	decimalConstant
	floatConstant
	textConstant
	bytesConstant
)

// constant is the value of a cell, as far as the driver knows it.
type constant struct {
	kind constantKind
	text string
}

func (b *batch) constantOf(c cell) constant {
	if c.arg == 0 {
		return literalConstant(c.node)
	}
	switch v := b.args[c.arg-1].(type) {
	case nil:
		return constant{kind: nullConstant}
	case int64:
		return constant{integerConstant, strconv.FormatInt(v, 10)}
	case uint64:
		return constant{integerConstant, strconv.FormatUint(v, 10)}
	case bool:
		return literalConstant(sqlparser.BoolVal(v))
	case float64:
		return constant{floatConstant, strconv.FormatFloat(v, 'f', -1, 64)}
	case time.Time:
		return constant{textConstant, v.Format(time.DateTime)}
	case string:
		return constant{textConstant, v}
	case json.RawMessage:
		return constant{textConstant, string(v)}
	case []byte:
		if v == nil {
			return constant{kind: nullConstant}
		}
		return constant{bytesConstant, string(v)}
	}
	return constant{}
}

var literalKinds = map[sqlparser.ValType]constantKind{
	sqlparser.IntVal: integerConstant, sqlparser.DecimalVal: decimalConstant, sqlparser.FloatVal: floatConstant,
	sqlparser.StrVal: textConstant, sqlparser.DateVal: textConstant, sqlparser.TimeVal: textConstant, sqlparser.TimestampVal: textConstant,
}

func literalConstant(node sqlparser.Expr) constant {
	switch node := node.(type) {
	case *sqlparser.NullVal:
		return constant{kind: nullConstant}
	case sqlparser.BoolVal:
		if node {
			return constant{integerConstant, "1"}
		}
		return constant{integerConstant, "0"}
	case *sqlparser.Literal:
		return constant{literalKinds[node.Type], node.Val}
	case *sqlparser.UnaryExpr:
		if c := literalConstant(node.Expr); c.kind == integerConstant || c.kind == decimalConstant || c.kind == floatConstant {
			return constant{c.kind, "-" + c.text}
		}
	}
	return constant{}
}

// storedValue returns SQL that equals what a column stores for a cell, unless that is NULL.
func (b *batch) storedValue(c cell, column *schema.Column) (e sqltext.Expr, notNull bool, err error) {
	value := b.constantOf(c)
	switch {
	case value.kind == nullConstant, c.isDefault() && column.Default == nil:
		return e, false, nil
	case c.isDefault():
		return sqltext.Expr{SQL: "DEFAULT(" + sqltext.Quote(column.Name) + ")"}, true, nil
	case !c.isConstant() && !b.routable(c, column):
		return e, false, fmt.Errorf("only a shard can compute %s", column.Name)
	case !value.foreseeable(column, b.strict()):
		return e, false, fmt.Errorf("a server would change a value to fit %s", column.Name)
	}
	return b.render(c, b.call.Logical()).Wrap(value.conversion(column)), true, nil
}

// foreseeable reports whether conversion gives what the column stores, if it stores anything.
func (c constant) foreseeable(column *schema.Column, strict bool) bool {
	switch column.Type {
	case "enum", "set":
		return c.namesMembers(column, strict)
	case "year":
		return c.kind != floatConstant && len(c.text) == 4 && c.text >= "1901" && c.text <= "2155"
	case "bit":
		return strict && (c.kind == opaqueConstant || c.kind == integerConstant) || c.kind == integerConstant && c.within(column)
	case "date", "datetime", "timestamp":
		return strict || c.isDate(column)
	case "time":
		_, err := time.Parse(time.TimeOnly, c.text)
		return strict || err == nil
	}
	switch formOf(column) {
	case numberForm: // a double rounds half to even, and a decimal away from zero
		return (strict || c.within(column)) && (c.kind != floatConstant || column.Type == "decimal" || !c.isHalf())
	case floatForm:
		_, fraction, _ := strings.Cut(c.text, ".")
		return (strict || c.within(column)) && (!strings.Contains(column.FullType, "(") || strict && len(fraction) <= column.Scale && !strings.ContainsAny(c.text, "eE"))
	}
	return (c.kind != floatConstant || int64(len(c.text)) <= column.Length) && (strict || formOf(column) == bytesForm || utf8.ValidString(c.text))
}

// namesMembers reports whether the constant is an ENUM or SET as a server shows it, or its number.
func (c constant) namesMembers(column *schema.Column, strict bool) bool {
	if c.kind == integerConstant {
		return strict
	}
	if column.Type == "enum" {
		_, err := strconv.Atoi(c.text)
		return slices.Contains(column.Members, c.text) || strict && err != nil && c.kind == textConstant && !strings.HasSuffix(c.text, " ")
	}
	named := strings.Split(c.text, ",")
	return c.kind == textConstant && c.text == strings.Join(slices.DeleteFunc(slices.Clone(column.Members), func(m string) bool { return !slices.Contains(named, m) }), ",")
}

func (c constant) isDate(column *schema.Column) bool {
	at, err := time.Parse(time.DateTime, c.text)
	if err != nil {
		at, err = time.Parse(time.DateOnly, c.text)
	}
	return err == nil && at.Year() < 9999 && (column.Type != "timestamp" || at.Year() > 1970 && at.Year() < 2038)
}

func (c constant) isHalf() bool {
	f, _ := strconv.ParseFloat(c.text, 64) // the text of a float
	_, fraction := math.Modf(math.Abs(f))
	return fraction == 0.5
}

// within reports whether the constant is a number that the column need not clip.
func (c constant) within(column *schema.Column) bool {
	n, err := decimal.NewFromString(c.text)
	if err != nil || c.kind == opaqueConstant || n.Exponent() < -100 || n.Exponent() > 100 {
		return false
	}
	var highest decimal.Decimal
	switch column.Type {
	case "decimal":
		highest = decimal.New(1, int32(column.Precision-column.Scale)).Sub(decimal.New(1, -int32(column.Scale)))
	case "float", "double":
		highest = decimal.NewFromFloat(math.MaxFloat32)
	case "bit":
		highest = decimal.NewFromUint64(math.MaxUint64 >> (64 - column.Precision))
	default:
		highest = decimal.NewFromUint64(highestID(column))
	}
	return n.Abs().LessThanOrEqual(highest) && (!n.IsNegative() || !column.Unsigned && column.Type != "bit")
}

// conversion returns the SQL around the constant that makes it a value of the column.
func (c constant) conversion(column *schema.Column) (before, after string) {
	scale, length := strconv.Itoa(column.Scale), strconv.FormatInt(column.Length, 10)
	switch column.Type {
	case "datetime", "timestamp":
		return "CAST(", " AS DATETIME(" + scale + "))"
	case "time":
		return "CAST(", " AS TIME(" + scale + "))"
	case "date", "float":
		return "CAST(", " AS " + strings.ToUpper(column.Type) + ")"
	case "binary":
		return "CAST(", " AS BINARY(" + length + "))"
	case "enum", "set", "bit", "double":
		return "", ""
	}
	fits := c.kind == textConstant && (column.Length == 0 || int64(len(c.text)) <= column.Length)
	switch form := formOf(column); {
	case form == numberForm && c.kind == integerConstant:
		return "", ""
	case form == numberForm:
		return "CAST(", " AS DECIMAL(65, " + scale + "))"
	case form == bytesForm && (fits || c.kind == bytesConstant && int64(len(c.text)) <= column.Length):
		return "", ""
	case form == bytesForm:
		return "LEFT(CAST(", " AS BINARY), " + length + ")"
	case column.Charset == "": // MariaDB's UUID and INET
		return "CONCAT(", ")"
	case !fits || column.Charset != "utf8mb4" && !value.IsASCII(c.text):
		before, after = "LEFT(CONVERT(", " USING "+column.Charset+") COLLATE "+column.Collation+", "+length+")"
	}
	if column.Type == "char" {
		return "RTRIM(" + before, after + ")"
	}
	return before, after
}
