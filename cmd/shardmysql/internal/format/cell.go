// Package format turns the values of a result into text and JSON, losing nothing.
package format

import (
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// Kind says how a value is written.
type Kind uint8

// The kinds of value.
const (
	Null Kind = iota
	// Number is an integer or a floating-point number.
	Number
	// Formatted is a decimal, a time or bytes: text in a form that no user chose.
	Formatted
	Text
)

// Cell is one value.
type Cell struct {
	Kind Kind
	// Text is the value as MySQL prints it, with bytes in hexadecimal after "0x".
	Text string
}

// MarshalJSON writes all but numbers and NULL as strings, since many readers
// would round a decimal.
func (c Cell) MarshalJSON() ([]byte, error) {
	switch c.Kind {
	case Null:
		return []byte("null"), nil
	case Number:
		return []byte(c.Text), nil
	}
	return json.Marshal(c.Text)
}

// Column describes a column of a result.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// Reader reads a result whose connection has no parseTime, and speaks UTF-8.
type Reader struct {
	Columns []Column

	rows     *sql.Rows
	scanners []any
	row      []Cell
}

// NewReader returns a reader of rows, which the caller still closes.
func NewReader(rows *sql.Rows) (*Reader, error) {
	types, err := rows.ColumnTypes()
	if err != nil {
		return nil, err
	}
	r := &Reader{rows: rows, row: make([]Cell, len(types))}
	for i, t := range types {
		r.Columns = append(r.Columns, Column{Name: t.Name(), Type: t.DatabaseTypeName()})
		r.scanners = append(r.scanners, newScanner(&r.row[i], t.DatabaseTypeName()))
	}
	return r, nil
}

// Each calls use with every row, which is valid during the call.
func (r *Reader) Each(use func(row []Cell) error) error {
	for r.rows.Next() {
		if err := r.rows.Scan(r.scanners...); err != nil {
			return err
		}
		if err := use(r.row); err != nil {
			return err
		}
	}
	return r.rows.Err()
}

// scanner fills one cell. Its kind is that of a value that arrives as bytes.
type scanner struct {
	cell   *Cell
	kind   Kind
	binary bool
}

func newScanner(cell *Cell, typeName string) *scanner {
	s := &scanner{cell: cell, kind: Text}
	switch strings.TrimPrefix(typeName, "UNSIGNED ") {
	case "BIGINT":
		s.kind = Number
	case "DECIMAL", "DATE", "DATETIME", "TIMESTAMP", "TIME":
		s.kind = Formatted
	case "BINARY", "VARBINARY", "TINYBLOB", "BLOB", "MEDIUMBLOB", "LONGBLOB", "BIT", "GEOMETRY", "VECTOR":
		s.kind, s.binary = Formatted, true
	}
	return s
}

func (s *scanner) Scan(value any) error {
	switch v := value.(type) {
	case nil:
		*s.cell = Cell{}
	case int64:
		*s.cell = Cell{Number, strconv.FormatInt(v, 10)}
	case uint64:
		*s.cell = Cell{Number, strconv.FormatUint(v, 10)}
	case float32, float64:
		text, err := json.Marshal(v) // the shortest form that reads back the same
		*s.cell = Cell{Number, string(text)}
		return err
	case []byte:
		if s.binary {
			*s.cell = Cell{s.kind, "0x" + hex.EncodeToString(v)}
		} else {
			*s.cell = Cell{s.kind, string(v)}
		}
	default:
		return fmt.Errorf("cannot write a value of type %T", value)
	}
	return nil
}
