package testserver

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

var shared struct {
	sync.Mutex
	inMain bool
	server *Server
	err    error
}

// Main runs a package's tests and then closes the server of [Shared]:
//
//	func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }
func Main(m *testing.M) int {
	shared.inMain = true
	code := m.Run()
	if shared.server != nil {
		if err := shared.server.Close(); err != nil {
			fmt.Fprintln(os.Stderr, "closing the shared server:", err)
			return 1
		}
	}
	return code
}

// Shared returns the server that a test binary's tests share, opening it at
// first use. Other binaries may use it too: do not SET GLOBAL on it.
func Shared(tb testing.TB) *Server {
	tb.Helper()
	shared.Lock()
	defer shared.Unlock()
	require.True(tb, shared.inMain, "this package's TestMain must call testserver.Main")
	if shared.server == nil && shared.err == nil {
		shared.server, shared.err = Open(context.Background())
	}
	require.NoError(tb, shared.err)
	return shared.server
}

// Private starts a server with extra flags for one test, which may
// reconfigure, kill and restart it. It must be running when the databases
// made by [Server.Database] are dropped.
func Private(tb testing.TB, flags ...string) *Server {
	tb.Helper()
	s, err := Start(tb.Context(), flags...)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, s.Close()) })
	return s
}

// Database creates an empty utf8mb4 database for one test and returns its name.
func (s *Server) Database(tb testing.TB) string {
	tb.Helper()
	name := UniqueName()
	require.NoError(tb, s.CreateDatabase(tb.Context(), name))
	tb.Cleanup(func() { require.NoError(tb, s.DropDatabase(context.Background(), name)) })
	return name
}

// Connect opens a database as root, through go-sql-driver, for one test.
func (s *Server) Connect(tb testing.TB, database string) *sql.DB {
	tb.Helper()
	db, err := sql.Open("mysql", s.DSN(database))
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, db.Close()) })
	return db
}
