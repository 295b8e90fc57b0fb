package integration

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

var updatePlans = flag.Bool("update", false, "write the golden plans again")

// TestGoldenPlans compares EXPLAIN SHARDS with the files in testdata/plans. A
// case there is a comment, a statement, a rule, and its steps or its refusal.
func TestGoldenPlans(t *testing.T) {
	const rule = "\n----\n"
	paths, err := filepath.Glob("testdata/plans/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			pair := withNotes(t).Open(t, testkit.Access{})
			golden, err := os.ReadFile(path)
			require.NoError(t, err)
			var cases []string
			for c := range strings.SplitSeq(strings.TrimSpace(string(golden)), "\n\n") {
				input, _, _ := strings.Cut(c, rule)
				_, query, _ := strings.Cut(input, "\n")
				cases = append(cases, input+rule+planText(t, testkit.Query(t.Context(), pair.DB, "EXPLAIN SHARDS "+query)))
			}
			got := strings.Join(cases, "\n")
			if *updatePlans {
				require.NoError(t, os.WriteFile(path, []byte(got), 0o600))
				return
			}
			require.Equal(t, string(golden), got, "run with -update if the change is meant")
		})
	}
}

func planText(t *testing.T, result testkit.Result) string {
	t.Helper()
	if refusal := testkit.Refusal(result.Err); refusal != nil {
		return refusal.Error() + "\n"
	}
	require.NoError(t, result.Err)
	var text strings.Builder
	for _, row := range result.Rows {
		step := strings.TrimSpace(fmt.Sprintf("%s %s", row[0], row[2]))
		text.WriteString(strings.TrimSpace(fmt.Sprintf("%s: %s   %s", step, row[4], row[5])) + "\n")
	}
	return text.String()
}
