package exec

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/conn/session"
)

// Fan is a set of reads that are sent at the same time, in one round.
type Fan struct {
	Targets []Target
	// Locking says that the reads lock rows. They then run one after another, in
	// the order of the sources, since no server can see a deadlock across them.
	Locking bool
	// Hint says that the rows only guide a search, so any snapshot will do.
	Hint bool
	// Alone says that the answer rests on no other fan of its node.
	Alone bool
	// Unite, if not nil, returns how the targets of a source make one statement, or nil.
	Unite func(context.Context) (*Union, error)
	// Chunks, if not nil, lets Stream read targets that share a connection without spooling them.
	Chunks *Chunks
}

func (f *Fan) sources() []int {
	sources := make([]int, len(f.Targets))
	for i := range f.Targets {
		sources[i] = f.Targets[i].Source
	}
	return sources
}

// lane is the targets, by index, that share one connection.
type lane struct {
	conn    *backend.Conn
	targets []int
}

// leaseFor leases up to one connection a target, and at least one a source.
func (c *Call) leaseFor(ctx context.Context, fan Fan) (*session.Lease, error) {
	if fan.Hint || len(fan.Targets) == 1 && c.viewless(fan) {
		return c.leaseAny(ctx, session.Request{Sources: fan.sources()})
	}
	return c.lease(ctx, fan.sources())
}

// lanes deals the targets to a lease's connections, and counts their round.
func (c *Call) lanes(fan Fan, lease *session.Lease) []lane {
	sources := fan.sources()
	c.Cost.Rounds.Add(1)
	bySource := make([][]int, slices.Max(sources)+1)
	for i, source := range sources {
		bySource[source] = append(bySource[source], i)
	}
	lanes := make([]lane, 0, len(sources))
	for source, targets := range bySource {
		if len(targets) == 0 {
			continue
		}
		conns := lease.Conns(source)
		for i, conn := range conns {
			if share := targets[i*len(targets)/len(conns) : (i+1)*len(targets)/len(conns)]; len(share) > 0 {
				lanes = append(lanes, lane{conn, share})
			}
		}
	}
	return lanes
}

// eachLane runs work for all lanes, and returns the first error. That error
// calls stop, except in a transaction, whose connections must survive it.
func (c *Call) eachLane(fan Fan, lanes []lane, stop func(), work func(lane) error) error {
	if fan.Locking || c.Feed != nil || len(lanes) == 1 {
		for _, l := range lanes {
			if err := work(l); err != nil {
				return err
			}
		}
		return nil
	}
	var group sync.WaitGroup
	var once sync.Once
	var first error
	inTransaction := c.Session.InTransaction()
	do := func(l lane) {
		if err := work(l); err != nil {
			once.Do(func() { first = err })
			if !inTransaction {
				stop()
			}
		}
	}
	for _, l := range lanes[1:] {
		group.Go(func() { do(l) })
	}
	do(lanes[0])
	group.Wait()
	return first
}

// Gather sends the targets and calls read with the rows of each, by its index.
// Calls for different targets run concurrently. A second call for a target replaces the first.
func (c *Call) Gather(ctx context.Context, fan Fan, read func(target int, rows Rows) error) error {
	if len(fan.Targets) == 0 {
		return nil
	}
	if err := c.gatherUnited(ctx, fan, read); !errors.Is(err, errUnfit) {
		return err
	}
	lease, err := c.leaseFor(ctx, fan)
	if err != nil {
		return err
	}
	defer lease.Release()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return c.eachLane(fan, c.lanes(fan, lease), stop, func(l lane) error { return c.readEach(ctx, fan, l, read) })
}

func (c *Call) readEach(ctx context.Context, fan Fan, l lane, read func(int, Rows) error) error {
	for _, i := range l.targets {
		rows, err := c.query(ctx, l.conn, &fan.Targets[i])
		if err == nil {
			err = cmp.Or(read(i, rows), rows.Close())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
