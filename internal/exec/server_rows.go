package exec

import (
	"cmp"
	"database/sql/driver"
	"io"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/conn/session"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// serverRows counts the rows of one server, and frees its lease, if any, on Close.
type serverRows struct {
	*backend.Rows
	env    *Env
	target Target
	cost   *Cost
	lease  *session.Lease
	moved  int64
	closed bool
	// asText says that the driver's own arguments forced the binary protocol on
	// a caller who would have had the text one.
	asText  bool
	columns []value.Field
	// ended, if not nil, is called once, when the connection is free again.
	ended func() error
}

func (r *serverRows) Next(dest []driver.Value) error {
	if r.closed {
		return io.EOF
	}
	err := r.Rows.Next(dest)
	if IsEOF(err) {
		return cmp.Or(r.end(), err)
	} else if err != nil {
		r.ended = nil
		return r.env.logicalError(&r.target, err)
	}
	r.moved++
	if r.asText {
		r.roundAsText(dest)
	}
	return nil
}

func (r *serverRows) end() error {
	ended := r.ended
	if r.ended = nil; ended == nil {
		return nil
	}
	return ended()
}

// roundAsText rounds floats as the text protocol prints them.
func (r *serverRows) roundAsText(row []driver.Value) {
	for i, value := range row {
		switch v := value.(type) {
		case float32:
			row[i] = float32(r.column(i).Printed(float64(v), 32))
		case float64:
			row[i] = r.column(i).Printed(v, 64)
		}
	}
}

func (r *serverRows) column(i int) *value.Field {
	if r.columns == nil {
		r.columns = r.Columns()
	}
	return &r.columns[i]
}

func (r *serverRows) Close() error {
	if r.closed {
		return nil
	}
	r.closed = true
	r.cost.RowsMoved.Add(r.moved)
	err := r.Rows.Close()
	if err == nil {
		err = r.end()
	}
	if r.lease != nil {
		r.lease.Release()
	}
	return err
}
