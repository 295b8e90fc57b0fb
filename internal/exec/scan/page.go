package scan

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"slices"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/merge"
	"github.com/shardmysql/shardmysql/internal/fault"
)

// Read asks for Take rows, after skipping Skip from a cut. Unless the query is
// Bounded, it must go forward from Start.
type Read struct {
	From       Cut
	Backward   bool
	KeysOnly   bool
	Skip, Take uint64
	// Counted asks for the rows from position Offset of the whole order, and for
	// a count that proves it. Skip is then the most that may be skipped, and the
	// read fails with a MovedError if that will not do. Only a scan that is
	// Countable can be read so, and not forward from Start or End.
	Counted bool
	Offset  uint64
	// Correction, if not nil, counts by the journal, unless the read is streamed.
	Correction *Correction
}

// Page is rows in memory, in the query's own order whichever way they were read.
type Page struct {
	exec.Header
	Rows []*merge.Row
	// Skipped holds the rows between the cut and Rows, unless they were streamed.
	Skipped []*merge.Row
	// Before is the number of rows before the cut of a counted read.
	Before uint64
	next   int
}

// Next implements exec.Rows.
func (p *Page) Next(dest []driver.Value) error {
	if p.next >= len(p.Rows) {
		return io.EOF
	}
	copy(dest, p.Rows[p.next].Values)
	p.next++
	return nil
}

// Close implements exec.Rows.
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
		slices.Reverse(page.Skipped)
	}
	return page, err
}

// Rows reads forward, as a Page if the read fits and else as a stream. That
// calls edge, if not nil, with the first and the last row of the Take.
func (s *Scan) Rows(ctx context.Context, r Read, edge func(row *merge.Row, index uint64)) (exec.Rows, error) {
	read := s.buffered
	if s.mayBeShort(r) {
		read = s.short
	}
	page, err := read(ctx, r)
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
	return page, nil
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
	page := &Page{Header: stream.Header, Before: stream.before}
	for i := range batch.Rows {
		page.Rows = append(page.Rows, &batch.Rows[i])
	}
	return page, err
}
