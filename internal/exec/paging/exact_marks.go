package paging

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/merge"
	"github.com/shardmysql/shardmysql/internal/exec/scan"
	"github.com/shardmysql/shardmysql/internal/meta/journal"
	"github.com/shardmysql/shardmysql/internal/sql/order"
)

// exactMarks is the marks of an order on a table with a journal. Each is an anchor as
// well as a hint. They are read once, and then follow the journal: an image moves the
// marks after it, and only a gap that has grown is read again. A published value never changes.
type exactMarks struct {
	order  *order.Order
	stride uint64
	// rows holds the keys of the row after each mark. The End is one more mark.
	rows []merge.Row
	// before holds each mark's base on each shard, mark by mark.
	before []int64
	// positions has the unsealed images too, as of counted.
	positions []uint64
	shards    []markedShard // in the order of the scan's places
	counted   time.Time
}

type markedShard struct {
	number int
	epoch  journal.Epoch
	marker journal.Marker
}

const (
	// Exact marks may be more than hints, since the rows from a mark to the page are then most of its cost.
	maxExactMarks     = 2 * maxMarks
	maxExactMarkBytes = 2 * maxMarkBytes
	// gapsPerTurn bounds the gaps that are read in one snapshot.
	gapsPerTurn = 32
)

// errLapsed says that the journal no longer leads from the marks to the present.
var errLapsed = errors.New("the journal has been bypassed or pruned, or is too long")

// errUnproved says that the marks stand as they were, and that a turn in a view may do better.
var errUnproved = errors.New("the journal cannot be proved whole")

func (m *exactMarks) bases(mark int) []int64 {
	return m.before[mark*len(m.shards) : (mark+1)*len(m.shards)]
}

func compareRows(a, b *merge.Row) int {
	// A mark has an exact bound, so its rank is in no doubt.
	return cmp.Or(bytes.Compare(a.Rank.Bytes, b.Rank.Bytes), a.Stream-b.Stream)
}

// follow returns the marks as of now. If m is nil, it reads all keys. It reads none unless
// inView is set, since keys and images must come from one snapshot.
func (m *exactMarks) follow(ctx context.Context, sc *scan.Scan, proof *scan.Proof, inView bool) (*exactMarks, error) {
	next := &exactMarks{order: &sc.Order, stride: firstStride, before: make([]int64, len(sc.Places)), counted: time.Now()}
	markers := make([]journal.Marker, len(sc.Places))
	if m != nil {
		next.stride, next.rows, next.before = m.stride, m.rows, slices.Clone(m.before)
		if !slices.EqualFunc(m.shards, sc.Places, func(shard markedShard, place scope.Place) bool { return shard.number == place.Shard }) {
			return nil, errLapsed
		}
		for i, shard := range m.shards {
			if markers[i] = shard.marker; shard.epoch != proof.Epoch(i) || shard.marker <= 0 {
				return nil, errLapsed
			}
		}
	}
	changes, err := sc.Changes(ctx, proof, markers, inView)
	if err != nil {
		return nil, err
	}
	for i, c := range changes {
		if c.Last == 0 {
			return nil, errLapsed
		}
		next.shards = append(next.shards, markedShard{sc.Places[i].Shard, proof.Epoch(i), c.Last})
	}
	if m == nil {
		err = next.readAll(ctx, sc)
	} else {
		next.shift(changes, func(image *scan.Image) int64 { return image.Sign })
		err = next.fillGaps(ctx, sc, inView)
	}
	if err != nil {
		return nil, err
	}
	// So far the bases are the rows in the snapshot.
	next.place()
	next.shift(changes, func(image *scan.Image) int64 {
		if image.Sealed {
			return 0
		}
		return -image.Sign
	})
	verdicts, err := proof.Check(ctx, func(shard int) string { return changes[shard].Server })
	if err == nil && slices.Max(verdicts) != scan.Intact {
		err = errUnproved
	}
	return next, err
}

// shift adds each image's weight to the bases of the marks after it.
func (m *exactMarks) shift(changes []scan.Changes, weight func(*scan.Image) int64) {
	steps := make([]int64, len(m.rows)+1)
	for shard, c := range changes {
		for i := range c.Images {
			image := &c.Images[i]
			steps[sort.Search(len(m.rows), func(mark int) bool { return compareRows(&image.Row, &m.rows[mark]) < 0 })] += weight(image)
		}
		var sum int64
		for mark := 0; len(c.Images) > 0 && mark < len(steps); mark++ {
			sum, steps[mark] = sum+steps[mark], 0
			m.before[mark*len(m.shards)+shard] += sum
		}
	}
}

// place sets the positions from the bases.
func (m *exactMarks) place() {
	m.positions = make([]uint64, len(m.rows)+1)
	for mark := range m.positions {
		m.positions[mark] = uint64(max(sum(m.bases(mark)), 0))
	}
}

func sum(rows []int64) (total int64) {
	for _, n := range rows {
		total += n
	}
	return total
}

// marking collects marks in their order, about a stride apart.
type marking struct {
	stride uint64
	rows   merge.Batch
	before []int64
	// last is the position of the last mark.
	last int64
}

