package rule

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// KeyType says what a key column holds.
type KeyType int

// The types of key. Times are numbers too, in microseconds since 1970.
const (
	Integer  KeyType = iota
	WallTime         // DATE and DATETIME, counted as if they were UTC
	Instant          // TIMESTAMP
	Text
)

// Every key of a time rule lies between these, in microseconds: the years 0
// and 10000.
const (
	firstTime = -62167219200e6
	lastTime  = 253402300800e6
)

// maxEnumerated is the longest run of keys that is tried one by one.
const maxEnumerated = 256

// A Chooser is a rule applied to one type of key. It is immutable.
type Chooser struct {
	*Rule
	keyType KeyType
	limits  []Int // the bounds, in the key's own terms
}

// For applies the rule to a type of key, or says why it cannot.
func (r *Rule) For(keyType KeyType) (*Chooser, error) {
	isTime := keyType == WallTime || keyType == Instant
	switch {
	case r.spec.Func != nil:
	case r.spec.timed() && r.unit == 0 && !isTime:
		return nil, fmt.Errorf("rule %s needs a DATE, DATETIME or TIMESTAMP key, or an integer key with unit: seconds or milliseconds", r.spec.Kind)
	case r.unit != 0 && keyType != Integer:
		return nil, errors.New("a rule with a unit needs an integer key")
	case r.timeBounds && !isTime:
		return nil, errors.New("bounds that are times need a DATE, DATETIME or TIMESTAMP key")
	case isTime && !r.spec.timed() && !r.timeBounds && r.shards > 1:
		return nil, errors.New("a time key needs rule day, month or year, or range with times as bounds")
	case keyType == Text && !r.takesText():
		return nil, errors.New("a text key needs a hash that takes text, such as hash: crc32")
	}
	c := &Chooser{Rule: r, keyType: keyType, limits: r.bounds}
	if keyType == Instant {
		c.limits = make([]Int, len(r.bounds))
		for i, bound := range r.bounds {
			c.limits[i] = Signed(instantOf(bound.Int64(), r.zone))
		}
	}
	return c, nil
}

// Zone returns the time zone in which the rule's periods and bounds are given.
func (r *Rule) Zone() *time.Location { return r.zone }

// Fold returns "lower", "upper", "trim" or "".
func (r *Rule) Fold() string { return r.spec.Fold }

// ErrOutside means that no shard holds a time.
var ErrOutside = errors.New("outside the periods of the shards")

func (c *Chooser) outside(at time.Time) error {
	extent := "begin on " + c.calendar.from.Format(time.DateOnly)
	if !c.spec.Cycle {
		last := c.calendar.start(c.shards).AddDate(0, 0, -1)
		extent = "run from " + c.calendar.from.Format(time.DateOnly) + " to " + last.Format(time.DateOnly)
	}
	return fmt.Errorf("%s lies %w, which %s", at.Format(time.DateOnly), ErrOutside, extent)
}

// Of returns the shard of an integer or a time.
func (c *Chooser) Of(key Int) (int, error) {
	switch {
	case c.spec.Func != nil:
		return c.call(c.goValue(key))
	case c.calendar.every != 0:
		period := c.calendar.period(c.clock(key))
		if period < 0 || period >= int64(c.shards) && !c.spec.Cycle {
			return 0, c.outside(c.clock(key))
		}
		return int(period % int64(c.shards)), nil
	case c.hash.ofInt != nil:
		key = c.hash.ofInt(key)
	}
	return c.ofNumber(key), nil
}

// OfText returns the shard of a text key.
func (c *Chooser) OfText(key string) (int, error) {
	if c.spec.Fold != "" {
		key = strings.TrimRight(key, " ")
	}
	if c.spec.Fold == "lower" || c.spec.Fold == "upper" {
		// Collations disagree on which other characters are equal.
		if strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
			return 0, fmt.Errorf("fold: %s takes only printable ASCII", c.spec.Fold)
		}
		if c.spec.Fold == "lower" {
			key = strings.ToLower(key)
		} else {
			key = strings.ToUpper(key)
		}
	}
	switch {
	case c.spec.Func != nil:
		return c.call(key)
	case c.spec.Hash == digits:
		return c.ofDigits(key)
	}
	return c.ofNumber(c.hash.ofText(key)), nil
}

