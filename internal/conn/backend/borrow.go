package backend

import (
	"context"
	"slices"
	"time"

	"github.com/petermattis/goid"
	"golang.org/x/sync/errgroup"
)

// Demand is a request for connections.
type Demand struct {
	// Sources has one entry for each connection wanted. Repeats of a source
	// are granted only if the budget has room to spare.
	Sources []int
	// State is the session state that the connections must have.
	State *State
	// Pin says that the connections will outlive the statement.
	Pin bool
	// Holding is any connection that the caller has pinned already, or nil.
	Holding *Conn
}

// loan is what a lent connection counts against.
type loan struct {
	goroutine      int64
	holder         int64 // as in request
	fanout, pinned bool
	laneTurn       uint64 // zero outside the lane
}

// Borrow returns the connections of a demand, ordered by source, in the storage
// of buffer if they fit. It takes all of them or none, and waits at most
// waitTimeout for the budget. The caller must Return them, and
// SetClock before it relies on the time.
func (c *Cluster) Borrow(ctx context.Context, d Demand, buffer []*Conn) ([]*Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var (
		wantedBuffer [16]*source
		needsBuffer  [8]need
	)
	wanted, extras := c.split(d.Sources, wantedBuffer[:0])
	if err := c.discoverAll(ctx, wanted); err != nil {
		return nil, err
	}
	if err := c.checkOverlap(ctx, wanted); err != nil {
		return nil, err
	}
	needs := countByServer(wanted, needsBuffer[:0])
	r := request{goroutine: goid.Get(), fanout: len(d.Sources) > 1, pin: d.Pin, state: d.State}

	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return nil, ErrClosed
	}
	r.holder, r.nested = r.goroutine, c.queue.held[r.goroutine] > 0
	if d.Holding != nil {
		r.holder, r.nested = d.Holding.loan.holder, true
	}
	var conns []*Conn
	if ok, lane := c.admits(&r, needs); ok && len(c.queue.waiters) == 0 {
		conns = c.grant(&r, wanted, extras, lane, buffer[:0])
		c.mu.Unlock()
	} else {
		var err error
		conns, err = c.wait(ctx, &waiter{request: r, needs: slices.Clone(needs), wanted: slices.Clone(wanted), extras: extras})
		if err != nil {
			return nil, err
		}
	}

	if err := c.readyAll(ctx, conns, d.State); err != nil {
		c.Return(conns...)
		return nil, err
	}
	return conns, nil
}

// split separates each source's first entry from its repeats.
func (c *Cluster) split(sources []int, buffer []*source) (wanted, extras []*source) {
	if !slices.IsSorted(sources) {
		sources = slices.Clone(sources)
		slices.Sort(sources)
	}
	wanted = buffer
	for i, index := range sources {
		if i > 0 && index == sources[i-1] {
			extras = append(extras, c.sources[index])
		} else {
			wanted = append(wanted, c.sources[index])
		}
	}
	return wanted, extras
}

func countByServer(wanted []*source, needs []need) []need {
	for _, src := range wanted {
		s := src.server.Load()
		if i := slices.IndexFunc(needs, func(n need) bool { return n.server == s }); i >= 0 {
			needs[i].count++
		} else {
			needs = append(needs, need{server: s, source: src, count: 1})
		}
	}
	return needs
}

// grant lends the connections of an admitted request. The caller holds c.mu.
func (c *Cluster) grant(r *request, wanted, extras []*source, lane bool, conns []*Conn) []*Conn {
	conns = slices.Grow(conns, len(wanted))
	for _, src := range wanted {
		conns = append(conns, c.lend(r, src))
	}
	if lane {
		c.lane.enter(r.holder, conns)
	} else if len(extras) > 0 {
		conns = c.grantExtras(r, extras, conns)
	}
	c.queue.held[r.goroutine] += len(conns)
	return conns
}

// grantExtras deals spare connections round the sources, so that those on one
// server get equal parts.
func (c *Cluster) grantExtras(r *request, extras []*source, conns []*Conn) []*Conn {
	for len(extras) > 0 {
		var later []*source
		for i, src := range extras {
			switch {
			case !src.server.Load().hasSpare():
			case i > 0 && src == extras[i-1]:
				later = append(later, src)
			default:
				conns = append(conns, c.lend(r, src))
			}
		}
		extras = later
	}
	slices.SortStableFunc(conns, func(a, b *Conn) int { return a.source.index - b.source.index })
	return conns
}

func (c *Cluster) lend(r *request, src *source) *Conn {
	conn := c.take(src, r.state)
	conn.loan = loan{goroutine: r.goroutine, holder: r.holder, fanout: r.fanout, pinned: r.pin}
	s := conn.server
	s.lent++
	if r.fanout {
		s.fanouts++
	}
	if r.pin {
		s.pinned++
	}
	return conn
}

// readyAll makes lent connections usable. Those that need the network for it
// are readied together.
func (c *Cluster) readyAll(ctx context.Context, conns []*Conn, state *State) error {
	var slow []*Conn
	for _, conn := range conns {
		if !conn.check(state) {
			slow = append(slow, conn)
		}
	}
	if len(slow) > 0 {
		group, ctx := errgroup.WithContext(ctx)
		for _, conn := range slow {
			group.Go(func() error { return conn.ready(ctx, state) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	for i := 1; i < len(conns); i++ {
		first, other := conns[0], conns[i]
		if err := disagreement(first.source, first.settings, other.source, other.settings); err != nil {
			return err
		}
	}
	return nil
}

// EndFanout frees the fan-out budget that pinned connections count against,
// once the statement that borrowed them is over.
func (c *Cluster) EndFanout(conns []*Conn) {
	if !slices.ContainsFunc(conns, func(conn *Conn) bool { return conn.loan.fanout }) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range conns {
		if conn.loan.fanout {
			conn.loan.fanout = false
			conn.server.fanouts--
		}
	}
	c.dispatch()
}

// Return takes back borrowed connections, closing any rows left open on them.
// They must not be in a transaction, unless discarded.
func (c *Cluster) Return(conns ...*Conn) {
	for _, conn := range conns {
		conn.settle()
	}
	now := time.Now()
	var retired []*Conn
	c.mu.Lock()
	for _, conn := range conns {
		c.repay(conn)
		if !c.put(conn, now) {
			retired = append(retired, conn)
		}
	}
	c.dispatch()
	c.mu.Unlock()
	hangUp(retired)
}

func (c *Cluster) repay(conn *Conn) {
	s, q, loan := conn.server, &c.queue, conn.loan
	s.lent--
	if loan.fanout {
		s.fanouts--
	}
	if loan.pinned {
		s.pinned--
	}
	if loan.laneTurn != 0 && loan.laneTurn == c.lane.turn {
		c.lane.conns--
	}
	if held := q.held[loan.goroutine]; held > 1 {
		q.held[loan.goroutine] = held - 1
	} else {
		delete(q.held, loan.goroutine)
	}
}
