package paging

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/exec/scan"
)

func TestASearchWaitsOnlyForAUsefulOneOfItsQuery(t *testing.T) {
	f := singleflight{byQuery: map[scan.Signature][]*flight{}}
	to := func(position uint64) *flight {
		return &flight{to: Bookmark{Position: position}, done: make(chan struct{})}
	}
	deep := func(b Bookmark) bool { return b.Position > 500 }
	query, other := scan.Signature{1}, scan.Signature{2}
	shallow, first, elsewhere := to(100), to(900), to(900)

	require.Nil(t, f.join(query, shallow, deep))
	require.Nil(t, f.join(query, first, deep))
	require.Same(t, first, f.join(query, to(950), deep))
	require.Nil(t, f.join(other, elsewhere, deep))

	f.end(query, first)
	<-first.done
	f.end(query, shallow)
	f.end(other, elsewhere)
	require.Empty(t, f.byQuery)
}
