// Package format turns the values of a result into text and JSON, losing nothing.
package format

import (
	"cmp"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/shardmysql/shardmysql/internal/sql/value"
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

// Read calls start with the columns of rows, then use with each row, which is valid
// during the call. The connection must have no parseTime, and speak UTF-8.
func Read(rows *sql.Rows, start func([]Column) error, use func([]Cell) error) error {
	types, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	columns, row, scanners := make([]Column, len(types)), make([]Cell, len(types)), make([]any, len(types))
	for i, t := range types {
		columns[i] = Column{Name: t.Name(), Type: t.DatabaseTypeName()}
		scanners[i] = newScanner(&row[i], t.DatabaseTypeName())
	}
	for err = start(columns); err == nil && rows.Next(); {
		if err = rows.Scan(scanners...); err == nil {
			err = use(row)
		}
	}
	return cmp.Or(err, rows.Err())
}

// scanner fills one cell. Its kind is that of a value that arrives as bytes.
type scanner struct {
	cell   *Cell
	kind   Kind
	binary bool
}

func newScanner(cell *Cell, typeName string) *scanner {
	s := &scanner{cell: cell, kind: Text}
	switch t := (value.Field{Type: typeName}).ValueType(); {
	case t.Name == "bigint":
		s.kind = Number
	case t.Class() == value.Decimal, t.Class() == value.Temporal:
		s.kind = Formatted
	case t.Class() == value.Binary, t.Class() == value.Bit, t.Name == "geometry", t.Name == "vector":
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
