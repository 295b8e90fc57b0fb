package dml

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// byPrimaryKey is an UPDATE or DELETE of one table whose rows the driver must know:
// for a LIMIT across shards, or to follow a change of a shard key or of a global
// unique index. It locks the rows by a SELECT, and writes them by primary key.
type byPrimaryKey struct {
	*change
	table  *target
	places []scope.Place
	// follower is nil where the selection is planned as a locking read, which has its own.
	follower *Follower
	// only is Found.Only.
	only sqltext.Expr
	// global holds the global unique indexes that may change, and watched their columns.
	global  []uniqueIndex
	watched []*schema.Column
	// spanning holds, for a change on several shards, the unique indexes whose
	// values a row can take over from a row on another.
	spanning []spanningIndex
}

func newByPrimaryKey(c *change, w *written, places []scope.Place) (exec.Node, error) {
	t := w.tables[0]
	o := &byPrimaryKey{change: c, table: t, places: places, global: t.changedGlobal()}
	if len(o.table.primary) == 0 || c.hasWith {
		return nil, fault.Refuse("lock rows of "+t.Name+" across shards, for a LIMIT or a change of a key, without a primary key or after WITH",
			"give the table a primary key that the account may read, and write WITH queries as subqueries")
	}
	for _, u := range o.global {
		if o.watched = append(o.watched, u.columns...); u.refusal != nil {
			return nil, u.refusal
		}
	}
	if len(places) > 1 {
		o.spanning = t.changedSpanning()
	}
	if !o.merges() {
		o.follower = w.follower
	}
	for _, column := range t.primary {
		if o.rereads() && t.changes(column.Name) && !o.predictable(column) {
			return nil, fault.Refuse("follow rows of "+t.Name+" through this change of the primary key "+column.Name,
				"assign it once, before the columns that it is computed from, and without RAND() or UUID()")
		}
	}
	return o, nil
}

// rereads reports whether the rows must be read again after the update.
func (o *byPrimaryKey) rereads() bool { return len(o.global) > 0 || o.table.changesKey() }

// predictable reports whether a SELECT before the update gives the column's new value.
func (o *byPrimaryKey) predictable(column *schema.Column) bool {
	positions := o.table.assigned[column]
	if len(positions) != 1 {
		return false
	}
	value := o.values[positions[0]]
	return o.Traits(value.span).Random == "" && sqltext.All[*sqlparser.Default](value.node) == nil &&
		!slices.ContainsFunc(sqltext.All[*sqlparser.ColName](value.node), func(name *sqlparser.ColName) bool {
			earlier := o.table.assigned[o.table.Def.Column(name.Name.String())]
			return len(earlier) > 0 && earlier[0] < positions[0]
		})
}

// selection returns the query that locks the rows. Its columns are the primary
// key, that key after the update, and those of tracked.
func (o *byPrimaryKey) selection(in sqltext.Binding) sqltext.Expr {
	after := mapped(o.table.primary, func(column *schema.Column) sqltext.Expr {
		if positions := o.table.assigned[column]; len(positions) > 0 && o.rereads() {
			return o.Render(o.values[positions[0]].span, in).Wrap(readingAround(column))
		}
		return sqltext.Plain(reading(column))
	})
	where := o.Render(o.clauses.Where, in)
	if o.only.SQL != "" {
		where = sqltext.Join(" AND ", o.only, enclosed(where))
	}
	var sql sqltext.Builder
	sql.Text("SELECT ", readings(o.table.primary), ", ").Add(sqltext.Join(", ", after...)).Text(", ", o.tracked())
	sql.Clause(" FROM ", o.Render(o.clauses.From, in)).Clause(" WHERE ", where)
	switch {
	case o.ordered() && !o.clauses.OrderBy.Empty():
		sql.Clause(" ORDER BY ", o.Render(o.clauses.OrderBy, in))
	case len(o.spanning) > 0:
		sql.Text(" ORDER BY ", columnList(o.table.primary))
	}
	if o.limit == nil {
		return sql.Text(noLimit, " FOR UPDATE").Expr()
	}
	return sql.Clause(" LIMIT ", o.Render(o.clauses.Limit, in)).Text(" FOR UPDATE").Expr()
}

// ordered reports whether the order of the rows across shards matters.
func (o *byPrimaryKey) ordered() bool { return o.limit != nil || len(o.spanning) > 0 }

// merges reports whether the rows of several shards must be locked in one order.
func (o *byPrimaryKey) merges() bool { return o.ordered() && len(o.places) > 1 }

// input returns the selection as a query of the logical table, which merges the
// shards' rows. The first call that needs it plans it.
func (o *byPrimaryKey) input(call *exec.Call) (exec.Input, error) {
	if planned := o.table.selection.Load(); planned != nil {
		return *planned, nil
	}
	input, err := call.Planner.Plan(o.selection(unbound(o.Statement)))
	if err == nil {
		o.table.selection.Store(&input)
	}
	return input, err
}

// tracked returns the select list of the watched columns, the entries of the
// spanning indexes, and the shard keys.
func (o *byPrimaryKey) tracked() string {
	list := mapped(o.watched, reading)
	for _, index := range o.spanning {
		list = append(list, index.entry)
	}
	return strings.Join(append(list, columnList(o.table.keys)), ", ")
}

// home returns the shard of a row, from values that end with those of tracked.
func (o *byPrimaryKey) home(values []driver.Value) (int, error) {
	return o.table.Router.Home(values[len(values)-len(o.table.Keys):], o.table.settings.TimeZone)
}

