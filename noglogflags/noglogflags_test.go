package noglogflags_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/testgo"
)

// build compiles the program in testdata, which defines -v and uses the driver.
func build(t *testing.T, files ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "verbose")
	testgo.Run(t, filepath.Join("testdata", "verbose"), nil, "go", append([]string{"build", testgo.Race(), "-ldflags=-s -w", "-o", program}, files...)...)
	return program
}

// When this fails the parser has dropped glog, and the docs should say so.
func TestProgramPanicsWithoutTheImport(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), build(t, "main.go")).CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "flag redefined: v")
}

func TestImportLeavesOnlyTheProgramsFlags(t *testing.T) {
	program := build(t, "main.go", "remedy.go")

	output, err := exec.CommandContext(t.Context(), program, "-v", "-early", "7").CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Equal(t, "true 7 true\n", string(output))

	output, err = exec.CommandContext(t.Context(), program, "-h").CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Equal(t, "own usage\n  -early int\n    \tdefined by a library (default 3)\n  -v\tsay more\n", string(output))
}
