package deadlock

import (
	"slices"
	"time"
)

// graph has, for each connection, those that it waits for: the servers' own
// waits, and the links from a stalled transaction's connections to the one on
// which it waits.
type graph map[node][]arc

type arc struct {
	to       node
	link     bool
	doubtful bool // as in blocker
}

// walk returns all that a node waits for, directly or not, each with the node
// before it on a shortest path. It follows the arcs that pass.
func (g graph) walk(from node, passes func(arc) bool) map[node]node {
	before := map[node]node{}
	for queue := []node{from}; len(queue) > 0; queue = queue[1:] {
		for _, a := range g[queue[0]] {
			if _, seen := before[a.to]; !seen && passes(a) {
				before[a.to], queue = queue[0], append(queue, a.to)
			}
		}
	}
	return before
}

// cycleOf returns a shortest cycle that a waiter's transaction closes by a link,
// from its end. It is nil if the others on it have a cycle among themselves: the
// waiter is then only queued ahead of one of them, and its end would not help.
func (g graph) cycleOf(waiter node, doubtful bool) []node {
	before := g.walk(waiter, func(a arc) bool { return (doubtful || !a.doubtful) && (a.link || a.to != waiter) })
	last, closed := before[waiter]
	if !closed {
		return nil
	}
	var others []node
	for ; last != waiter; last = before[last] {
		others = append(others, last)
	}
	among := func(a arc) bool { return (doubtful || !a.doubtful) && slices.Contains(others, a.to) }
	for _, other := range others {
		if _, closed := g.walk(other, among)[other]; closed {
			return nil
		}
	}
	return append(others, waiter)
}

// has reports whether a cycle is still there, and whether only by a doubtful arc.
func (g graph) has(cycle []node) (found, doubtful bool) {
	for i, to := range cycle {
		arcs := g[cycle[(i+1)%len(cycle)]]
		at := slices.IndexFunc(arcs, func(a arc) bool { return a.to == to })
		if at < 0 {
			return false, false
		}
		doubtful = doubtful || arcs[at].doubtful
	}
	return len(cycle) > 0, doubtful
}

// trace notes the cycle that a wait is on. The servers are read one after
// another, and flags lag by a round, so one sighting proves nothing.
func (v *view) trace(w *wait) {
	if found, doubtful := v.graph.has(w.cycle); found && !doubtful {
		return
	}
	cycle := v.graph.cycleOf(w.node, false)
	if found, _ := v.graph.has(w.cycle); cycle == nil && !found {
		cycle = v.graph.cycleOf(w.node, true)
	}
	if cycle != nil {
		w.cycle, w.cycleSince = cycle, v.time
	}
}

// proven returns the cycle for which a wait should now be aborted, or nil.
func (v *view) proven(s *stall, w *wait) []node {
	found, doubtful := v.graph.has(w.cycle)
	patience := time.Nanosecond // any later round
	if doubtful {
		patience = guessPatience
	}
	if !found || v.time.Sub(w.cycleSince) < patience+s.seniority(w) {
		return nil
	}
	return w.cycle
}
