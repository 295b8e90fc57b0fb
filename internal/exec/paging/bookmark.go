package paging

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/shardmysql/shardmysql/internal/cache"
	"github.com/shardmysql/shardmysql/internal/exec/scan"
)

// Bookmark says that Position rows came before Cut.
type Bookmark struct {
	Cut      scan.Cut
	Position uint64
	// Counted is when that was counted. A bookmark derived from another
	// inherits its time. It is zero for one that can only be a hint.
	Counted time.Time
	// version is that of the tables when it was counted.
	version uint64
	// anchor is set on the shelves of anchors.
	anchor *scan.Anchor
}

func (b *Bookmark) atStart() bool { return b.Cut.Key == nil && !b.Cut.After }

func (b *Bookmark) size() int {
	size := 96 + 32*len(b.Cut.Key)
	for _, value := range b.Cut.Key {
		if s, ok := value.(string); ok {
			size += len(s)
		}
	}
	if b.anchor != nil {
		size += 128 + baseBytes*len(b.anchor.Bases)
	}
	return size
}

// shelfBookmarks bounds the bookmarks of one query, which many callers may be
// paging at different depths.
const shelfBookmarks = 512

// shelf holds the bookmarks of one query, by position.
type shelf struct {
	mu      sync.Mutex
	entries []shelved
	size    int
	clock   uint64
}

type shelved struct {
	Bookmark
	stored uint64 // by the shelf's clock
}

func byPosition(e shelved, position uint64) int { return cmp.Compare(e.Position, position) }

func shelve(shelves *cache.Cache[scan.Signature, *shelf], signature scan.Signature, b Bookmark) {
	s, ok := shelves.Get(signature)
	if !ok {
		s = &shelf{size: 256}
	}
	shelves.Put(signature, s, s.add(b))
}

// add stores b in place of any at its position, unless only that one can be
// trusted. It returns the shelf's size.
func (s *shelf) add(b Bookmark) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clock++
	i, found := slices.BinarySearchFunc(s.entries, b.Position, byPosition)
	if found && b.Counted.IsZero() && !s.entries[i].Counted.IsZero() {
		return s.size
	} else if found {
		s.remove(i)
	}
	s.entries = slices.Insert(s.entries, i, shelved{b, s.clock})
	s.size += b.size()
	if len(s.entries) > shelfBookmarks {
		// Dropping the older half at once keeps the cost of one add constant.
		for i := len(s.entries) - 1; i >= 0; i-- {
			if s.entries[i].stored+shelfBookmarks/2 <= s.clock {
				s.remove(i)
			}
		}
	}
	return s.size
}

func (s *shelf) remove(i int) {
	s.size -= s.entries[i].size()
	s.entries = slices.Delete(s.entries, i, i+1)
}

// around visits the few bookmarks on either side of a position.
func (s *shelf) around(position uint64, visit func(*Bookmark)) {
	const few = 8
	s.mu.Lock()
	defer s.mu.Unlock()
	at, _ := slices.BinarySearchFunc(s.entries, position, byPosition)
	for i := max(at-few, 0); i < min(at+few, len(s.entries)); i++ {
		visit(&s.entries[i].Bookmark)
	}
}

// nearest returns the bookmark from which the page is cheapest to reach, among
// those that are trusted, or among all. Of two it takes the later one.
func (s *search) nearest(trusted bool) (best Bookmark, found bool) {
	shelf, ok := s.bookmarks.Get(s.signature)
	if !ok {
		return Bookmark{}, false
	}
	shelf.mu.Lock()
	defer shelf.mu.Unlock()
	var stored uint64
	for i := range shelf.entries {
		e := &shelf.entries[i]
		order := cmp.Or(cmp.Compare(s.distance(e.Position), s.distance(best.Position)), cmp.Compare(stored, e.stored))
		if (!found || order < 0) && (!trusted || s.trusted(&e.Bookmark)) {
			best, stored, found = e.Bookmark, e.stored, true
		}
	}
	return best, found
}

func (s *search) trusted(b *Bookmark) bool {
	return s.recent(b.Counted) && b.version == s.version
}

// recent reports whether something counted then may still be trusted.
func (s *search) recent(counted time.Time) bool {
	return s.started.Sub(counted) <= s.Call.Options.Staleness
}

// distance returns how many rows lie between a position and the page. From
// inside the page one must go back to its start.
func (w Window) distance(position uint64) uint64 {
	switch {
	case position <= w.Offset:
		return w.Offset - position
	case position >= w.end():
		return position - w.end()
	}
	return position - w.Offset + 1
}

// beside reports whether a position is outside the page. A mark inside would take a round more.
func (w Window) beside(position uint64) bool { return position <= w.Offset || position >= w.end() }
