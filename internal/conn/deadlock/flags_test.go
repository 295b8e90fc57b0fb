package deadlock

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

// Processes of different versions find each other by these names.
func TestFlagsKeepTheirNames(t *testing.T) {
	server := backend.Server{Instance: 7, Fingerprint: math.MaxUint64}
	for want, got := range map[flag]flag{
		"shardmysql_deadlock_turn":                               turnFlag,
		"shardmysql_stalled_ff":                                  stalledFlag(255),
		"shardmysql_link_ffffffffff_ffffffffffffffff_ffffffffff": linkFlag(1<<40-1, node{server, 1<<40 - 1}),
		"shardmysql_edge_ffffffffffffffff_fffffffffffffffe_1":    edgeFlag(math.MaxUint64, math.MaxUint64-1, 1),
		"shardmysql_pause_57eaa0ef6fbab9ed":                      pauseFlag(placeOf(server, "Shop")),
	} {
		assert.Equal(t, want, got)
		assert.LessOrEqual(t, len(got), 64)
	}
}
