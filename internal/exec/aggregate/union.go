package aggregate

import (
	"context"
	"math"
	"slices"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// unitable reports whether a UNION gives all that the shards select as it is.
// Folded says that they select only the operands of an expression over aggregates.
func (s *statement) unitable(folded bool) bool {
	terms := slices.Concat(s.outputs, s.keys)
	for _, o := range s.order {
		terms = append(terms, o.term)
	}
	if s.having != nil && folded {
		terms = append(terms, s.having)
	}
	return exec.Unitable(s.q, s.scope) && exec.Limitable(s.q) && !s.volatile && s.unchanged(folded, terms...)
}

func (s *statement) unchanged(folded bool, terms ...*term) bool {
	return !slices.ContainsFunc(terms, func(t *term) bool {
		switch {
		case t.function != nil:
			return !s.unchangedCall(t, folded)
		case t.aggregated:
			return !folded || slices.ContainsFunc(t.parts, func(p part) bool { return p.operand != nil && !s.unchanged(folded, p.operand) })
		}
		text := sqltext.Scan(t.sql.SQL, s.call.Names)
		e, err := text.ParseExpr(text.All())
		return err != nil || !exec.Unchanged(s.scope.Top, e)
	})
}

// The most digits of a DECIMAL, and the scale of a float that has no fixed decimals.
const (
	maxPrecision = 65
	anyScale     = 31
)

func (s *statement) unchangedCall(t *term, folded bool) bool {
	f := t.function
	// The shards may select the arguments of a DISTINCT call.
	if (f.distinct || f.extreme()) && !s.unchanged(folded, f.args...) {
		return false
	}
	switch {
	case f.name != "SUM":
		return f.name == "COUNT" || f.extreme()
	case t.typ.Class() == value.Float:
		return t.typ.Scale >= anyScale
	}
	return !t.divides && t.typ.Precision < maxPrecision
}

// union returns how the statements for a source's shards make one.
func (e *execution) union(ctx context.Context) (*exec.Union, error) {
	branch := func(target int, tag string, limit uint64) exec.Target {
		tag = ", " + tag + " AS _kt"
		if e.scope.Settings.MariaDB {
			return e.address(e.statement(sqltext.Plain(tag), limit), e.call, e.places[target])
		}
		// In a sorted branch, MySQL 8.4 gives NULL for an expression over an aggregate, such as MAX(x) + 0.
		return e.address(e.statement(sqltext.Expr{}, limit).Wrap("SELECT _groups.*"+tag+" FROM (", "\n) AS _groups"), e.call, e.places[target])
	}
	shape, err := e.call.ShapeOf(ctx, e.columns.SQL+e.clauses.SQL, e.scope, func() exec.Target {
		return e.address(e.statement(sqltext.Expr{}, 0), e.call, e.places[0])
	})
	if shape == nil || len(shape.Header) != e.width || !e.scope.Settings.MariaDB && !derivable(shape.Header.Names()) {
		return nil, err
	}
	picks := make([]int, e.width)
	for i := range picks {
		picks[i] = i
	}
	return &exec.Union{
		Shape: shape, Width: e.width,
		Branch: func(target int, tag string) (exec.Target, []int) {
			return branch(target, tag, min(e.reach(), math.MaxInt64)), picks
		},
		Empty: func(target int, tag string) exec.Target { return branch(target, tag, 0) },
	}, nil
}

// derivable reports whether a derived table can have columns of these names.
func derivable(names []string) bool {
	for i, name := range names {
		if name == "" || len(name) > 64 || sqltext.ContainsName(names[:i], name) {
			return false
		}
	}
	return true
}
