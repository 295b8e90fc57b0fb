package deadlock

import (
	"slices"
	"time"
)

// A cycle of transactions is also a cycle of sources, along edges from a source
// that one of them holds to the source on which it waits. The reverse does not
// hold: two transactions may wait on each other's sources for others' locks. So a
// guess waits longer than the exact method needs, and picks its victims one by
// one, the likeliest first.
const (
	// guessPatience is the wait of the only transaction on its edge, whose end is sure to break the cycle.
	guessPatience = 600 * time.Millisecond
	// crowdPatience is that of one of several, if it waits on an earlier source
	// than it holds. Every cycle has such an edge.
	crowdPatience = 800 * time.Millisecond
	// pause is how long no guess follows a victim, so that those who waited for it can go on.
	pause = 300 * time.Millisecond
	// overdue is when a guess no longer heeds the pause, as behind a long queue.
	overdue = 1300 * time.Millisecond
	// lastResort is the wait of all others. Their processes may list the sources in another order.
	lastResort = 3 * time.Second
)

// edge is two sources, by number.
type edge struct{ held, awaited int }

// edges returns those of a wait, unless it is known to be on no cycle.
func (s *stall) edges(w *wait) []edge {
	if w.cause == working || w.cause == seenRow && !w.lead {
		return nil
	}
	var edges []edge
	for _, b := range s.branches {
		// Any read takes a metadata lock.
		if b.source != w.source && (b.holds || w.cause == unseenTable) {
			edges = append(edges, edge{b.source, w.source})
		}
	}
	return edges
}

// allEdges returns the edges of all waits of a transaction.
func (s *stall) allEdges() []edge {
	var edges []edge
	for _, w := range s.waits {
		edges = append(edges, s.edges(w)...)
	}
	return edges
}

// reach returns a source, and those to which the edges of other transactions lead from it.
func (v *view) reach(from int, own []edge) []int {
	reached := []int{from}
	for i := 0; i < len(reached); i++ {
		for e, count := range v.edges {
			if e.held == reached[i] && !slices.Contains(reached, e.awaited) && (count > 1 || count == 1 && !slices.Contains(own, e)) {
				reached = append(reached, e.awaited)
			}
		}
	}
	return reached
}

// suspect returns the sources of the cycles that a wait may be on, and how long to bear with them.
func (v *view) suspect(s *stall, w *wait) (sources []int, patience time.Duration) {
	own := s.allEdges()
	ahead := v.reach(w.source, own)
	patience = lastResort
	for _, e := range s.edges(w) {
		if !slices.Contains(ahead, e.held) {
			continue
		}
		between := slices.DeleteFunc(slices.Clone(ahead), func(source int) bool { return !slices.Contains(v.reach(source, own), e.held) })
		if w.cause == seenRow && !slices.ContainsFunc(between, func(source int) bool { return v.blind[source] }) {
			continue // The exact method would have found it.
		}
		sources = append(sources, between...)
		if v.edges[e] <= 1 {
			patience = guessPatience
		} else if e.awaited < e.held {
			patience = min(patience, crowdPatience)
		}
	}
	return sources, patience
}

// guess notes whether a wait may be on a cycle.
func (v *view) guess(s *stall, w *wait) {
	if sources, _ := v.suspect(s, w); len(sources) == 0 {
		w.suspected = time.Time{}
	} else if w.suspected.IsZero() {
		w.suspected = v.time
	}
}

// guessed returns the sources of the cycles for which a wait should now be aborted, or nil.
func (v *view) guessed(s *stall, w *wait) []int {
	if w.suspected.IsZero() {
		return nil
	}
	sources, patience := v.suspect(s, w)
	if patience += s.seniority(w); slices.ContainsFunc(sources, func(source int) bool { return v.paused[source] }) {
		patience = max(patience, overdue)
	}
	if v.time.Sub(w.suspected) < patience {
		return nil
	}
	return sources
}
