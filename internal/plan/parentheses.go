package plan

import (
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

func (st statement) outerParentheses() rewriter {
	open, _ := st.With(0)
	if !st.Is(open, "(") {
		return nil
	}
	return parentheses{st, open}.rewrite
}

// innerParentheses finds an inner query in parentheses whose ORDER BY or
// LIMIT can move inside them, where the shards apply it.
func (st statement) innerParentheses() rewriter {
	for outer := range st.Tokens {
		if !st.Is(outer, "(") {
			continue
		}
		open, _ := st.With(outer + 1)
		if !st.Is(open, "(") || !st.Is(st.Next(open), "ORDER", "LIMIT") || !st.opensQuery(open) {
			continue
		}
		if edits := (parentheses{st, open}).removal(); edits != nil {
			return st.editor(edits)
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
	left, right := sqltext.Remove(span(p.open, p.open+1)), sqltext.Remove(span(inside.To, inside.To+1))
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

func (p parentheses) rewrite(header exec.Header) (exec.Node, error) {
	edits := p.removal()
	if edits == nil {
		if !p.Clauses(p.outside()).Lock.Empty() {
			return nil, fault.Refuse("lock rows from outside a query's parentheses across shards", "put the locking clause inside them")
		}
		edits = append(edits, sqltext.Insert(p.open, sqltext.Plain("SELECT * FROM")), sqltext.Insert(p.Next(p.open), sqltext.Plain("AS _query")))
	}
	return p.editor(edits)(header)
}
