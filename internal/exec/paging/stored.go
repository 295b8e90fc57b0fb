package paging

import (
	"math"

	"github.com/shardmysql/shardmysql/internal/exec/scan"
)

// A stored record begins with its own key, so that one copied to another key
// does not pass for that key's.

func encodeMarks(key string, m *rankMarks) []byte {
	w := newRecord()
	w.text(key)
	w.time(m.counted)
	w.number(m.stride)
	w.number(m.total)
	w.number(uint64(len(m.cuts)))
	for _, cut := range m.cuts {
		w.cut(cut)
	}
	return w.seal()
}

// decodeMarks returns nil for anything but the marks of key.
func decodeMarks(key string, record []byte) *rankMarks {
	r := openRecord(record)
	stored := r.text()
	m := &rankMarks{counted: r.time(), stride: r.number(), total: r.number()}
	m.cuts = make([]scan.Cut, min(r.length(), maxMarks+1))
	for i := range m.cuts {
		m.cuts[i] = r.cut()
	}
	if r.end() != nil || stored != key || m.stride == 0 || max(m.stride, m.total) > math.MaxInt64 ||
		uint64(len(m.cuts)) != (m.total+m.stride-1)/m.stride {
		return nil
	}
	return m
}

func encodeTally(key string, t *tally) []byte {
	w := newRecord()
	w.text(key)
	w.time(t.counted)
	w.time(t.finished)
	w.number(uint64(len(t.shards)))
	for _, c := range t.shards {
		w.number(uint64(c.Shard))
		w.number(c.Rows)
		w.flag(c.HasHighest)
		w.text(c.Highest)
	}
	return w.seal()
}

// decodeTally returns nil for anything but the counts of key.
func decodeTally(key string, record []byte) *tally {
	r := openRecord(record)
	stored := r.text()
	t := &tally{counted: r.time(), finished: r.time()}
	for range r.length() {
		t.shards = append(t.shards, ShardCount{Shard: r.shard(), Rows: r.number(), HasHighest: r.flag(), Highest: r.text()})
	}
	if r.end() != nil || stored != key {
		return nil
	}
	return t
}
