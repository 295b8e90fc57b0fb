// Package journal tests the journals of shards. It has a server of its own, since
// on MySQL an ALTER TABLE in any database makes the readers of a journal count again.
package journal

import (
	"context"
	"log"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	_ "github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/meta/journal"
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
	require.NoError(tb, f.InstallJournals(tb.Context(), access))
}

// eachSource is Fixture.EachSourceJournals for work that ends the test itself.
func eachSource(tb testing.TB, f *testkit.Fixture, access testkit.Access, work func(*backend.Conn, journal.Wanted)) {
	tb.Helper()
	require.NoError(tb, f.EachSourceJournals(tb.Context(), access, func(conn *backend.Conn, wanted journal.Wanted) error {
		work(conn, wanted)
		return nil
	}))
}
