package paging

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/config/options"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/scan"
)

// cheap returns how many rows the fetch should skip rather than search for. A
// search that has begun goes a little further than one that would have to begin,
// and so does one whose fetch may have to be repeated.
func (s *search) cheap(begun bool) uint64 {
	shards := uint64(len(s.Places))
	switch {
	case !s.Probed():
		// Every round sorts, so skip whatever a merge can hold.
		return uint64(s.Call.Options.MergeRows) / shards
	case !begun && s.trusts:
		return max(1500, 25*shards)
	case s.Spread():
		return max(600, 25*shards)
	}
	return max(1600/shards, 25*shards)
}

// approach is how a page is to be located, from what is known without reading.
type approach struct {
	technique exec.Technique
	// from is the nearest bookmark that the search may use.
	from Bookmark
	// near says that the page can be fetched from there.
	near bool
	// recount says that a bookmark that is not trusted should serve, as a hint.
	recount bool
	// tally, if not nil, holds counts of the shards' rows.
	tally *tally
}

// far is the distance from a bookmark below which a second query is quicker than
// finding the page's table, or than waiting for Redis or for another search.
const far = 20_000

// byBookmark names the technique of a page beside one that was served. Under
// paging=recent, a count makes it a second query.
func (s *search) byBookmark() exec.Technique {
	if !s.trusts && s.Call.Paging == options.PagingRecent {
		return exec.SecondQuery
	}
	return exec.Keyset
}

func (s *search) approach(ctx context.Context) approach {
	a := approach{technique: exec.Plain, from: s.origin(), near: true}
	// With no index, the count at a bookmark would form all groups a second time.
	if s.Offset == 0 || s.Grouped && !s.Indexed && s.Offset <= s.cheap(false) {
		return a
	}
	consider := func(b Bookmark, technique exec.Technique) {
		if s.distance(b.Position) < s.distance(a.from.Position) {
			a.from, a.technique = b, technique
		}
	}
	if b, ok := s.nearest(s.trusts); ok {
		consider(b, s.byBookmark())
	}
	// Marks and totals are likely to be older, and so worse hints, than a page beside this one.
	if !s.trusts && s.distance(a.from.Position) <= s.leeway() {
		return a
	}
	if b, ok := s.marks.nearest(s); ok {
		consider(b, exec.RankMarks)
	}
	if s.distance(a.from.Position) > 0 {
		a.tally = s.knownTally(ctx, s.distance(a.from.Position) > far)
	}
	// A total says nothing of a page that starts at or past it.
	if total, ok := a.tally.total(s.Scan); ok && s.Offset < total && (s.end() <= total || !s.trusts || a.tally.hasHighest()) {
		consider(Bookmark{Cut: scan.End, Position: total, Counted: a.tally.counted}, exec.Reverse)
	}
	distance := s.distance(a.from.Position)
	if a.near = distance <= s.cheap(false); a.near {
		return a
	}
	_, byRule := s.ShardsInOrder()
	if a.recount = s.trusts && s.hintPays(distance) && (!byRule || a.tally == nil); a.recount {
		return a
	}
	switch {
	case !s.Probed():
		a.technique = exec.DeferredJoin
	case !s.Spread() && len(s.Places) > 1 && (a.technique == exec.Plain || distance > far):
		a.technique = exec.ShardMarks
	case a.technique == exec.Plain || a.technique == exec.Keyset:
		a.technique = exec.SecondQuery
	}
	return a
}

// hintPays reports whether counting the position of a bookmark that is not
// trusted is less work than a search over the given distance.
func (s *search) hintPays(distance uint64) bool {
	b, ok := s.nearest(false)
	return ok && s.distance(b.Position) <= s.cheap(true) && (!s.Indexed || distance > b.Position/2)
}

// locate returns a bookmark from which the page is cheap to fetch.
func (s *search) locate(ctx context.Context) (Bookmark, exec.Technique, error) {
	a, err := s.approachInTurn(ctx)
	if err != nil {
		return Bookmark{}, a.technique, err
	}
	if a.recount {
		return Bookmark{}, a.technique, errUntrusted
	}
	if s.settled && (!a.near || a.technique == exec.RankMarks) {
		s.marks.use(s.Scope) // as hints, all that they can spare is a search
	}
	from := a.from
	if a.technique == exec.ShardMarks {
		b, ok, err := s.byShardMarks(ctx, a.tally)
		if ok || err != nil {
			return b, exec.ShardMarks, err
		}
		a.technique = exec.SecondQuery
	}
	if s.trusts && from.Cut.Key == nil && from.Position > 0 && s.end() > from.Position {
		err = s.checkNothingAppended(ctx, a.tally)
	}
	switch {
	case err != nil || s.distance(from.Position) <= s.cheap(false):
	case s.Probed():
		from, err = s.secondQuery(ctx, from)
	default:
		from, err = s.skipKeys(ctx, from)
	}
	return from, a.technique, err
}

// keysRead returns the read of the one key that is beside the page's start.
func (s *search) keysRead(from Bookmark) scan.Read {
	r := scan.Read{From: from.Cut, Backward: from.Position > s.Offset, KeysOnly: true, Take: 1}
	r.Skip = max(from.Position, s.Offset) - min(from.Position, s.Offset) - 1
	return r
}

// skipKeys moves a bookmark to the page's start by reading the keys between
// them. With no index for the order this is the one sort that locates a page,
// and only the page's own rows are then fetched: a deferred join.
func (s *search) skipKeys(ctx context.Context, from Bookmark) (Bookmark, error) {
	r := s.keysRead(from)
	page, err := s.Scan.Page(ctx, r)
	switch {
	case err != nil:
		return Bookmark{}, err
	case len(page.Rows) == 0 && r.Backward:
		return Bookmark{}, errContradicted
	case len(page.Rows) == 0:
		return s.pastTheEnd(from), nil
	}
	cut, ok := s.CutAt(page.Rows[0], !r.Backward)
	if !ok {
		return s.origin(), nil
	}
	return Bookmark{Cut: cut, Position: s.Offset, Counted: from.Counted}, nil
}

// pastTheEnd is the bookmark of a page that reading has just shown to be empty.
func (s *search) pastTheEnd(from Bookmark) Bookmark {
	return Bookmark{Cut: scan.End, Position: s.Offset, Counted: from.Counted}
}
