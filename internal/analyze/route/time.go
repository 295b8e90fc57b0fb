package route

import (
	"errors"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/config/rule"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// Times are counted in microseconds.
const (
	second = int64(1e6)
	day    = 24 * 60 * 60 * second

	firstTimestamp = second
	lastTimestamp  = (1<<31)*second - 1
	firstDatetime  = -62135596800 * second // the year 1
	lastDatetime   = 253402300800*second - 1
)

// wallTime returns the date and time that the server is sent, as if in UTC.
// The servers accept many more spellings, but do not agree on them.
func (r *Router) wallTime(c value.Constant) (wall int64, nanoseconds int, ok bool) {
	t := c.Time
	switch {
	case c.Class == value.Temporal && c.Text == "":
		if t.IsZero() {
			return 0, 0, false // It is sent as 0000-00-00.
		}
		t = t.In(r.loc).Truncate(r.timeTruncate)
	case c.Class == value.Text, c.Class == value.Temporal:
		if t, ok = parseTime(c.Text); !ok {
			return 0, 0, false
		}
	default:
		return 0, 0, false
	}
	return rule.Wall(t), t.Nanosecond() % 1000, t.Year() >= 1 && t.Year() <= 9999
}

func parseTime(s string) (time.Time, bool) {
	const longest = len("2006-01-02 15:04:05.999999999")
	layout := time.DateTime
	switch {
	case len(s) == len(time.DateOnly):
		layout = time.DateOnly
	case len(s) < len("2006-01-02 15:04") || len(s) > longest || s[13] != ':' || strings.Contains(s, ","):
		return time.Time{}, false
	case len(s) == len("2006-01-02 15:04"):
		layout = "2006-01-02 15:04"
	case s[10] == 'T':
		layout = "2006-01-02T15:04:05"
	}
	t, err := time.Parse(layout, s)
	return t, err == nil
}

func floorTo(n, step int64) int64 { return n - (n%step+step)%step }

// timeSpan allows for a server that rounds or cuts the constant to the
// column's precision before it compares.
func (r *Router) timeSpan(k *key, c value.Constant, zone string) (span, bool) {
	wall, nanoseconds, ok := r.wallTime(c)
	if !ok || wall == lastDatetime && nanoseconds != 0 { // Rounded up, that is no time at all.
		return span{}, false
	}
	lo := floorTo(wall, k.step)
	hi := lo
	if lo != wall || nanoseconds != 0 {
		hi += k.step
	}
	if k.keyType == rule.Instant {
		lo, hi = instants(lo, hi, r.sessionZone(zone))
	}
	return span{lo: rule.Signed(lo), hi: rule.Signed(hi), exact: lo == hi}, true
}

// rounding is what a session does with digits that a column cannot hold.
type rounding uint8

const (
	eitherWay rounding = iota
	rounds
	truncates
)

// storedTime returns the values that the column might hold once given c.
func (r *Router) storedTime(k *key, c value.Constant, zone string) (span, error) {
	wall, nanoseconds, ok := r.wallTime(c)
	if !ok {
		return span{}, errors.New("it is not a valid time written as 2006-01-02 15:04:05")
	}
	// A DATE is rounded to a second before its time is dropped, and digits
	// beyond microseconds may be rounded first of all.
	step := min(k.step, second)
	lo, hi := wall, wall+step/2+int64(nanoseconds/500)
	switch {
	case r.rounding == truncates:
		hi = lo + int64(nanoseconds/500)
	case r.rounding == rounds && k.step == 1:
		lo = hi
	case r.rounding == rounds && k.step != day:
		lo += step / 2
	}
	lo, hi = floorTo(lo, k.step), floorTo(hi, k.step)
	first, last := firstDatetime, lastDatetime
	if k.keyType == rule.Instant {
		location := r.sessionZone(zone)
		if location == nil {
			return span{}, errUnknownZone
		}
		lo, hi = instants(lo, hi, location)
		first, last = firstTimestamp, lastTimestamp
	}
	if lo < first || hi > last {
		return span{}, errors.New("it is out of the column's range")
	}
	return span{lo: rule.Signed(lo), hi: rule.Signed(hi)}, nil
}

var errUnknownZone = errors.New("the session's time zone is not known")

// instants returns the earliest moment that the wall time lo can mean, and the
// latest that hi can. A nil zone may be any.
func instants(lo, hi int64, zone *time.Location) (earliest, latest int64) {
	if zone == nil {
		return lo - day, hi + day
	}
	earliest, _ = meanings(lo, zone)
	_, latest = meanings(hi, zone)
	return earliest, latest
}

// meanings differ only for a wall time that a change of the clocks repeats or skips.
func meanings(wall int64, zone *time.Location) (earliest, latest int64) {
	offsetAt := func(instant int64) int64 { return rule.Wall(time.UnixMicro(instant).In(zone)) - instant }
	before, after := wall-offsetAt(wall-day), wall-offsetAt(wall+day)
	switch beforeFits, afterFits := before+offsetAt(before) == wall, after+offsetAt(after) == wall; {
	case beforeFits && !afterFits:
		return before, before
	case afterFits && !beforeFits:
		return after, after
	}
	return min(before, after), max(before, after)
}

type namedZone struct {
	name     string
	location *time.Location
}

// sessionZone returns nil for a zone that cannot be known. That includes
// SYSTEM, of which servers tell only an abbreviation, unless that is UTC.
func (r *Router) sessionZone(name string) *time.Location {
	if name == "SYSTEM" {
		name = r.systemZone
	}
	if last := r.lastZone.Load(); last != nil && last.name == name {
		return last.location
	}
	location, ok := rule.ParseZone(name)
	if !ok || !strings.ContainsAny(name, "/:") && location != time.UTC {
		location = nil
	}
	r.lastZone.Store(&namedZone{name, location})
	return location
}
