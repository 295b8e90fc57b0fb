package run

import (
	"context"
	"sync"

	"github.com/shardmysql/shardmysql/internal/session"
)

// Streams is the open rows of a fan-out, one for each target.
type Streams struct {
	Rows  []Rows
	lease *session.Lease
	stop  context.CancelFunc
}

// Stream sends the targets, of which there is at least one, and returns their
// rows unread. A connection carries one result at a time: where targets share
// one, all but the last are spooled first.
func (c *Call) Stream(ctx context.Context, fan Fan) (*Streams, error) {
	lease, lanes, err := c.lanes(ctx, fan)
	if err != nil {
		return nil, err
	}
	s := &Streams{Rows: make([]Rows, len(fan.Targets)), lease: lease}
	ctx, s.stop = context.WithCancel(ctx)
	inMemory := c.Options.MergeRows / len(fan.Targets)
	err = c.eachLane(fan, lanes, s.stop, func(l lane) error {
		file := &spoolFile{}
		for n, i := range l.targets {
			rows, err := c.query(ctx, l.conn, &fan.Targets[i])
			if err != nil {
				return err
			}
			if n == len(l.targets)-1 && !fan.Locking {
				s.Rows[i] = rows
				return nil
			}
			if s.Rows[i], err = spool(rows, inMemory, file); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		_ = s.Close() // the first error is the cause
		return nil, err
	}
	return s, nil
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
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