// lockedRow is a locked row.
type lockedRow struct {
	// before and after are its primary key as SQL.
	before, after sqltext.Expr
	// tracked holds the values of byPrimaryKey.tracked before the update.
	tracked []driver.Value
	// position is its place in the order of the rows, if that matters.
	position int
}

// lockTargets returns the selection for each place, where the shards need no merge.
func (o *byPrimaryKey) lockTargets(call *exec.Call) []exec.Target {
	return mapped(o.places, func(place scope.Place) exec.Target { return call.Target(place, o.selection(call.Binding(place))) })
}

// lock locks the rows, and returns them by shard.
func (o *byPrimaryKey) lock(ctx context.Context, call *exec.Call) (map[int][]lockedRow, error) {
	n, position, rows := len(o.table.primary), 0, map[int][]lockedRow{}
	keep := func(found [][]driver.Value, shardOf func([]driver.Value) (int, error)) error {
		for _, values := range found {
			shard, shardErr := shardOf(values)
			before, beforeErr := tuple(o.table.primary, values)
			after, afterErr := tuple(o.table.primary, values[n:])
			if err := cmp.Or(shardErr, beforeErr, afterErr); err != nil {
				return err
			}
			rows[shard] = append(rows[shard], lockedRow{before, after, values[2*n:], position})
			position++
		}
		return nil
	}
	if o.merges() {
		input, err := o.input(call)
		if err != nil {
			return nil, err
		}
		found, err := readInput(ctx, call, input)
		return rows, cmp.Or(err, keep(found.rows, o.home))
	}
	for i, target := range o.lockTargets(call) {
		found, err := read(ctx, call, target)
		if err := cmp.Or(err, keep(found, func([]driver.Value) (int, error) { return o.table.shardAt(o.places[i]), nil })); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (o *byPrimaryKey) Run(ctx context.Context, call *exec.Call) (result exec.Result, err error) {
	o.table.touch(call)
	if err := o.table.checkTransactional(); err != nil {
		return result, err
	}
	call.Cost.Technique = exec.FanOut
	if o.readsClock() {
		defer call.Session.HoldClock()()
	}
	var m *move
	alone := !call.Session.InTransaction()
	err = retryOnLock(ctx, call, func(attempt int) error {
		return victimGivesWay(call, o.follower.Atomically(ctx, call, o.places, func(found Found) (err error) {
			narrowed := *o
			narrowed.places, narrowed.only, m = found.Places, found.Only, o.table.newMove(call, alone)
			result, err = narrowed.write(ctx, call, m, attempt)
			return err
		}))
	})
	if err == nil {
		o.table.count(call, m.delta)
	}
	return result, err
}

func (o *byPrimaryKey) write(ctx context.Context, call *exec.Call, m *move, attempt int) (total exec.Result, err error) {
	t := o.table
	dryRuns, err := o.dryRuns(ctx, call)
	if err == nil {
		err = dryRun(ctx, call, dryRuns...)
	}
	if err != nil {
		return total, err
	}
	var rows map[int][]lockedRow
	f := o.reader(unguarded(call), t.settings)
	w, err := f.watch(func(call *exec.Call) (err error) {
		call.Binary = true
		rows, err = o.lock(ctx, call)
		return err
	})
	if err == nil && w.warning != nil {
		err = o.strictError(ctx, f, w.warning)
	}
	if err != nil {
		return total, err
	}
	if (len(rows) > 1 || o.limit != nil) && o.readsClock(t) {
		defer call.Session.HoldClock()()
	}
	send := sender{call: call, setsID: o.uses.setsID}
	if o.assignments != nil {
		send = send.writing(o.uses, t.table)
	}
	if len(rows) == 0 { // a server still reports what is wrong with the statement
		place := o.places[0]
		return send.one(ctx, call.Target(place, o.render(call.Binding(place), sqltext.Expr{SQL: "FALSE"}).Wrap("", " LIMIT 1")))
	}
	changes := &uniqueChanges{global: newUniqueValues(o.global)}
	for _, place := range o.places {
		shard, in := t.shardAt(place), call.Binding(place)
		moving, err := o.allMove(call, shard, len(rows[shard]))
		if err != nil {
			return total, err
		}
		for chunk := range slices.Chunk(rows[shard], o.chunkLength(len(rows[shard]))) {
			keys := among(o.table.primary, mapped(chunk, func(r lockedRow) sqltext.Expr { return r.before }))
			target := call.Target(place, o.render(in, keys))
			if len(rows) > 1 || len(rows[shard]) > 1 {
				target.RowNumber = unnumbered
			}
			if moving {
				target = t.withoutForeignKeys(target)
			}
			result, err := send.one(ctx, target)
			if err == nil && o.rereads() {
				err = o.reread(ctx, m, shard, chunk, changes, moving)
			}
			if err != nil {
				return total, err
			}
			if total.Affected, total.InsertID = total.Affected+result.Affected, result.InsertID; o.assignments == nil {
				m.delta[shard] -= result.Affected
			}
		}
	}
	if err := m.reinsert(ctx, attempt); err != nil {
		return total, err
	}
	if err := o.raiseIDs(ctx, call, t); err != nil {
		return total, err
	}
	if err := changes.enforce(ctx, call, t.table, o.spanning); err != nil {
		if o.ignores && isDuplicate(err) {
			err = fault.Refuse("IGNORE a unique value of "+t.Name+" that another shard holds", "leave out the row, or IGNORE")
		}
		return total, asLockBusy(err)
	}
	return total, nil
}

// chunkLength returns how many rows one statement writes. An ORDER BY holds
// only within one.
func (o *byPrimaryKey) chunkLength(rows int) int {
	if o.limit == nil && !o.clauses.OrderBy.Empty() {
		return max(1, rows)
	}
	return listLength
}
