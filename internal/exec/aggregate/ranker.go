package aggregate

import (
	"database/sql/driver"

	"github.com/shardmysql/shardmysql/internal/sql/order"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// ranker is an order whose helpers stand anywhere in a row. A plan's ranker is
// copied for each call, and a copy is used by one goroutine.
type ranker struct {
	order   order.Order
	columns []int
	helpers []driver.Value
}

// add appends a key for e. Column says where a row has each of its helpers.
func (r *ranker) add(key order.Key, e sqltext.Expr, column func(helper sqltext.Expr) int) {
	r.order.Keys = append(r.order.Keys, key)
	for _, helper := range key.Helpers(e) {
		r.columns = append(r.columns, column(helper))
	}
}

// rank returns the rank of row, whose bytes are appended to buffer[:0].
func (r *ranker) rank(buffer []byte, row []driver.Value) (order.Rank, error) {
	r.helpers = r.helpers[:0]
	for _, column := range r.columns {
		r.helpers = append(r.helpers, row[column])
	}
	return r.order.Rank(buffer, r.helpers)
}

// hasNull reports whether any key of row is NULL.
func (r *ranker) hasNull(row []driver.Value) bool {
	at := 0
	for i := range r.order.Keys {
		if row[r.columns[at]] == nil {
			return true
		}
		at += r.order.Keys[i].Width()
	}
	return false
}

// seen is a set of ranks.
type seen struct {
	memory *budget
	work   string
	ranks  map[string]struct{}
	size   int64
}

// add reports whether rank is new.
func (s *seen) add(rank []byte) (bool, error) {
	if _, known := s.ranks[string(rank)]; known {
		return false, nil
	} else if s.ranks == nil {
		s.ranks = map[string]struct{}{}
	}
	s.ranks[string(rank)] = struct{}{}
	size := int64(len(rank)) + 48
	s.size += size
	return true, s.memory.take(size, s.work)
}

func (s *seen) clear() {
	s.memory.used -= s.size
	s.ranks, s.size = nil, 0
}
