// Package cache is a least-recently-used cache that is bounded in bytes.
package cache

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Cache maps keys to values whose sizes add up to at most a limit. It is safe
// for concurrent use.
type Cache[K comparable, V any] struct {
	mu          sync.Mutex
	entries     *simplelru.LRU[K, entry[V]]
	size, limit int
}

type entry[V any] struct {
	value V
	size  int
}

// New returns a cache that holds at most limit bytes.
func New[K comparable, V any](limit int) *Cache[K, V] {
	c := &Cache[K, V]{limit: limit}
	// NewLRU fails only for a capacity below one.
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ K, e entry[V]) { c.size -= e.size })
	return c
}

// Get returns the value of key, if it is held.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries.Get(key)
	return e.value, ok
}

// Put holds value, which takes about size bytes. A value that would take more
// than a quarter of the cache is not held, so that it cannot empty it.
func (c *Cache[K, V]) Put(key K, value V, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	if size > c.limit/4 {
		return
	}
	c.entries.Add(key, entry[V]{value, size})
	for c.size += size; c.size > c.limit; {
		c.entries.RemoveOldest()
	}
}
