package session_test

import (
	"database/sql"
	"database/sql/driver"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/internal/config/options"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/conn/session"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

// patience bounds the wait for what takes a moment on an idle machine.
const patience = 30 * time.Second

// rig is three sources, each with a table t that holds the rows (1, 0) and (2, 0).
type rig struct {
	testing.TB
	server  *testserver.Server
	sources []layout.Source
	direct  []*sql.DB
	cluster *backend.Cluster
	factory *session.Factory
}

func newRig(t testing.TB, change ...func(*options.Options)) *rig {
	r := &rig{TB: t, server: testserver.Shared(t)}
	for _, name := range []string{"a", "b", "c"} {
		database := r.server.Database(t)
		db := r.server.Connect(t, database)
		for _, statement := range []string{"CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 0), (2, 0)"} {
			_, err := db.Exec(statement)
			require.NoError(t, err)
		}
		r.sources = append(r.sources, layout.Source{Name: name, Config: r.server.Config(database)})
		r.direct = append(r.direct, db)
	}
	o := options.Default()
	for _, apply := range change {
		apply(&o)
	}
	var err error
	r.cluster, err = backend.NewCluster(r.sources, o)
	require.NoError(t, err)
	r.factory = session.NewFactory(r.cluster, o)
	t.Cleanup(func() {
		r.factory.Close()
		r.cluster.Close()
		require.Zero(t, r.cluster.Stats().Open, "a connection was not returned")
	})
	return r
}

func (r *rig) session() *session.Session {
	s := r.factory.New()
	r.Cleanup(func() { require.NoError(r, s.Close()) })
	return s
}

func (r *rig) begin(s *session.Session) {
	r.Helper()
	require.NoError(r, s.Begin(r.Context(), driver.TxOptions{}))
}

func (r *rig) tryWrite(s *session.Session, source int, query string) error {
	lease, err := s.Lease(r.Context(), session.Request{Sources: []int{source}, Write: true})
	if err != nil {
		return err
	}
	defer lease.Release()
	return lease.Conn(source).Do(r.Context(), query)
}

func (r *rig) write(s *session.Session, source int, query string) {
	r.Helper()
	require.NoError(r, r.tryWrite(s, source, query))
}

// read returns the first row of a query.
func (r *rig) read(s *session.Session, source int, query string) []string {
	r.Helper()
	lease, err := s.Lease(r.Context(), session.Request{Sources: []int{source}})
	require.NoError(r, err)
	defer lease.Release()
	rows, err := lease.Conn(source).QueryText(r.Context(), query)
	require.NoError(r, err)
	return rows[0]
}

func (r *rig) set(s *session.Session, statement string, args ...driver.Value) error {
	return s.Set(r.Context(), backend.Statement{SQL: statement, Args: args})
}

// committed returns the sum of t.n on each source, as another client sees it.
func (r *rig) committed() []int {
	r.Helper()
	sums := make([]int, len(r.direct))
	for i, db := range r.direct {
		require.NoError(r, db.QueryRow("SELECT SUM(n) FROM t").Scan(&sums[i]))
	}
	return sums
}

// awaitAllIdle waits, since recovery may have a connection for a moment.
func (r *rig) awaitAllIdle() {
	r.Helper()
	require.Eventually(r, func() bool {
		stats := r.cluster.Stats()
		return stats.Open == stats.Idle
	}, patience, time.Millisecond)
}
