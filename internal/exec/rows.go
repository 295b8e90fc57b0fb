package exec

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"io"

	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// Rows is a stream of rows. Its reader must call Close, and may do so again.
type Rows interface {
	// Names and Columns are valid until Close.
	Names() []string
	Columns() []value.Field
	// Next fills dest, which has a place for each column, or returns io.EOF.
	// Bytes in dest are valid until the next call.
	Next(dest []driver.Value) error
	Close() error
}

// resultSets is implemented by Rows that may be followed by more result sets.
type resultSets interface {
	HasNextResultSet() bool
	NextResultSet() error
}

// HasNextResultSet reports whether another result set follows rows.
func HasNextResultSet(rows Rows) bool {
	sets, ok := rows.(resultSets)
	return ok && sets.HasNextResultSet()
}

// NextResultSet moves rows on to their next result set, or returns io.EOF.
func NextResultSet(rows Rows) error {
	if sets, ok := rows.(resultSets); ok {
		return sets.NextResultSet()
	}
	return io.EOF
}

// Header is the columns of a result. It gives Rows their Names and Columns.
type Header []value.Field

// Columns implements Rows.
func (h Header) Columns() []value.Field { return h }

// Names implements Rows.
func (h Header) Names() []string {
	names := make([]string, len(h))
	for i := range h {
		names[i] = h[i].Name
	}
	return names
}

// Buffer is Rows held in memory.
type Buffer struct {
	Header
	// Rows are those not yet read. A row may be longer than the Header.
	Rows [][]driver.Value
}

// Next implements Rows.
func (b *Buffer) Next(dest []driver.Value) error {
	if len(b.Rows) == 0 {
		return io.EOF
	}
	copy(dest, b.Rows[0])
	b.Rows = b.Rows[1:]
	return nil
}

// Close implements Rows.
func (b *Buffer) Close() error {
	b.Rows = nil
	return nil
}

// Each calls visit for the remaining rows, and closes rows. The row and its
// bytes are valid only during the call.
func Each(rows Rows, visit func(row []driver.Value) error) error {
	row := make([]driver.Value, len(rows.Names()))
	for {
		err := rows.Next(row)
		if IsEOF(err) {
			return rows.Close()
		}
		if err == nil {
			err = visit(row)
		}
		if err != nil {
			return cmp.Or(err, rows.Close())
		}
	}
}

// Drain reads the remaining rows for their errors alone, and closes rows.
func Drain(rows Rows) error { return Each(rows, func([]driver.Value) error { return nil }) }

// Keep returns a copy of row that owns its bytes.
func Keep(row []driver.Value) []driver.Value {
	kept := make([]driver.Value, len(row))
	for i, value := range row {
		kept[i] = KeepValue(value)
	}
	return kept
}

// KeepValue returns value with bytes of its own.
func KeepValue(value driver.Value) driver.Value {
	if raw, ok := value.([]byte); ok {
		return bytes.Clone(raw)
	}
	return value
}

// Size returns about how many bytes a kept row takes.
func Size(row []driver.Value) int64 {
	size := 24 + 32*len(row)
	for _, value := range row {
		switch value := value.(type) {
		case []byte:
			size += 8 + len(value)
		case string:
			size += len(value)
		}
	}
	return int64(size)
}
