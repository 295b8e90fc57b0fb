// Package whole tests that reads see each transaction whole.
package whole

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testlink"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

func TestMain(m *testing.M) {
	_ = mysql.SetLogger(new(mysql.NopLogger)) // it logs every link that a test breaks
	if dsn := os.Getenv(envWriter); dsn != "" {
		os.Exit(runWriter(dsn))
	}
	os.Exit(testserver.Main(m))
}

const (
	accounts = 60
	total    = accounts * 100
	tokens   = 12
)

// bank has two shards a source of accounts, whose balances add up to total, and of
// tokens, which move with their owner. Account n lies on source n modulo the sources.
type bank struct {
	servers   []*testserver.Server
	databases []string
	// direct is root on each source.
	direct []*sql.DB
	// writer has what a commit across sources needs, and reader only SELECT.
	writer, reader string
}

// newBank puts a source on each of the servers, by default two on the shared one.
// No transaction has yet committed across them.
func newBank(tb testing.TB, servers ...*testserver.Server) *bank {
	if len(servers) == 0 {
		servers = []*testserver.Server{testserver.Shared(tb), testserver.Shared(tb)}
	}
	b := &bank{servers: servers}
	for source, server := range servers {
		b.databases = append(b.databases, server.Database(tb))
		b.direct = append(b.direct, server.Connect(tb, b.databases[source]))
	}
	for shard := range 2 * len(servers) {
		var held, owned []string
		for id := shard; id < accounts; id += 2 * len(servers) {
			if held = append(held, fmt.Sprintf("(%d, 100)", id)); id < tokens {
				owned = append(owned, fmt.Sprintf("(%d, %[1]d)", id))
			}
		}
		b.exec(tb, shard%len(servers),
			fmt.Sprintf("CREATE TABLE accounts_%d (id INT PRIMARY KEY, balance INT NOT NULL)", shard),
			fmt.Sprintf("CREATE TABLE tokens_%d (id INT PRIMARY KEY, owner INT NOT NULL)", shard),
			fmt.Sprintf("INSERT INTO accounts_%d VALUES %s", shard, strings.Join(held, ", ")),
			fmt.Sprintf("INSERT INTO tokens_%d VALUES %s", shard, strings.Join(owned, ", ")))
	}
	b.reader = b.user(tb, "SELECT ON {db}.*")
	b.writer = b.user(tb, "SELECT, INSERT, UPDATE, DELETE, TRIGGER, REFERENCES ON {db}.accounts_{0}", "SELECT, INSERT, UPDATE, DELETE, TRIGGER, REFERENCES ON {db}.accounts_{1}",
		"ALL ON {db}.tokens_{0}", "ALL ON {db}.tokens_{1}", "CREATE, SELECT, INSERT, DELETE ON {db}.shardmysql_commits", "XA_RECOVER_ADMIN ON *.*")
	return b
}

func (b *bank) exec(tb testing.TB, source int, statements ...string) {
	tb.Helper()
	for _, statement := range statements {
		_, err := b.direct[source].Exec(statement)
		require.NoError(tb, err, statement)
	}
}

// user makes an account with grants on every source, in which {0} and {1} number its shards.
func (b *bank) user(tb testing.TB, grants ...string) string {
	name := testserver.UniqueName()
	for source, server := range b.servers {
		b.exec(tb, source, "CREATE USER IF NOT EXISTS "+name)
		tb.Cleanup(func() { b.exec(tb, source, "DROP USER IF EXISTS "+name) })
		fill := strings.NewReplacer("{db}", b.databases[source], "{0}", fmt.Sprint(source), "{1}", fmt.Sprint(source+len(b.servers)))
		for _, grant := range grants {
			if !server.MariaDB || !strings.HasPrefix(grant, "XA_") {
				b.exec(tb, source, "GRANT "+fill.Replace(grant)+" TO "+name)
			}
		}
	}
	return name
}

// access says how to connect. The zero value is the writer, with default options.
type access struct {
	user, options, params string
	// tap, if not nil, carries the links to all sources.
	tap *testlink.Tap
}

func (b *bank) dsn(tb testing.TB, a access) string {
	if a.user == "" {
		a.user = b.writer
	}
	text := "sources:\n"
	var shards []string
	for source, server := range b.servers {
		config := server.Config(b.databases[source])
		config.User, config.Passwd = a.user, ""
		if network := config.Net; a.tap != nil {
			config.Net = testserver.UniqueName()
			mysql.RegisterDialContext(config.Net, func(ctx context.Context, addr string) (net.Conn, error) { return a.tap.Dial(ctx, network, addr) })
		}
		dsn, separator := config.FormatDSN(), "?"
		if strings.Contains(dsn, "?") {
			separator = "&"
		}
		text += fmt.Sprintf("  - {name: %s, dsn: %q}\n", testkit.SourceName(source), strings.TrimSuffix(dsn+separator+a.params, separator))
	}
	for shard := range 2 * len(b.servers) {
		shards = append(shards, fmt.Sprintf("%s.TABLE_%d", testkit.SourceName(shard%len(b.servers)), shard))
	}
	text += "tables:\n"
	for table, key := range map[string]string{"accounts": "id", "tokens": "owner"} {
		text += fmt.Sprintf("  %s: {key: %s, rule: mod, shards: [%s]}\n", table, key, strings.ReplaceAll(strings.Join(shards, ", "), "TABLE", table))
	}
	path := filepath.Join(tb.TempDir(), "topology.yaml")
	require.NoError(tb, os.WriteFile(path, []byte(text), 0o600))
	return strings.TrimSuffix("file:"+path+"?"+a.options, "?")
}

func (b *bank) open(tb testing.TB, a access) *sql.DB {
	db, err := sql.Open("shardmysql", b.dsn(tb, a))
	require.NoError(tb, err)
	db.SetMaxIdleConns(64)
	tb.Cleanup(func() { require.NoError(tb, db.Close()) })
	return db
}

// transfer takes 1 from the first account for each of the others, and gives it to them.
func transfer(ctx context.Context, db *sql.DB, ids ...int) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := transferIn(ctx, tx, ids...); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

func transferIn(ctx context.Context, tx *sql.Tx, ids ...int) error {
	for i, id := range ids {
		change := 1
		if i == 0 {
			change = 1 - len(ids)
		}
		if _, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = balance + ? WHERE id = ?", change, id); err != nil {
			return err
		}
	}
	return nil
}

// halfway starts a transfer from account 0 to 1, and returns when source a has
// committed and b has not. Finish lets it end.
func (b *bank) halfway(t *testing.T) (finish func()) {
	tap, reached, resume, done := new(testlink.Tap), make(chan struct{}), make(chan struct{}), make(chan error, 1)
	db := b.open(t, access{tap: tap})
	tap.Before("XA COMMIT", func(*testlink.Link) {
		close(reached)
		<-resume
	})
	go func() { done <- transfer(context.Background(), db, 0, 1) }()
	select {
	case <-reached:
	case err := <-done:
		require.Fail(t, "the transfer has no second phase", "%v", err)
	}
	// Recovery leaves a branch alone while its decision is locked.
	lock, err := b.direct[0].BeginTx(context.Background(), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	require.NoError(t, err)
	require.NoError(t, testkit.Query(t.Context(), lock, "SELECT id FROM shardmysql_commits WHERE id < 'g' AND kind = 'decision' FOR UPDATE SKIP LOCKED").Err)
	finish = sync.OnceFunc(func() {
		assert.NoError(t, lock.Rollback())
		close(resume)
		require.NoError(t, <-done)
	})
	t.Cleanup(finish)
	return finish
}
