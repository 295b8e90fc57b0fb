package aggregate

import (
	"context"
	"database/sql/driver"
	"io"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/exec"
)

// output is the last stage. It holds the place of each of the caller's columns.
type output []int

// A result within these bounds is read at once, which frees its connections.
const (
	aheadRows  = 1000
	aheadBytes = 1 << 20
)

func (o output) explain(*execution) exec.Step {
	return exec.LocalStep("output", exec.FanOut, "drop the helper columns")
}

func (o output) open(_ context.Context, e *execution, in exec.Rows) (exec.Rows, error) {
	rows := &outputRows{Header: e.header, in: in, columns: o, binary: e.call.Binary, row: make([]driver.Value, len(in.Columns()))}
	row := make([]driver.Value, len(o))
	for size := int64(0); len(rows.ahead) < aheadRows && size < min(aheadBytes, e.memory.limit/8); size += exec.Size(row) {
		if err := rows.read(row); exec.IsEOF(err) {
			return &exec.Buffer{Header: e.header, Rows: rows.ahead}, in.Close()
		} else if err != nil {
			_ = in.Close() // the first error is the cause
			return nil, err
		}
		rows.ahead = append(rows.ahead, exec.Keep(row))
	}
	return rows, nil
}

type outputRows struct {
	exec.Header
	in      exec.Rows
	columns output
	binary  bool
	row     []driver.Value
	ahead   [][]driver.Value
	closed  bool
}

func (r *outputRows) Next(dest []driver.Value) error {
	if r.closed {
		return io.EOF
	} else if len(r.ahead) == 0 {
		return r.read(dest)
	}
	copy(dest, r.ahead[0])
	r.ahead = r.ahead[1:]
	return nil
}

func (r *outputRows) read(dest []driver.Value) error {
	if err := r.in.Next(r.row); err != nil {
		return err
	}
	for i, column := range r.columns {
		dest[i] = r.conform(r.row[column], &r.Header[i])
	}
	return nil
}

// conform gives a value the Go type that go-sql-driver gives for the column.
func (r *outputRows) conform(value driver.Value, column *backend.Column) driver.Value {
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
		if !r.binary {
			v = column.Printed(v, 64)
		}
		if column.Type == "FLOAT" {
			return float32(v)
		}
		return v
	}
	return value
}

func (r *outputRows) Close() error {
	r.closed, r.ahead = true, nil
	return r.in.Close()
}
