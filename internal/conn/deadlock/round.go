package deadlock

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

// search is what lasts from round to round. Only the Detector's goroutine uses it.
type search struct {
	cluster *backend.Cluster
	posts   map[backend.Server]*post
	// wide says that a wait leads to a stalled transaction, which may wait on any
	// source. Otherwise only the stalled transactions' own sources are searched.
	wide bool
	// pauses has, by source, when its pause ends.
	pauses map[int]time.Time
	// sought is when the sources that were never reached were last tried.
	sought time.Time
}

// round is one pass over the servers.
type round struct {
	*search
	time     time.Time
	stalled  []*stall
	sources  map[int]site // those whose server is known
	posts    []*post      // of the searched sources
	readings map[backend.Server]reading
}

// site is where a source is.
type site struct {
	server   backend.Server
	place    place
	searched bool
}

func (s *search) round(ctx context.Context, stalled []*stall) {
	r := &round{search: s, stalled: stalled}
	r.locate(ctx)
	r.attend(ctx)
	r.read(ctx)
	r.time, s.wide = time.Now(), false
	if len(stalled) == 0 {
		return
	}
	r.explain()
	v := r.look(ctx)
	for _, t := range stalled {
		for _, w := range t.waits {
			if w.cause == seenRow && v.graph[w.node] != nil {
				w.lead = v.leadsToStall(w.node)
				v.trace(w)
			}
			v.guess(t, w)
			s.wide = s.wide || w.cause == seenRow && w.lead || len(t.edges(w)) > 0 && len(v.reach(w.source, t.allEdges())) > 1
		}
	}
	r.resolve(ctx, v)
}

// locate finds the sources' servers, and has those sought that were never reached.
func (r *round) locate(ctx context.Context) {
	r.sources = map[int]site{}
	seek := len(r.stalled) > 0 && time.Since(r.sought) > jobTimeout
	for source := range r.cluster.Len() {
		if server, known := r.cluster.ServerOf(source); known {
			searched := r.wide || slices.ContainsFunc(r.stalled, func(s *stall) bool {
				return slices.ContainsFunc(s.branches, func(b branch) bool { return b.source == source })
			})
			r.sources[source] = site{server, placeOf(server, r.cluster.Config(source).DBName), searched && len(r.stalled) > 0}
		} else if seek {
			r.sought = time.Now()
			r.cluster.Go(func(context.Context) { _, _ = r.cluster.Settings(ctx, source) })
		}
	}
}

// attend opens the posts that the round needs, and closes those that have lingered.
func (r *round) attend(ctx context.Context) {
	for server, p := range r.search.posts {
		if p.spent() || time.Since(p.used) > linger && !r.searches(server) {
			p.close()
			delete(r.search.posts, server)
		}
	}
	for source := range r.cluster.Len() {
		at := r.sources[source]
		if !at.searched {
			continue
		}
		p := r.search.posts[at.server]
		if p == nil {
			p = openPost(ctx, r.cluster, at.server, source)
			r.search.posts[at.server] = p
		}
		if p.used = time.Now(); !slices.Contains(r.posts, p) {
			r.posts = append(r.posts, p)
		}
	}
}

func (r *round) searches(server backend.Server) bool {
	for _, at := range r.sources {
		if at.searched && at.server == server {
			return true
		}
	}
	return false
}

// claims returns the flags that the process should show on a server.
func (r *round) claims(server backend.Server) []claim {
	var claims []claim
	for _, s := range r.stalled {
		for _, b := range s.branches {
			for _, w := range s.waits {
				if b.server == server && b.node != w.node {
					claims = append(claims, claim{stalledFlag(b.id)}, claim{linkFlag(b.id, w.node)})
				}
			}
		}
		for _, e := range s.allEdges() {
			if from, to := r.sources[e.held], r.sources[e.awaited]; from.server == server {
				var copies claim
				for nth := range edgeCopies {
					copies = append(copies, edgeFlag(from.place, to.place, nth))
				}
				claims = append(claims, copies)
			}
		}
	}
	for source, until := range r.pauses {
		if at := r.sources[source]; at.server == server && time.Now().Before(until) {
			claims = append(claims, claim{pauseFlag(at.place)})
		}
	}
	return claims
}

// read shows the flags on all posts, and reads the waits on those that the round needs.
func (r *round) read(ctx context.Context) {
	r.readings = askAll(ctx, slices.Collect(maps.Values(r.search.posts)), func(p *post) func(context.Context, *station) (reading, error) {
		claims, needed := r.claims(p.server), slices.Contains(r.posts, p)
		var stalled []uint64
		for _, s := range r.stalled {
			for _, w := range s.waits {
				if w.server == p.server {
					stalled = append(stalled, w.id)
				}
			}
		}
		return func(ctx context.Context, s *station) (reading, error) {
			if err := s.board.show(ctx, s.conn, claims); err != nil || !needed {
				return reading{}, err
			}
			return s.read(ctx, stalled)
		}
	})
}

// explain gives the waits their causes. One that the round could not learn stays as it was.
func (r *round) explain() {
	for _, s := range r.stalled {
		for _, w := range s.waits {
			if found, known := r.readings[w.server].causes[w.id]; known {
				if w.cause = found; found == unseenRow && !w.locking {
					w.cause = working
				}
			}
		}
	}
}

func (v *view) leadsToStall(waiter node) bool {
	for n := range v.graph.walk(waiter, func(arc) bool { return true }) {
		if v.stalled[n] {
			return true
		}
	}
	return false
}
