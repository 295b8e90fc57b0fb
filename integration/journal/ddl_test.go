package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/meta/journal"
)

// journalParts lists all that the sources hold of journals. A trigger comes with the time of its creation.
func journalParts(t *testing.T, f *testkit.Fixture) []string {
	t.Helper()
	var selects []string
	for _, view := range [][3]string{{"TABLES", "TABLE", "''"}, {"ROUTINES", "ROUTINE", "''"}, {"TRIGGERS", "TRIGGER", "CREATED"}} {
		selects = append(selects, fmt.Sprintf("SELECT CAST(CONCAT(%[2]s_NAME, ' ', %[3]s) AS BINARY) FROM information_schema.%[1]s WHERE %[2]s_SCHEMA IN ('%[4]s', '%[5]s') AND %[2]s_NAME LIKE '%[6]s%%'",
			view[0], view[1], view[2], f.Sources[0], f.Sources[1], journal.Prefix))
	}
	return firstColumn(t, f.Server.Root, strings.Join(selects, " UNION ALL ")+" ORDER BY 1")
}

// requireInStep requires that the sources hold the journals that the fixture's topology declares, and no others.
func requireInStep(t *testing.T, f *testkit.Fixture, after string) {
	t.Helper()
	eachSource(t, f, testkit.Access{}, func(conn *backend.Conn, wanted journal.Wanted) {
		inv, err := journal.Installed(t.Context(), conn)
		require.NoError(t, err)
		statements, err := inv.Plan(t.Context(), conn, wanted)
		require.NoError(t, err)
		assert.Empty(t, statements, after)
	})
}

// noTickets builds a fixture with no table, whose user may install journals.
func noTickets(t *testing.T) *testkit.Fixture {
	t.Helper()
	f := testkit.NewOn(t, server, ticketsSpec(""))
	asRoot(t, f, 0, "GRANT PROCESS ON *.* TO $user")
	return f
}

func TestCreateAndDropKeepJournalsInStep(t *testing.T) {
	t.Parallel()
	f := noTickets(t)
	pair := f.Open(t, testkit.Access{})
	pair.Exec(t, strings.Replace(createTickets, "tickets", "model", 1))
	for _, create := range []string{createTickets, "CREATE TABLE IF NOT EXISTS tickets LIKE model"} {
		pair.Exec(t, create)
		requireInStep(t, f, create)
		before := journalParts(t, f)
		pair.Exec(t, "TRUNCATE tickets")
		pair.Exec(t, "INSERT INTO tickets (owner) VALUES (0), (1), (2)")
		requireImagesAreRows(t, f)
		assert.Equal(t, before, journalParts(t, f))
		f.Open(t, undeclared).Exec(t, "DROP TABLE tickets")
		assert.Empty(t, journalParts(t, f))
	}

	asRoot(t, f, 1, strings.Replace(createTickets, "tickets", "tickets_1", 1))
	pair.Exec(t, createTickets)
	requireInStep(t, f, "a CREATE that had stopped partway")

	pair.Exec(t, "CREATE TABLE teams (id INT PRIMARY KEY)")
	asRoot(t, f, 0, "CREATE TABLE replies (ticket INT, FOREIGN KEY (ticket) REFERENCES tickets_0 (id))")
	require.Error(t, testkit.Exec(t.Context(), pair.DB, "DROP TABLE tickets").Err)
	requireInStep(t, f, "a DROP that failed")
}

