package aggregate

import (
	"database/sql/driver"
	"math"
	"strconv"

	"github.com/shopspring/decimal"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// counter adds up the shards' counts.
type counter struct {
	move
	total int64
}

func (c *counter) add(partial []driver.Value) error {
	n, ok := partial[c.from].(int64)
	if !ok {
		return wrongType(partial[c.from])
	}
	c.total += n
	return nil
}

func (c *counter) finish(folded []driver.Value) error {
	folded[c.to], c.total = c.total, 0
	return nil
}

// summer adds up numbers: exactly if their sum is a DECIMAL, and else as doubles.
type summer struct {
	move
	typ value.Type
	// wholeDigits is the most digits that may stand before the point.
	wholeDigits int

	exact       decimal.Decimal
	approximate float64
	some        bool
}

func (r *regrouping) sum(t *term, to int) newAccumulator {
	s := summer{typ: t.typ, wholeDigits: 65}
	e := t.typ.Wire(t.sql)
	if q, ok := r.quotient(t); ok {
		s.typ, s.wholeDigits, e = q.Type(), q.WholeDigits(), q.Wire(t.sql)
		if !r.groupsInTemporaryTable() {
			e = q.Wire(t.function.args[0].sql).Wrap("SUM(", ")")
		}
	}
	s.move = move{r.selects(e), to}
	return func(*execution) accumulator { fresh := s; return &fresh }
}

// groupsInTemporaryTable reports whether one server could keep its running sums
// in a table, which rounds them. A shard that groups more finely must not then
// round where that server would not.
func (s *statement) groupsInTemporaryTable() bool {
	for _, t := range s.terms {
		if f := t.function; f != nil && (f.distinct || f.name == "GROUP_CONCAT") {
			return false
		}
	}
	return len(s.keys) > 0
}

func (s *summer) add(partial []driver.Value) error {
	switch v := partial[s.from].(type) {
	case nil:
		return nil
	case float64:
		if s.typ.Class() != value.Float {
			return wrongType(v)
		}
		s.approximate += v
	case int64:
		s.exact = s.exact.Add(decimal.NewFromInt(v))
	case []byte:
		n, err := decimal.NewFromString(string(v))
		if err != nil || int64(-n.Exponent()) > s.typ.Scale {
			return wrongType(v)
		} else if n.NumDigits()+int(n.Exponent()) > s.wholeDigits {
			return refuseLargeSum()
		}
		s.exact = s.exact.Add(n)
	default:
		return wrongType(v)
	}
	s.some = true
	return nil
}

func (s *summer) finish(folded []driver.Value) error {
	switch {
	case !s.some:
		folded[s.to] = nil
	case s.exact.NumDigits()+int(s.exact.Exponent()) > s.wholeDigits:
		return refuseLargeSum()
	case s.typ.Class() == value.Decimal:
		folded[s.to] = []byte(s.exact.StringFixed(int32(s.typ.Scale)))
	case math.IsInf(s.approximate, 0) || math.IsNaN(s.approximate):
		return errno.New(errno.DataOutOfRange, "DOUBLE value is out of range in 'sum'")
	default:
		folded[s.to] = s.approximate + s.exact.InexactFloat64()
	}
	s.exact, s.approximate, s.some = decimal.Decimal{}, 0, false
	return nil
}

func refuseLargeSum() error {
	return fault.Refuse("add up numbers so near to the limit of a DECIMAL across shards", "ROUND each quotient, or CAST the values AS DOUBLE")
}

// bitwise is BIT_AND, BIT_OR or BIT_XOR.
type bitwise struct {
	move
	name string
	// bits is inverted for BIT_AND, so that each starts from zero.
	bits uint64
}

func (b *bitwise) add(partial []driver.Value) (err error) {
	var bits uint64
	switch v := partial[b.from].(type) {
	case int64:
		bits = uint64(v)
	case []byte:
		bits, err = strconv.ParseUint(string(v), 10, 64)
	default:
		err = wrongType(v)
	}
	switch b.name {
	case "BIT_AND":
		b.bits |= ^bits
	case "BIT_OR":
		b.bits |= bits
	default:
		b.bits ^= bits
	}
	return err
}

func (b *bitwise) finish(folded []driver.Value) error {
	if b.name == "BIT_AND" {
		b.bits = ^b.bits
	}
	if folded[b.to] = int64(b.bits); b.bits > math.MaxInt64 {
		folded[b.to] = strconv.AppendUint(nil, b.bits, 10) // as go-sql-driver gives it
	}
	b.bits = 0
	return nil
}
