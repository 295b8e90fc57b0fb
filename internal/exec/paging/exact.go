package paging

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/scan"
)

// An exact page rests on no earlier count. Whatever is known of positions, and
// whatever a search finds, only suggests a cut near the page. The fetch counts
// the rows before that cut as it reads those beside it: see scan.Read.Counted.
//
// The cut is sought a little way off the page, and the fetch reads a little
// further than should be needed, so that the page is still within reach when a
// few rows have come or gone before it. If it is not, the count shows where the
// cut now lies, and the search goes on from there with twice the leeway. So it
// outruns any writer, at the latest by reaching the start, which needs no count.

// fullLeeway is the leeway of a deep page.
const fullLeeway = 64

// leeway returns how far the page may have moved, either way, before it takes
// a second count. That costs little near the start, and so is risked more.
func (w Window) leeway() uint64 { return min(max(w.Offset/128, 8), fullLeeway) }

// widened returns the search for the page and leeway rows on each side.
func (s *search) widened(leeway uint64) *search {
	wide := *s
	wide.Offset -= min(leeway, s.Offset)
	wide.Size = exec.Sum(s.end(), leeway) - wide.Offset
	return &wide
}

// exactPage locates the page and fetches it, trusting no position.
func (s *search) exactPage(ctx context.Context) (exec.Rows, error) {
	if !s.Countable() {
		s.Call.Cost.Technique = exec.Plain
		return s.fetch(ctx, s.origin())
	}
	wide := s.widened(s.leeway())
	defer wide.endFlight()
	from, technique, err := wide.locate(ctx)
	for leeway := s.leeway(); ; {
		var rows exec.Rows
		s.Call.Cost.Technique = technique
		if _, direct := s.read(from); err == nil && !direct {
			from, err = wide.skipKeys(ctx, from)
		}
		if err == nil {
			rows, err = s.fetchCounted(ctx, from, leeway)
		}
		var moved *scan.MovedError
		switch {
		case errors.As(err, &moved):
			from.Position = moved.Before
		case errors.Is(err, errContradicted), errors.Is(err, scan.ErrUnsettled):
			from = s.origin()
		default:
			return rows, err
		}
		leeway, technique = max(exec.Sum(leeway, leeway), fullLeeway), exec.SecondQuery
		wide = s.widened(leeway)
		from, err = wide.relocate(ctx, from)
	}
}

// relocate returns a bookmark near the window and outside it, given one that
// has just been counted.
func (s *search) relocate(ctx context.Context, from Bookmark) (Bookmark, error) {
	if s.Offset <= s.distance(from.Position) {
		from = s.origin()
	}
	from, err := s.secondQuery(ctx, from)
	if _, direct := s.read(from); err != nil || direct {
		return from, err
	}
	return s.skipKeys(ctx, from)
}

// countedRead returns the read that gives the page from a cut, if the cut is
// within leeway rows of where a bookmark says.
func (s *search) countedRead(from Bookmark, leeway uint64) scan.Read {
	r := scan.Read{From: from.Cut, Counted: true, Offset: s.Offset, Take: s.Size}
	if r.Backward = from.Position > s.Offset || from.Cut.Key == nil; r.Backward {
		reach := exec.Sum(from.Position-min(from.Position, s.Offset), leeway)
		r.Take = min(r.Take, reach)
		r.Skip = reach - r.Take
	} else {
		r.Skip = exec.Sum(s.Offset-from.Position, leeway)
	}
	return r
}

// fetchCounted is fetch for a bookmark that is only a hint.
func (s *search) fetchCounted(ctx context.Context, from Bookmark, leeway uint64) (exec.Rows, error) {
	if from.atStart() {
		return s.fetch(ctx, s.origin())
	}
	r := s.countedRead(from, leeway)
	r.Correction = s.correction(ctx, from)
	rows, err := s.rows(ctx, r, s.started)
	if page, ok := rows.(*scan.Page); ok && s.remembers && from.Cut.Key != nil {
		from.Position = page.Before
		s.keep(from.Cut, from.Position, s.started) // for the same page again
	}
	if r.Correction == nil {
		return rows, err
	}
	if moved, ok := errors.AsType[*scan.MovedError](err); ok {
		from.Position = moved.Before
	}
	s.keepAnchor(r.Correction, from.Cut, from.Position)
	s.Settle(r.Correction, s.filter, err)
	return rows, err
}

// leaveHints bookmarks the cuts from which the next and the previous page have
// their leeway, or the nearest to them among the rows that were read.
func (s *search) leaveHints(page *scan.Page, backward bool, counted time.Time) {
	rows, first := slices.Concat(page.Skipped, page.Rows), s.Offset-uint64(len(page.Skipped))
	if backward {
		rows, first = slices.Concat(page.Rows, page.Skipped), s.Offset
	}
	end := s.Offset + uint64(len(page.Rows))
	for _, position := range []uint64{end - min(end, s.leeway()), s.Offset + s.leeway()} {
		position = min(max(position, first), first+uint64(len(rows)))
		i := min(position-first, uint64(len(rows))-1)
		if cut, ok := s.CutAt(rows[i], first+i < position); ok {
			s.keep(cut, position, counted)
		}
	}
}
