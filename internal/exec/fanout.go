package exec

import (
	"cmp"
	"context"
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
}

// lane is the targets, by index, that share one connection.
type lane struct {
	conn    *backend.Conn
	targets []int
}

// lanes leases up to one connection a target, and at least one a source.
func (c *Call) lanes(ctx context.Context, fan Fan) (*session.Lease, []lane, error) {
	sources := make([]int, len(fan.Targets))
	for i := range fan.Targets {
		sources[i] = fan.Targets[i].Source
	}
	lease, err := c.Session.Lease(ctx, session.Request{Sources: sources})
	if err != nil {
		return nil, nil, err
	}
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
	return lease, lanes, nil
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
// Calls for different targets run concurrently. The connections are free when
// it returns.
func (c *Call) Gather(ctx context.Context, fan Fan, read func(target int, rows Rows) error) error {
	if len(fan.Targets) == 0 {
		return nil
	}
	lease, lanes, err := c.lanes(ctx, fan)
	if err != nil {
		return err
	}
	defer lease.Release()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return c.eachLane(fan, lanes, stop, func(l lane) error {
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
	})
}
