package route_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/internal/testroute"
	"github.com/shardmysql/shardmysql/topology"
)

// A fold is trusted only under collations that tell all folded keys apart. Keys
// of up to two characters show ignored characters and contractions.
func TestTrustedCollationsTellFoldedKeysApart(t *testing.T) {
	byFolded := topology.Table{Key: "k", Rule: topology.Rule{Kind: topology.Mod, Hash: "crc32", Fold: "lower"}, Shards: []string{"a.t{0..7}"}}
	server := testserver.Shared(t)
	db := server.Connect(t, server.Database(t))
	characters := []string{"''"}
	for c := ' '; c <= '~'; c++ {
		if c < 'A' || c > 'Z' {
			characters = append(characters, quoted(string(c)))
		}
	}
	for _, statement := range []string{
		"CREATE TABLE characters (c VARBINARY(1))",
		"INSERT INTO characters VALUES (" + strings.Join(characters, "), (") + ")",
		"CREATE TABLE folded AS SELECT DISTINCT RTRIM(CONCAT(a.c, b.c)) AS k FROM characters a, characters b",
	} {
		_, err := db.ExecContext(t.Context(), statement)
		require.NoError(t, err)
	}

	name := "COLLATION_NAME"
	if server.MariaDB {
		name = "FULL_COLLATION_NAME"
	}
	rows, err := db.QueryContext(t.Context(), "SELECT "+name+" FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY WHERE CHARACTER_SET_NAME <> 'binary'")
	require.NoError(t, err)
	defer rows.Close()
	trusted := 0
	for rows.Next() {
		var collation string
		require.NoError(t, rows.Scan(&collation))
		column := testroute.Column("VARCHAR(2) COLLATE " + collation)
		if !testroute.Router(t, byFolded, nil, column).EqualKeysTogether() {
			continue
		}
		trusted++
		var merged int
		query := fmt.Sprintf("SELECT COUNT(*) - COUNT(DISTINCT CONVERT(k USING %s) COLLATE %s) FROM folded", column.Charset, collation)
		require.NoError(t, db.QueryRowContext(t.Context(), query).Scan(&merged))
		assert.Zero(t, merged, collation)
	}
	require.NoError(t, rows.Err())
	assert.Greater(t, trusted, 10)
}
