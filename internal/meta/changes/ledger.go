// Package changes records what one connector has written, so that a position
// counted before a write is not trusted after it.
//
// A reader takes a table's version before it reads, and keeps it with what
// it learned. A writer raises the version before it commits and again
// afterwards. So whatever was read before a commit ended carries an old
// version, however slow the read was.
package changes

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardmysql/shardmysql/internal/meta/layout"
)

// Ledger is safe for concurrent use.
type Ledger struct {
	tables []*layout.Table
	// accounts has one under the empty id for all unsharded tables.
	accounts map[layout.TableID]*account
	// writes is raised with the version of any table.
	writes *atomic.Uint64
	// OnCounted, if set before first use, hears of each committed change in the
	// row counts of a table, with the time at which its commit began.
	OnCounted func(t *layout.Table, delta Delta, began time.Time)
}

// Delta is the change in the number of rows of each shard, by shard number.
type Delta map[int]int64

type account struct {
	version atomic.Uint64
	written atomic.Pointer[time.Time]

	mu         sync.Mutex
	committing int
	uncounted  uint64                   // commits whose effect on the row counts is unknown
	net        map[layout.ShardID]int64 // rows added less rows removed
}

// New returns an empty ledger for the tables of l.
func New(l *layout.Layout) *Ledger {
	ledger := &Ledger{tables: l.Tables(), accounts: map[layout.TableID]*account{unsharded.ID: {}}, writes: new(atomic.Uint64)}
	for _, t := range l.Tables() {
		ledger.accounts[t.ID] = &account{net: map[layout.ShardID]int64{}}
	}
	return ledger
}

// Inherit shares the accounts of another layout's ledger, before first use. A
// write under either layout then counts in both.
func (l *Ledger) Inherit(previous *Ledger) {
	maps.Copy(l.accounts, previous.accounts)
	l.writes = previous.writes
}

// Version returns a number that rises with each write to t.
func (l *Ledger) Version(t *layout.Table) uint64 { return l.accounts[t.ID].version.Load() }

// AnyVersion returns a number that rises with each write. It serves for a
// table whose rows change with others: a view, or the child of a cascade.
func (l *Ledger) AnyVersion() uint64 { return l.writes.Load() }

// Idle reports whether this connector has left t alone for the last period.
func (l *Ledger) Idle(t *layout.Table, period time.Duration) bool {
	written := l.accounts[t.ID].written.Load()
	return l.Balance(t).quiet && (written == nil || time.Since(*written) > period)
}

// Balance is the state of one table's account at one time.
type Balance struct {
	version, uncounted uint64
	quiet              bool
	net                []int64
}

// Balance returns the present state of t's account.
func (l *Ledger) Balance(t *layout.Table) Balance {
	a := l.accounts[t.ID]
	a.mu.Lock()
	defer a.mu.Unlock()
	b := Balance{version: a.version.Load(), uncounted: a.uncounted, quiet: a.committing == 0, net: make([]int64, len(t.ShardIDs))}
	for i, id := range t.ShardIDs {
		b.net[i] = a.net[id]
	}
	return b
}

// Undisturbed reports whether no commit was under way at any time from b to later.
func (b Balance) Undisturbed(later Balance) bool {
	return b.quiet && b.version == later.version
}

// Change returns the rows that each shard gained from b to later, if every
// write between them was counted.
func (b Balance) Change(later Balance) ([]int64, bool) {
	if !b.quiet || !later.quiet || b.uncounted != later.uncounted {
		return nil, false
	}
	change := slices.Clone(later.net)
	for shard := range change {
		change[shard] -= b.net[shard]
	}
	return change, true
}

func (l *Ledger) open(t *layout.Table) {
	a := l.accounts[t.ID]
	a.mu.Lock()
	defer a.mu.Unlock()
	a.committing++
	a.version.Add(1)
	l.writes.Add(1)
}

func (l *Ledger) close(t *layout.Table, delta Delta, counted bool) {
	a := l.accounts[t.ID]
	a.mu.Lock()
	defer a.mu.Unlock()
	a.committing--
	a.written.Store(new(time.Now()))
	a.version.Add(1)
	l.writes.Add(1)
	if !counted {
		a.uncounted++
		return
	}
	for shard, rows := range delta {
		a.net[t.ShardIDs[shard]] += rows
	}
}
