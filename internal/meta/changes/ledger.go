// Package changes records what one connector has written, so that a position
// counted before a write is not trusted after it.
//
// A reader takes a table's generation before it reads, and keeps it with what
// it learned. A writer raises the generation before it commits and again
// afterwards. So whatever was read before a commit ended carries an old
// generation, however slow the read was.
package changes

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardmysql/shardmysql/internal/meta/layout"
)

// Ledger is safe for concurrent use.
type Ledger struct {
	listed map[*layout.Table]*account
	// unlisted stands for all tables of the first source that are not listed.
	unlisted account
	// writes is raised with the generation of any table.
	writes atomic.Uint64
	// OnCounted, if set before first use, hears of each committed change in the
	// row counts of a table, with the time at which its commit began.
	OnCounted func(t *layout.Table, delta Delta, began time.Time)
}

// Delta is the change in the number of rows of each shard, by shard number.
type Delta map[int]int64

type account struct {
	generation atomic.Uint64
	written    atomic.Pointer[time.Time]

	mu         sync.Mutex
	committing int
	uncounted  uint64  // commits whose effect on the row counts is unknown
	net        []int64 // rows added less rows removed, by shard
}

// New returns an empty ledger for the tables of l.
func New(l *layout.Layout) *Ledger {
	ledger := &Ledger{listed: map[*layout.Table]*account{}}
	for _, t := range l.Tables() {
		ledger.listed[t] = &account{net: make([]int64, len(t.Shards))}
	}
	return ledger
}

func (l *Ledger) account(t *layout.Table) *account {
	if a, ok := l.listed[t]; ok {
		return a
	}
	return &l.unlisted
}

// Generation returns a number that rises with each write to t.
func (l *Ledger) Generation(t *layout.Table) uint64 { return l.account(t).generation.Load() }

// AnyGeneration returns a number that rises with each write. It serves for a
// table whose rows change with others: a view, or the child of a cascade.
func (l *Ledger) AnyGeneration() uint64 { return l.writes.Load() }

// Idle reports whether this connector has left t alone for the last period.
func (l *Ledger) Idle(t *layout.Table, period time.Duration) bool {
	written := l.account(t).written.Load()
	return l.Balance(t).quiet && (written == nil || time.Since(*written) > period)
}

// Balance is the state of one table's account at one time.
type Balance struct {
	generation, uncounted uint64
	quiet                 bool
	net                   []int64
}

// Balance returns the present state of t's account.
func (l *Ledger) Balance(t *layout.Table) Balance {
	a := l.account(t)
	a.mu.Lock()
	defer a.mu.Unlock()
	return Balance{generation: a.generation.Load(), uncounted: a.uncounted, quiet: a.committing == 0, net: slices.Clone(a.net)}
}

// Undisturbed reports whether no commit was under way at any time from b to later.
func (b Balance) Undisturbed(later Balance) bool {
	return b.quiet && b.generation == later.generation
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

func (l *Ledger) open(a *account) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.committing++
	a.generation.Add(1)
	l.writes.Add(1)
}

func (l *Ledger) close(a *account, delta Delta, counted bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.committing--
	a.written.Store(new(time.Now()))
	a.generation.Add(1)
	l.writes.Add(1)
	if !counted {
		a.uncounted++
		return
	}
	for shard, rows := range delta {
		a.net[shard] += rows
	}
}
