package check

import (
	"database/sql/driver"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDigestsFindRepeatsBeyondMemory(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	const values, inMemory = 10_000, 500
	of := func(n int) digest { return digestOf([]driver.Value{[]byte(strconv.Itoa(n))}) }
	all, err := newDigests(values, inMemory)
	require.NoError(t, err)
	for n := range values {
		all.add(of(n))
	}
	for _, n := range []int{7, 9999, 7, 7} {
		all.add(of(n))
	}
	count, some, err := all.repeated(3)
	require.NoError(t, err)
	assert.EqualValues(t, 2, count)
	assert.ElementsMatch(t, []digest{of(7), of(9999)}, some)
	assert.Less(t, cap(all.held), 2*inMemory)

	all.close()
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}
