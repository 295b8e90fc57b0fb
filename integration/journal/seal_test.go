package journal

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/internal/meta/journal"
)

// images returns how many images a shard's journal holds, and how many of them are unsealed.
func (s *shop) images(t *testing.T, shard int) (all, unsealed int) {
	t.Helper()
	require.NoError(t, s.root.QueryRow(fmt.Sprintf("SELECT COUNT(*), COALESCE(SUM(%s = %d), 0) FROM %s.%s WHERE %s <> 0",
		journal.Batch, int64(journal.Unsealed), s.Sources[shard%len(s.Sources)], s.journalOf(t, shard), journal.Sign)).Scan(&all, &unsealed))
	return all, unsealed
}

func TestAnOverlongJournalIsPassedOverUntilProgramsHaveSealedAndPrunedIt(t *testing.T) {
	s := newShop(t, 1, false, "")
	limited := s.asReader(t)
	twin := limited.Open(t, testkit.Access{}).Twin
	limited.warm(t, twin)

	// This transaction's images come first and are committed last. No sealer waits for them.
	late, err := s.root.Begin()
	require.NoError(t, err)
	defer late.Rollback() //nolint:errcheck // it commits
	for _, table := range []string{s.shard(0), s.oracle()} {
		_, err = late.Exec("INSERT INTO " + table + " VALUES (-4, -4, '2025-01-01', 'paid', 0)")
		require.NoError(t, err)
	}
	const passes = 14 // of 2,000 rows, with two images each
	s.onShard(t, 0, strings.Repeat("UPDATE {t} SET created_at = created_at + INTERVAL 1 SECOND WHERE id >= 0; ", passes)+
		fmt.Sprintf("UPDATE {oracle} SET created_at = created_at + INTERVAL %d SECOND WHERE id >= 0 AND {own}", passes))
	twin.Query(t, deepPage)
	twin.Query(t, total)
	assert.False(t, limited.spared(t, twin, total))
	_, unsealed := s.images(t, 0)
	require.Equal(t, passes*4000, unsealed)

	for range 3 { // Any statement starts a program's sealer.
		s.Open(t, testkit.Access{}).Query(t, "SELECT 1")
	}
	until(t, "the images are sealed", func() bool {
		_, unsealed := s.images(t, 0)
		return unsealed < 64
	})
	all, _ := s.images(t, 0)
	assert.InDelta(t, journal.Kept, all, 2*journal.BatchImages)
	limited.warm(t, twin)
	require.NoError(t, late.Commit())
	limited.warm(t, twin)
}
