package journal

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/internal/meta/journal"
)

// ticketsTopology has two shards on the second source. %s is the rest of the table's keys.
const ticketsTopology = `tables:
  tickets: {key: owner, rule: mod, shards: [a.tickets_0, b.tickets_1, b.tickets_2]%s}
  teams: {broadcast: true}
`

const createTickets = "CREATE TABLE tickets (id INT PRIMARY KEY AUTO_INCREMENT, owner INT NOT NULL, state VARCHAR(8) NOT NULL DEFAULT 'new', team INT, note VARCHAR(8), UNIQUE (note))"

// undeclared opens a fixture of tickets as a process that knows of no journal.
var undeclared = testkit.Access{Topology: fmt.Sprintf(ticketsTopology, "")}

func ticketsSpec(setup string) testkit.Spec {
	return testkit.Spec{
		Sources: 2, Setup: setup, Topology: fmt.Sprintf(ticketsTopology, ", journal: [state]"),
		Place: map[string]string{"tickets": testkit.Mod("owner", 3)},
	}
}

// tickets builds an empty table with its journals, which so hold all its rows.
func tickets(t *testing.T) *testkit.Fixture {
	t.Helper()
	return journaled(t, ticketsSpec(createTickets+"; CREATE TABLE teams (id INT PRIMARY KEY); INSERT INTO teams VALUES (1), (2)"))
}

// asRoot runs statements past the driver. $db stands for the source's database, and $user for the fixture's user.
func asRoot(t *testing.T, f *testkit.Fixture, source int, statements ...string) {
	t.Helper()
	db := f.Source(t, source)
	defer db.Close()
	for _, statement := range statements {
		statement = strings.NewReplacer("$db", f.Sources[source], "$user", f.User).Replace(statement)
		require.NoError(t, testkit.Exec(t.Context(), db, statement).Err, statement)
	}
}

// restrict leaves the fixture's user some grants on each source, and those on the driver's tables for commits and
// ids. Each is like "SELECT ON $db.*"; one on $shard is given for each shard of tickets.
func restrict(t *testing.T, f *testkit.Fixture, grants ...string) {
	t.Helper()
	asRoot(t, f, 0, "REVOKE ALL PRIVILEGES, GRANT OPTION FROM $user")
	if !f.Server.MariaDB {
		asRoot(t, f, 0, "GRANT XA_RECOVER_ADMIN ON *.* TO $user")
	}
	for source, shards := range [][]string{{"tickets_0"}, {"tickets_1", "tickets_2"}} {
		var statements []string
		for _, table := range []string{"commits", "sequences"} {
			statements = append(statements, "GRANT CREATE, SELECT, INSERT, UPDATE, DELETE ON $db.shardmysql_"+table+" TO $user")
		}
		for _, grant := range grants {
			for _, shard := range shards {
				statements = append(statements, "GRANT "+strings.ReplaceAll(grant, "$shard", "$db."+shard)+" TO $user")
			}
		}
		asRoot(t, f, source, statements...)
	}
}

const (
	writeDatabase = "SELECT, INSERT, UPDATE, DELETE ON $db.*"
	writeShards   = "SELECT, INSERT, UPDATE, DELETE ON $shard"
	readView      = "SELECT ON $db." + journal.View
)

// firstColumn returns the first column of a query's rows.
func firstColumn(t *testing.T, db *sql.DB, query string, args ...any) (values []string) {
	t.Helper()
	result := testkit.Query(t.Context(), db, query, args...)
	require.NoError(t, result.Err, query)
	for _, row := range result.Rows {
		values = append(values, fmt.Sprintf("%s", row[0]))
	}
	return values
}

