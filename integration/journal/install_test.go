package journal

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/meta/journal"
)

func TestAWholeJournalNeedsNoStatement(t *testing.T) {
	f := journaled(t, testkit.Spec{
		Sources:  2,
		Setup:    "CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP NOT NULL DEFAULT '2020-01-01', s VARCHAR(5)); INSERT INTO t (id) VALUES (1), (2)",
		Topology: "tables: {t: {key: id, rule: mod, journal: [at, s]}}",
		Place:    map[string]string{"t": testkit.Mod("id", 2)},
	})
	_, err := f.Source(t, 0).Exec("UPDATE t SET s = 'a'")
	require.NoError(t, err)
	eachSource(t, f, testkit.Access{}, func(conn *backend.Conn, wanted journal.Wanted) {
		inv, err := journal.Installed(t.Context(), conn)
		require.NoError(t, err)
		statements, err := inv.Plan(t.Context(), conn, wanted)
		require.NoError(t, err)
		require.Empty(t, statements)
	})
}
