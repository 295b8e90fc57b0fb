package plan

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// parentheses takes the parentheses from around a query.
type parentheses struct {
	statement
	// open is the opening one.
	open int
}

func planParentheses(st statement) exec.Node {
	open, _ := st.withEnd(0)
	if !st.Is(open, "(") {
		return nil
	}
	return composed{st, parentheses{st, open}}
}

// planInnerParentheses finds an inner query in parentheses whose ORDER BY or
// LIMIT can move inside them, where the shards apply it.
func planInnerParentheses(st statement) exec.Node {
	for outer := range st.Tokens {
		if !st.Is(outer, "(") {
			continue
		}
		open, _ := st.withEnd(outer + 1)
		if !st.Is(open, "(") || !st.Is(st.Next(open), "ORDER", "LIMIT") || !st.opensQuery(open) {
			continue
		}
		if p := (parentheses{st, open}); p.removal() != nil {
			return composed{st, p}
		}
	}
	return nil
}

func (st statement) opensQuery(open int) bool {
	for st.Is(open, "(") {
		open++
	}
	return st.Is(open, "SELECT", "WITH")
}

// sortedOutside reports whether an ORDER BY follows parentheses around a block.
func (st statement) sortedOutside(block sqltext.Span) bool {
	for st.Is(block.From-1, "(") && st.Enclosing(block.From).To == block.To {
		if block = st.Enclosing(block.From - 1); !st.opensQuery(block.From) || !st.Is(block.From, "(") {
			return false
		}
		if !st.Clauses(st.Tail(block)).OrderBy.Empty() {
			return true
		}
	}
	return false
}

// outside returns the clauses after the parentheses.
func (p parentheses) outside() sqltext.Span { return span(p.Next(p.open), p.Enclosing(p.open).To) }

// removal returns the edits that take the parentheses away, or nil if they matter.
func (p parentheses) removal() []edit {
	inside := p.Inside(p.open)
	outer, inner := p.Clauses(p.outside()), p.Clauses(p.Tail(inside))
	left, right := edit{Span: span(p.open, p.open+1)}, edit{Span: span(inside.To, inside.To+1)}
	switch {
	case p.open > p.Enclosing(p.open).From && p.Is(inside.From, "WITH"):
	case p.outside().Empty(), p.Tail(inside).Empty(),
		outer.OrderBy.Empty() && inner.Lock.Empty() && (inner.Limit.Empty() || outer.Limit.Empty()):
		return []edit{left, right}
	case inner.Limit.Empty() && inner.Lock.Empty(): // the outer order replaces the inner
		right.From = p.Tail(inside).From
		return []edit{left, right}
	}
	return nil
}

func (p parentheses) rewrite(_ context.Context, call *exec.Call, _ exec.Header) (sqltext.Expr, error) {
	if edits := p.removal(); edits != nil {
		return p.edited(call, edits...), nil
	}
	if !p.Clauses(p.outside()).Lock.Empty() {
		return sqltext.Expr{}, fault.Refuse("lock rows from outside a query's parentheses across shards", "put the locking clause inside them")
	}
	after := p.Next(p.open)
	return p.edited(call, edit{span(p.open, p.open), plain("SELECT * FROM")}, edit{span(after, after), plain("AS _query")}), nil
}

func (p parentheses) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	query, err := p.rewrite(ctx, call, nil)
	if err != nil {
		return nil, err
	}
	return call.Explain(ctx, query)
}
