package paging

import (
	"context"
	"slices"

	"github.com/shardmysql/shardmysql/internal/exec/merge"
	"github.com/shardmysql/shardmysql/internal/exec/scan"
)

// The second query moves a bookmark towards the offset in steps of two rounds.
//
// Probe: each shard gives the key at its share of the distance. The nearest of
// these is the pivot. Count: each shard counts its rows up to the pivot, from
// the bookmark or back from its own probe. The counts add up to the pivot's
// exact position, whatever the shares were. So shares decide only how many
// steps it takes, and the bookmark is right after every one.
//
// The first shares are equal, and later ones follow the last counts. A shard
// that seems to have no rows nearby is still probed at a least share, so that
// the pivot passes many rows even where one shard ends and another begins. That
// can overshoot by up to half of the distance, and the search then turns round.

// maxSteps bounds a search on a table whose rows move under it.
const maxSteps = 32

// runner is what a search knows of one shard's rows past the bookmark.
type runner struct {
	shard int
	// weight is in proportion to the rows that it is expected to have nearby.
	weight float64
	// ahead, if not nil, is its nth row past the bookmark.
	ahead *merge.Row
	nth   uint64
	// expected says that ahead should lie near the pivot.
	expected bool
	// left is all its rows past the bookmark, if counted says so.
	left    uint64
	counted bool
}

type stepper struct {
	*search
	at       Bookmark
	backward bool
	runners  []*runner
	// guessing says that no count has informed the weights yet.
	guessing bool
}

func (s *search) newStepper(from Bookmark) *stepper {
	t := &stepper{search: s, at: from, backward: from.Position > s.Offset, guessing: true}
	t.line(nil)
	return t
}

// line makes runners of the shards that have rows past the bookmark.
func (t *stepper) line(passed map[int]uint64) {
	t.runners = nil
	for _, shard := range t.Beyond(t.at.Cut, t.backward) {
		r := &runner{shard: shard, weight: 1}
		if passed != nil {
			r.weight = float64(passed[shard])
		}
		t.runners = append(t.runners, r)
	}
}

func (s *search) secondQuery(ctx context.Context, from Bookmark) (Bookmark, error) {
	t := s.newStepper(from)
	for range maxSteps {
		if t.distance(t.at.Position) <= t.cheap(true) {
			return t.at, nil
		}
		if len(t.runners) == 0 {
			if t.backward {
				return Bookmark{}, errContradicted
			}
			return s.pastTheEnd(from), nil
		}
		if moved, err := t.step(ctx); err != nil {
			return Bookmark{}, err
		} else if !moved {
			break
		}
	}
	return s.skipKeys(ctx, t.at)
}

func (t *stepper) remaining() uint64 {
	return max(t.at.Position, t.Offset) - min(t.at.Position, t.Offset)
}

// probes sets each runner's share, and returns the probes of those whose row
// at that share is not yet known.
func (t *stepper) probes() (probes []scan.Probe, probed []*runner) {
	var total float64
	for _, r := range t.runners {
		total += r.weight
	}
	remaining, shards := t.remaining(), uint64(len(t.runners))
	least := max(remaining/(2*shards), 1)
	for _, r := range t.runners {
		share := remaining / shards
		if total > 0 {
			share = min(uint64(float64(remaining)*(r.weight/total)), remaining)
		}
		r.expected = share >= least && (t.Spread() || !t.guessing && total > 0)
		switch share = max(share, least); {
		case r.counted && r.left < share:
			r.ahead = nil
		case r.ahead != nil && share == least && r.nth >= least && r.nth <= remaining:
		default:
			r.nth = share
			probes, probed = append(probes, scan.Probe{Shard: r.shard, From: t.at.Cut, Backward: t.backward, Nth: share}), append(probed, r)
		}
	}
	return probes, probed
}

// step moves the bookmark to the next pivot. It returns false if that has no
// exact bound.
func (t *stepper) step(ctx context.Context) (bool, error) {
	probes, probed := t.probes()
	rows, err := t.Probe(ctx, probes)
	if err != nil {
		return false, err
	}
	for i, r := range probed {
		r.ahead = rows[i]
	}
	leader, err := t.leader()
	if err != nil {
		return false, err
	}
	pivot := scan.Cut{After: !t.backward} // the far end, if every shard ran out
	if leader != nil {
		var ok bool
		if pivot, ok = t.CutAt(leader.ahead, !t.backward); !ok {
			return false, nil
		}
	}
	passed, err := t.countTo(ctx, pivot, leader)
	if err != nil {
		return false, err
	}
	return true, t.advance(pivot, passed)
}

// leader returns the runner whose probe is nearest, or nil if none found a row.
func (t *stepper) leader() (*runner, error) {
	var leader *runner
	for _, r := range t.runners {
		if r.ahead == nil {
			continue
		}
		if leader != nil {
			c, err := r.ahead.Rank.Compare(&leader.ahead.Rank)
			if err != nil {
				return nil, err
			}
			if (c < 0) == t.backward { // in a tie the earlier shard comes first
				continue
			}
		}
		leader = r
	}
	return leader, nil
}

// countTo returns how many rows each shard has between the bookmark and the
// pivot. It counts on whichever side of the pivot should be the shorter.
func (t *stepper) countTo(ctx context.Context, pivot scan.Cut, leader *runner) (map[int]uint64, error) {
	passed := map[int]uint64{}
	var ranges []scan.Range
	var record []func(uint64)
	count := func(r *runner, from, to scan.Cut, then func(uint64)) {
		ranges, record = append(ranges, scan.Between(r.shard, from, to, t.backward)), append(record, then)
	}
	for _, r := range t.runners {
		var probe scan.Cut
		fromProbe := r.ahead != nil && r.expected
		if fromProbe {
			probe, fromProbe = t.CutAt(r.ahead, !t.backward)
		}
		switch {
		case r == leader:
			passed[r.shard] = r.nth
		case fromProbe:
			count(r, pivot, probe, func(n uint64) { passed[r.shard] = r.nth - min(n, r.nth) })
		case leader == nil && r.counted:
			passed[r.shard] = r.left
		default:
			count(r, t.at.Cut, pivot, func(n uint64) { passed[r.shard] = n })
			if r.ahead == nil && !r.counted && leader != nil {
				count(r, pivot, scan.Cut{After: !t.backward}, func(n uint64) { r.left, r.counted = passed[r.shard]+n, true })
			}
		}
	}
	counts, err := t.Count(ctx, ranges)
	for i, n := range counts {
		record[i](n)
	}
	return passed, err
}

// advance moves the bookmark past the counted rows, and weighs the shards by them.
func (t *stepper) advance(pivot scan.Cut, passed map[int]uint64) error {
	var moved uint64
	for _, n := range passed {
		moved += n
	}
	if t.backward && (moved > t.at.Position || pivot.Key == nil && moved != t.at.Position) {
		return errContradicted
	}
	overshot := moved > t.remaining()
	t.at.Cut, t.guessing = pivot, false
	if t.backward {
		t.at.Position -= moved
	} else {
		t.at.Position += moved
	}
	if overshot {
		t.backward = !t.backward
		t.line(passed)
		return nil
	}
	t.runners = slices.DeleteFunc(t.runners, func(r *runner) bool {
		n := passed[r.shard]
		r.weight, r.left = float64(n), r.left-min(n, r.left)
		if r.nth -= min(n, r.nth); r.nth == 0 {
			r.ahead = nil
		}
		return pivot.Key == nil || r.counted && r.left == 0
	})
	return nil
}