// requireImagesAreRows requires that the journals' images add up to their shards' rows.
func requireImagesAreRows(t *testing.T, f *testkit.Fixture) {
	t.Helper()
	journals := firstColumn(t, f.Server.Root, "SELECT CONCAT(TRIGGER_SCHEMA, ' ', EVENT_OBJECT_TABLE, ' ', TRIGGER_NAME) FROM information_schema.TRIGGERS"+
		" WHERE TRIGGER_SCHEMA IN (?, ?) AND TRIGGER_NAME LIKE 'shardmysql%\\_i'", f.Sources[0], f.Sources[1])
	require.Len(t, journals, 3)
	for _, line := range journals {
		names := strings.Fields(strings.TrimSuffix(line, "_i"))
		assert.Empty(t, firstColumn(t, f.Server.Root, fmt.Sprintf("SELECT CONCAT(id, state) FROM (SELECT id, state, %s AS n FROM %s.%s UNION ALL SELECT id, state, -1 FROM %[2]s.%[4]s)"+
			" AS images GROUP BY id, state HAVING SUM(n) <> 0", journal.Sign, names[0], names[2], names[1])), names[1])
	}
}

func TestAJournalsTriggersChangeNoWrite(t *testing.T) {
	t.Parallel()
	for name, grants := range map[string][]string{
		"all grants":                 nil,
		"no TRIGGER":                 {writeDatabase},
		"only its shards":            {writeShards, "SELECT ON $db.teams", readView},
		"TRIGGER on only its shards": {writeShards, "SELECT ON $db.teams", readView, "TRIGGER ON $shard"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := tickets(t)
			// With a foreign key of its own, a table has more to prove before a row moves.
			for source, shard := range map[string]int{"tickets_0": 0, "tickets_1": 1, "tickets_2": 1} {
				asRoot(t, f, shard, "ALTER TABLE "+source+" ADD FOREIGN KEY (team) REFERENCES teams (id)")
			}
			if grants != nil {
				restrict(t, f, grants...)
			}
			pair := f.Open(t, undeclared)
			pair.Exec(t, "INSERT INTO tickets (owner, team, note) VALUES (0, 1, 'a'), (1, 1, 'b'), (2, 2, 'c'), (3, NULL, 'd'), (4, 2, 'e')")
			pair.Exec(t, "UPDATE tickets SET owner = owner + 1, state = 'moved' WHERE id <= 3")
			pair.Exec(t, "INSERT INTO tickets (id, owner) VALUES (4, 5), (10, 5) ON DUPLICATE KEY UPDATE owner = VALUES(owner), state = 'again'")
			pair.Exec(t, "INSERT IGNORE INTO tickets (id, owner) VALUES (5, 0)")
			pair.Exec(t, "REPLACE INTO tickets (id, owner, state) VALUES (1, 2, 'other')")
			pair.Exec(t, "UPDATE tickets SET state = 'last' ORDER BY id DESC LIMIT 2")
			pair.Fails(t, 1062, "UPDATE tickets SET owner = owner + 1, state = 'undone', note = 'same'")
			err := pair.Fails(t, 1406, "INSERT INTO tickets (id, owner, state) VALUES (20, 0, 'fits'), (21, 1, 'fits'), (22, 2, 'far too long')")
			assert.ErrorContains(t, err, "at row 3")

			tx := pair.Begin(t)
			tx.Exec(t, "UPDATE tickets SET owner = 0, state = 'kept' WHERE id = 5")
			tx.Exec(t, "SAVEPOINT here")
			tx.Exec(t, "UPDATE tickets SET owner = owner + 1, state = 'undone'")
			tx.Exec(t, "ROLLBACK TO here")
			tx.Exec(t, "DELETE FROM tickets WHERE id = 2")
			tx.Commit(t)
			f.CheckTables(t, "tickets")
			requireImagesAreRows(t, f)
		})
	}
}

