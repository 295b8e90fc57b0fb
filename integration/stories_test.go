package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

// TestStories plays the files of testdata/stories. testkit.Story has the format.
func TestStories(t *testing.T) {
	paths, err := filepath.Glob("testdata/stories/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			server := testserver.Shared(t)
			for _, story := range testkit.Stories(string(text)) {
				if story.AppliesTo(server) {
					t.Run(story.Title, func(t *testing.T) { story.Play(t, server) })
				}
			}
		})
	}
}
