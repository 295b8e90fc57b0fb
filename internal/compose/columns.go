package compose

import (
	"fmt"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/inline"
	"github.com/shardmysql/shardmysql/internal/run"
	"github.com/shardmysql/shardmysql/internal/scope"
	"github.com/shardmysql/shardmysql/internal/sqltext"
)

// A decimal quotient has more digits than it shows, and a scalar subquery hands
// them all on. They travel as a whole number, the quotient times shift.
const (
	shift       = "1000000000000000000"
	shiftDigits = len(shift) - 1
	maxDigits   = 65
)

// block returns the parts of an inner block's own text, or nil.
func (st statement) block(b *scope.Block) *sqltext.Select {
	return st.SelectIn(b.Node, st.BlockSpan(b.Node))
}

// quotient returns the edit that selects all digits of a scalar subquery's
// value after the value itself, if it may be a quotient.
func (st statement) quotient(call *run.Call, b *scope.Block) (edit, bool) {
	q := st.block(b)
	if b.Use.Kind != scope.AsValue || b.Use.United || q == nil || len(q.Items) != 1 || q.Node.Distinct {
		return edit{}, false
	}
	for i := q.Items[0].From; i < q.Items[0].To; i++ {
		if st.Is(i, "/", "AVG") {
			digits := st.Render(q.Items[0], call.Logical()).Wrap(", CAST((", ") * "+shift+" AS DECIMAL(65,0)) AS _digits")
			return edit{span(q.Head.To, q.Head.To), digits}, true
		}
	}
	return edit{}, false
}

// selectList returns the columns that stand for those of a part, over its table.
func (st statement) selectList(call *run.Call, p part, table *inline.Table) (sqltext.Expr, error) {
	if p.quotient {
		c := table.Columns[0]
		scale := int(c.Scale) - st.scope.Settings.DivPrecision
		switch {
		case c.Class() != inline.Decimal || scale < 0:
			return plain(sqltext.Quote(c.Name)), nil
		case int(c.Scale) > shiftDigits || int(c.Precision)+shiftDigits > maxDigits:
			return sqltext.Expr{}, fault.Refuse("hand on a quotient of so many digits from a subquery across shards", "CAST it to a shorter DECIMAL")
		}
		return plain(fmt.Sprintf("CAST(_digits AS DECIMAL(65,%d)) / %s", scale, shift)), nil
	}
	// A constant yields its type and collation to what it meets. A column does not.
	b := p.uses[0]
	q := st.block(b)
	if q == nil || len(q.Items) != len(table.Columns) || b.Use.Kind == scope.AsTable && !b.Use.United {
		return plain("*"), nil
	}
	columns, constants := make([]sqltext.Expr, len(q.Items)), false
	for i, column := range b.Node.GetColumns() {
		columns[i] = plain(sqltext.Quote(table.Columns[i].Name))
		if item, ok := column.(*sqlparser.AliasedExpr); ok {
			switch item.Expr.(type) {
			case *sqlparser.Literal, *sqlparser.NullVal, *sqlparser.Argument:
				columns[i], constants = st.Render(q.Items[i], call.Logical()).Wrap("", " AS "+columns[i].SQL), true
			}
		}
	}
	if !constants {
		return plain("*"), nil
	}
	return sqltext.Join(", ", columns...), nil
}
