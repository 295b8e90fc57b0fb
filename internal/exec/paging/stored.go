package paging

import (
	"math"
	"slices"

	"github.com/shardmysql/shardmysql/internal/exec/merge"
	"github.com/shardmysql/shardmysql/internal/exec/scan"
	"github.com/shardmysql/shardmysql/internal/meta/journal"
	"github.com/shardmysql/shardmysql/internal/sql/order"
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

// encodeExactMarks stores each mark's helper columns as a cut's values. They may hold
// collation weights, which is safe because an epoch ends with its server's run.
func encodeExactMarks(key string, m *exactMarks) []byte {
	w := newRecord()
	w.text(key)
	w.number(m.stride)
	w.number(uint64(len(m.shards)))
	for _, shard := range m.shards {
		w.number(uint64(shard.number))
		w.number(uint64(shard.epoch))
		w.number(uint64(shard.marker))
	}
	w.number(uint64(len(m.rows)))
	for _, row := range m.rows {
		cut := scan.Cut{Shard: row.Stream, Key: slices.Clone(row.Values)}
		for i, value := range cut.Key {
			if raw, ok := value.([]byte); ok {
				cut.Key[i] = string(raw)
			}
		}
		w.cut(cut)
	}
	for _, rows := range m.before {
		w.signed(rows)
	}
	return w.seal()
}

// decodeExactMarks returns nil for anything but the marks of key, in an order. They have no positions until they follow.
func decodeExactMarks(key string, record []byte, o *order.Order) *exactMarks {
	r := openRecord(record)
	stored := r.text()
	m := &exactMarks{order: o, stride: r.number()}
	for range r.length() {
		m.shards = append(m.shards, markedShard{r.shard(), journal.Epoch(r.number()), journal.Marker(r.number())})
	}
	for range min(r.length(), maxExactMarks) {
		cut := r.cut()
		if len(cut.Key) != o.Width() || cut.Shard >= len(m.shards) {
			return nil
		}
		for i, value := range cut.Key {
			if text, ok := value.(string); ok {
				cut.Key[i] = []byte(text)
			}
		}
		rank, err := o.Rank(nil, cut.Key)
		if _, bounds := o.Values(cut.Key); err != nil || !bounds {
			return nil
		}
		m.rows = append(m.rows, merge.Row{Values: cut.Key, Rank: rank, Stream: cut.Shard})
	}
	for i := 0; i < (len(m.rows)+1)*len(m.shards) && r.err == nil; i++ {
		m.before = append(m.before, r.signed())
	}
	if r.end() != nil || stored != key || m.stride == 0 || m.stride > math.MaxInt32 {
		return nil
	}
	return m
}
