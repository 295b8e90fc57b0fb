package paging

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/fetch"
	"github.com/shardmysql/shardmysql/internal/run"
)

// cheap returns how many rows the fetch should skip rather than search for. A
// search that has begun goes a little further than one that would have to begin.
func (s *search) cheap(begun bool) uint64 {
	shards := uint64(len(s.Places))
	switch {
	case !s.Indexed:
		// Every round sorts, so skip whatever a merge can hold.
		return uint64(s.Call.Options.MergeRows) / shards
	case !begun:
		return max(1500, 25*shards)
	case s.Spread():
		return max(600, 25*shards)
	}
	return max(1600/shards, 25*shards)
}

// approach is how a page is to be located, from what is known without reading.
type approach struct {
	technique run.Technique
	// from is the nearest bookmark that can be trusted.
	from Bookmark
	// near says that the page can be fetched from there.
	near bool
	// hint, if not nil, is a bookmark to count the position of again.
	hint *Bookmark
	// tally, if not nil, holds trusted counts of the shards' rows.
	tally *tally
}

// far is the distance from a bookmark below which a second query is quicker than
// finding the page's table, or than waiting for Redis or for another search.
const far = 20_000

func (s *search) approach(ctx context.Context) approach {
	a := approach{technique: run.Plain, from: s.origin(), near: true}
	if s.Offset == 0 {
		return a
	}
	consider := func(b Bookmark, technique run.Technique) {
		if s.distance(b.Position) < s.distance(a.from.Position) {
			a.from, a.technique = b, technique
		}
	}
	if s.trusts {
		if b, ok := s.nearest(true); ok {
			consider(b, run.Keyset)
		}
		if b, ok := s.marks.nearest(s); ok {
			consider(b, run.RankMarks)
		}
		if s.distance(a.from.Position) > 0 {
			a.tally = s.trustedTally(ctx, s.distance(a.from.Position) > far)
		}
		// A total says nothing of a page that starts at or past it.
		if total, ok := a.tally.total(s.Scan); ok && s.Offset < total && (s.end() <= total || a.tally.hasHighest()) {
			consider(Bookmark{Cut: fetch.End, Position: total, Counted: a.tally.counted}, run.Reverse)
		}
	}
	distance := s.distance(a.from.Position)
	if a.near = distance <= s.cheap(false); a.near {
		return a
	}
	_, byRule := s.ShardsInOrder()
	if b, ok := s.hint(distance); ok && (!byRule || a.tally == nil) {
		a.hint, a.technique = &b, run.SecondQuery
		return a
	}
	switch {
	case !s.Indexed:
		a.technique = run.DeferredJoin
	case !s.Spread() && len(s.Places) > 1 && (a.technique == run.Plain || distance > far):
		a.technique = run.ShardMarks
	case a.technique == run.Plain || a.technique == run.Keyset:
		a.technique = run.SecondQuery
	}
	return a
}

// hint returns a bookmark that is not trusted, if counting its position again
// is less work than a search over the given distance.
func (s *search) hint(distance uint64) (Bookmark, bool) {
	if !s.remembers {
		return Bookmark{}, false
	}
	b, ok := s.nearest(false)
	return b, ok && s.distance(b.Position) <= s.cheap(false) && (!s.Indexed || distance > b.Position/2)
}

// locate returns a bookmark from which the page is cheap to fetch.
func (s *search) locate(ctx context.Context) (Bookmark, run.Technique, error) {
	a, err := s.approachInTurn(ctx)
	if err != nil {
		return Bookmark{}, a.technique, err
	}
	from := a.from
	if a.technique == run.ShardMarks {
		b, ok, err := s.byShardMarks(ctx, a.tally)
		if ok || err != nil {
			return b, run.ShardMarks, err
		}
		a.technique = run.SecondQuery
	}
	if a.hint != nil {
		from, err = s.recount(ctx, a.hint.Cut)
	} else if from.Cut.Key == nil && from.Position > 0 && s.end() > from.Position {
		err = s.checkNothingAppended(ctx, a.tally)
	}
	switch {
	case err != nil || s.distance(from.Position) <= s.cheap(false):
	case s.Indexed:
		from, err = s.secondQuery(ctx, from)
	default:
		from, err = s.skipKeys(ctx, from)
	}
	return from, a.technique, err
}

func (s *search) before(cut fetch.Cut) []fetch.Range {
	var ranges []fetch.Range
	for _, shard := range s.Beyond(cut, true) {
		ranges = append(ranges, fetch.Range{Shard: shard, From: fetch.Start, To: cut})
	}
	return ranges
}

// recount returns a fresh bookmark for a cut.
func (s *search) recount(ctx context.Context, cut fetch.Cut) (Bookmark, error) {
	counts, err := s.Count(ctx, s.before(cut))
	b := Bookmark{Cut: cut, Counted: s.started}
	for _, count := range counts {
		b.Position += count
	}
	return b, err
}

// keysRead returns the read of the one key that is beside the page's start.
func (s *search) keysRead(from Bookmark) fetch.Read {
	r := fetch.Read{From: from.Cut, Backward: from.Position > s.Offset, KeysOnly: true, Take: 1}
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
	return Bookmark{Cut: fetch.End, Position: s.Offset, Counted: from.Counted}
}
