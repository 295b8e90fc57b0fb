package session_test

import (
	"context"
	"database/sql/driver"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/conn/session"
)

// BenchmarkPointSelect sets a lease, a query and a release beside the least that
// database/sql does with go-sql-driver: a reset and an already prepared statement.
func BenchmarkPointSelect(b *testing.B) {
	const query = "SELECT id, n FROM t WHERE id = ?"
	r := newRig(b)
	row := make([]driver.Value, 2)
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	for _, c := range []struct {
		name string
		ctx  context.Context
	}{{"background", context.Background()}, {"cancellable", b.Context()}} {
		b.Run(c.name+"/plain", func(b *testing.B) {
			connector, err := mysql.NewConnector(r.sources[0].Config)
			require.NoError(b, err)
			conn, err := connector.Connect(c.ctx)
			require.NoError(b, err)
			defer conn.Close()
			stmt, err := conn.Prepare(query)
			require.NoError(b, err)
			args := []driver.NamedValue{{Ordinal: 1, Value: int64(1)}}
			b.ReportAllocs()
			for b.Loop() {
				check(conn.(driver.SessionResetter).ResetSession(c.ctx))
				rows, err := stmt.(driver.StmtQueryContext).QueryContext(c.ctx, args)
				check(err)
				check(rows.Next(row))
				check(rows.Close())
			}
		})
		b.Run(c.name+"/session", func(b *testing.B) {
			s := r.session()
			request, statement := session.Request{Sources: []int{0}}, backend.Statement{SQL: query, Args: []driver.Value{int64(1)}}
			b.ReportAllocs()
			for b.Loop() {
				lease, err := s.Lease(c.ctx, request)
				check(err)
				rows, err := lease.Conn(0).Query(c.ctx, statement)
				check(err)
				check(rows.Next(row))
				check(rows.Close())
				lease.Release()
			}
		})
	}
}

// BenchmarkLease is the driver's own cost of a round, with nothing sent.
func BenchmarkLease(b *testing.B) {
	s := newRig(b).session()
	for name, sources := range map[string][]int{"one": {0}, "eight": {0, 0, 0, 1, 1, 1, 2, 2}} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				lease, err := s.Lease(b.Context(), session.Request{Sources: sources})
				if err != nil {
					b.Fatal(err)
				}
				lease.Release()
			}
		})
	}
}