// add adds a mark, unless it is within half a stride of the last.
func (k *marking) add(row *merge.Row, before []int64) {
	position := sum(before)
	if position-k.last < int64(k.stride/2) {
		return
	}
	k.rows.Keep(row)
	k.before, k.last = append(k.before, before...), position
	if len(k.rows.Rows) > maxExactMarks || k.rows.Size+8*int64(len(k.before)) > maxExactMarkBytes {
		thinner := marking{stride: 2 * k.stride}
		for i := 1; i < len(k.rows.Rows); i += 2 {
			thinner.add(&k.rows.Rows[i], k.before[i*len(before):(i+1)*len(before)])
		}
		*k = thinner
	}
}

// read marks so many rows from a cut, and adds them to the shards' rows before it.
func (k *marking) read(ctx context.Context, sc *scan.Scan, from scan.Cut, rows uint64, before []int64) error {
	stream, err := sc.Stream(ctx, scan.Read{From: from, Take: rows})
	if err != nil {
		return err
	}
	position := sum(before)
	return stream.Each(func(row *merge.Row) error {
		if position-k.last >= int64(k.stride) {
			if _, ok := sc.CutAt(row, false); ok {
				k.add(&merge.Row{Values: row.Values[len(row.Values)-sc.Order.Width():], Rank: row.Rank, Stream: row.Stream}, before)
			}
		}
		before[row.Stream]++
		position++
		return nil
	})
}

func (m *exactMarks) take(k *marking, totals []int64) {
	m.stride, m.rows, m.before = k.stride, k.rows.Rows, slices.Concat(k.before, totals)
}

func (m *exactMarks) readAll(ctx context.Context, sc *scan.Scan) error {
	k, totals := &marking{stride: m.stride}, make([]int64, len(m.shards))
	err := k.read(ctx, sc, scan.Start, exec.NoLimit, totals)
	m.take(k, totals)
	return err
}

// fillGaps marks the rows between marks that have drifted apart, and drops marks that have closed up.
func (m *exactMarks) fillGaps(ctx context.Context, sc *scan.Scan, inView bool) error {
	m.place()
	gap := func(mark int) uint64 {
		if mark == 0 {
			return m.positions[0]
		}
		return m.positions[mark] - min(m.positions[mark-1], m.positions[mark])
	}
	var wide []int
	for mark := range m.positions {
		if gap(mark) > 2*m.stride && len(wide) < gapsPerTurn {
			wide = append(wide, mark)
		}
	}
	if wide == nil {
		return nil
	} else if !inView {
		return errUnproved
	}
	k := &marking{stride: m.stride}
	for mark := range m.positions {
		if slices.Contains(wide, mark) {
			from, before := scan.Start, make([]int64, len(m.shards))
			if mark > 0 {
				from, _ = sc.CutAt(&m.rows[mark-1], false)
				copy(before, m.bases(mark-1))
			}
			if err := k.read(ctx, sc, from, gap(mark), before); err != nil {
				return err
			} else if !slices.Equal(before, m.bases(mark)) {
				return errLapsed
			}
		}
		if mark < len(m.rows) {
			k.add(&m.rows[mark], m.bases(mark))
		}
	}
	m.take(k, m.bases(len(m.rows)))
	return nil
}

// bookmark returns a mark as a search sees it. If flipped, that is in the opposite order.
func (m *exactMarks) bookmark(mark int, flipped bool) Bookmark {
	row := &m.rows[mark]
	key, _ := m.order.Values(row.Values)
	b := Bookmark{Cut: scan.Cut{Key: key, Shard: m.shards[row.Stream].number, After: flipped}, Position: m.positions[mark], Counted: m.counted}
	if flipped {
		b.Position = m.total() - min(b.Position, m.total())
	}
	return b
}

func (m *exactMarks) total() uint64 { return m.positions[len(m.rows)] }

// around returns the marks on either side of a position.
func (m *exactMarks) around(position uint64, flipped bool) (from, to int) {
	if flipped {
		position = m.total() - min(position, m.total())
	}
	mark, _ := slices.BinarySearch(m.positions[:len(m.rows)], position)
	return max(mark-1, 0), min(mark+1, len(m.rows))
}

func (m *exactMarks) nearest(w Window, flipped bool) (best Bookmark, found bool) {
	for _, position := range []uint64{w.Offset, w.end()} {
		for mark, to := m.around(position, flipped); mark < to; mark++ {
			if b := m.bookmark(mark, flipped); w.beside(b.Position) && (!found || w.distance(b.Position) < w.distance(best.Position)) {
				best, found = b, true
			}
		}
	}
	return best, found
}

// anchor returns the anchor that is nearest to a position, or nil, and its own position.
func (m *exactMarks) anchor(position uint64, flipped bool) (*scan.Anchor, uint64) {
	mark, to := m.around(position, flipped)
	if mark == to {
		return nil, 0
	}
	at := Window{Offset: position}
	b := m.bookmark(mark, flipped)
	if other := m.bookmark(to-1, flipped); at.distance(other.Position) < at.distance(b.Position) {
		b, mark = other, to-1
	}
	a := &scan.Anchor{Cut: b.Cut, Bases: make(map[int]scan.Base, len(m.shards))}
	for i, shard := range m.shards {
		rows := m.bases(mark)[i]
		if flipped {
			rows = m.bases(len(m.rows))[i] - rows
		}
		a.Bases[shard.number] = scan.Base{Rows: rows, Marker: shard.marker, Epoch: shard.epoch}
	}
	return a, b.Position
}

func (m *exactMarks) countedAt() time.Time { return m.counted }