func TestAJournalComesWithTheMigrationThatMakesItFit(t *testing.T) {
	t.Parallel()
	f := noTickets(t)
	pair := f.Open(t, testkit.Access{})
	pair.Exec(t, "CREATE TABLE teams (id INT PRIMARY KEY)")
	pair.Exec(t, "CREATE TABLE tickets (id INT PRIMARY KEY, owner INT NOT NULL, team INT)")
	assert.Empty(t, journalParts(t, f))
	pair.Exec(t, "ALTER TABLE tickets ADD state INT")
	requireInStep(t, f, "ADD state")
	pair.Fails(t, 1054, "ALTER TABLE tickets MODIFY state BIGINT AFTER nothing")
	requireInStep(t, f, "an ALTER that failed")
	for i, change := range [][2]string{
		{"RENAME COLUMN state TO phase", "CHANGE phase state INT"},
		{"DROP state", "ADD COLUMN (state INT)"},
		{"ADD CONSTRAINT gone FOREIGN KEY (team) REFERENCES teams (id) ON DELETE SET NULL", "DROP FOREIGN KEY gone"},
		{"DROP PRIMARY KEY", "ADD PRIMARY KEY (id, owner)"},
		{"ENGINE = MyISAM", "ENGINE InnoDB"},
	} {
		pair.Exec(t, "ALTER TABLE tickets "+change[0])
		assert.Empty(t, journalParts(t, f), change[0])
		pair.Exec(t, "INSERT INTO tickets (id, owner) VALUES (?, 1)", i)
		pair.Exec(t, "ALTER TABLE tickets "+change[1])
		requireInStep(t, f, change[1])
	}
}

func TestAlterRefitsOnlyTheJournalsThatItTouches(t *testing.T) {
	t.Parallel()
	f := tickets(t)
	pair := f.Open(t, undeclared)
	pair.Exec(t, "INSERT INTO tickets (owner, state) VALUES (0, 'longer'), (1, 'a'), (2, 'a')")
	before := journalParts(t, f)
	for _, change := range []string{
		"ADD extra INT, ADD INDEX by_state (state), ALTER state SET DEFAULT 'open'", "CHANGE extra more BIGINT, DROP INDEX by_state",
		"DROP more, ENGINE = 'InnoDB'", "ADD FOREIGN KEY (team) REFERENCES teams (id) ON DELETE RESTRICT",
	} {
		pair.Exec(t, "ALTER TABLE tickets "+change)
		require.Equal(t, before, journalParts(t, f), change)
	}
	for _, change := range []string{"MODIFY id BIGINT AUTO_INCREMENT", "CONVERT TO CHARACTER SET latin1", "DROP PRIMARY KEY, ADD PRIMARY KEY (id, owner)"} {
		pair.Exec(t, "ALTER TABLE tickets "+change)
		requireInStep(t, f, change)
	}
	pair.Fails(t, 1054, "ALTER TABLE tickets MODIFY state CHAR(20), MODIFY nothing INT")
	requireInStep(t, f, "an ALTER that failed")

	const narrow = "ALTER TABLE tickets MODIFY state VARCHAR(2) NOT NULL"
	_, partial := errors.AsType[*shardmysql.PartialDDLError](testkit.Exec(t.Context(), pair.DB, narrow).Err)
	require.True(t, partial)
	requireInStep(t, f, "an ALTER that failed partway")
	asRoot(t, f, 0, "DELETE FROM tickets_0")
	require.NoError(t, testkit.Exec(t.Context(), pair.DB, narrow).Err)
	requireInStep(t, f, "the same again")
}

func TestNoWriteFailsWhileAJournalIsRefitted(t *testing.T) {
	t.Parallel()
	f := tickets(t)
	pair := f.Open(t, undeclared)
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for number, shard := range f.Shards("tickets") {
		writers.Go(func() {
			for ctx.Err() == nil {
				for _, write := range []string{fmt.Sprintf("INSERT INTO %s (owner) VALUES (%d)", shard, number), "DELETE FROM " + shard} {
					if !assert.NoError(t, testkit.Exec(t.Context(), f.Server.Root, write).Err) {
						return
					}
				}
			}
		})
	}
	// The old journal could hold neither of the new defaults.
	for _, change := range []string{"MODIFY state VARCHAR(30) NOT NULL DEFAULT 'longer than before'", "MODIFY state VARCHAR(30) NULL", "RENAME COLUMN state TO phase"} {
		require.NoError(t, testkit.Exec(t.Context(), pair.DB, "ALTER TABLE tickets "+change).Err)
	}
}

