package dml

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
)

// insertNode is INSERT or REPLACE: each row goes to its shard. With a SELECT, the
// driver runs that query, and writes its rows as if they were the statement's VALUES.
type insertNode struct {
	text *insertText
	// A query locks its rows by its own text in the caller's transaction, so there are two plans.
	autocommit, inTransaction atomic.Pointer[insert]
}

// insert is the plan of an INSERT for one definition of its table, and one set of settings.
type insert struct {
	*insertText
	table *table
	// named are the columns that the statement gives values for.
	named []*schema.Column
	// locking says that its queries must read past the snapshot of the caller's transaction.
	locking bool
	// selection is the SELECT, if any.
	selection *rowSource
	// evaluations are those of VALUES. Those of a SELECT depend on the number of its rows.
	evaluations evaluations
	// refusal is that of ON DUPLICATE KEY UPDATE, which stands once there is a row to write.
	refusal error
	// constants are assigned by that clause, and must be each row's own.
	constants []assignedConstant
}

// plan returns the plan for what the catalog and the session know now.
func (n *insertNode) plan(ctx context.Context, call *exec.Call) (*insert, error) {
	target, err := n.text.target(call)
	if err != nil {
		return nil, err
	}
	def, err := call.Catalog.Table(ctx, call.Session, target)
	if err != nil {
		return nil, err
	}
	settings, _, err := call.Settings(ctx)
	if err != nil {
		return nil, err
	}
	last, locking := &n.autocommit, n.text.readsTables() && call.Session.InTransaction()
	if locking {
		last = &n.inTransaction
	}
	if o := last.Load(); o != nil && o.table.Def == def && o.table.settings.Key == settings.Key {
		return o, nil
	}
	t, err := scope.NewTable(call.Layout, target, def, settings)
	if err != nil {
		return nil, err
	}
	o := &insert{insertText: n.text, table: newTable(t, settings), locking: locking}
	if err := o.plan(call); err != nil {
		return nil, err
	}
	last.Store(o)
	return o, nil
}

// target returns the table that gets the rows.
func (text *insertText) target(call *exec.Call) (*layout.Table, error) {
	name := text.tableName()
	switch {
	case text.Refs[0].Token < text.head.To:
		return call.Layout.Table(name), text.uses.checkAnywhere(name)
	case text.Is(text.head.To-2, ".") && text.Name(text.head.To-3) != call.Names.Database:
		return nil, fault.Refuse("insert rows of a sharded or broadcast table into another database", "select them, and insert them by a statement of their own")
	}
	return call.Layout.Unsharded(name), text.uses.checkAnywhere(name)
}

func (o *insert) plan(call *exec.Call) (err error) {
	t := o.table
	if o.named, err = o.namedColumns(t.Def); err != nil {
		return err
	}
	if err := t.checkDefaults(o.Statement, func(c *schema.Column) bool { return !slices.Contains(o.named, c) }); err != nil {
		return err
	}
	if at := slices.IndexFunc(o.rows, func(cells []cell) bool { return len(cells) != len(o.named) }); at >= 0 {
		return valueCountError(at)
	}
	o.refusal = o.planUpdates(call.Layout)
	if !o.source.Empty() {
		return o.planSelection(call)
	}
	o.evaluations, err = o.planEvaluations(call, o.rows)
	return err
}

// strict reports whether a value that does not fit its column fails the statement.
func (o *insert) strict() bool {
	return !o.ignores && strings.Contains(o.table.settings.SQLMode, "STRICT_")
}

func (n *insertNode) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	o, err := n.plan(ctx, call)
	if err != nil {
		return exec.Result{}, err
	}
	b := o.newBatch(call)
	if o.selection != nil {
		return b.atomically(ctx, b.runSelection)
	}
	return b.run(ctx, o.evaluations)
}

func (n *insertNode) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	o, err := n.plan(ctx, call)
	if err != nil {
		return nil, err
	}
	return o.newBatch(call).steps(ctx)
}

// atomically runs work as one statement. If that reads tables, their rows cannot
// change until it has committed.
func (b *batch) atomically(ctx context.Context, work func(context.Context) (exec.Result, error)) (result exec.Result, err error) {
	whole := func() error {
		return b.table.atomically(ctx, b.call, func() (err error) {
			result, err = work(ctx)
			return err
		})
	}
	if b.readsTables() {
		err = b.call.Session.LockingReads(b.table.settings.Isolation, whole)
	} else {
		err = whole()
	}
	return result, err
}

// run computes what the rows lack, and writes them.
func (b *batch) run(ctx context.Context, e evaluations) (exec.Result, error) {
	if err := b.evaluate(ctx, e.sequences); err != nil {
		return exec.Result{}, err
	}
	if (b.edited || e.others != nil) && b.readsClock() {
		defer b.call.Session.HoldClock()()
	}
	if e.others == nil {
		return b.write(ctx)
	}
	return b.atomically(ctx, func(ctx context.Context) (exec.Result, error) {
		if err := b.evaluate(ctx, e.others); err != nil {
			return exec.Result{}, err
		}
		return b.write(ctx)
	})
}

func (o *insert) readsClock() bool { return o.uses.Clock != "" || o.table.readsClock }

func (b *batch) write(ctx context.Context) (exec.Result, error) {
	if err := b.readIDs(); err != nil {
		return exec.Result{}, b.preferServerError(ctx, err)
	}
	b.zeroNulls()
	var total insertResult
	err := b.withFreeIDs(ctx, func(attempt int) (err error) {
		if err := b.place(); err != nil {
			return b.preferServerError(ctx, err)
		}
		if attempt == 1 {
			if err := b.checkUpdates(ctx); err != nil {
				return err
			}
			b.table.touch(b.call)
		}
		if err := b.probeBefore(ctx); err != nil {
			return err
		}
		if total, err = b.writeRows(ctx, b.rows); err != nil {
			return b.firstFailure(ctx, err)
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
	switch last := b.rows[len(b.rows)-1]; {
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
