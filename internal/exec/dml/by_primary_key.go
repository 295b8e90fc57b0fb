package dml

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/changes"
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
	// primary is the primary key, and watched the columns of the global unique indexes.
	primary, watched []*schema.Column
	global           uniqueValues
	// spanning holds, for a change on several shards, the unique indexes whose
	// values a row can take over from a row on another.
	spanning []spanningIndex
}

func newByPrimaryKey(c *change, t *target, places []scope.Place) (exec.Node, error) {
	o := &byPrimaryKey{change: c, table: t, places: places, primary: t.primary}
	if len(o.primary) == 0 || c.hasWith {
		return nil, fault.Refuse("pick rows of "+t.Name+" across shards, for a LIMIT or a change of a key, without a primary key or after WITH",
			"give the table a primary key that the account may read, and write WITH queries as subqueries")
	}
	var err error
	if o.global, err = noValues(t.changedGlobal()); err != nil {
		return nil, err
	}
	o.watched = o.global.columns()
	if len(places) > 1 {
		o.spanning = t.changedSpanning()
	}
	if o.rereads() {
		for _, column := range o.primary {
			if t.changes(column.Name) && !o.predictable(column) {
				return nil, fault.Refuse("follow rows of "+t.Name+" through this change of the primary key "+column.Name,
					"assign it once, before the columns that it is computed from, and without RAND() or UUID()")
			}
		}
	}
	return o, nil
}

// rereads reports whether the rows must be read again after the update.
func (o *byPrimaryKey) rereads() bool { return len(o.global) > 0 || o.table.changesKey() }

// predictable reports whether a SELECT before the update gives the column's new value.
func (o *byPrimaryKey) predictable(column *schema.Column) bool {
	positions := o.table.assigned[column]
	if len(positions) != 1 || o.Traits(o.values[positions[0]]).Random != "" {
		return false
	}
	predictable := true
	sqltext.Walk(o.assignments[positions[0]].Expr, func(node sqlparser.SQLNode) bool {
		switch node := node.(type) {
		case *sqlparser.Default:
			predictable = false
		case *sqlparser.ColName:
			earlier := o.table.assigned[o.table.Def.Column(node.Name.String())]
			predictable = predictable && (len(earlier) == 0 || earlier[0] >= positions[0])
		}
		return predictable
	})
	return predictable
}

