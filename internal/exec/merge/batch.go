package merge

import (
	"database/sql/driver"
	"slices"
)

// Batch is rows held in memory, as a Stream. The zero value is empty.
type Batch struct {
	Rows []Row
	// Size is about how many bytes they take.
	Size int64

	next int
	// Rows share these blocks, so that keeping one costs few allocations.
	values []driver.Value
	bytes  []byte
}

// Expect makes room for so many more rows of the given width.
func (b *Batch) Expect(rows, width int) {
	b.Rows = slices.Grow(b.Rows, rows)
	b.values = make([]driver.Value, 0, rows*width)
}

// Keep adds a copy of row.
func (b *Batch) Keep(row *Row) {
	width := len(row.Values)
	if cap(b.values)-len(b.values) < width {
		b.values = make([]driver.Value, 0, width*min(max(len(b.Rows), 1), 256))
	}
	kept := *row
	kept.Values = append(b.values[len(b.values):], row.Values...)[:width:width]
	b.values = b.values[:len(b.values)+width]
	for i, value := range kept.Values {
		if raw, ok := value.([]byte); ok && len(raw) > 0 {
			kept.Values[i] = b.keepBytes(raw)
		}
	}
	kept.Rank.Bytes = b.keepBytes(row.Rank.Bytes)
	b.Rows = append(b.Rows, kept)
	b.Size += int64(64 + 40*width)
}

func (b *Batch) keepBytes(raw []byte) []byte {
	if cap(b.bytes)-len(b.bytes) < len(raw) {
		b.bytes = make([]byte, 0, max(len(raw), min(2*cap(b.bytes)+512, 32<<10)))
	}
	start := len(b.bytes)
	b.bytes = append(b.bytes, raw...)
	b.Size += int64(len(raw))
	return b.bytes[start:len(b.bytes):len(b.bytes)]
}

// Next implements Stream. Its rows stay valid.
func (b *Batch) Next() (*Row, error) {
	if b.next == len(b.Rows) {
		return nil, nil
	}
	b.next++
	return &b.Rows[b.next-1], nil
}

// Rewind makes Next start again.
func (b *Batch) Rewind() { b.next = 0 }
