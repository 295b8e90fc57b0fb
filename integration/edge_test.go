package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/testkit"
)

func TestSelectLimitCutsOnlyTheCallersRows(t *testing.T) {
	fixture := testkit.New(t, modNumbers(1000))
	t.Run("marks", func(t *testing.T) {
		pair := fixture.Open(t, testkit.Access{
			Options: "staleness=0s", Params: "sql_select_limit=50",
			Topology: "tables: {t: {key: id, rule: mod, shards: [a.t_0, b.t_1, a.t_2, b.t_3], marks: [{order: n}]}}",
		})
		deadline := time.Now().Add(time.Minute)
		for technique(t, pair.Twin, "SELECT id FROM t ORDER BY n DESC LIMIT 130, 10") != "rank-marks" {
			require.True(t, time.Now().Before(deadline), "the marks were never built")
			time.Sleep(10 * time.Millisecond)
		}
	})
	t.Run("count", func(t *testing.T) {
		pair := fixture.Open(t, testkit.Access{Params: "sql_select_limit=0"})
		assert.Empty(t, pair.QueryOnce(t, "SELECT COUNT(*) FROM t").Rows)
		pair.QueryOnce(t, "SELECT COUNT(*) FROM t LIMIT 1")
	})
}
