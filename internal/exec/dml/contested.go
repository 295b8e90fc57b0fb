package dml

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
)

// errContested says that another shard may hold a unique value of the rows just
// written. The caller rolls them back.
var errContested = errors.New("shardmysql: a unique value may lie on another shard")

// contestedPieces is into how many parts contested rows are cut, so that few of
// them need to be written one by one.
const contestedPieces = 32

// writeContested writes rows of which some may repeat a unique value that lies
// on another shard, with the outcome of writing them in order to one table.
func (b *batch) writeContested(ctx context.Context, rows []*row) (total tally, err error) {
	if len(rows) == 1 {
		alone := !b.call.Session.InTransaction()
		err = givingWay(ctx, b.call, func(attempt int) error {
			_, err := b.table.atomically(ctx, b.call, func() (_ exec.Result, err error) {
				total, err = b.writeRow(ctx, rows[0], attempt, alone)
				return exec.Result{}, giveWay(err)
			})
			return err
		})
		if b.ignores && isDuplicate(err) { // an upsert took a value that another shard holds
			if b.call.Layout.Sources[0].Config.ClientFoundRows {
				return tally{Result: exec.Result{Affected: 1}}, nil
			}
			return tally{}, nil
		}
		return total, err
	}
	_, err = b.table.atomically(ctx, b.call, func() (exec.Result, error) {
		for piece := range slices.Chunk(rows, 1+len(rows)/contestedPieces) {
			part, err := b.writeRows(ctx, piece)
			if err != nil {
				return exec.Result{}, err
			}
			total.add(part)
		}
		return exec.Result{}, nil
	})
	return total, err
}

// holder is a row that has a unique value of a new row.
type holder struct {
	shard int
	claim claim
	entry driver.Value
}

// holders locks and returns the rows that a new row collides with, in the order
// in which one server would find them.
func (b *batch) holders(ctx context.Context, r *row, suspects []int) ([]holder, error) {
	t := b.table
	var found []holder
	for _, u := range t.unique {
		c, err := b.claim(u, []*row{r})
		if err != nil {
			return nil, err
		}
		// Locking a value that is absent would lock a gap.
		home := claims{c}
		home[0].homes = []int{-1}
		for _, shard := range t.shardsInOrder() {
			look := u.loose && slices.Contains(suspects, shard) ||
				shard == r.shard && len(suspects) > 0 && len(t.unique) > 1 && len(c.tuples) > 0 && !home.clear(ctx, b.call, t, shard)
			if !look || len(c.tuples) == 0 {
				continue
			}
			rows, err := read(ctx, b.call, t.target(b.call, shard, c.lookup(t, shard, c.entry(), c.tuples, " FOR UPDATE NOWAIT")))
			if err != nil {
				return nil, err
			}
			if len(rows) > 0 {
				found = append(found, holder{shard, c, rows[0][0]})
			}
		}
	}
	return found, nil
}

// writeRow writes one row as if all shards were one table. Alone says that the
// transaction holds nothing else.
func (b *batch) writeRow(ctx context.Context, r *row, attempt int, alone bool) (total tally, err error) {
	t, rows := b.table, []*row{r}
	loose, err := b.claims(rows)
	if err != nil {
		return tally{}, err
	}
	suspects := loose.suspects(ctx, b.call, t)
	holders, err := b.holders(ctx, r, suspects)
	if err != nil {
		return tally{}, err
	}
	var replaced int64
	switch diverted := b.call.Permit.Effects().Diverted; {
	case len(holders) == 0 && len(suspects) > 0 && len(suspects) < len(t.Shards)-1 && alone && attempt <= 3:
		return tally{}, errGaveWay // the row has just left, and the look has locked its gap
	case len(holders) == 0:
	case b.replaces:
		for _, h := range holders {
			if h.shard == r.shard {
				continue
			}
			deleted, err := sender{call: b.call}.one(ctx, t.target(b.call, h.shard, among(h.claim.columns, h.claim.tuples).Wrap("DELETE FROM "+t.physical(h.shard)+" WHERE ", "")))
			if err != nil {
				return tally{}, err
			}
			replaced += deleted.Affected
		}
	case diverted != nil && (b.ignores && b.onDuplicate.Empty() || !b.onDuplicate.Empty() && holders[0].shard != r.shard):
		return tally{}, diverted
	case !b.onDuplicate.Empty():
		return b.updateHolder(ctx, r, holders[0], loose, attempt)
	case b.ignores:
		return tally{}, nil
	default:
		return tally{}, t.duplicateError(holders[0].claim.index, holders[0].entry)
	}
	if total, err = b.send(ctx, b.share(rows), false); err != nil {
		return tally{}, err
	}
	if _, err := b.checkIDs(ctx, rows, nil); err != nil {
		return tally{}, err
	}
	total.Affected, total.Server = total.Affected+replaced, nil
	if err = loose.enforce(ctx, b.call, t); isDuplicate(err) {
		return tally{}, errGaveWay // it came after the first look, and the next will find it
	}
	return total, err
}

// updateHolder runs an upsert where the row that it updates lies, and moves
// that row if the update gives it the new row's shard key.
func (b *batch) updateHolder(ctx context.Context, r *row, h holder, loose claims, attempt int) (tally, error) {
	t := b.table
	keys := t.keyColumns()
	target := b.targets(h.shard, []*row{r})[0]
	home := h.shard
	if b.updates(keys) {
		if i := slices.IndexFunc(keys, func(key *schema.Column) bool { return b.effectOn(key) == kept }); i >= 0 {
			return tally{}, refuseUpdateOf(t, keys[i])
		}
		home = r.shard
	}
	if home != h.shard {
		if err := t.checkMovable(ctx, b.call, h.shard, b.ignores); err != nil {
			return tally{}, err
		}
		target = t.withoutForeignKeys(target)
	}
	result, err := b.sender(false).one(ctx, target)
	if err != nil {
		return tally{}, err
	}
	sent := *r
	sent.shard = h.shard
	if _, err := b.checkIDs(ctx, []*row{&sent}, nil); err != nil {
		return tally{}, err
	}
	if home != h.shard {
		m := t.newMove(b.call)
		if err := m.lift(ctx, h.shard, among(h.claim.columns, h.claim.tuples), 1); err != nil {
			return tally{}, err
		}
		if err := m.land(ctx, attempt); err != nil {
			return tally{}, err
		}
	}
	updated := slices.DeleteFunc(loose, func(c claim) bool { return !b.updates(c.columns) || c.index.Name == h.claim.index.Name })
	for i := range updated {
		updated[i].homes = []int{home}
	}
	result.Server = nil
	return tally{Result: result}, updated.enforce(ctx, b.call, t)
}
