package route

import (
	"encoding/binary"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/config/rule"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// A span holds every key that a server might call equal to a constant. Keys
// below lo are surely smaller than the constant, and keys above hi larger.
type span struct {
	lo, hi rule.Int
	// exact says that lo and hi are one key, which surely equals the constant.
	exact bool
}

func exactly(n rule.Int) span { return span{lo: n, hi: n, exact: true} }

// maxDecimalDigits is the widest DECIMAL whose values all fit a rule.Int key.
const maxDecimalDigits = 19

// integerRange returns the values that a column of whole numbers can hold.
func integerRange(column *schema.Column) (lowest, highest rule.Int, ok bool) {
	if column.Type == "decimal" && column.Scale == 0 && column.Precision <= maxDecimalDigits {
		highest, ok = rule.ParseInt(strings.Repeat("9", column.Precision))
		if !column.Unsigned {
			lowest = highest.Neg()
		}
		return lowest, highest, ok
	}
	if !column.Integer() {
		return lowest, highest, false
	}
	if highest = rule.Unsigned(column.ValueType().Highest()); !column.Unsigned {
		lowest = highest.Neg().Plus(-1)
	}
	return lowest, highest, true
}

// wholeNumber returns a constant that is written as an integer.
func wholeNumber(c value.Constant) (rule.Int, bool) {
	switch c.Class {
	case value.Integer:
		return c.Number, true
	case value.Text:
		return rule.ParseInt(c.Text)
	case value.Decimal:
		digits, fraction, _ := strings.Cut(c.Text, ".")
		n, ok := rule.ParseInt(digits)
		return n, ok && strings.Trim(fraction, "0") == ""
	case value.Bit:
		var padded [8]byte
		if len(c.Text) > len(padded) {
			break
		}
		copy(padded[len(padded)-len(c.Text):], c.Text)
		// Whether the top bit is a sign depends on the server and the operator.
		return rule.Unsigned(binary.BigEndian.Uint64(padded[:])), padded[0] < 0x80
	default:
	}
	return rule.Int{}, false
}

// A comparison says how far a server can be trusted to compare integers exactly.
type comparison uint8

const (
	// asDoubles may compare doubles. One such constant, or a NULL, decides for its
	// whole list.
	asDoubles comparison = iota
	// inList compares integers, in an IN, a BETWEEN or a tuple.
	inList
	// direct compares integers, the key with one constant.
	direct
)

func (k *key) comparisonWith(c value.Constant, alone bool) comparison {
	switch {
	case k.keyType != rule.Integer:
		return asDoubles
	case alone && c.Class == value.Integer:
		return direct
	case c.Class == value.Integer:
		return inList
	}
	// Text is converted to the type of a BIGINT beside it, if it fits.
	if n, whole := wholeNumber(c); whole && alone && (c.Class != value.Text || k.column.Type == "bigint" && k.holds(n)) {
		return direct
	}
	return asDoubles
}

func (k *key) holds(n rule.Int) bool { return !n.Less(k.lowest) && !k.highest.Less(n) }

// integerSpan reads c as a number, which may be compared as a double unless
// precise is set.
func integerSpan(c value.Constant, precise bool) (span, bool) {
	if n, whole := wholeNumber(c); whole {
		if f := n.Float(); !precise && math.Abs(f) >= 1<<53 {
			return around(f), true
		}
		return exactly(n), true
	}
	switch c.Class {
	case value.Float:
		return around(c.Float), !math.IsNaN(c.Float) && !math.IsInf(c.Float, 0)
	case value.Decimal, value.Text:
		s, _, ok := numberPrefix(c.Text)
		return s, ok
	default:
		return span{}, false
	}
}

// around returns the integers next to f. Where doubles hold no fractions, these
// are all that lie between its neighbours.
func around(f float64) span {
	if math.Abs(f) >= 1<<52 {
		return span{lo: rule.FromFloat(math.Nextafter(f, math.Inf(-1))), hi: rule.FromFloat(math.Nextafter(f, math.Inf(1)))}
	}
	return span{lo: rule.FromFloat(math.Floor(f)), hi: rule.FromFloat(math.Ceil(f))}
}

// plainNumber matches a number and what follows it, if the servers' several
// conversions all read it alike. They do not after '1e' or '1.2.', nor where
// there are control characters or very many digits.
var plainNumber = regexp.MustCompile(`^ *(?:([-+]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30}))([ -\-/:-DF-df-~][ -~]*)?|([A-Za-z][ -~]*)?)$`)

// numberPrefix reads text as the servers do beside a number: '7abc' is 7 and
// 'abc' is 0.
func numberPrefix(s string) (keys span, wholeText, ok bool) {
	match := plainNumber.FindStringSubmatch(s)
	if match == nil || match[1] == "" {
		return around(0), false, match != nil
	}
	f, err := strconv.ParseFloat(match[1], 64)
	keys = around(f)
	if _, fraction, _ := strings.Cut(match[1], "."); keys.lo == keys.hi && strings.Trim(fraction, "0") != "" {
		// The double has lost a fraction, which other conversions see.
		keys.lo, keys.hi = keys.lo.Plus(-1), keys.hi.Plus(1)
	}
	return keys, strings.Trim(match[2], " ") == "", err == nil
}

// comparedInteger returns the keys that may be called equal to c.
func (k *key) comparedInteger(c value.Constant, how comparison) (span, bool) {
	s, ok := integerSpan(c, how != asDoubles)
	// In lists, tuples and converted arguments, MySQL may confuse -1 and 2^64-1.
	first, last := rule.Signed(math.MinInt64), rule.Signed(math.MaxInt64)
	if k.column.Unsigned {
		first = rule.Signed(0)
		if how != asDoubles {
			last = rule.Unsigned(math.MaxUint64)
		}
	}
	if wraps := s.lo.Less(first) || last.Less(s.hi); wraps && (how != direct || c.Class != value.Integer) {
		return s, false
	}
	if !k.holds(s.lo) || !k.holds(s.hi) {
		// An index lookup may bring the constant into the column's range.
		s = span{lo: lower(higher(s.lo, k.lowest), k.highest), hi: lower(higher(s.hi, k.lowest), k.highest)}
	}
	return s, ok
}

func lower(a, b rule.Int) rule.Int {
	if a.Less(b) {
		return a
	}
	return b
}

func higher(a, b rule.Int) rule.Int {
	if a.Less(b) {
		return b
	}
	return a
}

// storedInteger returns the values that the column might hold once given c.
func (k *key) storedInteger(c value.Constant) (span, error) {
	s, ok := integerSpan(c, true)
	if ok && !s.exact && c.Class == value.Text {
		_, ok, _ = numberPrefix(c.Text)
	}
	switch {
	case !ok || c.Class == value.Bit && k.column.Type == "decimal":
		return s, errors.New("it is not a number")
	case !k.holds(s.lo) || !k.holds(s.hi):
		return s, errors.New("it is out of the column's range")
	}
	return s, nil
}
