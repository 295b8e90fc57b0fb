package testkit

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

// Spec describes a fixture.
type Spec struct {
	// Sources is the number of databases. They are named a, b, c ...
	Sources int
	// Setup is a script that creates and fills the oracle's tables. Each is
	// then copied, as by CREATE TABLE ... LIKE, to where Topology puts it. A
	// table that Topology lists need not exist.
	Setup string
	// Topology is the topology file without its sources: "tables: ...".
	Topology string
	// Place gives for each sharded table an SQL expression: a row's shard number.
	Place map[string]string
	// Shards gives a table's shards ("a.orders_0") where Topology does not
	// spell each one out.
	Shards map[string][]string
}

// Mod is the [Spec.Place] of the mod rule.
func Mod(key string, shards int) string {
	return fmt.Sprintf("(%s %% %d + %[2]d) %% %[2]d", key, shards)
}

// Range is the [Spec.Place] of the range rule.
func Range(key string, bounds ...int) string {
	return fmt.Sprintf("INTERVAL(%s, %s)", key, joinInts(bounds))
}

func joinInts(numbers []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers), "[]"), " ", ", ")
}

// listedTable is the kit's own reading of the topology, so that a fault in
// the driver's reading cannot hide itself.
type listedTable struct {
	Broadcast bool     `yaml:"broadcast"`
	Shards    []string `yaml:"shards"`
}

func (s Spec) listedTables() (map[string]listedTable, error) {
	var file struct {
		Tables map[string]listedTable `yaml:"tables"`
	}
	if err := yaml.Unmarshal([]byte(s.Topology), &file); err != nil {
		return nil, fmt.Errorf("the spec's topology: %w", err)
	}
	for name, table := range file.Tables {
		if shards, ok := s.Shards[name]; ok {
			table.Shards = shards
		}
		if table.Shards == nil {
			for source := range s.Sources {
				table.Shards = append(table.Shards, SourceName(source)+"."+name)
			}
		}
		file.Tables[name] = table
	}
	return file.Tables, nil
}

// Shards returns the quoted, qualified names of a table's physical tables.
func (f *Fixture) Shards(table string) []string {
	listed, ok := f.tables[table]
	if !ok {
		return []string{quote(f.Sources[0], table)}
	}
	names := make([]string, len(listed.Shards))
	for i, shard := range listed.Shards {
		source, physical, _ := strings.Cut(shard, ".")
		names[i] = quote(f.Sources[source[0]-'a'], physical)
	}
	return names
}

// belongs returns the condition that the rows of one shard meet.
func (f *Fixture) belongs(table string, shard int) (string, error) {
	if listed, ok := f.tables[table]; !ok || listed.Broadcast {
		return "TRUE", nil
	}
	place, ok := f.spec.Place[table]
	if !ok {
		return "", fmt.Errorf("the spec has no Place for table %s", table)
	}
	return fmt.Sprintf("(%s) <=> %d", place, shard), nil
}

// Build builds a fixture on a server. The caller closes it.
func Build(ctx context.Context, server *testserver.Server, spec Spec) (*Fixture, error) {
	prefix := testserver.UniqueName()
	f, err := newFixture(ctx, server, spec, prefix+"_oracle", prefix)
	if err != nil {
		return nil, err
	}
	if err := f.load(ctx); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// New builds a fixture on the shared server for one test, which may write to it.
func New(tb testing.TB, spec Spec) *Fixture {
	tb.Helper()
	return NewOn(tb, testserver.Shared(tb), spec)
}

// NewOn is [New] on a given server.
func NewOn(tb testing.TB, server *testserver.Server, spec Spec) *Fixture {
	tb.Helper()
	f, err := Build(tb.Context(), server, spec)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, f.Close()) })
	return f
}

// Shared is [New] for tests that only read: equal specs are built once a test binary.
func Shared(tb testing.TB, spec Spec) *Fixture {
	tb.Helper()
	return once(tb, fmt.Sprint(spec), func(ctx context.Context, server *testserver.Server) (*Fixture, error) {
		return Build(ctx, server, spec)
	})
}

var built = struct {
	sync.Mutex
	fixtures map[string]*Fixture
}{fixtures: map[string]*Fixture{}}

func once(tb testing.TB, key string, build func(context.Context, *testserver.Server) (*Fixture, error)) *Fixture {
	tb.Helper()
	server := testserver.Shared(tb)
	built.Lock()
	defer built.Unlock()
	if f, ok := built.fixtures[key]; ok {
		return f
	}
	f, err := build(tb.Context(), server)
	require.NoError(tb, err)
	server.OnClose(f.Close)
	built.fixtures[key] = f
	return f
}

func (f *Fixture) load(ctx context.Context) error {
	for _, database := range append([]string{f.Oracle}, f.Sources...) {
		f.dropOnClose(database)
		if err := f.Server.CreateDatabase(ctx, database); err != nil {
			return err
		}
	}
	if err := f.runSetup(ctx); err != nil {
		return fmt.Errorf("the spec's setup: %w", err)
	}
	tables, err := f.strings(ctx, `SELECT TABLE_NAME FROM information_schema.TABLES
		WHERE TABLE_SCHEMA = ? AND TABLE_TYPE = 'BASE TABLE'`, f.Oracle)
	if err != nil {
		return err
	}
	for _, table := range tables {
		if err := f.distribute(ctx, table); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fixture) dropOnClose(database string) {
	f.cleanups = append(f.cleanups, func(ctx context.Context) error {
		return f.Server.DropDatabase(ctx, database)
	})
}

func (f *Fixture) runSetup(ctx context.Context) error {
	if strings.TrimSpace(f.spec.Setup) == "" {
		return nil
	}
	db, err := sql.Open("mysql", withQuery(f.Server.DSN(f.Oracle), "multiStatements=true"))
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, f.spec.Setup)
	return err
}

// distribute copies one of the oracle's tables to its shards.
func (f *Fixture) distribute(ctx context.Context, table string) error {
	columns, err := f.storedColumns(ctx, table)
	if err != nil {
		return err
	}
	whole := quote(f.Oracle, table)
	for shard, name := range f.Shards(table) {
		belongs, err := f.belongs(table, shard)
		if err != nil {
			return err
		}
		err = f.exec(ctx,
			"CREATE TABLE "+name+" LIKE "+whole,
			// IGNORE lets through the zero dates that Setup may have stored.
			fmt.Sprintf("INSERT IGNORE INTO %s (%s) SELECT %[2]s FROM %s WHERE %s", name, columns, whole, belongs))
		if err != nil {
			return err
		}
	}
	return nil
}

// storedColumns lists a table's columns, invisible ones too, but not generated ones.
func (f *Fixture) storedColumns(ctx context.Context, table string) (string, error) {
	columns, err := f.strings(ctx, `SELECT COLUMN_NAME FROM information_schema.COLUMNS
		WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? AND COALESCE(GENERATION_EXPRESSION, '') = ''
		ORDER BY ORDINAL_POSITION`, f.Oracle, table)
	for i, column := range columns {
		columns[i] = quote(column)
	}
	return strings.Join(columns, ", "), err
}

// strings runs a query of one column as root.
func (f *Fixture) strings(ctx context.Context, query string, args ...any) ([]string, error) {
	rows, err := f.Server.Root.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var values []string
	for rows.Next() {
		var value string
		if err := rows.Scan(&value); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, rows.Err()
}
