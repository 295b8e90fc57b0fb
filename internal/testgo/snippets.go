package testgo

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var goBlock = regexp.MustCompile("(?s)```go\r?\n(.*?)```")

// AssertSnippets requires that each Go block of a Markdown page stands in one of
// the source files, line for line but for spacing.
func AssertSnippets(tb testing.TB, page string, sources ...string) {
	tb.Helper()
	read := func(path string) string {
		text, err := os.ReadFile(path)
		require.NoError(tb, err)
		return string(text)
	}
	code := "\n"
	for _, source := range sources {
		code += withoutSpacing(read(source))
	}
	blocks := goBlock.FindAllStringSubmatch(read(page), -1)
	require.NotEmpty(tb, blocks, "%s has no Go block", page)
	for _, block := range blocks {
		assert.True(tb, strings.Contains(code, "\n"+withoutSpacing(block[1])), "%s has lines that no test runs:\n%s", page, block[1])
	}
}

func withoutSpacing(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 {
			out.WriteString(strings.Join(words, " ") + "\n")
		}
	}
	return out.String()
}
