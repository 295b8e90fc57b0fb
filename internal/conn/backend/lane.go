package backend

import "time"

// lane is the part of each budget that lets callers who hold connections finish.
//
// It has room for a connection to each source, and is open to one caller at a
// time, which can therefore get all that it needs and free what it holds. That
// caller may be slow, or wait for another, so its turn expires. What it has
// taken stays in the lane, and two transactions that shared the rest could each
// lack what the other holds. So a transaction follows another only if there is
// room for it to finish, as in the banker's algorithm, or if the other may be
// waiting for it.
type lane struct {
	owner int64
	conns int // lent in the current turn
	turn  uint64
	used  time.Time
}

func (l *lane) enter(holder int64, conns []*Conn) {
	if l.conns == 0 || l.owner != holder {
		l.owner, l.conns = holder, 0
		l.turn++
	}
	l.used = time.Now()
	l.conns += len(conns)
	for _, conn := range conns {
		conn.loan.laneTurn = l.turn
	}
}

// laneOpenTo reports whether it is a nested request's turn. The caller holds c.mu.
func (c *Cluster) laneOpenTo(r *request) bool {
	if l := &c.lane; l.conns > 0 {
		if l.owner == r.holder {
			return true
		}
		if time.Since(l.used) < c.Timing.LaneTurn {
			return false
		}
	}
	// After half of waitTimeout, whoever is in the lane may be waiting for the request in a way that the driver cannot see.
	if !r.pin || time.Since(r.since) >= c.Timing.Wait/2 {
		return true
	}
	ahead := c.transactionsAhead(r.holder)
	if len(ahead) == 0 {
		return true
	}
	for _, s := range c.servers {
		for conn := range s.open {
			if ahead[conn.loan.holder] && conn.mayAwaitLock(c.Timing.LaneTurn) {
				return true
			}
		}
	}
	return false
}

// transactionsAhead returns the holders whose transactions are in the lane,
// on servers where a holder's own might then find no room to finish.
func (c *Cluster) transactionsAhead(holder int64) map[int64]bool {
	ahead := map[int64]bool{}
	for _, s := range c.servers {
		others := s.lent
		for conn := range s.open {
			if conn.loan.pinned && conn.loan.holder == holder {
				others--
			}
		}
		for conn := range s.open {
			if l := conn.loan; others > s.shared && l.pinned && l.laneTurn != 0 && l.holder != holder {
				ahead[l.holder] = true
			}
		}
	}
	return ahead
}

// mayAwaitLock reports whether a statement that takes row locks has run for some time.
func (c *Conn) mayAwaitLock(long time.Duration) bool {
	w := &c.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ctx != nil && time.Since(w.start) >= long && !onlyReads(w.sql)
}
