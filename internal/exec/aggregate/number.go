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

// integer is COUNT, BIT_AND, BIT_OR or BIT_XOR, which a shard gives as 64 bits.
type integer struct {
	move
	combine      func(a, b uint64) uint64
	start, total uint64
}

var integers = map[string]integer{
	"COUNT":   {combine: func(a, b uint64) uint64 { return a + b }},
	"BIT_AND": {combine: func(a, b uint64) uint64 { return a & b }, start: math.MaxUint64},
	"BIT_OR":  {combine: func(a, b uint64) uint64 { return a | b }},
	"BIT_XOR": {combine: func(a, b uint64) uint64 { return a ^ b }},
}

func (n *integer) add(partial []driver.Value) (err error) {
	var bits uint64
	switch v := partial[n.from].(type) {
	case int64:
		bits = uint64(v)
	case []byte:
		bits, err = strconv.ParseUint(string(v), 10, 64)
	default:
		err = wrongType(v)
	}
	n.total = n.combine(n.total, bits)
	return err
}

func (n *integer) finish(folded []driver.Value) error {
	if folded[n.to] = int64(n.total); n.total > math.MaxInt64 {
		folded[n.to] = strconv.AppendUint(nil, n.total, 10) // as go-sql-driver gives it
	}
	n.total = n.start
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
