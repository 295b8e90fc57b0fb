package deadlock

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

// view is the waits and flags of all processes, as far as one round saw them.
type view struct {
	time  time.Time
	graph graph
	// stalled has the connections of stalled transactions that somebody waits for.
	stalled map[node]bool
	// edges counts the transactions on each edge. Of other processes it counts edgeCopies at most.
	edges         map[edge]int
	blind, paused map[int]bool // by source
}

// sighting is what the flags of one server say.
type sighting struct {
	stalled []node
	links   [][2]node
	edges   []edge // of other processes
	paused  []int
}

// look reads the flags that bear on a round's readings.
func (r *round) look(ctx context.Context) *view {
	v := &view{time: r.time, graph: graph{}, stalled: map[node]bool{}, edges: map[edge]int{}, blind: map[int]bool{}, paused: map[int]bool{}}
	var waiters []node
	for server, reading := range r.readings {
		for id, blockers := range reading.blockers {
			waiter := node{server, id}
			waiters = append(waiters, waiter)
			for _, b := range blockers {
				v.graph[waiter] = append(v.graph[waiter], arc{to: node{server, b.id}, doubtful: b.doubtful})
			}
		}
	}
	for source, at := range r.sources {
		v.blind[source] = r.readings[at.server].blind
	}
	for _, s := range r.stalled {
		for _, e := range s.allEdges() {
			v.edges[e]++
		}
	}

	sightings := askAll(ctx, r.posts, func(p *post) func(context.Context, *station) (sighting, error) {
		return func(ctx context.Context, s *station) (found sighting, err error) {
			if found.stalled, found.links, err = s.readLinks(ctx, r.readings[p.server], waiters); err == nil {
				found.edges, found.paused, err = s.readEdges(ctx, r.sources)
			}
			return found, err
		}
	})
	for _, found := range sightings {
		for _, n := range found.stalled {
			v.stalled[n] = true
		}
		for _, link := range found.links {
			v.graph[link[0]] = append(v.graph[link[0]], arc{to: link[1], link: true})
		}
		for _, e := range found.edges {
			v.edges[e]++
		}
		for _, source := range found.paused {
			v.paused[source] = true
		}
	}
	return v
}

// forget removes a victim.
func (v *view) forget(s *stall) {
	for _, b := range s.branches {
		delete(v.graph, b.node)
		v.paused[b.source] = true
	}
	for _, e := range s.allEdges() {
		v.edges[e]--
	}
}

// readLinks finds which of the server's blockers are stalled, and on which of all servers' waiters.
func (s *station) readLinks(ctx context.Context, r reading, waiters []node) (stalled []node, links [][2]node, err error) {
	server := s.conn.Server()
	blockers := map[flag]node{}
	for _, all := range r.blockers {
		for _, b := range all {
			blockers[stalledFlag(b.id)] = node{server, b.id}
		}
	}
	if stalled, err = upAmong(ctx, s.conn, blockers); err != nil {
		return nil, nil, err
	}
	// Servers that look alike share a flag's name.
	candidates := map[flag][][2]node{}
	for _, from := range stalled {
		for _, to := range waiters {
			if f := linkFlag(from.id, to); from != to {
				candidates[f] = append(candidates[f], [2]node{from, to})
			}
		}
	}
	found, err := upAmong(ctx, s.conn, candidates)
	return stalled, slices.Concat(found...), err
}

// readEdges finds the edges of other processes that start on the server, and its paused sources.
func (s *station) readEdges(ctx context.Context, sources map[int]site) (edges []edge, paused []int, err error) {
	candidates, pauses := map[flag][]edge{}, map[flag][]int{}
	for held, from := range sources {
		if from.server != s.conn.Server() || !from.searched {
			continue
		}
		pauses[pauseFlag(from.place)] = append(pauses[pauseFlag(from.place)], held)
		for awaited, to := range sources {
			for nth := range edgeCopies {
				if f := edgeFlag(from.place, to.place, nth); held != awaited && !s.board[f] {
					candidates[f] = append(candidates[f], edge{held, awaited})
				}
			}
		}
	}
	found, err := upAmong(ctx, s.conn, candidates)
	if err != nil {
		return nil, nil, err
	}
	pausing, err := upAmong(ctx, s.conn, pauses)
	return slices.Concat(found...), slices.Concat(pausing...), err
}

// upAmong returns the meanings of those flags that are up.
func upAmong[T any](ctx context.Context, conn *backend.Conn, meanings map[flag]T) ([]T, error) {
	up, err := evaluate(ctx, conn, isUp, slices.Collect(maps.Keys(meanings)))
	var found []T
	for f := range up {
		found = append(found, meanings[f])
	}
	return found, err
}
