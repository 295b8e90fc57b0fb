package backend

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

const (
	// The pause before a full server is tried again doubles between these.
	firstRefusalPause, lastRefusalPause = 10 * time.Millisecond, 320 * time.Millisecond
	// refusalStep is the pace at which a budget grows back, and refusalLife when it is whole again.
	refusalStep, refusalLife = 100 * time.Millisecond, 10 * time.Second
)

// refusal is the last time that a server had no room for a new connection.
type refusal struct {
	at       time.Time
	links    int    // that the process had there
	variable string // the server's limit
}

// room returns how many connections the server can be expected to take from the process.
func (r *refusal) room(now time.Time) int {
	since := now.Sub(r.at)
	if r.at.IsZero() || since > refusalLife {
		return math.MaxInt32
	}
	steps := int(since / refusalStep)
	return r.links + steps*steps
}

// mustProbe reports whether n more loans would take the connections that a full
// server has left for the lane. They must then be new ones, if the server allows.
func (s *server) mustProbe(n int) bool {
	return s.lent > 0 && s.refusal.live() && s.lent+n+s.lane > s.links()
}

func (r *refusal) live() bool { return !r.at.IsZero() && time.Since(r.at) <= refusalLife }

func (r *refusal) recent() bool { return !r.at.IsZero() && time.Since(r.at) < 10*refusalStep }

// limitReached returns the variable for which a server turned a connection away, or "".
func limitReached(err error) string {
	// The second error is also that of the limits for an hour.
	switch {
	case errno.Is(err, errno.ConCount):
		return "max_connections"
	case errno.Is(err, errno.TooManyUserConnections),
		errno.Is(err, errno.UserLimitReached) && strings.Contains(err.Error(), "max_user_connections"):
		return "max_user_connections"
	}
	return ""
}

// patiently runs try, which opens connections, again for as long as a server is
// full, but gives up waitTimeout after start.
func (c *Cluster) patiently(ctx context.Context, start time.Time, try func() error) error {
	for pause := firstRefusalPause; ; pause = min(2*pause, lastRefusalPause) {
		err := try()
		if err == nil {
			return nil
		}
		failure, ok := errors.AsType[*fault.SourceError](err)
		variable := limitReached(err)
		if !ok || variable == "" {
			return err
		}
		src := c.sources[slices.IndexFunc(c.sources, func(src *source) bool { return src.name == failure.Source })]
		c.noteRefusal(src, variable, pause)
		if err := c.pause(ctx, src, start, pause/2+rand.N(pause)); err != nil { //nolint:gosec // It only keeps processes out of step.
			return err
		}
	}
}

// noteRefusal shrinks the budget to the connections that the process has, so
// that requests queue for those. pause tells how often the caller was refused.
func (c *Cluster) noteRefusal(src *source, variable string, pause time.Duration) {
	var retired []*Conn
	now := time.Now()
	c.mu.Lock()
	src.refusal = refusal{at: now, variable: variable}
	if pause == firstRefusalPause {
		c.queue.waits++
	}
	if s := src.server.Load(); s != nil {
		s.refusal = refusal{at: now, links: s.links(), variable: variable}
		s.resize(now)
		if s.lent == 0 && pause == lastRefusalPause {
			// Two processes could each keep half of what either needs.
			retired = c.takeIdle(func(conn *Conn) bool { return conn.server == s })
		}
	}
	c.mu.Unlock()
	hangUp(retired)
}

// pause waits for a server that has refused a connection, as the queue does for the budget.
func (c *Cluster) pause(ctx context.Context, src *source, start time.Time, pause time.Duration) (err error) {
	began := time.Now()
	left := c.Timing.Wait - began.Sub(start)
	c.mu.Lock()
	c.queue.paused++
	c.mu.Unlock()
	select {
	case <-ctx.Done():
		err = fault.Unanswered(src.name, ctx.Err())
	case <-c.lifetime.Done():
		err = ErrClosed
	case <-time.After(min(pause, left)):
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue.paused--
	c.queue.waited += time.Since(began)
	if err == nil && left <= pause {
		return c.timeout(src, src.refusal.variable)
	}
	return err
}

// links counts the connections that the server knows of.
func (s *server) links() (n int) {
	for _, src := range s.sources {
		n += int(src.links.Load())
	}
	return n
}
