package cache

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEvictsTheLeastRecentlyUsedPastTheLimit(t *testing.T) {
	c := New[int, int](100)
	held := func(key int) bool { _, ok := c.Get(key); return ok }
	for key := range 4 {
		c.Put(key, key, 25)
	}
	c.Put(3, 3, 25) // replacing a value does not count it twice
	assert.True(t, held(0))
	c.Put(4, 4, 20)
	assert.False(t, held(1))
	assert.True(t, held(0) && held(2) && held(3) && held(4))

	c.Put(4, 4, 26)
	assert.False(t, held(4), "an oversized value also drops the one it would replace")
	assert.Equal(t, 75, c.size)
}
