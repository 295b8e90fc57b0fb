package deadlock

import (
	"slices"
	"sync"
	"time"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// Transaction is the connections of one transaction. The zero value has none.
type Transaction struct {
	mu       sync.Mutex
	detector *Detector
	began    time.Time
	branches []branch
	aborted  bool
	// waits are those of the last look, which carry what was learnt of them.
	waits []*wait
}

// node is a connection, as a server knows it.
type node struct {
	server backend.Server
	id     uint64
}

type branch struct {
	node
	conn   *backend.Conn
	source int
	holds  bool // as in backend.Activity
}

// Join adds a connection on which the transaction has just begun.
func (t *Transaction) Join(d *Detector, conn *backend.Conn) {
	conn.Track(true)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.branches = append(t.branches, branch{node: node{conn.Server(), conn.ID()}, conn: conn, source: conn.Source()})
	switch len(t.branches) {
	case 1:
		t.began = time.Now()
	case 2:
		t.detector = d
		d.add(t)
	}
}

// End lets go of the connections. It must be called before they are used for anything else.
func (t *Transaction) End() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, b := range t.branches {
		b.conn.Track(false)
	}
	if t.detector != nil {
		t.detector.remove(t)
	}
	t.detector, t.branches, t.waits, t.aborted = nil, nil, nil, false
}

// stall is a stalled transaction, as one round sees it.
type stall struct {
	transaction *Transaction
	began       time.Time
	branches    []branch
	waits       []*wait // several, if statements were sent in parallel
}

// wait is a stalled statement. Only the Detector's goroutine uses it.
type wait struct {
	branch
	statement uint64
	since     time.Time
	locking   bool
	cause     cause
	// lead says that it waits, directly or not, for a stalled transaction.
	lead bool

	// cycle is the exact one that it was last found on, first at cycleSince.
	cycle      []node
	cycleSince time.Time
	// suspected is since when a guess has put it on a cycle, or zero.
	suspected time.Time
}

// stall returns nil unless the transaction is stalled.
func (t *Transaction) stall() *stall {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.aborted || !slices.ContainsFunc(t.branches, func(b branch) bool { return b.conn.RunningFor() >= stallAfter }) {
		return nil
	}
	s := &stall{transaction: t, began: t.began}
	for _, b := range t.branches {
		a := b.conn.Activity()
		b.holds = a.Holds
		s.branches = append(s.branches, b)
		if took := time.Since(a.Since); a.Statement == 0 || took < stallAfter || !a.Locking && (a.Answered || took < readStallAfter) {
			continue
		}
		w := &wait{branch: b, statement: a.Statement, since: a.Since, locking: a.Locking}
		if i := slices.IndexFunc(t.waits, func(old *wait) bool { return old.conn == w.conn && old.statement == w.statement }); i >= 0 {
			w = t.waits[i]
		}
		s.waits = append(s.waits, w)
	}
	if t.waits = s.waits; len(s.waits) == 0 {
		return nil
	}
	return s
}

// abort makes the transaction a victim, unless the wait is over. Its session
// finds that out as it does a server's deadlock, and rolls back everywhere.
func (t *Transaction) abort(w *wait) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Programs match the server's own words.
	cause := errno.New(errno.LockDeadlock, "Deadlock found when trying to get lock; try restarting transaction")
	if !slices.Contains(t.waits, w) || !w.conn.Abort(w.statement, cause) {
		return false
	}
	for _, b := range t.branches {
		if b.conn != w.conn {
			b.conn.Abort(0, cause)
		}
	}
	t.aborted = true
	return true
}
