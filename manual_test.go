package shardmysql_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func manualPages(t *testing.T) []string {
	t.Helper()
	pages, err := filepath.Glob("docs/*.md")
	require.NoError(t, err)
	return append(pages, "README.md", "CONTRIBUTING.md", "CHANGELOG.md")
}

func readPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// TestManualSnippetsAreCodeThatRuns requires each paragraph of each Go snippet
// to stand in a test or an example program, comments and spacing aside.
func TestManualSnippetsAreCodeThatRuns(t *testing.T) {
	noise := regexp.MustCompile(`(?m)(^|\s)//.*$|^import |\s+`)
	var code strings.Builder
	require.NoError(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || !strings.HasSuffix(path, "_test.go") && !strings.Contains(path, "examples") && !strings.Contains(path, "testdata") {
			return err
		}
		source, err := os.ReadFile(path)
		code.WriteString(noise.ReplaceAllString(string(source), ""))
		return err
	}))
	snippets := 0
	for _, page := range manualPages(t) {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(readPage(t, page), -1) {
			for paragraph := range strings.SplitSeq(block[1], "\n\n") {
				snippets++
				assert.True(t, strings.Contains(code.String(), noise.ReplaceAllString(paragraph, "")), "%s:\n%s", page, paragraph)
			}
		}
	}
	assert.Greater(t, snippets, 8)
}

func TestManualLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):# ]*)(?:#([^)]+))?\)`)
	heading, punctuation := regexp.MustCompile(`(?m)^#+ (.*)$`), regexp.MustCompile(`[^\w -]`)
	links := 0
	for _, page := range manualPages(t) {
		for _, match := range link.FindAllStringSubmatch(readPage(t, page), -1) {
			links++
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); !assert.NoError(t, err, page) || match[2] == "" {
				continue
			}
			var anchors []string
			for _, title := range heading.FindAllStringSubmatch(readPage(t, target), -1) {
				anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
			}
			assert.Contains(t, anchors, match[2], "%s links to %s", page, target)
		}
	}
	assert.Greater(t, links, 50)
}
