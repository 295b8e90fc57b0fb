package paging

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/shardmysql/shardmysql/internal/exec/scan"
)

// Callers who jump far into one query at the same time would each make the
// servers scan from the start. So a search waits for one that is under way and
// will leave a bookmark much nearer than any that exists.

// patiencePerRow bounds that wait by the distance that it may save. It is a few
// times what a server takes to pass a row.
const patiencePerRow = time.Microsecond

// flight is a far search that is under way. It waits for no other.
type flight struct {
	// to is the bookmark that it will leave, but for its cut.
	to   Bookmark
	done chan struct{}
}

// singleflight holds the flights by query.
type singleflight struct {
	mu      sync.Mutex
	byQuery map[scan.Signature][]*flight
}

// join returns a flight that is useful. If there is none it adds own, and returns nil.
func (f *singleflight) join(query scan.Signature, own *flight, useful func(Bookmark) bool) *flight {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, other := range f.byQuery[query] {
		if useful(other.to) {
			return other
		}
	}
	f.byQuery[query] = append(f.byQuery[query], own)
	return nil
}

func (f *singleflight) end(query scan.Signature, own *flight) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byQuery[query] = slices.DeleteFunc(f.byQuery[query], func(other *flight) bool { return other == own }); len(f.byQuery[query]) == 0 {
		delete(f.byQuery, query)
	}
	close(own.done)
}

// approachInTurn is approach, after any wait that is worth while. It sets
// s.flight if others may now wait for this search.
func (s *search) approachInTurn(ctx context.Context) (approach, error) {
	var impatient <-chan time.Time
	for {
		a := s.approach(ctx)
		distance := s.distance(a.from.Position)
		if !s.settled || distance <= far {
			return a, nil
		}
		own := &flight{to: Bookmark{Position: s.Offset, Counted: a.from.Counted, version: s.version}, done: make(chan struct{})}
		other := s.searches.join(s.signature, own, func(b Bookmark) bool { return (!s.trusts || s.trusted(&b)) && s.distance(b.Position) < distance/2 })
		if other == nil {
			s.flight = own
			return a, nil
		}
		if impatient == nil {
			impatient = time.After(time.Duration(min(distance, 1<<24)) * patiencePerRow)
		}
		select {
		case <-other.done:
		case <-impatient:
			return s.approach(ctx), nil
		case <-ctx.Done():
			return a, ctx.Err()
		}
	}
}

// endFlight lets those go on who wait for this search.
func (s *search) endFlight() {
	if s.flight != nil {
		s.searches.end(s.signature, s.flight)
		s.flight = nil
	}
}
