package changes

import (
	"time"

	"github.com/shardmysql/shardmysql/internal/meta/layout"
)

// Journal collects the writes of one virtual connection, and enters them in
// the ledger when they commit. It is used by one goroutine at a time.
type Journal struct {
	ledger  *Ledger
	entries map[*layout.Table]*entry
	// held says that writes wait for a transaction's commit. Otherwise each may
	// commit at any time after Touch.
	held  bool
	began time.Time
}

type entry struct {
	delta Delta
	// uncounted is the number of Touches that no Count has answered.
	uncounted int
	open      bool
}

// NewJournal returns an empty journal.
func (l *Ledger) NewJournal() *Journal {
	return &Journal{ledger: l, entries: map[*layout.Table]*entry{}}
}

// unsharded stands for all unsharded tables.
var unsharded = new(layout.Table)

// Touch must be called before a statement writes to t. A nil t stands for any unsharded table.
func (j *Journal) Touch(t *layout.Table) {
	if t == nil || t.ID == "" {
		t = unsharded
	}
	e := j.entries[t]
	if e == nil {
		e = &entry{}
		j.entries[t] = e
	}
	e.uncounted++
	if !j.held {
		j.Committing()
	}
}

// TouchAll is Touch for a statement that may write anywhere, such as one that
// fires a trigger.
func (j *Journal) TouchAll() {
	for _, t := range j.ledger.tables {
		j.Touch(t)
	}
	j.Touch(nil)
}

// Count answers one Touch of t with the exact change in its shards' row
// counts; nil means none. Without it the counts must be taken again.
func (j *Journal) Count(t *layout.Table, delta Delta) {
	e := j.entries[t]
	if e == nil {
		return
	}
	e.uncounted--
	for shard, rows := range delta {
		if e.delta == nil {
			e.delta = Delta{}
		}
		e.delta[shard] += rows
	}
}

// Doubt voids the counts so far, as a rollback to a savepoint does.
func (j *Journal) Doubt() {
	for _, e := range j.entries {
		e.uncounted++
	}
}

// Touched reports whether any table has been touched.
func (j *Journal) Touched() bool { return len(j.entries) > 0 }

// Wrote reports whether t has been touched.
func (j *Journal) Wrote(t *layout.Table) bool { return j.entries[t] != nil }

// Hold keeps writes from the ledger until Committing.
func (j *Journal) Hold() { j.held = true }

// Committing must be called before held writes are committed.
func (j *Journal) Committing() {
	if j.began.IsZero() && len(j.entries) > 0 {
		j.began = time.Now()
	}
	for t, e := range j.entries {
		if !e.open {
			e.open = true
			j.ledger.open(t)
		}
	}
}

// Settle ends a statement outside a transaction, or a transaction. Committed
// is false after a rollback, a failure or a commit in doubt, any of which may
// have changed rows: not every engine can roll back.
func (j *Journal) Settle(committed bool) {
	j.held = false
	if len(j.entries) == 0 {
		return
	}
	j.Committing()
	for t, e := range j.entries {
		counted := committed && e.uncounted == 0
		j.ledger.close(t, e.delta, counted)
		if counted && len(e.delta) > 0 && j.ledger.OnCounted != nil {
			j.ledger.OnCounted(t, e.delta, j.began)
		}
	}
	clear(j.entries)
	j.began = time.Time{}
}
