package testkit

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/fault"
)

// Querier is a *sql.DB, *sql.Conn or *sql.Tx.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

// Result is all that a caller can see of a statement.
type Result struct {
	Columns []Column
	// Rows holds the values as the driver gave them.
	Rows                       [][]any
	RowsAffected, LastInsertID int64
	Err                        error
}

// Column is all that a caller can see of a result's column.
type Column struct {
	Name, Type, ScanType   string
	Nullable, HasPrecision bool
	Precision, Scale       int64
}

// Query runs a query and reads all its rows.
func Query(ctx context.Context, q Querier, query string, args ...any) Result {
	return readRows(q.QueryContext(ctx, query, args...))
}

// QueryPrepared is [Query] in the binary protocol, even without arguments.
func QueryPrepared(ctx context.Context, q Querier, query string, args ...any) Result {
	stmt, err := q.PrepareContext(ctx, query)
	if err != nil {
		return Result{Err: err}
	}
	defer stmt.Close()
	return readRows(stmt.QueryContext(ctx, args...))
}

// Exec runs a statement that returns no rows.
func Exec(ctx context.Context, q Querier, query string, args ...any) Result {
	result, err := q.ExecContext(ctx, query, args...)
	if err != nil {
		return Result{Err: err}
	}
	affected, affectedErr := result.RowsAffected()
	id, idErr := result.LastInsertId()
	return Result{RowsAffected: affected, LastInsertID: id, Err: errors.Join(affectedErr, idErr)}
}

func readRows(rows *sql.Rows, err error) Result {
	if err != nil {
		return Result{Err: err}
	}
	defer rows.Close()
	return readSet(rows)
}

// readSet reads the current result set.
func readSet(rows *sql.Rows) Result {
	types, err := rows.ColumnTypes()
	if err != nil {
		return Result{Err: err}
	}
	var result Result
	for _, t := range types {
		column := Column{Name: t.Name(), Type: t.DatabaseTypeName(), ScanType: fmt.Sprint(t.ScanType())}
		column.Nullable, _ = t.Nullable()
		column.Precision, column.Scale, column.HasPrecision = t.DecimalSize()
		result.Columns = append(result.Columns, column)
	}
	targets := make([]any, len(types))
	for rows.Next() {
		row := make([]any, len(types))
		for i := range row {
			targets[i] = &row[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return Result{Err: err}
		}
		result.Rows = append(result.Rows, row)
	}
	result.Err = rows.Err()
	return result
}

// Refusal returns the refusal in err, or nil if it holds none.
func Refusal(err error) *fault.RefusedError {
	refusal, _ := errors.AsType[*fault.RefusedError](err)
	return refusal
}

// ErrorNumber returns the number of a server's error, or 0 for any other. A
// wrapped one gives 0 too, since ORMs look for the *mysql.MySQLError itself.
func ErrorNumber(err error) uint16 {
	if server, ok := err.(*mysql.MySQLError); ok { //nolint:errorlint // See above.
		return server.Number
	}
	return 0
}

// Sorted returns the result with its rows in an order that depends only on
// their values, for statements whose order SQL leaves open.
func (r Result) Sorted() Result {
	type keyed struct {
		key string
		row []any
	}
	rows := make([]keyed, len(r.Rows))
	for i, row := range r.Rows {
		rows[i] = keyed{formatRow(row), row}
	}
	slices.SortFunc(rows, func(a, b keyed) int { return cmp.Compare(a.key, b.key) })
	r.Rows = make([][]any, len(rows))
	for i := range rows {
		r.Rows[i] = rows[i].row
	}
	return r
}

// Diff describes the first difference between two results, or returns "".
// Two errors are equal when they have the same [ErrorNumber], and a refusal
// equals nothing.
func Diff(got, want Result) string {
	if got.Err != nil || want.Err != nil {
		if got.Err == nil || want.Err == nil || Refusal(got.Err) != nil || ErrorNumber(got.Err) != ErrorNumber(want.Err) {
			return fmt.Sprintf("error:\n got %v (%[1]T)\nwant %v (%[2]T)", got.Err, want.Err)
		}
		return ""
	}
	if got.RowsAffected != want.RowsAffected {
		return fmt.Sprintf("RowsAffected: got %d, want %d", got.RowsAffected, want.RowsAffected)
	}
	if got.LastInsertID != want.LastInsertID {
		return fmt.Sprintf("LastInsertId: got %d, want %d", got.LastInsertID, want.LastInsertID)
	}
	if len(got.Columns) != len(want.Columns) {
		return fmt.Sprintf("columns:\n got %+v\nwant %+v", got.Columns, want.Columns)
	}
	for i, column := range got.Columns {
		if column != want.Columns[i] {
			return fmt.Sprintf("column %d:\n got %+v\nwant %+v", i, column, want.Columns[i])
		}
	}
	return DiffRows(got.Rows, want.Rows)
}

// DiffRows is [Diff] for rows alone: their order, values and Go types.
func DiffRows(got, want [][]any) string {
	for i := range max(len(got), len(want)) {
		if gotRow, wantRow := formatRowAt(got, i), formatRowAt(want, i); gotRow != wantRow {
			return fmt.Sprintf("row %d (got %d rows, want %d):\n got %s\nwant %s", i, len(got), len(want), gotRow, wantRow)
		}
	}
	return ""
}

func formatRowAt(rows [][]any, i int) string {
	if i >= len(rows) {
		return "no row"
	}
	return formatRow(rows[i])
}

// formatRow gives equal text exactly for equal values of equal types.
func formatRow(row []any) string {
	var text strings.Builder
	for _, value := range row {
		switch value := value.(type) {
		case nil:
			text.WriteString("NULL ")
		case []byte:
			fmt.Fprintf(&text, "%q ", value)
		case time.Time:
			fmt.Fprintf(&text, "time(%s %s) ", value.Format(time.RFC3339Nano), value.Location())
		default:
			fmt.Fprintf(&text, "%T(%#[1]v) ", value)
		}
	}
	return text.String()
}
