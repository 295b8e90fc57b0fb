package plan

import (
	"fmt"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// A decimal quotient has more digits than it shows. A server drops them when it
// stores a block's rows, as the driver does when it materializes them. But a scalar
// subquery hands them all on, and so does a block that a server merges into its
// user. Those of a scalar travel as a whole number, the quotient times shift.
const (
	shift       = "1000000000000000000"
	shiftDigits = len(shift) - 1
	maxDigits   = 65
)

// merges reports whether a server may evaluate b's columns where they are used.
func merges(b *scope.Block) bool {
	return b.Node != nil && !b.Use.United && b.Node.Limit == nil && scope.KeepsRows(b.Node)
}

// mayStore reports whether b is a scalar subquery whose value a server stores
// before it hands it on, or does not, by its plan.
func mayStore(b *scope.Block) bool {
	aggregate, _ := sqltext.Aggregates(b.Node.SelectExprs)
	return b.Use.Kind == scope.AsValue && !b.Use.United && (b.Node.Distinct || b.Node.GroupBy != nil && !aggregate)
}

// divides reports whether an expression of b may have digits that it does not show.
func (st statement) divides(b *scope.Block, e sqlparser.SQLNode) (found bool) {
	sqltext.Walk(e, func(node sqlparser.SQLNode) bool {
		switch node := node.(type) {
		case *sqlparser.CastExpr, *sqlparser.ConvertExpr:
			return false
		case *sqlparser.FuncExpr:
			return !slices.Contains([]string{"round", "truncate", "floor", "ceil", "ceiling"}, node.Name.Lowered())
		case *sqlparser.Avg:
			found = true
		case *sqlparser.BinaryExpr:
			found = found || node.Operator == sqlparser.DivOp
		case *sqlparser.ColName:
			found = found || st.derivesQuotient(b.Resolve(node), node.Name.String())
		}
		return !found
	})
	return found
}

// derivesQuotient is divides for a column of an item, which may be nil.
func (st statement) derivesQuotient(item *scope.Item, column string) bool {
	return item != nil && slices.ContainsFunc(st.scope.Blocks, func(b *scope.Block) bool {
		return b.Use.Item == item && merges(b) &&
			st.columnDivides(b, slices.IndexFunc(item.Columns(), func(name string) bool { return strings.EqualFold(name, column) }))
	})
}

// columnDivides is divides for column i of b, or for any if that one is not known.
func (st statement) columnDivides(b *scope.Block, i int) bool {
	if outputs := b.Outputs(b.Node); i >= 0 && i < len(outputs) {
		return st.divides(b, outputs[i].Expr)
	}
	return st.divides(b, b.Node.SelectExprs)
}

// hidesDigits reports whether a quotient of c's type has digits that it does not show.
func (st statement) hidesDigits(c value.Column) bool {
	return c.Class() == value.Decimal && int(c.Scale) >= st.scope.Settings.DivPrecision
}

// quotient returns the edit that selects all digits of a scalar subquery's
// value after the value itself, if it may be a quotient.
func (st statement) quotient(b *scope.Block) (edit, bool) {
	q := st.block(b)
	if b.Use.Kind != scope.AsValue || b.Use.United || q == nil || len(q.Items) != 1 || mayStore(b) || !st.columnDivides(b, 0) {
		return edit{}, false
	}
	value := st.render(q.Items[0])
	if st.Is(q.Items[0].To-1, "*") { // only a column that is known can divide
		value = sqltext.Plain(spelled(b.Outputs(b.Node)[0].Expr.(*sqlparser.ColName)))
	}
	// Without the inner CAST, the product of a large integer or double would overflow.
	digits := value.Wrap(", CAST(CAST((", fmt.Sprintf(") AS DECIMAL(65,%d)) * %s AS DECIMAL(65,0)) AS _digits", shiftDigits, shift))
	return sqltext.Insert(q.Head.To, digits), true
}

// restored returns the value of a scalar subquery that quotient has edited.
func (st statement) restored(c value.Column) (sqltext.Expr, error) {
	switch {
	case !st.hidesDigits(c):
		return sqltext.Plain(sqltext.Quote(c.Name)), nil
	case int(c.Scale) > shiftDigits || int(c.Precision)+shiftDigits > maxDigits:
		return sqltext.Expr{}, fault.Refuse("hand on a quotient of so many digits from a subquery across shards", "CAST it to a shorter DECIMAL")
	}
	return sqltext.Plain(fmt.Sprintf("CAST(_digits AS DECIMAL(65,%d)) / %s", int(c.Scale)-st.scope.Settings.DivPrecision, shift)), nil
}

// checkDigits refuses a part whose table lacks digits that a server would hand on.
func (st statement) checkDigits(in inner, table *value.Table) error {
	b := in.Block
	if in.quotient || !merges(b) && !mayStore(b) {
		return nil
	}
	for i, c := range table.Columns {
		if st.hidesDigits(c) && st.columnDivides(b, i) {
			return fault.Refuse("hand on the quotient "+c.Name+" from an inner query across shards, since it has more digits than it shows",
				"select the dividend and the divisor there and divide outside, or ROUND it there if the digits shown are enough")
		}
	}
	return nil
}
