package rule

import (
	"cmp"
	"math"
	"math/bits"
	"strconv"
	"strings"
)

// Int is an integer wide enough for both BIGINT and BIGINT UNSIGNED, and for
// a step beyond either. It is 128 bits, in two's complement.
type Int struct {
	hi int64
	lo uint64
}

// Lowest and Highest lie beyond every key.
var (
	Lowest  = Int{hi: -2}
	Highest = Int{hi: 2}
)

// Signed returns n as an Int.
func Signed(n int64) Int { return Int{hi: n >> 63, lo: uint64(n)} }

// Unsigned returns n as an Int.
func Unsigned(n uint64) Int { return Int{lo: n} }

// FromFloat returns a whole number as an Int, or Lowest or Highest if it lies
// beyond every key.
func FromFloat(f float64) Int {
	switch {
	case f < 0:
		return FromFloat(-f).Neg()
	case f > 0x1p64:
		return Highest
	case f == 0x1p64:
		return Int{hi: 1}
	}
	return Unsigned(uint64(f))
}

// ParseInt reads decimal digits after an optional minus sign.
func ParseInt(text string) (Int, bool) {
	unsigned, negative := strings.CutPrefix(text, "-")
	n, err := strconv.ParseUint(unsigned, 10, 64)
	if negative {
		return Unsigned(n).Neg(), err == nil
	}
	return Unsigned(n), err == nil
}

// Cmp returns -1, 0 or 1 as n is below, equal to or above m.
func (n Int) Cmp(m Int) int {
	if n.hi != m.hi {
		return cmp.Compare(n.hi, m.hi)
	}
	return cmp.Compare(n.lo, m.lo)
}

// Less reports whether n is below m.
func (n Int) Less(m Int) bool { return n.Cmp(m) < 0 }

// Plus returns n + step.
func (n Int) Plus(step int64) Int {
	lo, carry := bits.Add64(n.lo, uint64(step), 0)
	return Int{hi: n.hi + step>>63 + int64(carry), lo: lo}
}

// Neg returns -n.
func (n Int) Neg() Int { return Int{hi: ^n.hi, lo: ^n.lo}.Plus(1) }

// Int64 returns n, or the nearest int64.
func (n Int) Int64() int64 {
	switch {
	case n.hi == int64(n.lo)>>63:
		return int64(n.lo)
	case n.hi < 0:
		return math.MinInt64
	}
	return math.MaxInt64
}

// Float returns the double nearest to n.
func (n Int) Float() float64 {
	if n.hi < 0 {
		return -n.Neg().Float()
	}
	return float64(n.hi)*0x1p64 + float64(n.lo)
}

// String returns the decimal digits of a key.
func (n Int) String() string {
	if n.hi < 0 {
		return "-" + n.Neg().String()
	}
	return strconv.FormatUint(n.lo, 10)
}

func (n Int) abs() Int {
	if n.hi < 0 {
		return n.Neg()
	}
	return n
}

// mod returns the remainder of a key by m, never negative.
func (n Int) mod(m int) int {
	rest := int(n.abs().lo % uint64(m))
	if n.hi < 0 && rest != 0 {
		return m - rest
	}
	return rest
}
