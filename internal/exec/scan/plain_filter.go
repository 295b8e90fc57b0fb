package scan

import (
	"database/sql/driver"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// A server may find a table's rows by an index, but it tests a journal's images one by one.
// The two agree only on values that the column could hold: a seek rounds 1.5 to an integer, and a test does
// not. Some expressions also read the date without naming the clock. So a journal takes only plain filters:
// AND, OR and NOT over comparisons of a column, or a simple function of one, with values of its type.

// plainFilter judges the filter of one call.
type plainFilter struct {
	def  *schema.Table
	args []driver.Value
	// loc is the zone in which a time.Time is sent.
	loc *time.Location
	// between holds the ends of ranges that lie between two values of their columns.
	between []time.Time
}

// culprit returns the first part of a condition that is not plain, or nil.
func (f *plainFilter) culprit(e sqlparser.Expr) sqlparser.Expr {
	var parts []sqlparser.Expr
	switch e := e.(type) {
	case *sqlparser.AndExpr:
		parts = []sqlparser.Expr{e.Left, e.Right}
	case *sqlparser.OrExpr:
		parts = []sqlparser.Expr{e.Left, e.Right}
	case *sqlparser.NotExpr:
		parts = []sqlparser.Expr{e.Expr}
	default:
		if !f.predicate(e) {
			return e
		}
	}
	for _, part := range parts {
		if culprit := f.culprit(part); culprit != nil {
			return culprit
		}
	}
	return nil
}

func (f *plainFilter) predicate(e sqlparser.Expr) bool {
	switch e := e.(type) {
	case *sqlparser.IsExpr:
		return f.subject(e.Left).Integer() || f.subject(e.Left) != nil && (e.Right == sqlparser.IsNullOp || e.Right == sqlparser.IsNotNullOp)
	case *sqlparser.BetweenExpr:
		return f.compares(e.Left, true, e.From, e.To)
	case *sqlparser.ComparisonExpr:
		switch list, _ := e.Right.(sqlparser.ValTuple); e.Operator {
		case sqlparser.InOp, sqlparser.NotInOp:
			return list != nil && f.compares(e.Left, false, list...)
		case sqlparser.LikeOp, sqlparser.NotLikeOp:
			pattern := f.constant(e.Right)
			return isText(f.subject(e.Left)) && e.Escape == nil && pattern.Class == value.Text && !pattern.MaybeBinary && value.IsASCII(pattern.Text)
		case sqlparser.EqualOp, sqlparser.NotEqualOp, sqlparser.NullSafeEqualOp:
			return f.compares(e.Left, false, e.Right) || f.compares(e.Right, false, e.Left)
		case sqlparser.LessThanOp, sqlparser.LessEqualOp, sqlparser.GreaterThanOp, sqlparser.GreaterEqualOp:
			return f.compares(e.Left, true, e.Right) || f.compares(e.Right, true, e.Left)
		default:
			return false
		}
	}
	return f.subject(e).Integer()
}

var (
	integerType = &schema.Column{Type: "bigint"}
	dateType    = &schema.Column{Type: "date"}
)

func isText(c *schema.Column) bool { return c != nil && (c.Type == "char" || c.Type == "varchar") }

func isDate(c *schema.Column) bool {
	return c != nil && (c.Type == "date" || c.Type == "datetime" || c.Type == "timestamp")
}

// subject returns the type of a column, of a simple function of one, or of a whole number as in 1 = 1. Otherwise it returns nil.
func (f *plainFilter) subject(e sqlparser.Expr) *schema.Column {
	switch e := e.(type) {
	case *sqlparser.ColName:
		return f.def.Column(e.Name.String())
	case *sqlparser.Literal, sqlparser.BoolVal:
		if value.FromLiteral(e).Class == value.Integer {
			return integerType
		}
	case *sqlparser.BinaryExpr:
		if (e.Operator == sqlparser.ModOp || e.Operator == sqlparser.BitAndOp) && f.subject(e.Left).Integer() && f.constant(e.Right).Class == value.Integer {
			return integerType
		}
	case *sqlparser.FuncExpr:
		if len(e.Exprs) != 1 {
			return nil
		}
		switch of, name := f.subject(e.Exprs[0]), e.Name.Lowered(); {
		case isText(of) && (name == "lower" || name == "upper"):
			return of
		case isDate(of) && name == "date":
			return dateType
		case isDate(of) && slices.Contains([]string{"year", "quarter", "month", "day", "dayofmonth", "dayofweek", "weekday", "hour"}, name):
			return integerType
		}
	}
	return nil
}

func (f *plainFilter) constant(e sqlparser.Expr) value.Constant {
	if _, isArg := e.(*sqlparser.Argument); isArg {
		return value.FromArg(value.ArgOf(e, f.args))
	}
	if minus, ok := e.(*sqlparser.UnaryExpr); ok && minus.Operator == sqlparser.UMinusOp {
		if c := value.FromLiteral(minus.Expr); c.Class == value.Integer || c.Class == value.Decimal {
			return value.Constant{Class: value.Decimal, Text: "-" + c.String()}
		}
	}
	return value.FromLiteral(e)
}

// compares reports whether e is a subject, and each operand a value of its type or a column of that very type.
// Ranged says that they are ends of a range.
func (f *plainFilter) compares(e sqlparser.Expr, ranged bool, operands ...sqlparser.Expr) bool {
	c := f.subject(e)
	return c != nil && !slices.ContainsFunc(operands, func(operand sqlparser.Expr) bool {
		if _, isColumn := operand.(*sqlparser.ColName); isColumn {
			other := f.subject(operand)
			return other == nil || other.FullType != c.FullType || other.Collation != c.Collation
		}
		if shift, ok := operand.(*sqlparser.IntervalDateExpr); ok && ranged && isDate(c) {
			by := f.constant(shift.Interval)
			_, valid := f.timeOf(c, f.constant(shift.Date))
			return !valid || by.Class != value.Integer || by.String() == "0"
		}
		return !f.holds(c, f.constant(operand), ranged)
	})
}

var (
	plainNumber = regexp.MustCompile(`^-?([0-9]+)(?:\.([0-9]*?)0*)?$`)
	plainTime   = regexp.MustCompile(`^[0-9]{2}:[0-5][0-9]:[0-5][0-9]$`)
)

// doubleDigits is how many digits survive a comparison as doubles.
const doubleDigits = 15

// holds reports whether a column could hold a value as it is. The end of a range of dates may lie between two.
func (f *plainFilter) holds(c *schema.Column, v value.Constant, ranged bool) bool {
	text := v.Class == value.Text && !v.MaybeBinary
	whole, fraction, number := "", "", false
	if digits := plainNumber.FindStringSubmatch(v.String()); digits != nil && (text || v.Class == value.Integer || v.Class == value.Decimal || v.Class == value.Float) {
		whole, fraction = digits[1], digits[2]
		number = (v.Class == value.Integer || len(whole)+len(fraction) <= doubleDigits) && (!c.Unsigned || digits[0][0] != '-')
	}
	switch {
	case v.Class == value.Null:
		return true
	case c.Integer():
		return v.Class == value.Integer || number && fraction == ""
	case c.Type == "decimal":
		return number && len(fraction) <= c.Scale && len(whole) <= max(c.Precision-c.Scale, 1)
	case c.Type == "double":
		return number && !strings.Contains(c.FullType, "(")
	case c.Type == "bit", c.Type == "year":
		n, err := strconv.ParseUint(v.String(), 10, 16)
		return v.Class == value.Integer && err == nil && (c.Type == "bit" && n <= 1 || c.Type == "year" && n >= 1901 && n <= 2155)
	case c.Type == "time":
		return text && plainTime.MatchString(v.Text)
	case isDate(c):
		return f.holdsTime(c, v, ranged)
	case c.Type == "enum":
		return text && !ranged && !plainNumber.MatchString(v.Text) && v.Text != "" && slices.Contains(c.Members, v.Text)
	case isText(c):
		return text && int64(utf8.RuneCountInString(v.Text)) <= c.Length && (value.IsASCII(v.Text) || c.Charset == "utf8mb4" && utf8.ValidString(v.Text))
	case c.Type == "binary", c.Type == "varbinary":
		return (v.Class == value.Text || v.Class == value.Binary || v.Class == value.Bit) &&
			(int64(len(v.Text)) == c.Length || c.Type == "varbinary" && int64(len(v.Text)) < c.Length)
	}
	return false
}

func (f *plainFilter) holdsTime(c *schema.Column, v value.Constant, ranged bool) bool {
	t, valid := f.timeOf(c, v)
	step := time.Second
	for range c.Scale {
		step /= 10
	}
	if hour, minute, second := t.Clock(); !valid || t.Nanosecond()%int(step) == 0 && (c.Type != "date" || hour+minute+second == 0) {
		return valid
	}
	// A server takes a range whose ends it rounds alike for an equality.
	if c.Type == "date" {
		step = 12 * time.Hour
	}
	apart := !slices.ContainsFunc(f.between, func(other time.Time) bool {
		return t.Sub(other).Abs() < 2*step
	})
	f.between = append(f.between, t)
	return ranged && apart
}

// timeOf returns the date and time that a server reads, as if in UTC, or false if that is out of a column's range.
func (f *plainFilter) timeOf(c *schema.Column, v value.Constant) (time.Time, bool) {
	text := v.Text
	if v.Class == value.Temporal && text == "" {
		text = v.Time.In(f.loc).Format("2006-01-02 15:04:05.999999999")
	}
	t, err := time.Parse(time.DateTime[:min(max(len(text), len(time.DateOnly)), len(time.DateTime))], text)
	first, last := 1000, 9998
	if c.Type == "timestamp" {
		first, last = 1971, 2037
	}
	return t, (v.Class == value.Temporal || v.Class == value.Text) && err == nil && !strings.Contains(text, ",") && t.Year() >= first && t.Year() <= last
}
