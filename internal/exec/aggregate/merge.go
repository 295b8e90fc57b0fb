package aggregate

import (
	"context"
	"database/sql/driver"
	"fmt"
	"io"
	"strconv"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/merge"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// fan returns what the shards are sent.
func (e *execution) fan() exec.Fan {
	q := e.text
	var b sqltext.Builder
	b.Add(e.query)
	limit := uint64(exec.NoLimit)
	if e.limited {
		limit = exec.Sum(e.offset, e.count)
	}
	if limit != exec.NoLimit || e.scope.Settings.SelectLimit != exec.NoLimit {
		b.Text(" LIMIT ", strconv.FormatUint(limit, 10))
	}
	b.Clause(" ", plain(q.Text(q.Lock))).Text(q.Gap(len(q.Tokens) - 1))
	fan := exec.Fan{Locking: !q.Lock.Empty()}
	for _, place := range e.places {
		fan.Targets = append(fan.Targets, e.address(b.Expr(), e.call, place))
	}
	return fan
}

// merged is the rows of all shards, in the plan's order. It holds one row a
// shard, and frees its connections at its end.
type merged struct {
	exec.Header
	shards *exec.Streams
	merger *merge.Merger
	ended  bool
}

func (e *execution) merge(ctx context.Context) (exec.Rows, error) {
	fan := e.fan()
	shards, err := e.call.Stream(ctx, fan)
	if err != nil {
		return nil, err
	}
	readers := make([]merge.Stream, len(shards.Rows))
	for i, rows := range shards.Rows {
		name := e.call.ShardName(&fan.Targets[i])
		if width := len(rows.Names()); width != e.width {
			_ = shards.Close() // the first error is the cause
			e.call.Catalog.Forget(fan.Targets[i].Logical)
			return nil, fmt.Errorf("shardmysql: shard %s gave %d columns and not %d: the table is being altered", name, width, e.width)
		}
		readers[i] = merge.NewReader(rows, &e.order, false, i, name)
	}
	return &merged{Header: make(exec.Header, e.width), shards: shards, merger: merge.New(readers, false)}, nil
}

func (m *merged) Next(dest []driver.Value) error {
	if m.ended {
		return io.EOF
	}
	row, err := m.merger.Next()
	if row != nil {
		copy(dest, row.Values)
		return nil
	} else if err != nil {
		return err
	}
	return end(m)
}

func (m *merged) Close() error {
	m.ended = true
	return m.shards.Close()
}

// end closes rows that have no more to give, and returns io.EOF unless that fails.
func end(rows exec.Rows) error {
	if err := rows.Close(); err != nil {
		return err
	}
	return io.EOF
}
