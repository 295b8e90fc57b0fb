package export

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/cmd/shardmysql/internal/format"
)

func TestCheckpointOfVersion2Resumes(t *testing.T) {
	path := filepath.Join(t.TempDir(), stateName)
	const sample = `{"version":2,"job":"j","bytes":7,"crc32":305276120,"secret":"a2tra2tra2tra2tra2tra2tra2tra2tra2tra2tra2s=",` +
		`"columns":[{"name":"id","type":"BIGINT"}],"rows":2,"token":"AgAA"}`
	require.NoError(t, os.WriteFile(path, []byte(sample), 0o600))
	s, err := loadState(path, "j")
	require.NoError(t, err)
	assert.Equal(t, strings.Repeat("k", 32), string(s.Secret))
	assert.Equal(t, "AgAA", s.Token)
}

// An export that one release began, the next must finish.
func TestCheckpointOfVersion1Resumes(t *testing.T) {
	const (
		rows   = "id\n1\n2\n"
		sample = `{"version":1,"job":"586df5d89e6b3407f0569ed3fa28fc5a5db08ac7b7aca264210bd9fc8ca900aa","bytes":7,"crc32":305276120,` +
			`"columns":[{"name":"id","type":"BIGINT"}],"rows":2,"token":"AQjm0hPru9kZjgAAAQEBioCwkfGEidEpycfJkw"}`
	)
	dir := filepath.Join(t.TempDir(), "orders.csv.unfinished")
	require.NoError(t, os.Mkdir(dir, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "state.json"), []byte(sample), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rows"), []byte(rows+"3"), 0o600))
	assert.True(t, File{Path: filepath.Join(filepath.Dir(dir), "orders.csv")}.Resumable())

	query, err := NewQuery("SELECT id FROM orders WHERE user_id = ? AND name = ?;", []any{int64(7), "zoë"})
	require.NoError(t, err)
	job := &Job{Query: query, Format: Format{Null: `\N`, Raw: true}}
	s, err := loadState(filepath.Join(dir, stateName), job.hash("db-a:3306/shop? "))
	require.NoError(t, err)
	assert.Equal(t, position{Columns: []format.Column{{Name: "id", Type: "BIGINT"}}, Rows: 2, Token: "AQjm0hPru9kZjgAAAQEBioCwkfGEidEpycfJkw"}, s.position)

	data, err := os.OpenFile(filepath.Join(dir, dataName), os.O_RDWR, 0)
	require.NoError(t, err)
	defer data.Close()
	require.NoError(t, s.rewind(data))
	kept, err := os.ReadFile(data.Name())
	require.NoError(t, err)
	assert.Equal(t, rows, string(kept))
}
