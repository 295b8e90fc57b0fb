package backend

import "time"

// loan is what a lent connection counts against.
type loan struct {
	goroutine int64
	holder    int64 // as in request
	pinned    bool
	laneTurn  uint64 // zero outside the lane

	since time.Time // zero for a connection that is idle, or of the reserve
	shape Shape
	share share
	// slow says that the loan no longer counts against its share.
	slow bool
	// reading says that it counts against the share for requests of its own shape.
	reading bool
}

// usage sums up the loans on one server. The reserve is not counted.
type usage struct {
	lent   int
	lentTo [shareKinds]int
	used   [shareKinds]int // lentTo, less the slow
	shapes map[uint64]shapeUsage
}

type shapeUsage struct{ conns, reading int }

// count adds a loan, or with -1 takes it away.
func (u *usage) count(l *loan, sign int) {
	u.lent += sign
	u.lentTo[l.share] += sign
	if !l.slow {
		u.used[l.share] += sign
	}
	if l.shape.hash == 0 {
		return
	}
	own := u.shapes[l.shape.hash]
	if l.reading {
		own.reading += sign
	}
	if own.conns += sign; own.conns > 0 {
		u.shapes[l.shape.hash] = own
	} else {
		delete(u.shapes, l.shape.hash)
	}
}

// recount changes what a lent connection counts against. The caller holds Cluster.mu.
func (c *Conn) recount(share share, slow, reading bool) {
	if l := &c.loan; l.share != share || l.slow != slow || l.reading != reading {
		c.server.count(l, -1)
		l.share, l.slow, l.reading = share, slow, reading
		c.server.count(l, 1)
	}
}

// review applies the passing of time to the budgets. The caller holds c.mu.
func (c *Cluster) review(now time.Time) {
	c.queue.reviewed = now
	for _, s := range c.servers {
		s.resize(now)
		if s.lent == s.lentTo[noShare] {
			continue
		}
		for conn := range s.open {
			if conn.loan.share != noShare {
				c.age(conn, now.Sub(conn.loan.since))
			}
		}
	}
}

// age takes a slow loan out of its share, so that it keeps nobody waiting while
// the budget has room. One on which the server has not answered yet goes later:
//
//   - A query may be a heavy one, and more of its shape would only load the server.
//   - A transaction may be in a line for row locks, which more would only lengthen.
func (c *Cluster) age(conn *Conn, age time.Duration) {
	l, t := &conn.loan, &c.Timing
	switch {
	case age < t.Slow:
	case l.share == fanoutShare:
		conn.recount(l.share, true, l.shape.reads && age < t.Wait/4 && conn.awaitsAnswer())
	default:
		conn.recount(l.share, age >= 10*t.Slow || !conn.awaitsAnswer(), false)
	}
}

// awaitsAnswer reports whether a caller waits for a statement's result, or its first row.
func (c *Conn) awaitsAnswer() bool {
	w := &c.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ctx != nil && !c.answered.Load()
}
