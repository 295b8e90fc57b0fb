package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/testkit"
)

// TestTableOfSQL runs each example in docs/sql.md.
func TestTableOfSQL(t *testing.T) {
	text, err := os.ReadFile("../docs/sql.md")
	require.NoError(t, err)
	pair := withNotes(t).Open(t, testkit.Access{})
	examples := 0
	for line := range strings.Lines(string(text)) {
		cells := strings.Split(line, "|")
		if len(cells) != 6 || !strings.HasPrefix(cells[2], " `") {
			continue
		}
		examples++
		t.Run(strings.TrimSpace(cells[1]), func(t *testing.T) {
			query, verdict := strings.Trim(cells[2], " `"), strings.TrimSpace(cells[3])
			if verdict == "runs" {
				require.NotEmpty(t, pair.QueryOnce(t, query).Rows)
				return
			}
			require.Equal(t, "refused", verdict)
			require.NotEmpty(t, strings.TrimSpace(cells[4]), "the table gives no way out")
			require.NotEmpty(t, pair.Refuses(t, query).WayOut)
		})
	}
	require.Greater(t, examples, 30)
}
