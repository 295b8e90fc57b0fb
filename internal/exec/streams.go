package exec

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"sync"

	"github.com/shardmysql/shardmysql/internal/conn/session"
)

// Streams is the open rows of a fan-out, one for each target.
type Streams struct {
	Rows  []Rows
	lease *session.Lease
	stop  context.CancelFunc
}

// Stream sends the targets, of which there is at least one, and returns their
// rows unread. A connection carries one result at a time: where targets share
// one, they are read in chunks, or else all but the last are spooled first.
func (c *Call) Stream(ctx context.Context, fan Fan) (*Streams, error) {
	fan.Locking = fan.Locking || c.Feed != nil
	share := room{rows: c.Options.MergeRows / len(fan.Targets), bytes: min(c.Options.MemoryLimit, maxSpooledInMemory) / int64(len(fan.Targets))}
	// The caller's next statement may need the pinned connection outside the view.
	spoolsAll := fan.Locking || c.View != nil && c.Session.Pinned() && !c.Session.InTransaction()
	if !spoolsAll {
		if s, err := c.streamUnited(ctx, fan, share); !errors.Is(err, errUnfit) {
			return s, err
		}
	}
	lease, err := c.leaseFor(ctx, fan)
	if err != nil {
		return nil, err
	}
	s := &Streams{Rows: make([]Rows, len(fan.Targets)), lease: lease}
	ctx, s.stop = context.WithCancel(ctx)
	err = c.eachLane(fan, c.lanes(fan, lease), s.stop, func(l lane) error {
		// Only a view gives the chunks one snapshot.
		if fan.Chunks != nil && len(l.targets) > 1 && c.View != nil && !fan.Hint && !spoolsAll {
			return c.openChunks(ctx, fan.Chunks, l, share.bytes, s.Rows)
		}
		return c.openEach(ctx, fan, l, share, spoolsAll, s.Rows)
	})
	if err != nil {
		_ = s.Close() // the first error is the cause
		return nil, err
	}
	if spoolsAll && c.View != nil {
		lease.Release()
	}
	return s, nil
}

// OneStatement reports whether the call may be left with a locking read unless it
// is one statement a source: its transaction has written, and keeps no snapshot.
func (c *Call) OneStatement() bool {
	return c.View != nil && c.Session.InTransaction() && !c.View.Holds() && c.Writes.Touched()
}

// openEach sends a lane's targets in turn, and puts their rows in all.
func (c *Call) openEach(ctx context.Context, fan Fan, l lane, share room, spoolsLast bool, all []Rows) error {
	file := &spoolFile{}
	for n, i := range l.targets {
		rows, err := c.query(ctx, l.conn, &fan.Targets[i])
		if err != nil {
			return err
		}
		if n == len(l.targets)-1 && !spoolsLast {
			all[i], err = prime(rows)
			return err
		}
		if all[i], err = spool(rows, share, file); err != nil {
			return err
		}
	}
	return nil
}

// Close stops all streams at once and frees their connections. It returns the
// first error.
func (s *Streams) Close() error {
	if s.lease == nil {
		return nil
	}
	errs := make([]error, len(s.Rows))
	var group sync.WaitGroup
	for i, rows := range s.Rows {
		if rows != nil {
			group.Go(func() { errs[i] = rows.Close() })
		}
	}
	group.Wait()
	s.lease.Release()
	s.lease = nil
	s.stop()
	return cmp.Or(errs...)
}

// onlyStream is the rows of a fan-out with one target.
type onlyStream struct {
	Rows
	all *Streams
}

func (s onlyStream) Close() error { return s.all.Close() }

// primed is rows whose first has been read. A server may send the columns at
// once and fail later, which a merge would not see while it waits for another.
type primed struct {
	Rows
	first []driver.Value // nil once it is taken, or if there is none
}

// prime returns rows that must be closed, even with an error.
func prime(rows Rows) (Rows, error) {
	first := make([]driver.Value, len(rows.Names()))
	if err := rows.Next(first); IsEOF(err) {
		return rows, nil
	} else if err != nil {
		return rows, err
	}
	return &primed{rows, first}, nil
}

func (p *primed) Next(dest []driver.Value) error {
	if p.first == nil {
		return p.Rows.Next(dest)
	}
	copy(dest, p.first)
	p.first = nil
	return nil
}
