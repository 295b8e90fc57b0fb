package paging

import (
	"context"
	"slices"
	"time"

	"github.com/shardmysql/shardmysql/internal/exec/merge"
	"github.com/shardmysql/shardmysql/internal/exec/scan"
)

// shardMark is what is known of one shard's rows under the filter.
type shardMark struct {
	shard       int
	first, last *merge.Row
	// rows is its count, if counted says so.
	rows    uint64
	counted bool
	// atMost bounds its count where that is not zero.
	atMost uint64
}

// byShardMarks locates the page where no two shards' ranges overlap: running
// totals then name the table, and the offset inside it. It returns false if
// they do overlap. Known holds earlier counts, and may be nil.
func (s *search) byShardMarks(ctx context.Context, known *tally) (Bookmark, bool, error) {
	if total, ok := known.total(s.Scan); ok && s.Offset >= total {
		known = nil // a total says nothing of a page past it
	}
	marks, ok, err := s.lineUp(ctx, known)
	if !ok || err != nil {
		return Bookmark{}, false, err
	}
	w := &shardWalk{search: s, all: marks, marks: marks, counted: s.started, inside: s.Offset}
	if known != nil {
		w.counted = known.counted
	}
	if s.settled {
		w.tally = s.StartCounting(s.Call, s.Scope, &s.Filter)
	}
	b, ok, err := w.run(ctx)
	// Some counts are older than the tally, so no write may have come in between.
	if err == nil && w.tally != nil && w.learned && w.tally.version == s.version {
		w.tally.counted = w.counted
		w.tally.Finish(w.counts())
	}
	return b, ok, err
}

// knownMarks returns a mark for each of shards, with any count that is known.
func (s *search) knownMarks(shards []int, known *tally) []*shardMark {
	marks := make([]*shardMark, len(shards))
	for i, shard := range shards {
		marks[i] = &shardMark{shard: shard}
		marks[i].rows, marks[i].counted = known.rows(s.Places[shard].Shard)
	}
	return marks
}

// wantsEdges reports whether to read each shard's first and last key. Where the
// rule gives the order they serve only to bound the counts, which takes a whole
// table in the order of its integer key.
func (s *search) wantsEdges(known *tally) bool {
	if _, byRule := s.ShardsInOrder(); !byRule {
		return true
	}
	return known == nil && s.Filter.Whole != nil && len(s.Order.Keys) == 1 && s.Order.Keys[0].Integer()
}

func (s *search) edgeProbes() []scan.Probe {
	var probes []scan.Probe
	for _, shard := range s.Shards() {
		probes = append(probes, scan.Probe{Shard: shard, From: scan.Start, Nth: 1}, scan.Probe{Shard: shard, From: scan.End, Backward: true, Nth: 1})
	}
	return probes
}

// lineUp returns the shards in the order of their rows, or false if they overlap.
func (s *search) lineUp(ctx context.Context, known *tally) ([]*shardMark, bool, error) {
	if !s.wantsEdges(known) {
		shards, _ := s.ShardsInOrder()
		return s.knownMarks(shards, known), true, nil
	}
	edges, err := s.Probe(ctx, s.edgeProbes())
	if err != nil {
		return nil, false, err
	}
	var marks, empty []*shardMark
	for shard, m := range s.knownMarks(s.Shards(), known) {
		if m.first, m.last = edges[2*shard], edges[2*shard+1]; m.first == nil || m.last == nil {
			empty = append(empty, &shardMark{shard: shard, counted: true})
		} else {
			m.atMost = s.span(m)
			marks = append(marks, m)
		}
	}
	compare := func(a, b *merge.Row) int {
		c, failure := a.Rank.Compare(&b.Rank)
		if failure != nil {
			err = failure
		}
		return c
	}
	slices.SortFunc(marks, func(a, b *shardMark) int { return compare(a.first, b.first) })
	for i := 1; i < len(marks); i++ {
		if compare(marks[i-1].last, marks[i].first) >= 0 {
			return nil, false, err
		}
	}
	return append(empty, marks...), true, err
}

// span returns how many rows fit between a shard's edges, if the order is by
// one integer, which is then unique. Otherwise it returns 0.
func (s *search) span(m *shardMark) uint64 {
	first, firstOK := s.CutAt(m.first, false)
	last, lastOK := s.CutAt(m.last, false)
	if !firstOK || !lastOK || len(first.Key) != 1 || !s.Order.Keys[0].Integer() {
		return 0
	}
	a, aOK := first.Key[0].(int64)
	b, bOK := last.Key[0].(int64)
	if !aOK || !bOK {
		return 0
	}
	return uint64(max(a, b)-min(a, b)) + 1
}

