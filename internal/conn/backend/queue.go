package backend

import (
	"context"
	"slices"
	"time"

	"github.com/shardmysql/shardmysql/internal/fault"
)

// laneTurn is how long the lane's owner keeps others out without using it again.
const laneTurn = time.Second

// queue holds the requests that wait for connections.
//
// A request takes all its permits at once, so requests cannot deadlock with
// each other. Callers can: one that holds connections, in a transaction or
// under open rows, may ask for more. Such a request is nested. It goes ahead of
// the others, and when the shared part of a budget is used up it may enter the
// lane: the rest of the budget, open to one goroutine at a time, which can
// therefore finish and free what it holds. That goroutine may itself be blocked
// by a row lock of one that waits, so its turn expires.
//
// database/sql runs a nested query on another virtual connection, with no link
// to the first. The goroutine is all that the two have in common.
type queue struct {
	waiters []*waiter     // nested ones first, then by arrival
	held    map[int64]int // lent connections, by the goroutine that took them

	laneOwner int64
	laneConns int // lent in the current turn
	laneTurns uint64
	laneUsed  time.Time

	waits, timeouts int64
	waited          time.Duration
}

// request is a Demand in the terms of the budgets.
type request struct {
	goroutine           int64
	fanout, pin, nested bool
	state               *State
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
func (q *queue) admits(r *request, needs []need) (ok, lane bool) {
	if !slices.ContainsFunc(needs, func(n need) bool { return n.server.lacks(r, n.count) != noShortage }) {
		return true, false
	}
	if !r.nested || q.laneConns > 0 && q.laneOwner != r.goroutine && time.Since(q.laneUsed) < laneTurn {
		return false, false
	}
	ok = !slices.ContainsFunc(needs, func(n need) bool { return !n.server.fitsAtAll(n.count) })
	return ok, ok
}

func (q *queue) enterLane(goroutine int64, conns []*Conn) {
	if q.laneConns == 0 || q.laneOwner != goroutine {
		q.laneOwner, q.laneConns = goroutine, 0
		q.laneTurns++
	}
	q.laneUsed = time.Now()
	q.laneConns += len(conns)
	for _, conn := range conns {
		conn.loan.laneTurn = q.laneTurns
	}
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
		if ok, lane := q.admits(&w.request, w.needs); ok {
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
	timedOut := c.await(ctx, w)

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
	return nil, &fault.WaitTimeoutError{Source: w.blockedAt.name, Budget: budget, Waited: c.options.WaitTimeout}
}

func (c *Cluster) await(ctx context.Context, w *waiter) (timedOut bool) {
	timeout := time.NewTimer(c.options.WaitTimeout)
	defer timeout.Stop()
	var turns <-chan time.Time
	if w.nested {
		turns = time.Tick(laneTurn / 4)
	}
	for {
		select {
		case <-w.ready:
			return false
		case <-ctx.Done():
			return false
		case <-timeout.C:
			return true
		case <-turns:
			c.mu.Lock()
			c.dispatch()
			c.mu.Unlock()
		}
	}
}
