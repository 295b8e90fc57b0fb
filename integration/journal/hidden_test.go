package journal

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

func TestJournalsAreHidden(t *testing.T) {
	t.Parallel()
	spec := ticketsSpec(createTickets + "; CREATE TABLE teams (id INT PRIMARY KEY); CREATE TABLE far (id INT PRIMARY KEY)")
	spec.Topology += "  far: {key: id, rule: mod, shards: [b.far_0, b.far_1], journal: []}\n"
	spec.Place["far"] = testkit.Mod("id", 2)
	f := journaled(t, spec)
	pair := f.Open(t, testkit.Access{})
	for _, statement := range []string{
		"CREATE TABLE notes (id INT)", "CREATE TRIGGER fill BEFORE INSERT ON notes FOR EACH ROW SET NEW.id = 1", "CREATE VIEW all_notes AS SELECT id FROM notes",
		"CREATE FUNCTION twice(n INT) RETURNS INT DETERMINISTIC RETURN 2 * n", "CREATE PROCEDURE nothing(n INT) DO n",
	} {
		pair.Exec(t, statement)
	}
	queries := []string{
		"SHOW TABLES", "SHOW FULL TABLES", "SHOW TABLE STATUS", "SHOW TRIGGERS", "SHOW FULL TRIGGERS FROM $db LIKE '%t%'",
		"SELECT ROUTINE_NAME, r.* FROM information_schema.ROUTINES r WHERE ROUTINE_SCHEMA = DATABASE() ORDER BY 1",
		"SELECT CONCAT_WS(' ', SPECIFIC_NAME, PARAMETER_NAME) FROM information_schema.PARAMETERS WHERE SPECIFIC_SCHEMA = '$db' ORDER BY 1",
		// With no database named, these would show those of the second source too.
		"SELECT TRIGGER_NAME FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA <> 'sys'",
		"SELECT ROUTINE_NAME FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA LIKE '$db%' ORDER BY 1",
		"SELECT TABLE_NAME FROM information_schema.VIEWS",
		"SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA NOT LIKE '%schema' AND TABLE_SCHEMA <> 'mysql' ORDER BY 1",
	}
	for _, view := range []string{"COLUMNS", "STATISTICS", "TABLE_CONSTRAINTS", "KEY_COLUMN_USAGE", "PARTITIONS"} {
		queries = append(queries, "SELECT TABLE_NAME FROM information_schema."+view+" WHERE TABLE_SCHEMA = DATABASE() ORDER BY 1")
	}
	if !f.Server.MariaDB {
		queries = append(queries, "SELECT VIEW_NAME FROM information_schema.VIEW_TABLE_USAGE WHERE VIEW_SCHEMA = DATABASE()")
	}
	for _, query := range queries {
		want := firstColumn(t, pair.Oracle, strings.ReplaceAll(query, "$db", f.Oracle))
		require.NotEmpty(t, want, query)
		assert.Equal(t, want, firstColumn(t, pair.DB, strings.ReplaceAll(query, "$db", f.Sources[0])), query)
	}
	for kind, name := range map[string]string{"FUNCTION": "twice", "PROCEDURE": "nothing"} {
		result := testkit.Query(t.Context(), pair.DB, "SHOW "+kind+" STATUS WHERE Db IN (?, ?)", f.Sources[0], f.Sources[1])
		require.NoError(t, result.Err)
		require.Len(t, result.Rows, 1, kind)
		assert.Equal(t, name, fmt.Sprintf("%s", result.Rows[0][1]))
	}
	// What cannot be rewritten still runs, since it can see no shard.
	pair.Conn(t).Exec(t, "SET @found = (SELECT COUNT(*) FROM information_schema.ROUTINES WHERE ROUTINE_NAME = 'twice')")
}

func TestAutoMigrateSeesNoJournal(t *testing.T) {
	t.Parallel()
	type ticket struct {
		ID    int
		Owner int
		State string `gorm:"size:8"`
	}
	f := noTickets(t)
	db, err := gorm.Open(mysql.New(mysql.Config{Conn: f.Open(t, testkit.Access{}).DB}), &gorm.Config{Logger: logger.Discard})
	require.NoError(t, err)
	require.NoError(t, db.AutoMigrate(&ticket{}))
	requireInStep(t, f, "AutoMigrate")
	before := journalParts(t, f)
	require.NoError(t, db.AutoMigrate(&ticket{}))
	assert.Equal(t, before, journalParts(t, f))
	tables, err := db.Migrator().GetTables()
	require.NoError(t, err)
	assert.Equal(t, []string{"tickets"}, tables)
}
