package route

import (
	"encoding/binary"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/rule"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// A span holds every key that a server might call equal to a constant. Keys
// below lo are surely smaller than the constant, and keys above hi larger.
type span struct {
	lo, hi rule.Int
	// exact says that lo and hi are one key, which surely equals the constant.
	exact bool
}

func exactly(n rule.Int) span { return span{lo: n, hi: n, exact: true} }

var integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "integer": 32, "bigint": 64}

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
	width, ok := integerBits[column.Type]
	switch {
	case !ok:
		return lowest, highest, false
	case column.Unsigned:
		return rule.Signed(0), rule.Unsigned(math.MaxUint64 >> (64 - width)), true
	}
	return rule.Signed(-1 << (width - 1)), rule.Signed(math.MaxInt64 >> (64 - width)), true
}

// wholeNumber returns a constant that is written as an integer.
func wholeNumber(c constant) (rule.Int, bool) {
	switch c.kind {
	case integer:
		return c.number, true
	case text:
		return rule.ParseInt(c.text)
	case decimal:
		digits, fraction, _ := strings.Cut(c.text, ".")
		n, ok := rule.ParseInt(digits)
		return n, ok && strings.Trim(fraction, "0") == ""
	case hexNumber:
		var padded [8]byte
		if len(c.text) > len(padded) {
			break
		}
		copy(padded[len(padded)-len(c.text):], c.text)
		// Whether the top bit is a sign depends on the server and the operator.
		return rule.Unsigned(binary.BigEndian.Uint64(padded[:])), padded[0] < 0x80
	default:
	}
	return rule.Int{}, false
}

// comparesExactly reports whether the servers compare the key with c as
// integers. Otherwise they may compare doubles, and so may they for every
// other constant of the same IN or BETWEEN.
func (k *key) comparesExactly(c constant, alone bool) bool {
	if c.kind == integer || c.kind == null {
		return true
	}
	n, whole := wholeNumber(c)
	// Text is converted to the type of a BIGINT beside it, if it fits.
	return whole && alone && (c.kind != text || k.column.Type == "bigint" && k.holds(n))
}

func (k *key) holds(n rule.Int) bool { return !n.Less(k.lowest) && !k.highest.Less(n) }

// integerSpan reads c as a number, which may be compared as a double unless
// precise is set.
func integerSpan(c constant, precise bool) (span, bool) {
	if n, whole := wholeNumber(c); whole {
		if f := n.Float(); !precise && math.Abs(f) >= 1<<53 {
			return around(f), true
		}
		return exactly(n), true
	}
	switch c.kind {
	case double:
		return around(c.float), !math.IsNaN(c.float) && !math.IsInf(c.float, 0)
	case decimal, text:
		f, _, ok := numberPrefix(c.text)
		return around(f), ok
	default:
		return span{}, false
	}
}

// around returns the integers next to f. Beyond 2^53, these are all that
// become f when made a double.
func around(f float64) span {
	if math.Abs(f) >= 1<<53 {
		return span{lo: rule.FromFloat(math.Nextafter(f, math.Inf(-1))), hi: rule.FromFloat(math.Nextafter(f, math.Inf(1)))}
	}
	return span{lo: rule.FromFloat(math.Floor(f)), hi: rule.FromFloat(math.Ceil(f))}
}

// maxNumberLength bounds the text that is read as a number: the servers'
// conversions drop digits of longer ones, each in its own way.
const maxNumberLength = 64

// numberPrefix reads text as the servers do beside a number: '7abc' is 7 and
// 'abc' is 0. It gives up where their several conversions could disagree.
func numberPrefix(s string) (f float64, wholeText, ok bool) {
	s = strings.Trim(s, " ")
	if len(s) > maxNumberLength || strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return 0, false, false
	}
	end := skipDigits(s, skipOne(s, 0, "+-"))
	end = skipDigits(s, skipOne(s, end, "."))
	if strings.Trim(s[:end], "+-.") == "" {
		return 0, false, end == 0
	}
	if marker := skipOne(s, end, "eE"); marker > end {
		digits := skipOne(s, marker, "+-")
		if end = skipDigits(s, digits); end == digits || end > digits+2 {
			return 0, false, false
		}
	}
	f, err := strconv.ParseFloat(s[:end], 64)
	return f, end == len(s), err == nil
}

func skipOne(s string, at int, among string) int {
	if at < len(s) && strings.IndexByte(among, s[at]) >= 0 {
		return at + 1
	}
	return at
}

func skipDigits(s string, at int) int {
	for at < len(s) && '0' <= s[at] && s[at] <= '9' {
		at++
	}
	return at
}

// clamped brings a span into the column's range. An index lookup may do the
// same to the constant, so one that is out of range is not taken to match nothing.
func (k *key) clamped(s span) span {
	if k.holds(s.lo) && k.holds(s.hi) {
		return s
	}
	return span{lo: lower(higher(s.lo, k.lowest), k.highest), hi: lower(higher(s.hi, k.lowest), k.highest)}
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
func (k *key) storedInteger(c constant) (span, error) {
	s, ok := integerSpan(c, true)
	if ok && !s.exact && c.kind == text {
		_, ok, _ = numberPrefix(c.text)
	}
	switch {
	case !ok || c.kind == hexNumber && k.column.Type == "decimal":
		return s, errors.New("it is not a number")
	case !k.holds(s.lo) || !k.holds(s.hi):
		return s, errors.New("it is out of the column's range")
	}
	return s, nil
}
