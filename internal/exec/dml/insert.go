package dml

import (
	"cmp"
	"context"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/changes"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// insert is INSERT or REPLACE with VALUES or SET: each row goes to its shard.
type insert struct{ text *insertText }

// newBatch returns the rows of the text for one call.
func (text *insertText) newBatch(ctx context.Context, call *exec.Call) (*batch, error) {
	name := text.Name(text.head.To - 1)
	listed := call.Layout.Unlisted(name)
	if text.Refs[0].Token < text.head.To {
		listed = call.Layout.Table(name)
	} else if text.Is(text.head.To-2, ".") && text.Name(text.head.To-3) != call.Names.Database {
		return nil, fault.Refuse("insert rows of a listed table into another database", "select them, and insert them by a statement of their own")
	}
	if err := text.uses.checkAnywhere(name); err != nil {
		return nil, err
	}
	t, err := text.target.get(ctx, call, listed)
	if err != nil {
		return nil, err
	}
	return newBatch(text, call, t)
}

func (o *insert) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	b, err := o.text.newBatch(ctx, call)
	if err != nil {
		return exec.Result{}, err
	}
	return b.run(ctx)
}

func (o *insert) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	b, err := o.text.newBatch(ctx, call)
	if err != nil {
		return nil, err
	}
	cells, err := b.sequenceCells()
	if err == nil && cells == nil {
		cells, err = b.pendingCells()
	}
	if err != nil {
		return nil, err
	}
	later := exec.LocalStep("insert", exec.FanOut, "send each row to its shard of "+b.table.Name)
	if len(cells) > 0 {
		steps, err := call.Explain(ctx, evaluation(cells[:min(len(cells), evaluationWidth)]))
		return append(steps, later), err
	}
	if err := b.readIDs(); err != nil {
		return nil, err
	}
	rows := b.all()
	var steps []exec.Step
	if b.generates {
		steps = append(steps, exec.LocalStep("ids", exec.Direct, "take new ids for "+b.table.Name+" from its sequence"))
		if b.table.isKey(b.table.id) {
			return append(steps, later), nil
		}
	}
	if err := cmp.Or(b.place(), b.checkUpdates(), b.checkUpsertSubqueries(ctx)); err != nil {
		return nil, err
	}
	targets := b.partition(rows).targets
	steps = append(steps, exec.Steps("insert", technique(targets), targets...)...)
	unique, err := b.uniqueValues(rows)
	if err != nil {
		return nil, err
	}
	steps = append(steps, exec.Steps("check", exec.FanOut, unique.probes(b.table, b.table.shardsInOrder()...).targets(call, b.table)...)...)
	if b.checksIDs() {
		steps = append(steps, exec.LocalStep("check", exec.FanOut, "look for the new ids on the shards of "+b.table.Name))
	}
	return steps, nil
}

func (b *batch) all() []*row {
	rows := make([]*row, len(b.rows))
	for i := range b.rows {
		rows[i] = &b.rows[i]
	}
	return rows
}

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

// run computes what the rows lack, and writes them.
func (b *batch) run(ctx context.Context) (exec.Result, error) {
	cells, err := b.sequenceCells()
	if err == nil && cells != nil {
		err = b.evaluate(ctx, cells)
	}
	if err == nil {
		cells, err = b.pendingCells()
	}
	if err != nil {
		return exec.Result{}, err
	}
	if len(cells) == 0 {
		return b.write(ctx)
	}
	return b.atomically(ctx, func() (exec.Result, error) {
		if b.readsClock() {
			if err := holdClock(ctx, b.call, 0); err != nil {
				return exec.Result{}, err
			}
		}
		if err := b.evaluate(ctx, cells); err != nil {
			return exec.Result{}, err
		}
		return b.write(ctx)
	})
}

func (b *batch) readsClock() bool { return b.uses.Clock != "" || b.table.readsClock() }

// insertResult adds up the outcome of writing rows, in their order.
type insertResult struct {
	exec.Result
	// firstID is the first new id that was inserted.
	firstID uint64
	// inserted counts the rows of each shard, for a statement that only inserts.
	inserted changes.Delta
}

func (t *insertResult) add(next insertResult) {
	t.Result = joined(t.Result, next.Result)
	t.Server = nil
	if t.firstID == 0 || next.firstID != 0 && next.firstID < t.firstID {
		t.firstID = next.firstID
	}
	for shard, rows := range next.inserted {
		if t.inserted == nil {
			t.inserted = changes.Delta{}
		}
		t.inserted[shard] += rows
	}
}

// admit refuses an upsert that would break an invariant, or else announces the write.
func (b *batch) admit(ctx context.Context) error {
	if err := cmp.Or(b.checkUpdates(), b.checkUpsertSubqueries(ctx)); err != nil {
		return err
	}
	b.table.touch(b.call)
	return nil
}

func (b *batch) write(ctx context.Context) (exec.Result, error) {
	if err := b.readIDs(); err != nil {
		return exec.Result{}, b.preferServerError(ctx, err)
	}
	b.zeroNulls()
	rows := b.all()
	var total insertResult
	err := b.withFreeIDs(ctx, func(attempt int) (err error) {
		if err := b.place(); err != nil {
			return b.preferServerError(ctx, err)
		}
		if attempt == 1 {
			if err := b.admit(ctx); err != nil {
				return err
			}
		}
		if err := b.lookFirst(ctx, rows); err != nil {
			return err
		}
		if total, err = b.writeRows(ctx, rows); err != nil {
			return b.firstFailure(ctx, rows, err)
		}
		return nil
	})
	if err != nil {
		return exec.Result{}, err
	}
	if !b.replaces && b.onDuplicate.Empty() {
		b.table.count(b.call, total.inserted)
	}
	// MySQL reports the first new id, or else the id of the last row, but not
	// that of an upsert from a SELECT.
	switch last := rows[len(rows)-1]; {
	case total.firstID != 0:
		total.InsertID, total.Server = int64(total.firstID), nil
		*b.call.LastID = total.firstID
	case !b.source.Empty() && !b.onDuplicate.Empty() && !b.uses.setsID && !b.serverGenerates():
		total.InsertID, total.Server = 0, nil
	case total.Server == nil && total.InsertID != 0 && last.id != 0 && !last.generated && !b.uses.setsID && len(b.table.unique) == 1:
		total.InsertID = int64(last.id)
	}
	if !b.returning.Empty() {
		if b.returnsID() {
			b.header = b.header[:len(b.header)-1]
		}
		return exec.Result{Rows: &exec.Buffer{Header: b.header, Rows: returned(total.Result)}}, nil
	}
	return total.Result, nil
}
