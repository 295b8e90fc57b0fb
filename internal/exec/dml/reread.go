package dml

import (
	"context"
	"slices"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// allMove reports whether all locked rows of a shard are known to move, and may.
func (o *byPrimaryKey) allMove(call *exec.Call, shard, rows int) (bool, error) {
	t := o.table
	if rows == 0 || !t.changesKey() {
		return false, nil
	}
	home, known := o.constantHome(call, t)
	if known && home != shard {
		return true, t.checkMovable(o.ignores)
	}
	if !known && !o.assignsNull(call) && slices.ContainsFunc(t.Def.ForeignKeys, func(fk schema.ForeignKey) bool {
		parent := call.Layout.Table(fk.Parent)
		return slices.ContainsFunc(fk.Columns, t.changes) && (parent == nil || !parent.Broadcast)
	}) {
		return false, t.refuseMove("the key is computed, and a foreign key would look for the new parent on the old shard")
	}
	return false, nil
}

// assignsNull reports whether a shard key is set to NULL, which has a refusal of its own.
func (o *byPrimaryKey) assignsNull(call *exec.Call) bool {
	return slices.ContainsFunc(o.table.keys, func(key *schema.Column) bool {
		return slices.ContainsFunc(o.table.assigned[key], func(position int) bool { return o.values[position].isNull(call.Args) })
	})
}

// reread reads updated rows of a shard again. It removes those that now belong
// elsewhere, and adds the unique values that are new to changes.
func (o *byPrimaryKey) reread(ctx context.Context, m *move, shard int, rows []lockedRow, changes *uniqueChanges, movable bool) error {
	t, call := o.table, m.call
	condition := among(t.primary, mapped(rows, func(r lockedRow) sqltext.Expr { return r.after }))
	if home, known := o.constantHome(call, t); known && len(o.global)+len(o.spanning) == 0 { // there is nothing to learn
		if home == shard {
			return nil
		}
		return m.remove(ctx, shard, condition, len(rows))
	}
	found, err := t.lockRows(ctx, call, shard, readings(t.primary)+", "+o.tracked(), condition)
	if err != nil {
		return err
	}
	if len(found) != len(rows) {
		return t.refuseMove("it cannot be found again after the update")
	}
	before := make(map[string]lockedRow, len(rows))
	for _, r := range rows {
		before[r.after.SQL] = r
	}
	var leaving []sqltext.Expr
	for _, values := range found {
		primary, err := tuple(t.primary, values)
		if err != nil {
			return err
		}
		home, err := o.home(values)
		if err != nil {
			return err
		}
		if home != shard {
			leaving = append(leaving, primary)
		}
		was, now := before[primary.SQL], values[len(t.primary):]
		if err := changes.global.addChanged(o.watched, was.tracked, now, home); err != nil {
			return err
		}
		for i := 0; was.tracked != nil && i < len(o.spanning); i++ {
			changes.note(i, was.tracked[len(o.watched)+i], now[len(o.watched)+i], turn{shard, was.position})
		}
	}
	if len(leaving) == 0 {
		return nil
	}
	if !movable {
		if err := t.checkMovable(o.ignores); err != nil {
			return err
		}
	}
	return m.remove(ctx, shard, among(t.primary, leaving), len(leaving))
}
