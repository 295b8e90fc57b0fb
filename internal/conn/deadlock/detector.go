// Package deadlock ends the deadlocks that no server can see, because they pass
// from one of a transaction's connections to another.
//
// A transaction on several sources is stalled once a statement has run for some
// time. While a process has any, it keeps a post on their servers: a connection
// of its own, which says by named locks, the flags, what they hold and where they
// wait. The transactions' own connections are never used for that. Round by
// round, the process sets its flags, reads the servers' waits and the flags of
// all processes, and looks for a cycle through one of its own transactions:
//
//   - exactly (exact.go), where the account may read who waits for whom;
//   - by a guess (guess.go), from which sources wait for which, where it may not.
//
// Every process sets the flags of both methods, and aborts only its own
// transactions. Before it does, it takes the turn on the cycle's servers and
// reads the flags again; and it takes down the victim's before it gives the turn
// up. So a cycle has one victim, however the processes are timed. The waits in
// this package only decide who that is.
package deadlock

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

const (
	// tick is the pause between two looks at the transactions, and the least length of a round.
	tick = 100 * time.Millisecond
	// stallAfter is how long a statement that may lock rows runs before it counts as stalled.
	stallAfter = 250 * time.Millisecond
	// readStallAfter is that for a plain read, which can wait only for a table's definition.
	readStallAfter = time.Second
	// linger is how long a post is kept after its last use.
	linger = 2 * time.Second
)

// Detector watches the transactions of one cluster. It works in the background,
// and only while one of them is on several sources. It is safe for concurrent use.
type Detector struct {
	cluster *backend.Cluster

	mu      sync.Mutex
	watched map[*Transaction]struct{}
	running bool
}

// NewDetector returns a Detector, which stops when the cluster is closed.
func NewDetector(c *backend.Cluster) *Detector {
	return &Detector{cluster: c, watched: map[*Transaction]struct{}{}}
}

func (d *Detector) add(t *Transaction) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.watched[t] = struct{}{}
	if !d.running {
		d.running = true
		d.cluster.Go(d.run)
	}
}

func (d *Detector) remove(t *Transaction) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.watched, t)
}

func (d *Detector) run(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	s := &search{cluster: d.cluster, posts: map[backend.Server]*post{}, pauses: map[int]time.Time{}}
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		d.mu.Lock()
		watched := slices.Collect(maps.Keys(d.watched))
		done := len(watched) == 0 && len(s.posts) == 0
		d.running = !done
		d.mu.Unlock()
		if done {
			return
		}
		var stalled []*stall
		for _, t := range watched {
			if found := t.stall(); found != nil {
				stalled = append(stalled, found)
			}
		}
		if len(stalled) > 0 || len(s.posts) > 0 {
			s.round(ctx, stalled)
		}
	}
}
