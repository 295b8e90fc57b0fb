package backend

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// Instant is a time by a server's clock. The zero value stands for a clock that runs.
type Instant struct {
	literal string
	// from is the reading that the instant was derived from, if any. The server's
	// clock has then reached it by passed.
	from   *clockReading
	passed time.Time
}

// clockReading is a server's time at some moment between asked and asked + took.
type clockReading struct {
	source *source
	micros int64
	asked  time.Time
	took   time.Duration
}

// Now returns the time by the server's clock. It spares a round trip by adding
// the time that has elapsed to a recent reading. The result is then never behind
// the server, and Await makes up for its being ahead.
func (c *Conn) Now(ctx context.Context) (Instant, error) {
	src, now := c.source, time.Now()
	if src.timestamp != "" {
		return Instant{literal: src.timestamp}, nil
	}
	if r := src.clock.Load(); r != nil {
		// The wall clock shows a suspension, which the monotonic one may leave out.
		elapsed, wall := now.Sub(r.asked), now.Round(0).Sub(r.asked)
		if elapsed < c.cluster.Timing.ClockLife && (wall-elapsed).Abs() < time.Millisecond {
			return Instant{seconds(r.micros + elapsed.Microseconds()), r, now.Add(r.took)}, nil
		}
	}
	if err := c.SetClock(ctx, Instant{}); err != nil {
		return Instant{}, err
	}
	r := &clockReading{source: src, asked: time.Now()}
	rows, err := c.QueryText(ctx, "SELECT CAST(CAST(@@timestamp AS DECIMAL(20, 6)) * 1000000 AS SIGNED) LIMIT 1")
	if err != nil {
		return Instant{}, err
	}
	r.micros, r.took = int64(number(rows[0][0])), time.Since(r.asked)
	src.clock.Store(r)
	return Instant{literal: seconds(r.micros)}, nil
}

func seconds(micros int64) string { return fmt.Sprintf("%d.%06d", micros/1e6, micros%1e6) }

// Await returns once the server's clock has passed the instant, so that no later
// statement sees an earlier time. A statement outlasts the round trip that this
// can take, unless the reading was slow; such a one is not used again.
func (i Instant) Await() {
	if wait := time.Until(i.passed); wait > 0 {
		i.from.source.clock.CompareAndSwap(i.from, nil)
		time.Sleep(wait)
	}
}

// Shows reports whether SetClock has nothing to do.
func (c *Conn) Shows(i Instant) bool { return c.clock == i.literal }

// SetClock makes NOW() return an instant. The connection keeps it in the pool.
func (c *Conn) SetClock(ctx context.Context, i Instant) error {
	if c.Shows(i) {
		return nil
	}
	if err := c.Do(ctx, "SET timestamp = "+cmp.Or(i.literal, c.source.timestamp, "DEFAULT")); err != nil {
		c.clock = "DEFAULT" // which no Instant has, so that the next is set
		return err
	}
	c.clock = i.literal
	return nil
}