func TestRowsMoveWhileAJournalComesAndGoes(t *testing.T) {
	t.Parallel()
	f := tickets(t)
	f.Open(t, undeclared).Exec(t, "INSERT INTO tickets (owner) VALUES (0)")
	restrict(t, f, writeDatabase)
	ctx, stop := context.WithCancel(t.Context())
	var mover sync.WaitGroup
	defer mover.Wait()
	defer stop()
	mover.Go(func() {
		for ctx.Err() == nil {
			db, err := f.Connect(undeclared) // which knows nothing yet, and so asks the servers
			if !assert.NoError(t, err) {
				return
			}
			for range 3 {
				assert.NoError(t, testkit.Exec(t.Context(), db, "UPDATE tickets SET owner = owner + 1").Err)
			}
			assert.NoError(t, db.Close())
		}
	})
	for range 2 {
		install(t, f, undeclared)
		install(t, f, testkit.Access{})
	}
}

func TestWhatIsBesideAJournalStillCounts(t *testing.T) {
	t.Parallel()
	const move = "UPDATE tickets SET owner = 1 WHERE id = 1"
	for name, grants := range map[string][]string{"all grants": nil, "only its shards": {writeShards, readView}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := tickets(t)
			if grants != nil {
				restrict(t, f, grants...)
			}
			f.Open(t, undeclared).Exec(t, "INSERT INTO tickets (owner) VALUES (0)")

			asRoot(t, f, 0, "CREATE TRIGGER rekey BEFORE INSERT ON tickets_0 FOR EACH ROW SET NEW.owner = 1")
			pair := f.Open(t, undeclared)
			pair.Refuses(t, "trigger", "INSERT INTO tickets (owner) VALUES (0)")
			pair.Refuses(t, "trigger", move)
			pair.Exec(t, "UPDATE tickets SET state = 'open'")

			asRoot(t, f, 0, "DROP TRIGGER rekey", "CREATE TABLE replies (ticket INT, FOREIGN KEY (ticket) REFERENCES tickets_0 (id) ON DELETE CASCADE)")
			f.Open(t, undeclared).Refuses(t, "foreign key", move)

			asRoot(t, f, 0, "DROP TABLE replies")
			f.Open(t, undeclared).Exec(t, move)
			f.CheckTables(t, "tickets")
			requireImagesAreRows(t, f)
		})
	}
}

func TestAnAccountThatCannotTellAJournalIsToldTheGrant(t *testing.T) {
	t.Parallel()
	f := tickets(t)
	f.Open(t, undeclared).Exec(t, "INSERT INTO tickets (owner) VALUES (0)")
	restrict(t, f, writeShards)
	const move = "UPDATE tickets SET owner = 1"
	refusal := testkit.RequireRefusal(t, "cannot see", testkit.Exec(t.Context(), f.Open(t, testkit.Access{}).DB, move).Err)
	assert.ErrorContains(t, refusal, "GRANT SELECT ON `"+f.Sources[0]+"`.`"+journal.View+"`")
	restrict(t, f, writeShards, readView)
	f.Open(t, testkit.Access{}).Exec(t, move)
}

func TestAJournalHidesNoChildOfItsTable(t *testing.T) {
	t.Parallel()
	spec := ticketsSpec(createTickets + "; CREATE TABLE teams (id INT PRIMARY KEY); INSERT INTO teams VALUES (1), (2)")
	spec.Topology = strings.Replace(spec.Topology, "{broadcast: true}", "{key: id, rule: mod, shards: [a.teams], journal: []}", 1)
	spec.Place["teams"] = "0"
	f := journaled(t, spec)
	restrict(t, f)
	asRoot(t, f, 0, "GRANT SELECT, UPDATE, INSERT, DELETE ON $db.teams TO $user", "GRANT "+readView+" TO $user")
	f.Open(t, testkit.Access{}).Exec(t, "DELETE FROM teams WHERE id = 1")
	asRoot(t, f, 0, "ALTER TABLE tickets_0 ADD FOREIGN KEY (team) REFERENCES teams (id) ON DELETE CASCADE")
	f.Open(t, testkit.Access{}).Refuses(t, "a child that the account cannot see", "DELETE FROM teams WHERE id = 2")
}
