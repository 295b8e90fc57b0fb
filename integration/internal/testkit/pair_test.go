package testkit

import (
	"context"
	"database/sql"
	"fmt"
	"runtime"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/fault"
)

func TestDiffFindsEveryKindOfDifference(t *testing.T) {
	db := openPlain(t, Shared(t, small).OracleDSN(Access{}))
	for _, c := range []struct{ name, got, want, diff string }{
		{"order", "SELECT id FROM t ORDER BY id", "SELECT id FROM t ORDER BY id DESC", "row 0"},
		{"count", "SELECT id FROM t ORDER BY id LIMIT 3", "SELECT id FROM t ORDER BY id", "row 3"},
		{"NULL or empty", "SELECT NULLIF('', '') v", "SELECT NULLIF('', 'x') v", "row 0"},
		{"name", "SELECT id FROM t", "SELECT id AS ID FROM t", "column 0"},
		{"type", "SELECT 1 v", "SELECT '1' v", "column 0"},
		{"nullability", "SELECT id v FROM t LIMIT 0", "SELECT twice v FROM t LIMIT 0", "column 0"},
		{"precision", "SELECT CAST(1 AS DECIMAL(5,1)) v", "SELECT CAST(1 AS DECIMAL(6,1)) v", "column 0"},
		{"extra column", "SELECT id, v FROM t", "SELECT id FROM t", "columns"},
		{"error number", "SELECT nothing FROM t", "SELECT id FROM nothing", "error"},
		{"no error", "SELECT id FROM t", "SELECT id FROM nothing", "error"},
	} {
		got, want := Query(t.Context(), db, c.got), Query(t.Context(), db, c.want)
		assert.Contains(t, Diff(got, want), c.diff, c.name)
		assert.Empty(t, Diff(want, Query(t.Context(), db, c.want)), c.name)
	}

	duplicate := &mysql.MySQLError{Number: 1062}
	assert.NotEmpty(t, Diff(Result{Err: fmt.Errorf("wrapped: %w", duplicate)}, Result{Err: duplicate}))
	assert.NotEmpty(t, Diff(Result{RowsAffected: 1}, Result{}))
	assert.NotEmpty(t, Diff(Result{LastInsertID: 1}, Result{}))
	assert.NotEmpty(t, DiffRows([][]any{{int64(1)}}, [][]any{{uint64(1)}}))
}

// recorder notes a test's end instead of failing.
type recorder struct {
	testing.TB
	failed bool
}

func (r *recorder) Errorf(string, ...any) { r.failed = true }
func (r *recorder) Fatalf(string, ...any) { r.FailNow() }
func (r *recorder) FailNow()              { r.failed = true; runtime.Goexit() }

func fails(t *testing.T, test func(testing.TB)) bool {
	t.Helper()
	r, done := &recorder{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		test(r)
	}()
	<-done
	return r.failed
}

// refuser refuses whatever is executed on it.
type refuser struct{ Querier }

func (refuser) ExecContext(context.Context, string, ...any) (sql.Result, error) {
	return nil, fault.Refuse("do that", "do this")
}

func TestTwinEndsTheTest(t *testing.T) {
	f := Shared(t, small)
	oracle := openPlain(t, f.OracleDSN(Access{}))
	same, half, refused := Twin{Got: oracle, Want: oracle}, Twin{Got: f.Source(t, 0), Want: oracle}, Twin{Got: refuser{}, Want: oracle}

	assert.Len(t, same.Query(t, "SELECT * FROM t").Rows, 4)
	assert.True(t, fails(t, func(tb testing.TB) { half.Query(tb, "SELECT * FROM t") }))
	assert.True(t, fails(t, func(tb testing.TB) { half.Unordered().Query(tb, "SELECT * FROM t") }))
	same.Unordered().Query(t, "SELECT * FROM t ORDER BY RAND()")

	assert.True(t, fails(t, func(tb testing.TB) { same.Query(tb, "SELEKT 1") }))
	require.Error(t, same.Fails(t, 1064, "SELEKT 1"))
	assert.True(t, fails(t, func(tb testing.TB) { _ = same.Fails(tb, 1064, "DO 1") }))

	assert.True(t, fails(t, func(tb testing.TB) { refused.Exec(tb, "DO 1") }))
	assert.True(t, fails(t, func(tb testing.TB) { same.Refuses(tb, "do that", "DO 1") }))
	assert.True(t, fails(t, func(tb testing.TB) { refused.Refuses(tb, "another cause", "DO 1") }))
	assert.True(t, fails(t, func(tb testing.TB) { refused.MayRefuse("another cause").Exec(tb, "DO 1") }))
	assert.NotNil(t, Refusal(refused.MayRefuse("do that").Exec(t, "DO 1").Err))
	assert.Equal(t, "do that", refused.Refuses(t, "that", "DO 1").Construct)
}
