package aggregate

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"io"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/order"
)

// stage is one step between the shards' rows and the caller's.
type stage interface {
	// open returns the stage's rows. It owns in, also if it fails.
	open(ctx context.Context, e *execution, in exec.Rows) (exec.Rows, error)
	steps(e *execution) []exec.Step
}

func localStep(name, work string) []exec.Step {
	return []exec.Step{exec.LocalStep(name, exec.FanOut, work)}
}

// pipe is the rows that next makes, one at a time, out of those of source. It
// closes source at their end, which frees the connections.
type pipe struct {
	exec.Header
	source io.Closer
	next   func(dest []driver.Value) error
	closed bool
}

func newPipe(in exec.Rows, next func(dest []driver.Value) error) *pipe {
	return &pipe{Header: in.Columns(), source: in, next: next}
}

func (p *pipe) Next(dest []driver.Value) error {
	if p.closed {
		return io.EOF
	}
	err := p.next(dest)
	if exec.IsEOF(err) {
		return cmp.Or(p.Close(), err)
	}
	return err
}

func (p *pipe) Close() error {
	p.closed = true
	return p.source.Close()
}

// limit is the stage that applies LIMIT.
type limit struct{}

func (limit) steps(e *execution) []exec.Step {
	if e.count == exec.NoLimit && e.offset == 0 {
		return localStep("limit", "take all rows, in order")
	}
	return localStep("limit", fmt.Sprintf("skip %d rows and take %d, in order", e.offset, e.count))
}

func (limit) open(_ context.Context, e *execution, in exec.Rows) (exec.Rows, error) {
	skip, take := e.offset, e.count
	return newPipe(in, func(dest []driver.Value) error {
		if take == 0 {
			return io.EOF
		}
		for ; skip > 0; skip-- {
			if err := in.Next(dest); err != nil {
				return err
			}
		}
		take--
		return in.Next(dest)
	}), nil
}

// unique is the stage for DISTINCT over groups. It keeps the rank of each row
// that it has passed on.
type unique struct{ by ranker }

func (u *unique) steps(*execution) []exec.Step {
	return localStep("distinct", "drop the groups that repeat an earlier one, in memory")
}

func (u *unique) open(_ context.Context, e *execution, in exec.Rows) (exec.Rows, error) {
	by, passed := u.by, seen{memory: &e.memory, work: "DISTINCT over groups"}
	var rank order.Rank
	return newPipe(in, func(dest []driver.Value) (err error) {
		for fresh := false; !fresh && err == nil; {
			if err = in.Next(dest); err == nil {
				rank, err = by.rank(rank.Bytes, dest)
			}
			if err == nil {
				fresh, err = passed.add(rank.Bytes)
			}
		}
		return err
	}), nil
}
