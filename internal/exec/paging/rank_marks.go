package paging

import (
	"context"
	"time"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/merge"
	"github.com/shardmysql/shardmysql/internal/exec/scan"
)

// The size of one order's marks. A stride this short lets any page be fetched
// in one round; it doubles whenever the marks would pass a bound.
const (
	firstStride  = 128
	maxMarks     = 16384
	maxMarkBytes = 4 << 20
)

// rankMarks holds the cut before every stride-th row of an order.
type rankMarks struct {
	stride, total uint64
	// cuts[i] is before row i*stride. Its Key is nil if that row has no bound.
	cuts    []scan.Cut
	counted time.Time
}

// buildRankMarks reads every key of the scan once.
func buildRankMarks(ctx context.Context, sc *scan.Scan) (*rankMarks, error) {
	m := &rankMarks{stride: firstStride, counted: time.Now()}
	stream, err := sc.Stream(ctx, scan.Read{From: scan.Start, KeysOnly: true, Take: exec.NoLimit})
	if err != nil {
		return nil, err
	}
	size := 0
	return m, stream.Each(func(row *merge.Row) error {
		if m.total%m.stride == 0 {
			b := Bookmark{}
			if cut, ok := sc.CutAt(row, false); ok {
				b.Cut = cut
			}
			m.cuts, size = append(m.cuts, b.Cut), size+b.size()
			if len(m.cuts) > maxMarks || size > maxMarkBytes {
				m.thin()
				size /= 2
			}
		}
		m.total++
		return nil
	})
}

// thin keeps every other mark.
func (m *rankMarks) thin() {
	kept := m.cuts[:0]
	for i := 0; i < len(m.cuts); i += 2 {
		kept = append(kept, m.cuts[i])
	}
	clear(m.cuts[len(kept):])
	m.cuts, m.stride = kept, 2*m.stride
}

func (m *rankMarks) countedAt() time.Time { return m.counted }

func (m *rankMarks) nearest(w Window, flipped bool) (best Bookmark, found bool) {
	if len(m.cuts) == 0 {
		return Bookmark{}, false
	}
	for _, position := range []uint64{w.Offset, w.end()} {
		row := min(position, m.total-1)
		if flipped {
			row = m.total - 1 - row
		}
		for i := row / m.stride; i <= row/m.stride+1 && i < uint64(len(m.cuts)); i++ {
			b := Bookmark{Cut: m.cuts[i], Position: i * m.stride, Counted: m.counted}
			if flipped {
				b.Position = m.total - 1 - b.Position
			}
			if b.Cut.Key != nil && w.beside(b.Position) && (!found || w.distance(b.Position) < w.distance(best.Position)) {
				best, found = b, true
			}
		}
	}
	return best, found
}
