package aggregate

import (
	"fmt"
	"strings"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// quotient carries an aggregate of DECIMAL quotients. MySQL computes 1/3 to nine
// decimals and shows four, and adds up the nine. Shards that each sent four
// would give a sum with other last digits.
type quotient struct {
	// shown is the scale of its type, and increment div_precision_increment.
	shown, increment int64
}

// shift is how many hidden digits can be restored.
const shift = 18

// hiddenDigits reports whether an aggregate's value may have more digits than its type.
func (r *regrouping) hiddenDigits(t *term) bool {
	f := t.function
	return f != nil && !f.distinct && t.divides && t.typ.Class() == value.Decimal &&
		t.typ.Scale >= max(int64(r.scope.Settings.DivPrecision), 1) && t.typ.Scale < 30
}

func (r *regrouping) quotientOf(t *term) quotient {
	return quotient{shown: t.typ.Scale, increment: int64(r.scope.Settings.DivPrecision)}
}

// carried is the type in which it travels.
func (q quotient) carried() value.Type {
	return value.Type{Name: "decimal", Precision: 65, Scale: min(q.shown-q.increment+shift, 30)}
}

func (q quotient) carry(e sqltext.Expr) sqltext.Expr {
	return e.Wrap("CAST(", fmt.Sprintf(" AS DECIMAL(65,%d))", q.carried().Scale))
}

// restore divides again, which gives the carried digits the original type.
func (q quotient) restore(e sqltext.Expr) sqltext.Expr {
	zeros := strings.Repeat("0", shift)
	return e.Wrap("(CAST(", fmt.Sprintf(" * 1%s AS DECIMAL(65,%d)) / 1%[1]s.%[1]s)", zeros, q.shown-q.increment))
}

// wholeDigits is the most digits before the point that surely survive both.
func (q quotient) wholeDigits() int { return int(64 - shift - q.shown + q.increment) }
