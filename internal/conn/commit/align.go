package commit

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// ErrTorn says that snapshots which cannot be taken again hold part of a commit.
var ErrTorn = errors.New("shardmysql: the sources' snapshots hold part of a commit")

const (
	// ungatedAttempts is how often a reader tries before it holds up commits.
	ungatedAttempts = 2
	// stuckAfter is how long a tear may last before its commit is taken to have stalled.
	stuckAfter = 250 * time.Millisecond
	// The pause between attempts grows from the first to the last.
	firstPause = 250 * time.Microsecond
	lastPause  = 50 * time.Millisecond
)

// Align makes sure that the snapshots of REPEATABLE READ branches have each commit
// whole, and starts those that have not begun. Spare are those of them that hold
// nothing yet, which it begins again until they agree. With any other it has one try.
func (t *Transaction) Align(ctx context.Context, branches, spare []*Branch) error {
	c := t.coordinator
	if len(branches) < 2 {
		return nil
	}
	g := gate{coordinator: c}
	defer g.open(ctx)
	if len(spare) == len(branches) {
		return t.alignSpare(ctx, branches, &g)
	}
	if !slices.ContainsFunc(branches, func(b *Branch) bool { return b.Read }) {
		if err := c.awaitLull(ctx, branches, &g); err != nil {
			return err
		}
	}
	tears, err := t.compare(ctx, branches)
	if len(tears) > 0 {
		return ErrTorn
	}
	return err
}

func (t *Transaction) alignSpare(ctx context.Context, branches []*Branch, g *gate) error {
	c, started := t.coordinator, time.Now()
	var last []tear
	var since time.Time // of last
	for failures, pause := 1, firstPause; ; failures++ {
		tears, err := t.compare(ctx, branches)
		if len(tears) == 0 {
			return err
		}
		if !slices.Equal(tears, last) {
			last, since = tears, time.Now()
		}
		stuck := time.Since(since) > stuckAfter
		switch {
		case time.Since(started) > c.options.WaitTimeout:
			return c.snapshotError(tears[0], false)
		case stuck:
			c.wakeRecovery()
			err = c.findLost(ctx, tears)
			fallthrough
		case g.expired():
			g.open(ctx)
			failures = 0
		case failures >= ungatedAttempts:
			err = g.close(ctx, branches)
		}
		if err == nil && (stuck || g.tried != nil) {
			sleep(ctx, pause)
			pause = min(pause+pause/2, lastPause)
		}
		if err == nil {
			err = backend.Each(branches, func(b *Branch) error { return t.beginAgain(ctx, b) })
		}
		if err != nil {
			return err
		}
	}
}

// beginAgain gives up a branch's snapshot. After an error the connection is
// discarded, since it may be outside the transaction.
func (t *Transaction) beginAgain(ctx context.Context, b *Branch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := t.coordinator.StepContext(ctx) // The transaction outlives a cancelled read.
	defer cancel()
	b.checksums = nil
	if b.state != plain || t.isolation != "" { // else START TRANSACTION ends the last
		b.rollback(ctx)
	}
	err := t.begin(ctx, b, b.state != plain)
	if err != nil {
		b.Conn.Discard()
	}
	return err
}

// Doubt is for a branch that may have lost its snapshot. The next Align reads its checksums again.
func (b *Branch) Doubt() { b.checksums = nil }

// compare reads the checksums that the branches lack.
func (t *Transaction) compare(ctx context.Context, branches []*Branch) ([]tear, error) {
	c := t.coordinator
	unread := slices.DeleteFunc(slices.Clone(branches), func(b *Branch) bool { return b.checksums != nil })
	err := backend.Each(unread, func(b *Branch) error {
		sums, err := c.ReadChecksums(ctx, b.Conn)
		if err == nil && sums.Missing {
			c.offerTable(ctx, b.Conn.Source())
		}
		if err == nil && sums.Missing && !t.eager {
			// The table may come at any time, so it must be missing after the snapshot has begun.
			if err = c.startSnapshot(ctx, b.Conn); err == nil {
				sums, err = c.ReadChecksums(ctx, b.Conn)
			}
		}
		if err == nil {
			b.checksums = sums
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	all := make([]*Checksums, len(branches))
	for i, b := range branches {
		all[i] = b.checksums
	}
	return c.tears(ctx, all)
}

// startSnapshot reads a row of any shard that the account can. XA START has no
// WITH CONSISTENT SNAPSHOT, and nor has a transaction that is under way.
func (c *Coordinator) startSnapshot(ctx context.Context, conn *backend.Conn) error {
	for table := range c.cluster.Shards(conn.Source()) {
		err := conn.Do(ctx, "SELECT 1 FROM "+sqltext.Quote(table)+" LIMIT 1")
		if !errno.TableDenied(err) && !errno.Is(err, errno.NoSuchTable, errno.TableDefChanged, errno.TooBigSelect) {
			return err
		}
	}
	return nil
}

// awaitLull closes the gate, and waits a while for the commits that are past it.
// Those show as checksums that are written and not yet committed.
func (c *Coordinator) awaitLull(ctx context.Context, branches []*Branch, g *gate) error {
	for started, pause := time.Now(), firstPause; time.Since(started) < stuckAfter; pause += pause / 2 {
		if err := g.close(ctx, branches); err != nil {
			return err
		}
		err := backend.Each(branches, func(b *Branch) error {
			committed, err := c.latestChecksums(ctx, b.Conn.Source(), ReadCommitted)
			if err != nil {
				return err
			}
			written, err := c.latestChecksums(ctx, b.Conn.Source(), ReadUncommitted)
			if err == nil && !reflect.DeepEqual(committed, written) {
				return ErrTorn
			}
			return err
		})
		if !errors.Is(err, ErrTorn) {
			return err
		}
		sleep(ctx, pause)
	}
	return nil
}

func (c *Coordinator) snapshotError(t tear, lost bool) error {
	a, b := min(t.sources[0], t.sources[1]), max(t.sources[0], t.sources[1])
	return &fault.SnapshotError{Source: c.cluster.Name(a), Peer: c.cluster.Name(b), Lost: lost}
}
