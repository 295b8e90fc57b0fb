package aggregate

import (
	"context"
	"database/sql/driver"
	"math/big"
	"strings"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// output is the last stage. It holds the place of each of the caller's columns.
type output []int

// leading returns the output of so many columns that come first.
func leading(columns int) output {
	o := make(output, columns)
	for i := range o {
		o[i] = i
	}
	return o
}

// A result within these bounds is read at once, which frees its connections.
const (
	aheadRows  = 1000
	aheadBytes = 1 << 20
)

func (o output) steps(*execution) []exec.Step { return localStep("output", "drop the helper columns") }

func (o output) open(_ context.Context, e *execution, in exec.Rows) (exec.Rows, error) {
	given := make([]driver.Value, len(in.Columns()))
	read := func(dest []driver.Value) error {
		if err := in.Next(given); err != nil {
			return err
		}
		for i, column := range o {
			dest[i] = conform(given[column], &e.header[i], e.call.Binary)
		}
		for _, i := range e.numberedBits {
			dest[i] = numberOfBits(dest[i])
		}
		return nil
	}
	ahead, row := &exec.Buffer{Header: e.header}, make([]driver.Value, len(o))
	for size := int64(0); len(ahead.Rows) < aheadRows && size < min(aheadBytes, e.memory.limit/8); size += exec.Size(row) {
		if err := read(row); exec.IsEOF(err) {
			return ahead, in.Close()
		} else if err != nil {
			_ = in.Close() // the first error is the cause
			return nil, err
		}
		ahead.Rows = append(ahead.Rows, exec.Keep(row))
	}
	return &pipe{Header: e.header, source: in, next: func(dest []driver.Value) error {
		if len(ahead.Rows) > 0 {
			return ahead.Next(dest)
		}
		return read(dest)
	}}, nil
}

// numberedBits returns the places of the BIT columns that header has as integers. A server's
// DISTINCT makes them so in a temporary table, and the shards' GROUP BY does not.
func (s *statement) numberedBits(header exec.Header) (places []int) {
	for i, t := range s.outputs {
		if t.column != nil && t.typ.Class() == value.Bit && strings.HasSuffix(header[i].Type, "INT") {
			places = append(places, i)
		}
	}
	return places
}

// numberOfBits returns a BIT value as go-sql-driver gives its number for an integer column.
func numberOfBits(v driver.Value) driver.Value {
	bits, ok := v.([]byte)
	if !ok || len(bits) > 8 { // it is a number already
		return v
	}
	n := new(big.Int).SetBytes(bits)
	if n.IsInt64() {
		return n.Int64()
	}
	return n.Append(nil, 10)
}

// conform gives a value the Go type that go-sql-driver gives for the column.
func conform(value driver.Value, column *value.Field, binary bool) driver.Value {
	switch v := value.(type) {
	case int64:
		if column.Type == "BOOLEAN" {
			return v != 0
		}
	case bool:
		if column.Type != "BOOLEAN" && v {
			return int64(1)
		} else if column.Type != "BOOLEAN" {
			return int64(0)
		}
	case float64:
		if !binary {
			v = column.Printed(v, 64)
		}
		if column.Type == "FLOAT" {
			return float32(v)
		}
		return v
	}
	return value
}