// ofDigits takes numbers too long for an Int, such as order numbers.
func (c *Chooser) ofDigits(key string) (int, error) {
	if n, ok := ParseInt(key); ok {
		return c.ofNumber(n), nil
	}
	if key == "" || strings.Trim(key, "0123456789") != "" {
		return 0, errors.New("hash: digits takes only whole numbers")
	}
	if c.spec.Kind == "range" && c.spec.Slots == 0 {
		return c.ofNumber(Highest), nil
	}
	modulus, rest := int64(cmp.Or(c.spec.Slots, c.shards)), int64(0)
	for _, digit := range key {
		rest = (rest*10 + int64(digit-'0')) % modulus
	}
	return c.ofNumber(Signed(rest)), nil
}

func (c *Chooser) ofNumber(n Int) int {
	if c.spec.Slots != 0 {
		n = Signed(int64(n.mod(c.spec.Slots)))
	}
	switch {
	case c.spec.Kind == "range":
		return c.assigned(c.rangeOf(n))
	case len(c.spec.Assign) > 0:
		return c.spec.Assign[n.lo]
	}
	return n.mod(c.shards)
}

func (c *Chooser) rangeOf(n Int) int {
	i, found := slices.BinarySearchFunc(c.limits, n, Int.Cmp)
	if found {
		i++
	}
	return i
}

func (c *Chooser) assigned(i int) int {
	if len(c.spec.Assign) > 0 {
		return c.spec.Assign[i]
	}
	return i
}

// clock returns a time key as the rule's clock shows it.
func (c *Chooser) clock(key Int) time.Time {
	scale := max(c.unit, 1)
	t := time.UnixMicro(min(max(key.Int64(), firstTime/scale), lastTime/scale) * scale)
	if c.keyType == WallTime {
		return t.UTC()
	}
	return t.In(c.zone)
}

func (c *Chooser) goValue(key Int) driver.Value {
	switch {
	case c.keyType != Integer:
		return c.clock(key)
	case key.hi == 0 && int64(key.lo) < 0:
		return key.lo
	}
	return key.Int64()
}

func (c *Chooser) call(key driver.Value) (int, error) {
	shard, err := c.spec.Func(key)
	switch {
	case err != nil:
		return 0, fmt.Errorf("the rule's function failed: %w", err)
	case shard < 0 || shard >= c.shards:
		return 0, fmt.Errorf("the rule's function gave shard %d, and they are numbered 0 to %d", shard, c.shards-1)
	}
	return shard, nil
}

// Between calls add with every shard that can hold a key from lo to hi, both
// included, perhaps more than once. It returns false if any shard can.
func (c *Chooser) Between(lo, hi Int, add func(shard int)) bool {
	switch {
	case hi.Less(lo):
	case c.calendar.every != 0:
		first, last := c.calendar.periodsBetween(c.clock(lo), c.clock(hi))
		first, shards := max(first, 0), int64(c.shards)
		if !c.spec.Cycle {
			last = min(last, shards-1)
		}
		if last-first >= shards-1 {
			return false
		}
		for period := first; period <= last; period++ {
			add(int(period % shards))
		}
	case !c.Spread():
		for i, last := c.rangeOf(lo), c.rangeOf(hi); i <= last; i++ {
			add(c.assigned(i))
		}
	default:
		return c.enumerate(lo, hi, add)
	}
	return true
}

func (c *Chooser) enumerate(lo, hi Int, add func(shard int)) bool {
	longest := int64(maxEnumerated)
	if c.spec.Kind == "mod" && c.spec.Hash == "" && c.spec.Slots == 0 {
		longest = int64(c.shards)
	}
	if !hi.Less(lo.Plus(longest)) {
		return false
	}
	for key := lo; !hi.Less(key); key = key.Plus(1) {
		shard, err := c.Of(key)
		if err != nil {
			return false
		}
		add(shard)
	}
	return true
}
