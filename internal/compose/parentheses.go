package compose

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/run"
	"github.com/shardmysql/shardmysql/internal/sqltext"
)

// parentheses takes the parentheses from around a statement's query.
type parentheses struct {
	statement
	// open is the opening one.
	open int
}

func planParentheses(st statement) run.Operator {
	open, _ := st.withEnd(0)
	if !st.Is(open, "(") {
		return nil
	}
	return composed{st, parentheses{st, open}}
}

func (p parentheses) rewrite(_ context.Context, call *run.Call, _ run.Header) (sqltext.Expr, error) {
	inside := p.Inside(p.open)
	outer, inner := p.Clauses(span(inside.To+1, len(p.Tokens))), p.Clauses(p.Tail(inside))
	left, right := edit{Span: span(p.open, p.open+1)}, edit{Span: span(inside.To, inside.To+1)}
	switch {
	case p.open > 0 && p.Is(inside.From, "WITH"):
	case inside.To+1 == len(p.Tokens), p.Tail(inside).Empty(),
		outer.OrderBy.Empty() && inner.Lock.Empty() && (inner.Limit.Empty() || outer.Limit.Empty()):
		return p.edited(call, left, right), nil
	case inner.Limit.Empty() && inner.Lock.Empty(): // the outer order replaces the inner
		right.From = p.Tail(inside).From
		return p.edited(call, left, right), nil
	}
	if !outer.Lock.Empty() {
		return sqltext.Expr{}, fault.Refuse("lock rows from outside a query's parentheses across shards", "put the locking clause inside them")
	}
	left.by, right.by = plain("SELECT * FROM ("), plain(") AS _query")
	return p.edited(call, left, right), nil
}

func (p parentheses) Explain(ctx context.Context, call *run.Call) ([]run.Step, error) {
	query, err := p.rewrite(ctx, call, nil)
	if err != nil {
		return nil, err
	}
	return call.Explain(ctx, query)
}
