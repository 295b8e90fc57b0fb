package aggregate

import (
	"bytes"
	"context"
	"database/sql/driver"
	"slices"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// needsDistinctValues reports whether f counts or adds distinct values that
// several partials of one group may have. That is so even of a shard key, once
// any call has the shards group more finely.
func (s *statement) needsDistinctValues(f *function) bool {
	return f.distinct && (f.name == "COUNT" || f.name == "SUM") && slices.ContainsFunc(s.terms, func(t *term) bool {
		other := t.function
		return other != nil && (other.name == "GROUP_CONCAT" || other.distinct && !s.confined(slices.Concat(s.keys, other.args)...))
	})
}

// distinctValues is COUNT(DISTINCT) or SUM(DISTINCT).
type distinctValues struct {
	to int
	by ranker
	// adjacent says that equal values come one after another, so that only the
	// previous one need be kept.
	adjacent bool
	// sum is nil for COUNT.
	sum *summer

	count          int64
	rank, previous []byte
	seen           seen
}

func (r *regrouping) distinctValues(ctx context.Context, t *term, to int) (newAccumulator, error) {
	args := t.function.args
	if of := args[0].numberOf; of != nil && of.typ.Class() == value.Temporal && of.typ.Scale > 0 {
		return nil, fault.Refuse("add up the DISTINCT times "+readable(of.sql)+" across shards, since servers drop their fractions",
			"convert them to numbers, as with TIME_TO_SEC")
	}
	by, err := r.partialRanker(ctx, ascending(args))
	adjacent := !slices.ContainsFunc(args, func(arg *term) bool {
		return !slices.ContainsFunc(r.sortedBy, func(o ordering) bool { return o.term == arg })
	}) && !slices.ContainsFunc(r.sortedBy[len(r.keys):], func(o ordering) bool { return !slices.Contains(args, o.term) })
	typ, adds := t.typ, t.function.name == "SUM"
	return func(e *execution) accumulator {
		d := &distinctValues{to: to, by: by, adjacent: adjacent, seen: seen{memory: &e.memory, work: "a second DISTINCT aggregate"}}
		if adds {
			d.sum = &summer{move: move{by.columns[0], to}, typ: typ, wholeDigits: 65}
		}
		return d
	}, err
}

func (d *distinctValues) add(partial []driver.Value) error {
	if d.by.hasNull(partial) {
		return nil
	}
	rank, err := d.by.rank(d.rank, partial)
	if err != nil {
		return err
	}
	fresh := !bytes.Equal(rank.Bytes, d.previous)
	if d.rank, d.previous = d.previous, rank.Bytes; fresh && !d.adjacent {
		fresh, err = d.seen.add(rank.Bytes)
	}
	if err != nil || !fresh {
		return err
	}
	if d.count++; d.sum != nil {
		return d.sum.add(partial)
	}
	return nil
}

func (d *distinctValues) finish(folded []driver.Value) error {
	folded[d.to], d.count, d.previous = d.count, 0, d.previous[:0]
	if d.seen.clear(); d.sum != nil {
		return d.sum.finish(folded)
	}
	return nil
}
