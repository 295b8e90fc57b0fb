package route

import (
	"database/sql/driver"

	"github.com/shardmysql/shardmysql/internal/config/rule"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// A Filter is a compiled condition. It is safe for concurrent use.
type Filter struct {
	router *Router
	root   conjunction
}

// Shards returns every shard on which the condition can match a row: all of
// them when nothing is proved, and perhaps none. zone is the session's
// time_zone, which matters only for a TIMESTAMP key.
func (f *Filter) Shards(args []driver.Value, zone string) Set {
	return f.root.shards(f.router, args, zone)
}

// A conjunction holds conditions that must all be true.
type conjunction struct {
	lists   []list
	ranges  []keyRange
	choices [][]conjunction // the branches of each OR
}

func (c *conjunction) shards(r *Router, args []driver.Value, zone string) Set {
	shards := r.all
	for i := range c.lists {
		shards = r.intersect(shards, c.lists[i].shards(r, args, zone))
	}
	for i := range c.ranges {
		shards = r.intersect(shards, c.ranges[i].shards(r, args, zone))
	}
	for _, branches := range c.choices {
		var some union
		for i := 0; i < len(branches) && some.count < len(r.all); i++ {
			some.addAll(branches[i].shards(r, args, zone))
		}
		shards = r.intersect(shards, some.set(r.all))
	}
	return shards
}

// A list says that a key equals one of some values.
type list struct {
	key    *key
	values []operand
	// alone is set for one value outside any tuple: a plain comparison.
	alone    bool
	nullSafe bool
	// hole says that the first value may be a sqltext.Fill that stands for all of them.
	hole bool
}

func (l *list) shards(r *Router, args []driver.Value, zone string) Set {
	if l.hole {
		if values, ok := l.values[0].listed(args); ok {
			l = &list{key: l.key, values: values, alone: len(values) == 1}
		}
	}
	if len(l.values) == 1 {
		c := l.values[0].value(args)
		return l.shardsOf(r, c, l.key.comparisonWith(c, l.alone), zone)
	}
	how := inList
	for i := 0; i < len(l.values) && how != asDoubles; i++ {
		how = l.key.comparisonWith(l.values[i].value(args), false)
	}
	var some union
	for i := 0; i < len(l.values) && some.count < len(r.all); i++ {
		some.addAll(l.shardsOf(r, l.values[i].value(args), how, zone))
	}
	return some.set(r.all)
}

func (l *list) shardsOf(r *Router, c value.Constant, how comparison, zone string) Set {
	switch {
	case c.Class != value.Null:
		return r.equalTo(l.key, c, how, zone)
	case l.nullSafe:
		return r.all // Adopted tables may hold NULL keys, on any shard.
	}
	return nil
}

type operator uint8

const (
	below operator = iota
	atMost
	atLeast
	above
	between
)

// A keyRange gathers the limits on one key, so that id > 4 AND id < 7 is seen
// to leave two keys.
type keyRange struct {
	key    *key
	limits []limit
}

type limit struct {
	operator    operator
	value, upTo operand
	alone       bool
}

func (kr *keyRange) shards(r *Router, args []driver.Value, zone string) Set {
	k := kr.key
	lo, hi := k.lowest, k.highest
	for i := range kr.limits {
		from, to := kr.limits[i].keys(r, k, args, zone)
		lo, hi = higher(lo, from), lower(hi, to)
	}
	if lo == k.lowest && hi == k.highest {
		return r.all
	}
	return r.between(k, lo, hi)
}

// keys returns the lowest and highest key that can satisfy the limit.
func (l *limit) keys(r *Router, k *key, args []driver.Value, zone string) (lo, hi rule.Int) {
	c := l.value.value(args)
	if l.operator == between {
		end := l.upTo.value(args)
		how := min(k.comparisonWith(c, false), k.comparisonWith(end, false))
		from, fromKnown := r.spanOf(k, c, how, zone)
		to, toKnown := r.spanOf(k, end, how, zone)
		if !fromKnown || !toKnown {
			return k.lowest, k.highest // One end can change how the other is compared.
		}
		return from.lo, to.hi
	}
	s, known := r.spanOf(k, c, k.comparisonWith(c, l.alone), zone)
	switch {
	case !known:
		return k.lowest, k.highest
	case l.operator == below && s.exact:
		return k.lowest, s.hi.Plus(-k.step)
	case l.operator == above && s.exact:
		return s.lo.Plus(k.step), k.highest
	case l.operator == below || l.operator == atMost:
		return k.lowest, s.hi
	}
	return s.lo, k.highest
}