func TestDDLByAnAccountThatCannotInstallLeavesNoJournal(t *testing.T) {
	t.Parallel()
	for name, grants := range map[string][]string{
		"no TRIGGER": {writeDatabase, "CREATE, ALTER, DROP, CREATE ROUTINE, CREATE VIEW ON $db.*", "PROCESS ON *.*"},
		"no PROCESS": {"ALL ON $db.*"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := noTickets(t)
			restrict(t, f, grants...)
			pair := f.Open(t, testkit.Access{})
			pair.Exec(t, createTickets)
			pair.Exec(t, "ALTER TABLE tickets MODIFY state VARCHAR(20)")
			assert.Empty(t, journalParts(t, f))
			pair.Exec(t, "INSERT INTO tickets (owner) VALUES (0), (1)")
		})
	}
}

func TestAlterInstallsNoTriggerThatItsAccountCannotRun(t *testing.T) {
	t.Parallel()
	for name, grants := range map[string]string{"no INSERT": "SELECT, EXECUTE", "no EXECUTE": "SELECT, INSERT"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := tickets(t)
			restrict(t, f, grants+", ALTER, CREATE, DROP, TRIGGER, CREATE ROUTINE, CREATE VIEW ON $db.*", "PROCESS ON *.*")
			f.Open(t, undeclared).Exec(t, "ALTER TABLE tickets MODIFY state VARCHAR(8) NOT NULL DEFAULT 'open'")
			asRoot(t, f, 0, "INSERT INTO tickets_0 (owner) VALUES (0)")
		})
	}
}

func TestAlterIsRefusedIfTheTriggersCannotBeDropped(t *testing.T) {
	t.Parallel()
	const widen = "ALTER TABLE tickets MODIFY state VARCHAR(20)"
	for name, c := range map[string]struct {
		grants []string
		access testkit.Access
		// tells says that the account can learn which columns the journal has.
		tells bool
	}{
		"database":            {[]string{writeDatabase, "ALTER, CREATE ON $db.*"}, undeclared, true},
		"only ALTER":          {[]string{"ALTER, SELECT ON $db.*"}, undeclared, true},
		"shards and the view": {[]string{writeShards, readView, "ALTER ON $shard"}, testkit.Access{}, true},
		"shards":              {[]string{writeShards, "ALTER ON $shard"}, undeclared, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := tickets(t)
			before := journalParts(t, f)
			restrict(t, f, c.grants...)
			// The first source would allow it, but nothing may change there either.
			asRoot(t, f, 0, "GRANT TRIGGER ON $db.* TO $user")
			pair := f.Open(t, c.access)
			assert.ErrorContains(t, pair.Refuses(t, "cannot drop the triggers", widen), "on source b, GRANT TRIGGER ON")
			pair.Exec(t, "ALTER TABLE tickets ADD extra INT")
			if c.tells {
				pair.Exec(t, "ALTER TABLE tickets DROP extra")
			}
			require.Equal(t, before, journalParts(t, f))

			asRoot(t, f, 1, "GRANT TRIGGER ON $db.* TO $user")
			f.Open(t, c.access).Exec(t, widen)
			assert.False(t, slices.ContainsFunc(journalParts(t, f), func(part string) bool { return strings.Contains(part, "_i ") }), "the account cannot install")
			asRoot(t, f, 1, "INSERT INTO tickets_1 (owner, state) VALUES (1, 'longer than before')")
		})
	}
}

// It changes the server, so it runs alone.
func TestAlterWhereTheBinaryLogBarsTriggers(t *testing.T) {
	f := tickets(t)
	before := journalParts(t, f)
	asRoot(t, f, 0, "SET GLOBAL log_bin_trust_function_creators = OFF")
	defer asRoot(t, f, 0, "SET GLOBAL log_bin_trust_function_creators = ON")
	const widen = "ALTER TABLE tickets MODIFY state VARCHAR(20)"
	pair := f.Open(t, testkit.Access{})
	if f.Server.MariaDB {
		assert.ErrorContains(t, pair.Refuses(t, "cannot drop the triggers", widen), "log_bin_trust_function_creators")
		assert.Equal(t, before, journalParts(t, f))
		return
	}
	// MySQL bars only their creation.
	pair.Exec(t, widen)
	pair.Exec(t, "INSERT INTO tickets (owner, state) VALUES (0, 'longer than before')")
}
