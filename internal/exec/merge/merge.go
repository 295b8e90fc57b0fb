// Package merge joins sorted streams of rows into one.
package merge

import (
	"database/sql/driver"
	"fmt"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/order"
)

// Row is a row with its place in the order.
type Row struct {
	Values []driver.Value
	Rank   order.Rank
	// Stream is the index of the stream that gave it, and breaks ties.
	Stream int
}

// Stream gives rows in order. It returns nil at its end. A row is valid until
// the next call.
type Stream interface {
	Next() (*Row, error)
}

// Merger is a tournament tree over the streams' first rows. Each inner node
// holds the loser of the match played there, and node 0 the overall winner.
// When the winner's stream moves on, only the matches on its path are played
// again, so a row costs one comparison a level and no allocation.
type Merger struct {
	streams []Stream
	heads   []*Row
	tree    []int
	sign    int
	started bool
	err     error
}

// New merges streams. If backward, they and the result are in the opposite of
// their ranks' order.
func New(streams []Stream, backward bool) *Merger {
	return &Merger{streams: streams, tree: make([]int, len(streams)), sign: sign(backward)}
}

func sign(backward bool) int {
	if backward {
		return -1
	}
	return 1
}

// Heads returns the first row of each stream, or nil for one that has none. It
// may be called before Next, which still gives those rows.
func (m *Merger) Heads() ([]*Row, error) {
	if m.heads == nil {
		m.heads = make([]*Row, len(m.streams))
		for i := range m.streams {
			m.advance(i)
		}
	}
	return m.heads, m.err
}

// Next implements Stream.
func (m *Merger) Next() (*Row, error) {
	if !m.started {
		m.started = true
		_, _ = m.Heads() // the error is m.err
		m.tree[0] = m.play(1)
	} else if winner := m.tree[0]; m.heads[winner] != nil && m.err == nil {
		m.advance(winner)
		for node := (winner + len(m.streams)) / 2; node > 0; node /= 2 {
			if m.before(m.tree[node], winner) {
				winner, m.tree[node] = m.tree[node], winner
			}
		}
		m.tree[0] = winner
	}
	if m.err != nil {
		return nil, m.err
	}
	return m.heads[m.tree[0]], nil
}

func (m *Merger) advance(stream int) {
	if m.err == nil {
		m.heads[stream], m.err = m.streams[stream].Next()
	}
}

// play fills the subtree at node, and returns its winner.
func (m *Merger) play(node int) int {
	if node >= len(m.streams) {
		return node - len(m.streams)
	}
	winner, loser := m.play(2*node), m.play(2*node+1)
	if m.before(loser, winner) {
		winner, loser = loser, winner
	}
	m.tree[node] = loser
	return winner
}

func (m *Merger) before(i, j int) bool {
	a, b := m.heads[i], m.heads[j]
	if a == nil || b == nil {
		return b == nil && a != nil
	}
	c, err := a.Rank.Compare(&b.Rank)
	if err != nil && m.err == nil {
		m.err = err
	}
	if c == 0 {
		c = i - j
	}
	return c*m.sign < 0
}

// Reader is the Stream of one shard's rows. It fails if they are not in order,
// since that means that the server compares in another way than the driver.
type Reader struct {
	rows     exec.Rows
	order    *order.Order
	sign     int
	shard    string
	row      Row
	previous order.Rank
	count    int
}

// NewReader ranks the rows of a shard, which is stream number index of a merge.
func NewReader(rows exec.Rows, o *order.Order, backward bool, index int, shard string) *Reader {
	return &Reader{rows: rows, order: o, sign: sign(backward), shard: shard,
		row: Row{Values: make([]driver.Value, len(rows.Names())), Stream: index}}
}

// Next implements Stream.
func (r *Reader) Next() (*Row, error) {
	if err := r.rows.Next(r.row.Values); exec.IsEOF(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	rank, err := r.order.Rank(r.previous.Bytes, r.row.Values)
	if err != nil {
		return nil, err
	}
	r.previous, r.row.Rank = r.row.Rank, rank
	if r.count++; r.count > 1 {
		if c, err := r.previous.Compare(&r.row.Rank); err != nil {
			return nil, err
		} else if c*r.sign > 0 {
			return nil, fmt.Errorf("shardmysql: row %d of shard %s is out of order: its server sorts in another way than the table's definition says", r.count, r.shard)
		}
	}
	return &r.row, nil
}
