package fetch

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/run"
)

// Read asks for Take rows, after skipping Skip from a cut. Unless the query is
// Bounded, it must go forward from Start.
type Read struct {
	From       Cut
	Backward   bool
	KeysOnly   bool
	Skip, Take uint64
}

// Page is rows in memory, in the query's own order whichever way they were read.
type Page struct {
	run.Header
	Rows []*merge.Row
	next int
}

// Next implements run.Rows.
func (p *Page) Next(dest []driver.Value) error {
	if p.next >= len(p.Rows) {
		return io.EOF
	}
	copy(dest, p.Rows[p.next].Values)
	p.next++
	return nil
}

// Close implements run.Rows.
func (p *Page) Close() error {
	p.Rows = nil
	return nil
}

// errTooBig says that a read that seemed to fit has to be streamed.
var errTooBig = errors.New("the rows do not fit in memory")

// Page reads rows into memory, and frees the connections at once. A read that
// does not fit is streamed, and fails if the page itself is past memoryLimit.
func (s *Scan) Page(ctx context.Context, r Read) (*Page, error) {
	page, err := s.buffered(ctx, r)
	if errors.Is(err, errTooBig) {
		page, err = s.collected(ctx, r)
	}
	if err == nil && r.Backward {
		slices.Reverse(page.Rows)
	}
	return page, err
}

// Rows reads forward, in memory if the read fits and else as a stream. It
// calls edge, if not nil, with the first and the last row of the Take.
func (s *Scan) Rows(ctx context.Context, r Read, edge func(row *merge.Row, index uint64)) (run.Rows, error) {
	page, err := s.buffered(ctx, r)
	if errors.Is(err, errTooBig) {
		stream, err := s.Stream(ctx, r)
		if err != nil {
			return nil, err
		}
		stream.edge = edge
		return stream, nil
	} else if err != nil {
		return nil, err
	}
	page.Edges(edge)
	return page, nil
}

// Edges calls edge, if not nil, with the page's first and last row.
func (p *Page) Edges(edge func(row *merge.Row, index uint64)) {
	if last := len(p.Rows) - 1; last >= 0 && edge != nil {
		edge(p.Rows[0], 0)
		edge(p.Rows[last], uint64(last))
	}
}

func (s *Scan) buffered(ctx context.Context, r Read) (*Page, error) {
	need, asks := run.Sum(r.Skip, r.Take), s.sparingAsks(r)
	if !s.fit(asks) {
		return nil, errTooBig
	}
	batches := make([]merge.Batch, len(s.Places))
	header, err := s.gather(ctx, asks, batches)
	if err != nil {
		return nil, err
	}
	merged, err := mergeBatches(batches, r.Backward, need)
	if err != nil {
		return nil, err
	}
	refills := s.refills(asks, batches, merged, need)
	if missing := need - uint64(len(merged)); missing > 0 && len(asks) == 1 {
		for _, later := range s.fullAsks(r) {
			if later.limit = roundUp(missing, need); later.shard != asks[0].shard {
				refills = append(refills, later)
			}
		}
	}
	if len(refills) > 0 {
		if !s.fit(slices.Concat(asks, refills)) {
			return nil, errTooBig
		}
		if _, err := s.gather(ctx, refills, batches); err != nil {
			return nil, err
		}
		if merged, err = mergeBatches(batches, r.Backward, need); err != nil {
			return nil, err
		}
	}
	s.noteShares(r, merged)
	return &Page{Header: header, Rows: merged[min(r.Skip, uint64(len(merged))):]}, nil
}

// refills returns what to ask of the shards whose share ran out before the
// merged rows did. Each is asked for all that can follow its last row, by a
// key bound, so that one more round is always enough and leaves no gap.
func (s *Scan) refills(asks []ask, batches []merge.Batch, merged []*merge.Row, need uint64) []ask {
	var refills []ask
	for i, row := range merged {
		batch := &batches[row.Stream]
		left := need - uint64(i) - 1
		if left == 0 || row != &batch.Rows[len(batch.Rows)-1] {
			continue
		}
		refill := asks[slices.IndexFunc(asks, func(a ask) bool { return a.shard == row.Stream })]
		if uint64(len(batch.Rows)) < refill.limit {
			continue
		}
		refill.limit = roundUp(left, need)
		if cut, ok := s.CutAt(row, !refill.backward); ok {
			refill.from = cut
		} else {
			refill.limit, *batch = need, merge.Batch{}
		}
		refills = append(refills, refill)
	}
	return refills
}

// gather adds the rows of each ask to its shard's batch, and returns the
// columns that the caller sees.
func (s *Scan) gather(ctx context.Context, asks []ask, batches []merge.Batch) (run.Header, error) {
	fan := s.fan(asks)
	var header run.Header
	var size atomic.Int64
	widths := make([]int, len(asks))
	err := s.Call.Gather(ctx, fan, func(i int, rows run.Rows) error {
		if widths[i] = len(rows.Names()); i == 0 {
			header = rows.Columns()[:widths[i]-s.Order.Width()]
		}
		batch, reader := &batches[asks[i].shard], s.reader(rows, asks[i], &fan.Targets[i])
		batch.Expect(int(min(asks[i].limit, 128)), widths[i])
		for counted := batch.Size; ; {
			row, err := reader.Next()
			if row == nil {
				return err
			}
			if batch.Keep(row); batch.Size-counted > 64<<10 {
				if size.Add(batch.Size-counted) > min(s.Call.Options.MemoryLimit, maxBufferedBytes) {
					return errTooBig
				}
				counted = batch.Size
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return header, s.sameWidth(fan, widths)
}

// maxBufferedBytes is the size past which even a few rows are streamed.
const maxBufferedBytes = 32 << 20

func (s *Scan) sameWidth(fan run.Fan, widths []int) error {
	for i, width := range widths {
		if width != widths[0] {
			s.Call.Catalog.Forget(fan.Targets[i].Logical)
			return fmt.Errorf("shardmysql: shard %s gave %d columns and shard %s gave %d: the table is being altered",
				s.Call.ShardName(&fan.Targets[0]), widths[0]-s.Order.Width(), s.Call.ShardName(&fan.Targets[i]), width-s.Order.Width())
		}
	}
	return nil
}

func mergeBatches(batches []merge.Batch, backward bool, need uint64) ([]*merge.Row, error) {
	streams, total := make([]merge.Stream, len(batches)), 0
	for i := range batches {
		batches[i].Rewind()
		streams[i], total = &batches[i], total+len(batches[i].Rows)
	}
	merger := merge.New(streams, backward)
	merged := make([]*merge.Row, min(need, uint64(total)))
	for i := range merged {
		var err error
		if merged[i], err = merger.Next(); err != nil {
			return nil, err
		}
	}
	return merged, nil
}

// collected is Page for a read that has to be streamed.
func (s *Scan) collected(ctx context.Context, r Read) (*Page, error) {
	stream, err := s.Stream(ctx, r)
	if err != nil {
		return nil, err
	}
	var batch merge.Batch
	err = stream.Each(func(row *merge.Row) error {
		if batch.Keep(row); batch.Size > s.Call.Options.MemoryLimit {
			return &fault.MemoryError{Work: "a page that is read backward or by a cursor", Limit: s.Call.Options.MemoryLimit}
		}
		return nil
	})
	page := &Page{Header: stream.Header}
	for i := range batch.Rows {
		page.Rows = append(page.Rows, &batch.Rows[i])
	}
	return page, err
}
