// Package journal tests the journals of shards. It has a server of its own, since
// on MySQL an ALTER TABLE in any database makes the readers of a journal count again.
package journal

import (
	"context"
	"log"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	_ "github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/internal/config/dsn"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/meta/journal"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
)

// server has a binary log, and lets an account without SUPER create triggers.
var server *testserver.Server

func TestMain(m *testing.M) {
	var err error
	if server, err = testserver.Start(context.Background(), "--log-bin=binlog", "--server-id=1", "--sync-binlog=0", "--log-bin-trust-function-creators"); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	if err := server.Close(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

// journaled builds a fixture, with the journals that its topology declares.
func journaled(tb testing.TB, spec testkit.Spec) *testkit.Fixture {
	tb.Helper()
	f := testkit.NewOn(tb, server, spec)
	install(tb, f, testkit.Access{})
	return f
}

// install gives the sharded tables of a fixture the journals that a topology declares, and no
// others. It works as root, and lets the fixture's user do the same through the driver.
func install(tb testing.TB, f *testkit.Fixture, access testkit.Access) {
	tb.Helper()
	_, err := f.Server.Root.Exec("GRANT PROCESS ON *.* TO " + f.User)
	require.NoError(tb, err)
	eachSource(tb, f, access, func(conn *backend.Conn, wanted journal.Wanted) {
		require.NoError(tb, journal.Install(tb.Context(), conn, wanted, time.Minute))
	})
}

// eachSource calls work with root's connection to each source, and the journals that a topology declares there.
func eachSource(tb testing.TB, f *testkit.Fixture, access testkit.Access, work func(*backend.Conn, journal.Wanted)) {
	tb.Helper()
	name, err := f.DSN(access)
	require.NoError(tb, err)
	top, options, err := dsn.Parse(name)
	require.NoError(tb, err)
	l, err := layout.New(top)
	require.NoError(tb, err)
	for source, database := range f.Sources {
		l.Sources[source].Config = f.Server.Config(database)
	}
	cluster, err := backend.NewCluster(l.Sources, options)
	require.NoError(tb, err)
	defer cluster.Close()
	for source := range l.Sources {
		require.NoError(tb, cluster.Attend(tb.Context(), source, func(conn *backend.Conn) error {
			wanted := journal.Wanted{}
			for _, table := range l.Tables() {
				for _, shard := range table.On(source) {
					if wanted[shard] = nil; table.Journal != nil {
						def, err := schema.NewNames(l).ReadShard(tb.Context(), conn, source, shard)
						require.NoError(tb, err)
						wanted[shard], err = journal.NewSpec(shard, def, table.Journal)
						require.NoError(tb, err)
					}
				}
			}
			work(conn, wanted)
			return nil
		}))
	}
}
