// Package paging locates the start of a page, so that it can be fetched with a
// key bound and a constant limit.
//
// A bookmark says that so many rows come before a cut in the order. Every
// technique here is a way to get a bookmark near the offset: from a page that
// was served, from the end of a counted result, from marks, or by probing and
// counting. The fetch from that bookmark is always the same, and reads its rows
// fresh. So a wrong bookmark can shift a page, but never break its order.
package paging

import (
	"context"
	"errors"
	"time"

	"github.com/shardmysql/shardmysql/internal/cache"
	"github.com/shardmysql/shardmysql/internal/fetch"
	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/options"
	"github.com/shardmysql/shardmysql/internal/run"
)

// The bounds of the caches, in bytes.
const (
	bookmarkCacheBytes = 16 << 20
	tallyCacheBytes    = 4 << 20
)

// Pager holds what one connector knows of positions. It is safe for concurrent use.
type Pager struct {
	env       *run.Env
	bookmarks *cache.Cache[fetch.Signature, *shelf]
	tallies   *cache.Cache[fetch.Signature, *tally]
	flights   flights
	marks     *markers
	// shared is nil when marks stay in this process.
	shared *sharing
}

// New returns a pager. Open gives the scan of a SELECT, for building marks.
func New(env *run.Env, open Opener) (*Pager, error) {
	p := &Pager{
		env:       env,
		bookmarks: cache.New[fetch.Signature, *shelf](bookmarkCacheBytes),
		tallies:   cache.New[fetch.Signature, *tally](tallyCacheBytes),
		flights:   flights{byQuery: map[fetch.Signature][]*flight{}},
	}
	var err error
	if p.marks, err = newMarkers(p, open); err != nil {
		return nil, err
	}
	if env.Options.MarkStore != nil {
		p.shared = newSharing(env)
	}
	return p, nil
}

// Close ends background work.
func (p *Pager) Close() {
	p.marks.close()
	if p.shared != nil {
		p.shared.close()
	}
}

// Window is the rows that a LIMIT asks for.
type Window struct{ Offset, Size uint64 }

func (w Window) end() uint64 { return run.Sum(w.Offset, w.Size) }

// search is the work of locating and fetching one page.
type search struct {
	*Pager
	*fetch.Scan
	Window
	// remembers says that positions may be stored, and used as hints.
	remembers bool
	// trusts says that recent ones may be used as they are.
	trusts bool
	// started and generation are taken before anything is read.
	started           time.Time
	generation        uint64
	filter, signature fetch.Signature
	// flight is set while other searches may wait for this one.
	flight *flight
}

func (p *Pager) newSearch(scan *fetch.Scan, w Window) *search {
	s := &search{Pager: p, Scan: scan, Window: w, started: time.Now(), generation: scan.Scope.Generation(scan.Call)}
	s.remembers = s.locates() && scan.Stable && !scan.Call.Session.InTransaction() && !scan.Call.Session.Pinned()
	s.trusts = s.remembers && scan.Call.Paging == options.PagingRecent
	if s.remembers {
		s.filter = scan.Filter.Signature(scan.Call.Args)
		s.signature = scan.Signature(s.filter, false)
	}
	return s
}

// locates reports whether the page may be fetched from anywhere but the start.
func (s *search) locates() bool {
	return s.Bounded && s.Call.Paging != options.PagingPlain && s.Size > 0 && !s.Select.Limit.Empty()
}

// errContradicted says that the rows do not bear out a bookmark.
var errContradicted = errors.New("a bookmark no longer holds")

// Page returns the rows of a window.
func (p *Pager) Page(ctx context.Context, scan *fetch.Scan, w Window) (run.Rows, error) {
	if cursor := scan.Call.Cursor; cursor != nil && !scan.Select.Limit.Empty() && !cursor.Taken.Swap(true) {
		rows, err := p.cursorPage(ctx, scan, w, cursor)
		cursor.Taken.Store(err == nil) // or a retry would be served the OFFSET's page
		return rows, err
	}
	s := p.newSearch(scan, w)
	var rows run.Rows
	err := s.page(ctx, func(from Bookmark) (err error) {
		rows, err = s.fetch(ctx, from)
		return err
	})
	return rows, err
}

// page locates the page and fetches it. When the rows contradict a bookmark it
// starts again with none, and then with the plain merge.
func (s *search) page(ctx context.Context, fetchFrom func(Bookmark) error) error {
	if s.trusts {
		s.marks.use(s.Scope)
	}
	defer s.land()
	for attempt := 0; ; attempt++ {
		from, technique, err := s.origin(), run.Plain, error(nil)
		if s.locates() && attempt < 2 {
			from, technique, err = s.locate(ctx)
		}
		s.Call.Cost.Technique = technique
		if err == nil {
			err = fetchFrom(from)
		}
		if !errors.Is(err, errContradicted) {
			return err
		}
		s.trusts = false
	}
}

// origin is the bookmark that always holds.
func (s *search) origin() Bookmark { return Bookmark{Cut: fetch.Start, Counted: s.started} }

// read returns the read that gives the page from a bookmark, or false if the
// bookmark must first be moved back to the page's start.
func (s *search) read(from Bookmark) (fetch.Read, bool) {
	switch {
	case s.Size == 0:
		return fetch.Read{From: fetch.Start}, true
	case from.Position <= s.Offset:
		return fetch.Read{From: from.Cut, Skip: s.Offset - from.Position, Take: s.Size}, true
	case from.Position >= s.end() || from.Cut.Key == nil: // from the end, the last page may be short
		end := min(s.end(), from.Position)
		r := fetch.Read{From: from.Cut, Backward: true, Skip: from.Position - end, Take: end - s.Offset}
		return r, s.Fits(r)
	}
	return fetch.Read{}, false
}

// fetch reads the page from a bookmark near it, and bookmarks its two ends.
func (s *search) fetch(ctx context.Context, from Bookmark) (run.Rows, error) {
	r, ok := s.read(from)
	if !ok {
		var err error
		if from, err = s.skipKeys(ctx, from); err != nil {
			return nil, err
		}
		r, _ = s.read(from)
	}
	var edge func(*merge.Row, uint64)
	if s.remembers {
		edge = func(row *merge.Row, index uint64) { s.remember(row, index, from.Counted) }
	}
	if !r.Backward {
		return s.Rows(ctx, r, edge)
	}
	page, err := s.Scan.Page(ctx, r)
	if err != nil {
		return nil, err
	}
	if uint64(len(page.Rows)) < r.Take {
		return nil, errContradicted
	}
	page.Edges(edge)
	return page, nil
}

// remember bookmarks the cut before a page's first row, or after its last.
func (s *search) remember(row *merge.Row, index uint64, counted time.Time) {
	b := Bookmark{Position: s.Offset + index, Counted: counted, generation: s.generation}
	var ok bool
	if b.Cut, ok = s.CutAt(row, false); ok && index == 0 && b.Position > 0 {
		s.shelve(s.signature, b)
	}
	if ok && (index > 0 || s.Size == 1) {
		b.Cut.After, b.Position = true, b.Position+1
		s.shelve(s.signature, b)
	}
}
