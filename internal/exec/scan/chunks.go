package scan

import (
	"database/sql/driver"
	"slices"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/merge"
)

// maxResentBytes is the largest statement that is worth sending for every chunk.
const maxResentBytes = 64 << 10

// resumable reports whether a server can go on from a row at little cost.
func (s *Scan) resumable() bool {
	if !s.Bounded || !s.Indexed || !exec.Limitable(s.Select) ||
		slices.ContainsFunc(s.terms, func(t term) bool { return t.item != s.terms[0].item }) {
		return false
	}
	sent := s.Select.Whole(s.Call.Logical()).Filled(true)
	return int64(len(sent.SQL))+exec.Size(sent.Args) <= maxResentBytes
}

// putInTurn reports whether a stream in a view can give one shard's rows after
// another's, and then puts the requests in that order.
func (s *Scan) putInTurn(r Read, requests []request) bool {
	if s.Call.View == nil || r.Counted || r.KeysOnly {
		return false
	}
	if ordered, ok := s.ShardsInOrder(); ok {
		if (ordered[0] > 0) != r.Backward {
			slices.Reverse(requests)
		}
		return true
	}
	// Without ORDER BY, rows come in the order of their primary keys, as they mostly do
	// from one server. That is given up only to spare a file, and never for a page.
	shared := len(s.Places) > len(s.sources())
	return len(s.terms) == 0 && !r.Backward || s.Select.OrderBy.Empty() && r.Skip == 0 && r.Take == exec.NoLimit && shared && !s.resumable()
}

func (s *Scan) sources() map[int]bool {
	sources := map[int]bool{}
	for _, place := range s.Places {
		sources[place.Source] = true
	}
	return sources
}

// chunks returns how the requests can take turns on a connection, or nil.
func (s *Scan) chunks(requests []request, inTurn bool) *exec.Chunks {
	resumable := s.resumable()
	if !resumable && !inTurn {
		return nil
	}
	// Each shard's latest cut, with the number of its rows that were given before it.
	cuts, passed := make([]Cut, len(requests)), make([]uint64, len(requests))
	for i, req := range requests {
		cuts[i] = req.from
	}
	return &exec.Chunks{InTurn: inTurn, Next: func(i int, given uint64, last []driver.Value, proposed uint64) (exec.Target, uint64, bool) {
		req := requests[i]
		if given > 0 {
			if given == req.limit {
				return exec.Target{}, 0, false
			}
			if cut, ok := s.cutPast(req, last); ok {
				cuts[i], passed[i] = cut, given
			}
			// Past a row that has no exact bound, the server skips. Longer chunks make up for that.
			req.from, req.skip, req.counts, req.padded = cuts[i], given-passed[i], false, req.counts
			if req.limit != exec.NoLimit {
				req.limit -= given
			}
		}
		if !resumable && proposed != exec.NoLimit {
			proposed = 0 // which still names the columns, and keeps the table from being altered
		}
		req.limit, req.chunk = min(req.limit, max(proposed, req.skip)), proposed != exec.NoLimit
		return s.target(req), req.limit, true
	}}
}

// cutPast returns the cut from which a request goes on after one of its rows.
func (s *Scan) cutPast(req request, row []driver.Value) (Cut, bool) {
	if req.omitsHelper {
		if s.shown >= len(row) {
			return Cut{}, false // see restoreHelper
		}
		row = append(row, row[s.shown])
	}
	return s.CutAt(&merge.Row{Values: row, Stream: req.shard}, !req.backward)
}

// concatenation gives the rows of one stream after those of another.
type concatenation struct{ streams []merge.Stream }

func (c *concatenation) Next() (*merge.Row, error) {
	for ; len(c.streams) > 0; c.streams = c.streams[1:] {
		if row, err := c.streams[0].Next(); row != nil || err != nil {
			return row, err
		}
	}
	return nil, nil
}
