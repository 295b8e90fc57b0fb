package backend

import (
	"context"
	"slices"
	"sort"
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
	waiters []*waiter     // nested ones first, then by round, then by arrival
	held    map[int64]int // lent connections, by the goroutine that took them
	round   uint64        // the latest that was served

	// ticker reviews the loans while there are waiters, and is nil otherwise.
	ticker   *time.Timer
	reviewed time.Time

	paused          int // requests that a full server has turned away
	waits, timeouts int64
	waited          time.Duration
}

// request is a Demand in the terms of the budgets.
type request struct {
	goroutine int64
	// holder names the caller in the lane. It is the goroutine that made the
	// caller's first request, since a transaction may move between goroutines.
	holder      int64
	shape       Shape
	share       share
	pin, nested bool
	state       *State
	since       time.Time
	// again says that it has had its turn, and a full server turned it away.
	again bool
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
	// round serves the shapes in turn: a round has one waiter of each.
	round uint64

	ready chan struct{} // closed once conns or err is set
	conns []*Conn
	err   error

	blockedAt need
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
	switch {
	case w.nested:
	case w.again:
		w.round = 1
	default:
		w.round = q.round + 1
		for _, other := range slices.Backward(q.waiters) {
			if other.shape == w.shape {
				w.round = max(w.round, other.round+1)
				break
			}
		}
	}
	at := sort.Search(len(q.waiters), func(i int) bool { return q.waiters[i].round > w.round })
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
			w.conns = c.grant(&w.request, w.needs, w.wanted, w.extras, lane, nil)
			q.round = max(q.round, w.round)
			close(w.ready)
			return true
		}
		for _, n := range w.needs {
			if lack := n.server.lacks(&w.request, n.count); lack != noShortage {
				n.server.claim(&w.request, lack, n.count)
				w.blockedAt, w.lack = n, lack
			}
		}
		return false
	})
	for _, s := range c.servers {
		if s.claimed+s.claimedCommon > 0 || s.queued[pinShare] {
			c.wantRoom(s)
		}
		s.dropClaims()
	}
}

// tick serves those whom the passing of time has let in.
func (c *Cluster) tick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queue.waiters) == 0 {
		c.queue.ticker = nil
		return
	}
	c.review(time.Now())
	c.dispatch()
	c.queue.ticker.Reset(c.Timing.tick())
}

// wait queues a request and returns its connections. The caller holds c.mu,
// which wait releases.
func (c *Cluster) wait(ctx context.Context, w *waiter) ([]*Conn, error) {
	q := &c.queue
	w.ready = make(chan struct{})
	q.add(w)
	c.dispatch()
	if w.conns != nil {
		c.mu.Unlock()
		return w.conns, nil
	}
	start := time.Now()
	if !w.again {
		q.waits++
		w.since = start
	}
	if q.ticker == nil {
		q.ticker = time.AfterFunc(c.Timing.tick(), c.tick)
	}
	c.mu.Unlock()

	timeout := time.NewTimer(c.Timing.Wait - start.Sub(w.since))
	defer timeout.Stop()
	timedOut := false
	select {
	case <-w.ready:
	case <-ctx.Done():
	case <-timeout.C:
		timedOut = true
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	q.waited += time.Since(start)
	if timedOut {
		c.review(time.Now()) // The ticker may be late.
		c.dispatch()
	}
	if w.conns != nil || w.err != nil {
		return w.conns, w.err
	}
	q.waiters = slices.DeleteFunc(q.waiters, func(other *waiter) bool { return other == w })
	c.dispatch()
	if !timedOut {
		return nil, ctx.Err()
	}
	return nil, c.timeout(w.blockedAt.source, w.blockedAt.server.option(&w.request, w.lack))
}

// timeout returns the error of a request that has waited in vain. The caller holds c.mu.
func (c *Cluster) timeout(src *source, budget string) error {
	c.queue.timeouts++
	return &fault.WaitTimeoutError{Source: src.name, Budget: budget, Waited: c.Timing.Wait}
}