// selection returns the query that locks the rows. Its columns are the primary
// key, that key after the update, and those of followed.
func (o *byPrimaryKey) selection(in sqltext.Binding) sqltext.Expr {
	var list []sqltext.Expr
	add := func(e sqltext.Expr) { list = append(list, e) }
	add(sqltext.Expr{SQL: readings(o.primary)})
	for _, column := range o.primary {
		if positions := o.table.assigned[column]; len(positions) > 0 && o.rereads() {
			add(o.Render(o.values[positions[0]], in).Wrap(readingAround(column)))
		} else {
			add(sqltext.Expr{SQL: reading(column)})
		}
	}
	add(sqltext.Expr{SQL: o.tracked()})
	var sql sqltext.Builder
	sql.Clause("SELECT ", sqltext.Join(", ", list...)).Clause(" FROM ", o.Render(o.tables, in)).Clause(" WHERE ", o.Render(o.clauses.Where, in))
	switch {
	case o.ordered() && !o.clauses.OrderBy.Empty():
		sql.Clause(" ORDER BY ", o.Render(o.clauses.OrderBy, in))
	case len(o.spanning) > 0:
		sql.Text(" ORDER BY ", columnList(o.primary))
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
	var list []string
	for _, column := range o.watched {
		list = append(list, reading(column))
	}
	for _, index := range o.spanning {
		list = append(list, index.entry)
	}
	return strings.Join(append(list, columnList(o.table.keys)), ", ")
}

// home returns the shard of a row, from values that end with those of followed.
func (o *byPrimaryKey) home(values []driver.Value) (int, error) {
	return o.table.Router.Home(values[len(values)-len(o.table.Keys):], o.table.settings.TimeZone)
}

func (o *byPrimaryKey) Steps(_ context.Context, call *exec.Call) (steps []exec.Step, err error) {
	if o.merges() {
		input, err := o.input(call)
		if err != nil {
			return nil, err
		}
		steps = append(steps, input.Step(call))
	}
	for i := 0; !o.merges() && i < len(o.places); i++ {
		steps = append(steps, exec.Steps("lock", exec.FanOut, call.Target(o.places[i], o.selection(call.Binding(o.places[i]))))...)
	}
	steps = append(steps, exec.LocalStep(o.verb(), exec.FanOut, o.verb()+" the locked rows of "+o.table.Name+" by primary key"))
	if o.table.changesKey() {
		steps = append(steps, exec.LocalStep("move", exec.FanOut, "move rows to the shards of their new keys"))
	}
	if len(o.global) > 0 {
		steps = append(steps, exec.LocalStep("check", exec.FanOut, "look for the new unique values on the other shards"))
	}
	return steps, nil
}

// lockedRow is a locked row.
type lockedRow struct {
	// before and after are its primary key as SQL.
	before, after sqltext.Expr
	// tracked holds the values of picked.followed before the update.
	tracked []driver.Value
	// position is its place in the order of the rows, if that matters.
	position int
}

// lock locks the rows, and returns them by the position of their place.
func (o *byPrimaryKey) lock(ctx context.Context, call *exec.Call) (map[int][]lockedRow, error) {
	n, position := len(o.primary), 0
	rows := map[int][]lockedRow{}
	keep := func(place int, values []driver.Value) error {
		before, err := tuple(o.primary, values)
		if err != nil {
			return err
		}
		after, err := tuple(o.primary, values[n:])
		rows[place] = append(rows[place], lockedRow{before, after, values[2*n:], position})
		position++
		return err
	}
	if !o.merges() {
		for i, place := range o.places {
			found, err := read(ctx, call, call.Target(place, o.selection(call.Binding(place))))
			for j := 0; err == nil && j < len(found); j++ {
				err = keep(i, found[j])
			}
			if err != nil {
				return nil, err
			}
		}
		return rows, nil
	}
	positions := map[int]int{}
	for i, place := range o.places {
		positions[place.Shard] = i
	}
	input, err := o.input(call)
	if err != nil {
		return nil, err
	}
	result, err := input.Run(ctx, call)
	if err != nil {
		return nil, err
	}
	found, err := collect(call, result.Rows)
	for j := 0; err == nil && j < len(found); j++ {
		var shard int
		if shard, err = o.home(found[j]); err == nil {
			err = keep(positions[shard], found[j])
		}
	}
	return rows, err
}

// shardAt returns the number of the table's shard at a place.
func (o *byPrimaryKey) shardAt(place scope.Place) int {
	if at := o.table.Shards; place.Shard < len(at) && at[place.Shard].Source == place.Source && at[place.Shard].Table == place.Physical(o.table.Name) {
		return place.Shard
	}
	for shard, at := range o.table.Shards {
		if at.Source == place.Source && at.Table == place.Physical(o.table.Name) {
			return shard
		}
	}
	return 0
}

func (o *byPrimaryKey) Run(ctx context.Context, call *exec.Call) (result exec.Result, err error) {
	o.table.touch(call)
	var delta changes.Delta
	err = retryOnLock(ctx, call, func(attempt int) error {
		result, err = o.table.atomically(ctx, call, func() (exec.Result, error) {
			m := o.table.newMove(call)
			delta = m.delta
			return o.write(ctx, call, m, attempt)
		})
		return err
	})
	if err == nil {
		o.table.count(call, delta)
	}
	return result, err
}

func (o *byPrimaryKey) write(ctx context.Context, call *exec.Call, m *move, attempt int) (total exec.Result, err error) {
	t := o.table
	if o.uses.Clock != "" {
		defer call.Session.HoldClock()()
	}
	if err := o.checkGuards(ctx, call, o.places); err != nil {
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
	send := sender{call: call, freeze: o.uses.Clock != "" || o.storesTime(t) && (len(rows) > 1 || o.limit != nil), setsID: o.uses.setsID}
	if len(rows) == 0 { // a server still reports what is wrong with the statement
		place := o.places[0]
		return send.one(ctx, call.Target(place, o.render(call.Binding(place), sqltext.Expr{SQL: "FALSE"}).Wrap("", " LIMIT 1")))
	}
	changes := &uniqueChanges{global: slices.Clone(o.global)}
	for i, place := range o.places {
		shard, in := o.shardAt(place), call.Binding(place)
		leaves, err := o.leaves(ctx, call, shard, len(rows[i]))
		if err != nil {
			return total, err
		}
		for chunk := range slices.Chunk(rows[i], o.chunkLength(len(rows[i]))) {
			keys := among(o.primary, project(chunk, func(r lockedRow) sqltext.Expr { return r.before }))
			target := call.Target(place, o.render(in, keys))
			if len(rows) > 1 || len(rows[i]) > 1 {
				target.RowNumber = unnumbered
			}
			if leaves {
				target = t.withoutForeignKeys(target)
			}
			result, err := send.one(ctx, target)
			if err == nil && o.rereads() {
				err = o.reread(ctx, m, shard, chunk, changes, leaves)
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

func project(rows []lockedRow, part func(lockedRow) sqltext.Expr) []sqltext.Expr {
	parts := make([]sqltext.Expr, len(rows))
	for i, r := range rows {
		parts[i] = part(r)
	}
	return parts
}
