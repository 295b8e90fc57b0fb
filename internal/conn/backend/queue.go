package backend

import (
	"context"
	"slices"
	"time"

	"github.com/shardmysql/shardmysql/internal/fault"
)

// queue holds the requests that wait for connections.
//
// A request takes all its permits at once, so requests cannot deadlock with
// each other. Callers can: one that holds connections, in a transaction or
// under open rows, may ask for more. Such a request is nested. It goes ahead of
// the others, and when the shared part of a budget is used up it may enter the
// lane.
//
// database/sql runs a nested query on another virtual connection, with no link
// to the first. The goroutine is all that the two have in common.
type queue struct {
	waiters []*waiter     // nested ones first, then by arrival
	held    map[int64]int // lent connections, by the goroutine that took them

	waits, timeouts int64
	waited          time.Duration
}

// request is a Demand in the terms of the budgets.
type request struct {
	goroutine int64
	// holder names the caller in the lane. It is the goroutine that made the
	// caller's first request, since a transaction may move between goroutines.
	holder              int64
	fanout, pin, nested bool
	state               *State
	// overdue says that it has waited for half of waitTimeout. Whoever is in the
	// lane may be waiting for it in a way that the driver cannot see.
	overdue bool
}

// need is the connections that a request must have on one server.
type need struct {
	server *server
	source *source // one of those that are wanted there
	count  int
}

type waiter struct {
	request
	needs          []need
	wanted, extras []*source

	ready chan struct{} // closed once conns or err is set
	conns []*Conn
	err   error

	blockedAt *source
	lack      shortage
}

// admits reports whether a request can have its connections now, and whether
// they come from the lane.
func (c *Cluster) admits(r *request, needs []need) (ok, lane bool) {
	if !slices.ContainsFunc(needs, func(n need) bool { return n.server.lacks(r, n.count) != noShortage }) {
		return true, false
	}
	if !r.nested || slices.ContainsFunc(needs, func(n need) bool { return !n.server.fitsAtAll(n.count) }) {
		return false, false
	}
	ok = c.laneOpenTo(r)
	return ok, ok
}

func (q *queue) add(w *waiter) {
	at := len(q.waiters)
	if w.nested {
		if first := slices.IndexFunc(q.waiters, func(w *waiter) bool { return !w.nested }); first >= 0 {
			at = first
		}
	}
	q.waiters = slices.Insert(q.waiters, at, w)
}

func (q *queue) fail(err error) {
	for _, w := range q.waiters {
		w.err = err
		close(w.ready)
	}
	q.waiters = nil
}

// dispatch serves every waiter that can be served. The caller holds c.mu.
func (c *Cluster) dispatch() {
	q := &c.queue
	if len(q.waiters) == 0 {
		return
	}
	q.waiters = slices.DeleteFunc(q.waiters, func(w *waiter) bool {
		if ok, lane := c.admits(&w.request, w.needs); ok {
			w.conns = c.grant(&w.request, w.wanted, w.extras, lane, nil)
			close(w.ready)
			return true
		}
		for _, n := range w.needs {
			if lack := n.server.lacks(&w.request, n.count); lack != noShortage {
				n.server.claim(lack, n.count)
				w.blockedAt, w.lack = n.source, lack
			}
		}
		return false
	})
	for _, s := range c.servers {
		s.dropClaims()
	}
}

// wait queues a request and returns its connections. The caller holds c.mu,
// which wait releases.
func (c *Cluster) wait(ctx context.Context, w *waiter) ([]*Conn, error) {
	w.ready = make(chan struct{})
	c.queue.add(w)
	c.dispatch()
	if w.conns != nil {
		c.mu.Unlock()
		return w.conns, nil
	}
	c.queue.waits++
	c.mu.Unlock()

	start := time.Now()
	timedOut := c.await(ctx, w, start)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue.waited += time.Since(start)
	if w.conns != nil || w.err != nil {
		return w.conns, w.err
	}
	c.queue.waiters = slices.DeleteFunc(c.queue.waiters, func(other *waiter) bool { return other == w })
	c.dispatch()
	if !timedOut {
		return nil, ctx.Err()
	}
	c.queue.timeouts++
	budget := "maxConns"
	if w.lack == shortOfFanouts {
		budget = "fanoutConns"
	}
	return nil, &fault.WaitTimeoutError{Source: w.blockedAt.name, Budget: budget, Waited: c.Timing.Wait}
}

func (c *Cluster) await(ctx context.Context, w *waiter, start time.Time) (timedOut bool) {
	timeout := time.NewTimer(c.Timing.Wait / 2)
	defer timeout.Stop()
	var turns <-chan time.Time
	if w.nested {
		turns = time.Tick(c.Timing.LaneTurn / 4)
	}
	for overdue := false; ; {
		select {
		case <-w.ready:
			return false
		case <-ctx.Done():
			return false
		case <-timeout.C:
			if overdue {
				return true
			}
			overdue = true
			timeout.Reset(c.Timing.Wait - time.Since(start))
		case <-turns:
		}
		if w.nested {
			c.mu.Lock()
			w.overdue = overdue
			c.dispatch()
			c.mu.Unlock()
		}
	}
}
