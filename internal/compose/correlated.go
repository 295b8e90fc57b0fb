package compose

import (
	"context"
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/run"
	"github.com/shardmysql/shardmysql/internal/scope"
	"github.com/shardmysql/shardmysql/internal/sqltext"
)

// correlated answers a subquery that is tied to the outer row by one equality
// of integers, which is not on the shard key: EXISTS, COUNT, SUM, MIN or MAX. It
// groups the subquery's rows by that column, once for all outer rows, in a
// derived table. That table is then a part like any other.
type correlated struct {
	statement
	block *scope.Block
	// inner and outer are the two sides of the equality, and rest the other conditions.
	inner, outer string
	rest         []sqltext.Span
	// counts says that the value is 0, and not NULL, when no row matches.
	counts bool
}

func planCorrelated(st statement) run.Operator {
	for _, b := range st.scope.Blocks {
		if c, ok := st.correlation(b); ok {
			return composed{st, c}
		}
	}
	return nil
}

func (st statement) correlation(b *scope.Block) (correlated, bool) {
	c := correlated{statement: st, block: b}
	if !b.Apart() || !b.Correlated || b.Use.United || b.Use.Kind != scope.AsTest && b.Use.Kind != scope.AsValue {
		return c, false
	}
	q := st.block(b)
	if q == nil || q.Where.Empty() || q.Where.To != st.BlockSpan(b.Node).To || st.Traits(st.BlockSpan(b.Node)).Random != "" {
		return c, false
	}
	ok := b.Use.Kind == scope.AsTest && scope.KeepsRows(b.Node)
	if item, plain := b.Node.GetColumns()[0].(*sqlparser.AliasedExpr); plain && b.Use.Kind == scope.AsValue && len(q.Items) == 1 {
		_, window := sqltext.Aggregates(item)
		switch item.Expr.(type) {
		case *sqlparser.Count, *sqlparser.CountStar:
			ok, c.counts = !window, true
		case *sqlparser.Sum, *sqlparser.Min, *sqlparser.Max:
			// A quotient would lose the digits that it does not show.
			ok = !window && st.Find(st.Inside(q.Items[0].From+1), "/") == q.Items[0].To-1
		}
	}
	for _, condition := range st.conjuncts(q.Where) {
		if inner, outer := st.tie(b, condition); c.inner == "" && inner != "" {
			c.inner, c.outer = inner, outer
		} else {
			c.rest = append(c.rest, condition)
		}
	}
	return c, ok && c.inner != ""
}

// tie returns the columns of a condition that equates an integer of b with one
// of an enclosing block.
func (st statement) tie(b *scope.Block, condition sqltext.Span) (inner, outer string) {
	e, _ := st.ParseExpr(condition) // what does not parse is no such condition
	c, ok := e.(*sqlparser.ComparisonExpr)
	if !ok || c.Operator != sqlparser.EqualOp || c.Modifier != sqlparser.Missing {
		return "", ""
	}
	for _, side := range []sqlparser.Expr{c.Left, c.Right} {
		item, column := b.Column(side)
		switch {
		case !isInteger(column):
		case slices.Contains(b.Items, item):
			inner = sqltext.Quote(item.Name) + "." + sqltext.Quote(column.Name)
		default:
			outer = sqltext.Quote(item.Name) + "." + sqltext.Quote(column.Name)
		}
	}
	if outer == "" {
		return "", ""
	}
	return inner, outer
}

func (c correlated) rewrite(_ context.Context, call *run.Call, _ run.Header) (sqltext.Expr, error) {
	q, in := c.statement.block(c.block), call.Logical()
	var conditions []sqltext.Expr
	for _, condition := range c.rest {
		conditions = append(conditions, c.Render(condition, in))
	}
	value, result := plain("1"), "_value"
	if c.block.Use.Kind == scope.AsValue {
		value = c.Render(q.Items[0], in)
	}
	if c.counts {
		result = "COALESCE(MAX(_value), 0)"
	}
	// The LIMIT makes the derived table a part, even if it is grouped by a shard key.
	var b sqltext.Builder
	b.Text("SELECT ", result, " FROM (SELECT ", c.inner, " AS _key, ").Add(value).Text(" AS _value FROM ").Add(c.Render(q.From, in)).
		Clause(" WHERE ", sqltext.Join(" AND ", conditions...)).
		Text(" GROUP BY 1 LIMIT 18446744073709551615) AS _grouped WHERE _key = ", c.outer)
	return c.edited(call, edit{c.BlockSpan(c.block.Node), b.Expr()}), nil
}

func (c correlated) Explain(ctx context.Context, call *run.Call) ([]run.Step, error) {
	query, err := c.rewrite(ctx, call, nil)
	if err != nil {
		return nil, err
	}
	return call.Explain(ctx, query)
}
