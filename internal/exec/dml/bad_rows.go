package dml

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/go-sql-driver/mysql"
	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// badValueErrors say that a column does not take a value.
var badValueErrors = []errno.Number{
	errno.BadNull, errno.WarnDataOutOfRange, errno.WarnDataTruncated, errno.TruncatedWrongValue,
	errno.NoDefaultForField, errno.TruncatedWrongValueForField, errno.DataTooLong,
}

// preferServerError returns MySQL's own error in place of the refusal of a key or
// an id, if no server would take the rows either. It tries them on one shard,
// and rolls back.
func (b *batch) preferServerError(ctx context.Context, refusal error) error {
	t := b.table
	if !b.strict() || t.Def.Triggers || t.Def.NonTransactional || b.uses.checkAcrossShards() != nil {
		return refusal
	}
	t.touch(b.call)
	_, err := t.atomically(ctx, b.call, func() (exec.Result, error) {
		_, err := b.sender(false).inOrder(ctx, b.targets(0, b.all()))
		return exec.Result{}, cmp.Or(err, refusal)
	})
	if errno.Is(err, badValueErrors...) {
		return err
	}
	return refusal
}

// blamesRow reports whether a write failed for the values of a row.
func blamesRow(err error) bool {
	server, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return false
	}
	class := string(server.SQLState[:2])
	return class == "22" || class == "23" || errno.Is(err, errno.CheckConstraintViolated) || errno.Is(err, badValueErrors...)
}

// searchedRows is the most rows among which the first bad one is searched for.
const searchedRows = 10000

// errRowsPass rolls back rows that were only tried.
var errRowsPass = errors.New("shardmysql: the rows were only tried")

// firstFailure returns, for rows whose write failed, the error of the first bad
// one. Each shard knows only its own, so it bisects for the shortest start of the
// rows that fails. Unlike a write row by row, that locks the sources in order.
func (b *batch) firstFailure(ctx context.Context, rows []*row, failure error) error {
	t := b.table
	several := len(t.global) > 0 || slices.ContainsFunc(rows, func(r *row) bool { return r.shard != rows[0].shard })
	if !several || !blamesRow(failure) || len(rows) > searchedRows || t.Def.Triggers || t.Def.NonTransactional {
		return failure
	}
	for good, bad := 0, len(rows); bad-good > 1; {
		middle := (good + bad) / 2
		_, err := t.atomically(ctx, b.call, func() (exec.Result, error) {
			_, err := b.writeRows(ctx, rows[:middle])
			return exec.Result{}, cmp.Or(err, errRowsPass)
		})
		switch {
		case errors.Is(err, errRowsPass):
			good = middle
		case blamesRow(err):
			bad, failure = middle, err
		default:
			return err
		}
	}
	return failure
}

// zeroNulls stores what one server would for NULL in a NOT NULL column. Without
// strict mode only a lone row of VALUES fails for that, and a shard's part of a
// statement can be one.
func (b *batch) zeroNulls() {
	t := b.table
	if b.strict() || b.ignores || t.Def.Triggers || len(b.rows) == 1 && b.source.Empty() {
		return
	}
	for at, column := range b.columns {
		if column.Nullable || column.AutoIncrement || column.Generated || t.isKey(column) {
			continue
		}
		var zero any = int64(0)
		switch class := column.Class(); {
		case class == value.Unsupported, class == value.JSON, column.Type == "timestamp", column.Type == "enum":
			continue
		case (class == value.Text || class == value.Binary) && column.Type != "set":
			zero = ""
		}
		for i := range b.rows {
			c := b.rows[i].cells[at]
			if _, null := c.node.(*sqlparser.NullVal); null || c.arg > 0 && b.args[c.arg-1] == nil {
				b.set(&b.rows[i], at, zero)
			}
		}
	}
}
