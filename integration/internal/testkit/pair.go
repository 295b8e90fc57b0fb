package testkit

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/fault"
)

// Pair is a fixture's two copies, opened.
type Pair struct {
	// DB is the sharded copy, through the driver.
	DB *sql.DB
	// Oracle is the unsharded copy, through go-sql-driver.
	Oracle *sql.DB
	Twin
}

// Conn takes one connection of each copy for the rest of a test, so that
// session state, and BEGIN and COMMIT as statements, act on later statements.
func (p *Pair) Conn(tb testing.TB) Twin {
	tb.Helper()
	take := func(db *sql.DB) *sql.Conn {
		conn, err := db.Conn(tb.Context())
		require.NoError(tb, err)
		tb.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	return Twin{Got: take(p.DB), Want: take(p.Oracle)}
}

// Tx is a transaction on each copy.
type Tx struct {
	Twin
	got, want *sql.Tx
}

// Begin begins a transaction on each copy. The test's end rolls them back.
func (p *Pair) Begin(tb testing.TB) Tx {
	tb.Helper()
	begin := func(db *sql.DB) *sql.Tx {
		tx, err := db.BeginTx(context.Background(), nil)
		require.NoError(tb, err)
		tb.Cleanup(func() { _ = tx.Rollback() })
		return tx
	}
	got, want := begin(p.DB), begin(p.Oracle)
	return Tx{Twin: Twin{Got: got, Want: want}, got: got, want: want}
}

// Commit commits both transactions.
func (tx Tx) Commit(tb testing.TB) {
	tb.Helper()
	require.NoError(tb, tx.got.Commit())
	require.NoError(tb, tx.want.Commit())
}

// Rollback rolls both transactions back.
func (tx Tx) Rollback(tb testing.TB) {
	tb.Helper()
	require.NoError(tb, tx.got.Rollback())
	require.NoError(tb, tx.want.Rollback())
}

// Twin runs a statement on both copies, ends the test if [Diff] finds a
// difference, and returns the driver's result.
//
// A statement that fails on the oracle ends the test too, unless the twin
// comes from [Twin.MayFail]: a typing error in a test must not pass as agreement.
type Twin struct {
	Got, Want Querier

	ctx                context.Context
	unordered, mayFail bool
	mayRefuse          string
}

// WithContext returns a twin that runs statements with ctx.
func (w Twin) WithContext(ctx context.Context) Twin { w.ctx = ctx; return w }

// Unordered returns a twin that ignores the order of rows.
func (w Twin) Unordered() Twin { w.unordered = true; return w }

// MayRefuse returns a twin that accepts a refusal whose construct holds cause. The
// oracle then does not run the statement, and the refusal is the result's Err.
func (w Twin) MayRefuse(cause string) Twin { w.mayRefuse = cause; return w }

// MayFail returns a twin that accepts the same error from both copies.
func (w Twin) MayFail() Twin { w.mayFail = true; return w }

// Query compares a query twice: as db.Query sends it (in the text protocol,
// if it has no arguments or interpolateParams is set), and prepared.
func (w Twin) Query(tb testing.TB, query string, args ...any) Result {
	tb.Helper()
	result := w.QueryOnce(tb, query, args...)
	w.compare(tb, "prepared query", QueryPrepared, query, args)
	return result
}

// QueryOnce compares a query as db.Query sends it, and runs it only once.
func (w Twin) QueryOnce(tb testing.TB, query string, args ...any) Result {
	tb.Helper()
	return w.compare(tb, "query", Query, query, args)
}

// Exec compares a statement that returns no rows.
func (w Twin) Exec(tb testing.TB, query string, args ...any) Result {
	tb.Helper()
	return w.compare(tb, "exec", Exec, query, args)
}

// Fails requires that a statement fails on both copies with an error number.
func (w Twin) Fails(tb testing.TB, number uint16, query string, args ...any) error {
	tb.Helper()
	err := w.MayFail().Exec(tb, query, args...).Err
	require.Equal(tb, number, ErrorNumber(err), "%s: %v", query, err)
	return err
}

// Refuses requires that the driver refuses a statement for a cause.
func (w Twin) Refuses(tb testing.TB, cause, query string, args ...any) *fault.RefusedError {
	tb.Helper()
	return RequireRefusal(tb, cause, Exec(w.context(tb), w.Got, query, args...).Err, query)
}

// RequireRefusal requires that err is a refusal whose construct holds cause.
func RequireRefusal(tb testing.TB, cause string, err error, statement ...any) *fault.RefusedError {
	tb.Helper()
	require.NotEmpty(tb, cause, "the test must name the cause")
	refusal := Refusal(err)
	require.NotNil(tb, refusal, "%v: want a refusal, got error %v", statement, err)
	require.Contains(tb, refusal.Construct, cause, statement...)
	return refusal
}

func (w Twin) context(tb testing.TB) context.Context {
	if w.ctx != nil {
		return w.ctx
	}
	return tb.Context()
}

type runFunc func(ctx context.Context, q Querier, query string, args ...any) Result

func (w Twin) compare(tb testing.TB, how string, run runFunc, query string, args []any) Result {
	tb.Helper()
	got := run(w.context(tb), w.Got, query, args...)
	if w.mayRefuse != "" && Refusal(got.Err) != nil {
		_ = RequireRefusal(tb, w.mayRefuse, got.Err, query)
		return got
	}
	want := run(w.context(tb), w.Want, query, args...)
	if want.Err != nil && !w.mayFail {
		tb.Fatalf("%s fails on the oracle (use MayFail if it should): %s %v\n%v", how, query, args, want.Err)
	}
	compared := got
	if w.unordered {
		compared, want = got.Sorted(), want.Sorted()
	}
	if diff := Diff(compared, want); diff != "" {
		tb.Fatalf("%s differs from the oracle: %s %v\n%s", how, query, args, diff)
	}
	return got
}