// shardWalk passes whole shards until it reaches the one that holds the offset.
// It counts a shard only once that is known to be no larger than the offset
// warrants, so that a shallow page never pays for a large table.
type shardWalk struct {
	*search
	all []*shardMark
	// marks are the shards not yet passed, and inside is the offset within them.
	marks  []*shardMark
	inside uint64
	// largest is the most rows that a passed shard had.
	largest uint64
	counted time.Time
	tally   *Counting
	learned bool
}

func (w *shardWalk) pass() {
	for len(w.marks) > 0 && w.marks[0].counted && w.marks[0].rows <= w.inside {
		w.inside, w.largest, w.marks = w.inside-w.marks[0].rows, max(w.largest, w.marks[0].rows), w.marks[1:]
	}
}

func (w *shardWalk) run(ctx context.Context) (Bookmark, bool, error) {
	for w.pass(); len(w.marks) > 0; w.pass() {
		small := w.bounded()
		if len(small) == 0 {
			probes := w.probes()
			rows, err := w.Probe(ctx, probes)
			if err != nil {
				return Bookmark{}, false, err
			}
			if rows[0] != nil {
				cut, ok := w.CutAt(rows[0], false)
				return Bookmark{Cut: cut, Position: w.Offset, Counted: w.counted}, ok, nil
			}
			if w.marks[0].counted {
				return Bookmark{}, false, errContradicted
			}
			for _, m := range w.marks {
				if i := slices.IndexFunc(probes, func(p scan.Probe) bool { return p.Shard == m.shard }); i >= 0 && rows[i] == nil {
					small = append(small, m)
				}
			}
		}
		if err := w.count(ctx, small); err != nil {
			return Bookmark{}, false, err
		}
	}
	if !w.counted.Equal(w.started) {
		return Bookmark{}, false, errContradicted // old counts alone cannot say that a page is empty
	}
	return w.pastTheEnd(w.origin()), true, nil
}

// bounded returns the uncounted shards that their edges show to end before the offset.
func (w *shardWalk) bounded() []*shardMark {
	var small []*shardMark
	room := w.inside
	for _, m := range w.marks {
		size := m.atMost
		if m.counted {
			size = m.rows
		}
		if !m.counted && size == 0 || size > room {
			break
		}
		if room -= size; !m.counted {
			small = append(small, m)
		}
	}
	return small
}

// probes asks the first shard for the page's first row, from its nearer end.
// It also asks the next ones whether they are as small as those passed, so that
// a run of like tables takes one round and not one each.
func (w *shardWalk) probes() []scan.Probe {
	front := w.marks[0]
	first := scan.Probe{Shard: front.shard, From: scan.Start, Nth: w.inside + 1}
	if behind := front.rows - w.inside; front.counted {
		// Rows appended since the count would shift a short page read from the end.
		if behind < first.Nth && behind >= w.Size {
			first.From, first.Backward, first.Nth = scan.End, true, behind
		}
		return []scan.Probe{first}
	}
	probes := []scan.Probe{first}
	for i, m := range w.marks[1:] {
		if w.largest == 0 || uint64(i+2)*w.largest > w.inside {
			break
		}
		if !m.counted {
			probes = append(probes, scan.Probe{Shard: m.shard, From: scan.Start, Nth: 2 * w.largest})
		}
	}
	return probes
}

func wholeShards(marks []*shardMark) []scan.Range {
	ranges := make([]scan.Range, len(marks))
	for i, m := range marks {
		ranges[i] = scan.Range{Shard: m.shard, From: scan.Start, To: scan.End}
	}
	return ranges
}

func (w *shardWalk) count(ctx context.Context, marks []*shardMark) error {
	counts, err := w.Count(ctx, wholeShards(marks))
	for i, m := range marks {
		m.rows, m.counted = counts[i], true
	}
	w.learned = true
	return err
}

func (w *shardWalk) counts() []ShardCount {
	var counts []ShardCount
	for _, m := range w.all {
		if m.counted {
			counts = append(counts, ShardCount{Shard: w.Places[m.shard].Shard, Rows: m.rows})
		}
	}
	return counts
}
