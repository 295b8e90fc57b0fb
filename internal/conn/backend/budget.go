package backend

import (
	"cmp"
	"sync/atomic"

	"github.com/shardmysql/shardmysql/internal/config/options"
)

// server is the budget that the sources on one server share.
type server struct {
	sources []*source
	budget

	open    map[*Conn]struct{} // idle, lent or being opened
	lent    int                // to statements and transactions; the reserve is not counted
	fanouts int                // of lent, to fan-outs
	pinned  int                // of lent, to transactions and pinned sessions

	// What the waiters ahead claim, during one pass over the queue.
	claimed       int
	fanoutsQueued bool
	pinsQueued    bool

	sequences slots
	chores    [choreKinds]slots

	prepared      atomic.Int64 // statements cached on all connections
	preparedLimit int64
}

// budget divides the connections to a server:
//
//	|------------ shared ------------|-- lane --|-- reserve --|
//	|---------------- lendable -----------------|
//	|------------------------ total --------------------------|
//
// Any request may use the shared part, of which fan-outs and new transactions
// each get a share only. The lane is for callers that hold connections already.
type budget struct {
	total, lendable, shared int
	fanoutShare, pinShare   int
	fanoutConns             int // the most that fanoutShare may be
}

func newServer(facts *facts, o options.Options) *server {
	s := &server{open: map[*Conn]struct{}{}, preparedLimit: int64(facts.maxPrepared / 4)}
	s.total = cmp.Or(o.MaxConns, max(facts.maxConnections/2, 1))
	s.fanoutConns = cmp.Or(o.FanoutConns, facts.maxConnections/10)
	s.sequences = make(slots, min(1+s.total/32, 8))
	for kind := range s.chores {
		s.chores[kind] = make(slots, 1)
	}
	s.lendable = max(s.total-cap(s.sequences)-len(s.chores), min(s.total, 2))
	return s
}

// divide sets the lane aside: a connection for each source that is on the server,
// or may yet be found there. So the lane only ever shrinks. If it grew, the room
// that it needs could be lent already, to callers who all wait for it.
func (s *server) divide(undiscovered int) {
	s.shared = s.lendable - min(max(len(s.sources)+undiscovered, 2), s.lendable/2)
	s.pinShare = max(s.shared/2, 1)
	s.fanoutShare = max(min(s.fanoutConns, s.shared*3/4), 1)
}

// shortage is what keeps a request from a server.
type shortage int

const (
	noShortage shortage = iota
	shortOfFanouts
	shortOfPins
	shortOfConns
)

// lacks tells what keeps a request for n connections out of the shared part.
// A share that nobody uses admits one request of any size.
func (s *server) lacks(r *request, n int) shortage {
	switch {
	case r.fanout && (s.fanoutsQueued || s.fanouts > 0 && s.fanouts+n > s.fanoutShare):
		return shortOfFanouts
	case r.pin && !r.nested && (s.pinsQueued || s.pinned > 0 && s.pinned+n > s.pinShare):
		return shortOfPins
	case s.lent+s.claimed+n <= s.shared:
		return noShortage
	case n > s.shared && s.claimed == 0 && s.fitsAtAll(n):
		return noShortage
	case !r.fanout && !r.pin && s.lent == s.fanouts+s.pinned && (s.lent < s.shared || s.fanouts >= s.shared):
		// Neither a wide fan-out nor its claim shuts out all point queries.
		return noShortage
	}
	return shortOfConns
}

// fitsAtAll reports whether n connections fit, lane included. A request wider
// than the whole budget could never run otherwise, so it is let in over it.
func (s *server) fitsAtAll(n int) bool {
	return s.lent+n <= s.lendable || n > s.lendable
}

// hasSpare reports whether a fan-out may have one connection more than it needs.
func (s *server) hasSpare() bool {
	return s.fanouts < s.fanoutShare && s.lent+s.claimed < s.shared && !s.fanoutsQueued
}

// claim keeps later requests from taking what a waiting one lacks.
func (s *server) claim(lack shortage, n int) {
	switch lack {
	case shortOfFanouts:
		s.fanoutsQueued = true
	case shortOfPins:
		s.pinsQueued = true
	case shortOfConns:
		s.claimed += n
	case noShortage:
	}
}

func (s *server) dropClaims() {
	s.claimed, s.fanoutsQueued, s.pinsQueued = 0, false, false
}
