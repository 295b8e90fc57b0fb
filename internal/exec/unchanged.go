package exec

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Unchanged reports whether a UNION is known to give the values of an expression of
// a block as a plain SELECT does. It stores each in a column of the type that the
// server infers, which may round, pad or cut it.
func Unchanged(block *scope.Block, e sqlparser.Expr) bool {
	return len(sqltext.All[*sqlparser.Subquery](e)) == 0 && storedAs(block, e).kind != unsure
}

// stored is what is known of the column in which a UNION stores an expression.
type stored struct {
	kind storedKind
	// digits bounds the precision of a number.
	digits int
}

type storedKind uint8

const (
	unsure storedKind = iota
	// opaque comes through, but nothing is known of expressions over it.
	opaque
	whole
	fraction
	characters
	calendar
)

// maxDigits stays clear of the 65 at which servers stop widening a DECIMAL.
const maxDigits = 60

// numericFormat matches a format of DATE_FORMAT whose fields have fixed widths.
var numericFormat = regexp.MustCompile(`^(%[YmdHis]|[-:/. 0])+$`)

func storedAs(block *scope.Block, e sqlparser.Expr) stored {
	switch e := e.(type) {
	case *sqlparser.ColName:
		_, column := block.Column(e)
		return storedColumn(column)
	case *sqlparser.Literal:
		kinds := map[sqlparser.ValType]storedKind{sqlparser.IntVal: whole, sqlparser.DecimalVal: fraction, sqlparser.StrVal: characters}
		return stored{kinds[e.Type], len(e.Val)}
	case *sqlparser.ComparisonExpr, *sqlparser.BetweenExpr, *sqlparser.IsExpr, *sqlparser.AndExpr, *sqlparser.OrExpr, *sqlparser.NotExpr:
		return stored{whole, 1}
	case *sqlparser.BinaryExpr:
		a, b := storedAs(block, e.Left), storedAs(block, e.Right)
		exact := slices.Contains([]sqlparser.BinaryExprOperator{sqlparser.PlusOp, sqlparser.MinusOp, sqlparser.MultOp}, e.Operator)
		if digits := a.digits + b.digits + 1; exact && a.number() && b.number() && digits <= maxDigits {
			return stored{max(a.kind, b.kind), digits}
		}
	case *sqlparser.CaseExpr:
		var results []sqlparser.Expr
		for _, when := range e.Whens {
			results = append(results, when.Val)
		}
		return storedChoice(block, append(results, e.Else))
	case *sqlparser.FuncExpr:
		if e.Qualifier.IsEmpty() && len(e.Exprs) > 0 {
			return storedCall(block, e.Name.Lowered(), e.Exprs)
		}
	}
	return stored{}
}

func (s stored) number() bool { return s.kind == whole || s.kind == fraction }

func storedColumn(c *schema.Column) stored {
	switch {
	case c == nil, strings.Contains(c.FullType, "zerofill"):
		return stored{}
	case c.Integer() && !narrowed(c):
		return stored{whole, c.Precision + 1}
	case c.Type == "decimal":
		return stored{fraction, c.Precision}
	case c.Type == "char", c.Type == "varchar":
		return stored{kind: characters}
	case c.Type == "date", c.Type == "datetime", c.Type == "timestamp":
		return stored{kind: calendar}
	}
	return stored{kind: opaque}
}

// narrowed reports whether an integer has a display width below its precision, as
// TINYINT(1) has. Servers size expressions by that width.
func narrowed(c *schema.Column) bool {
	_, rest, _ := strings.Cut(c.FullType, "(")
	text, _, _ := strings.Cut(rest, ")")
	width, err := strconv.Atoi(text)
	return err == nil && width < c.Precision
}

// storedChoice is for an expression that gives one of several. Among fractions, a
// plain SELECT may keep the scale of the one that it chose.
func storedChoice(block *scope.Block, choices []sqlparser.Expr) (all stored) {
	for _, e := range choices {
		if e == nil || sqlparser.IsNull(e) {
			continue
		}
		one := storedAs(block, e)
		if one.kind != whole && one.kind != characters || all.kind != unsure && all.kind != one.kind {
			return stored{}
		}
		all = stored{one.kind, max(all.digits, one.digits)}
	}
	return all
}

func storedCall(block *scope.Block, name string, args []sqlparser.Expr) stored {
	first := storedAs(block, args[0]).kind
	switch name {
	case "coalesce", "ifnull":
		return storedChoice(block, args)
	case "if":
		return storedChoice(block, args[1:])
	case "concat", "lower", "upper":
		if !slices.ContainsFunc(args, func(e sqlparser.Expr) bool { return storedAs(block, e).kind != characters }) {
			return stored{kind: characters}
		}
	case "date", "month", "day", "hour": // MySQL would store YEAR() as a YEAR, which ends at 2155
		if first == calendar {
			return stored{kind: opaque}
		}
	case "date_format":
		if format, ok := args[len(args)-1].(*sqlparser.Literal); ok && first == calendar && numericFormat.MatchString(format.Val) {
			return stored{kind: characters}
		}
	}
	return stored{}
}
