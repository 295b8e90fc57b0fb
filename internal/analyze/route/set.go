package route

import (
	"math/bits"
	"slices"

	"github.com/shardmysql/shardmysql/internal/config/rule"
)

// Set holds shard numbers, ascending. Sets share memory: never modify one.
type Set []int

// intersect returns the shards that are in both sets.
func (r *Router) intersect(a, b Set) Set {
	if len(a) > len(b) {
		a, b = b, a
	}
	if len(b) == len(r.all) {
		return a
	}
	var both union
	for _, shard := range a {
		if _, found := slices.BinarySearch(b, shard); found {
			both.add(shard)
		}
	}
	return both.set(r.all)
}

// A union collects shards, without allocating.
type union struct {
	words [rule.MaxShards / 64]uint64
	count int
}

func (u *union) add(shard int) {
	word, bit := &u.words[shard/64], uint64(1)<<(shard%64)
	if *word&bit == 0 {
		*word |= bit
		u.count++
	}
}

func (u *union) addAll(shards Set) {
	for _, shard := range shards {
		u.add(shard)
	}
}

// set returns the shards; a run of neighbours is a part of all.
func (u *union) set(all Set) Set {
	if u.count == 0 {
		return nil
	}
	words := u.words[:(len(all)+63)/64]
	low, high := 0, len(words)-1
	for words[low] == 0 {
		low++
	}
	for words[high] == 0 {
		high--
	}
	first, end := low*64+bits.TrailingZeros64(words[low]), high*64+bits.Len64(words[high])
	if end-first == u.count {
		return all[first:end:end]
	}
	shards := make(Set, 0, u.count)
	for i, word := range words {
		for ; word != 0; word &= word - 1 {
			shards = append(shards, i*64+bits.TrailingZeros64(word))
		}
	}
	return shards
}
