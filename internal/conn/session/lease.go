package session

import (
	"context"
	"slices"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/fault"
)

// Request says which connections a statement needs.
type Request struct {
	// Sources has one entry for each connection wanted. Every source named gets
	// one, all at once; repeats ask for more, which are granted only if free.
	Sources []int
	// Write says that the statement may change data on each of the sources.
	Write bool
}

// Lease is the connections of one statement.
type Lease struct {
	session *Session // nil once released
	tx      *transaction
	conns   []*backend.Conn // ordered by source
	// borrowed are those of conns that go back to the pool.
	borrowed []*backend.Conn
	buffer   [1]*backend.Conn
}

// Lease returns connections in the session's state. In a transaction they are
// its own, one for each source, and it begins on a source at first touch. The
// caller must Release them.
func (s *Session) Lease(ctx context.Context, r Request) (*Lease, error) {
	s.factory.coordinator.Start()
	if err := s.checkStrayBegin(); err != nil {
		return nil, err
	}
	l := &Lease{session: s, tx: s.tx}
	var err error
	switch {
	case s.tx != nil:
		if l.conns, err = s.join(ctx, r, l.buffer[:0]); err == nil {
			s.tx.leases++
		}
	case s.next != nil:
		s.next = nil
		err = fault.Refuse("apply SET TRANSACTION to a statement outside a transaction",
			"begin a transaction after it, or use SET SESSION TRANSACTION")
	default:
		err = l.borrow(ctx, r.Sources)
	}
	if err != nil {
		return nil, err
	}
	if err := s.setClocks(ctx, l.conns); err != nil {
		l.Release()
		return nil, err
	}
	return l, nil
}

func (l *Lease) borrow(ctx context.Context, sources []int) (err error) {
	s := l.session
	usesPinned := s.pinned != nil && slices.Contains(sources, 0)
	if usesPinned {
		sources = slices.DeleteFunc(slices.Clone(sources), func(source int) bool { return source == 0 })
	}
	if len(sources) > 0 {
		demand := backend.Demand{Sources: sources, State: s.state, Holding: s.pinned}
		if l.borrowed, err = s.cluster.Borrow(ctx, demand, l.buffer[:0]); err != nil {
			return err
		}
	}
	l.conns = l.borrowed
	if usesPinned {
		l.conns = append([]*backend.Conn{s.pinned}, l.borrowed...)
	}
	return nil
}

// Conn returns the first connection to a source, or nil if none was asked for.
func (l *Lease) Conn(source int) *backend.Conn {
	if conns := l.Conns(source); len(conns) > 0 {
		return conns[0]
	}
	return nil
}

// Conns returns the connections to a source. The caller must not modify the slice.
func (l *Lease) Conns(source int) []*backend.Conn {
	start, _ := slices.BinarySearchFunc(l.conns, source, func(conn *backend.Conn, source int) int { return conn.Source() - source })
	end := start
	for end < len(l.conns) && l.conns[end].Source() == source {
		end++
	}
	return l.conns[start:end:end]
}

// Release ends the lease. Its rows must not be used after it. It may be called again.
func (l *Lease) Release() {
	s := l.session
	if s == nil {
		return
	}
	l.session = nil
	if len(l.borrowed) > 0 {
		s.cluster.Return(l.borrowed...)
	}
	if tx := l.tx; tx != nil && tx == s.tx {
		s.cluster.EndFanout(l.conns)
		// While another lease is open, rows on these connections may be its own.
		if tx.leases--; tx.leases == 0 {
			s.closeRows()
			// A dead transaction frees its locks now. Its error is for the next statement.
			_ = s.checkTransaction(context.Background())
		}
	}
	l.conns, l.borrowed = nil, nil
}
