package write

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/ledger"
	"github.com/shardmysql/shardmysql/internal/run"
)

// How long a plain INSERT waits for sources that it has asked at once, before
// it suspects a deadlock across them.
const (
	basePatience = 500 * time.Millisecond
	rowPatience  = 500 * time.Microsecond
)

// insert is INSERT or REPLACE with VALUES or SET: each row goes to its shard.
type insert struct{ text *insertText }

// newBatch returns the rows of the text for one call.
func (text *insertText) newBatch(ctx context.Context, call *run.Call) (*batch, error) {
	name := text.Name(text.head.To - 1)
	listed := call.Layout.Unlisted(name)
	if text.Refs[0].Token < text.head.To {
		listed = call.Layout.Table(name)
	}
	if err := text.hazards.anywhere(name); err != nil {
		return nil, err
	}
	t, err := text.target.get(ctx, call, listed)
	if err != nil {
		return nil, err
	}
	return newBatch(text, call, t)
}

func (o *insert) Run(ctx context.Context, call *run.Call) (run.Result, error) {
	b, err := o.text.newBatch(ctx, call)
	if err != nil {
		return run.Result{}, err
	}
	return b.run(ctx)
}

func (o *insert) Explain(ctx context.Context, call *run.Call) ([]run.Step, error) {
	b, err := o.text.newBatch(ctx, call)
	if err != nil {
		return nil, err
	}
	cells, err := b.pendingCells()
	if err != nil {
		return nil, err
	}
	later := run.LocalStep("insert", run.FanOut, "send each row to its shard of "+b.table.Name)
	if len(cells) > 0 {
		steps, err := call.Explain(ctx, evaluation(cells[:min(len(cells), evaluationWidth)]))
		return append(steps, later), err
	}
	if err := b.readIDs(); err != nil {
		return nil, err
	}
	rows := b.all()
	var steps []run.Step
	if b.generates {
		steps = append(steps, run.LocalStep("ids", run.Direct, "take new ids for "+b.table.Name+" from its sequence"))
		if b.table.isKey(b.table.id) {
			return append(steps, later), nil
		}
	}
	if err := b.placeAll(); err != nil {
		return nil, err
	}
	targets := b.share(rows).targets
	steps = append(steps, run.Steps("insert", technique(targets), targets...)...)
	claims, err := b.claims(rows)
	if err != nil {
		return nil, err
	}
	return append(steps, run.Steps("check", run.FanOut, claims.probes(call, b.table)...)...), nil
}

func (b *batch) all() []*row {
	rows := make([]*row, len(b.rows))
	for i := range b.rows {
		rows[i] = &b.rows[i]
	}
	return rows
}

func (b *batch) placeAll() error {
	for i := range b.rows {
		if err := b.place(&b.rows[i]); err != nil {
			return err
		}
	}
	return b.checkUpdates()
}

// run computes what the rows lack, and writes them.
func (b *batch) run(ctx context.Context) (run.Result, error) {
	cells, err := b.pendingCells()
	if err != nil {
		return run.Result{}, err
	}
	if len(cells) == 0 {
		return b.write(ctx)
	}
	return b.table.atomically(ctx, b.call, func() (run.Result, error) {
		if b.readsClock() {
			if err := holdClock(ctx, b.call, 0); err != nil {
				return run.Result{}, err
			}
		}
		if err := b.evaluate(ctx, cells); err != nil {
			return run.Result{}, err
		}
		return b.write(ctx)
	})
}

func (b *batch) readsClock() bool { return b.hazards.Clock != "" || b.table.readsClock() }

// tally adds up the outcome of writing rows, in their order.
type tally struct {
	run.Result
	// firstID is the first new id that was inserted.
	firstID uint64
	// inserted counts the rows of each shard, for a statement that only inserts.
	inserted ledger.Delta
}

func (t *tally) add(next tally) {
	t.Result = joined(t.Result, next.Result)
	t.Server = nil
	if t.firstID == 0 || next.firstID != 0 && next.firstID < t.firstID {
		t.firstID = next.firstID
	}
	for shard, rows := range next.inserted {
		if t.inserted == nil {
			t.inserted = ledger.Delta{}
		}
		t.inserted[shard] += rows
	}
}

func (b *batch) write(ctx context.Context) (run.Result, error) {
	if err := b.readIDs(); err != nil {
		return run.Result{}, err
	}
	if err := b.generateIDs(ctx); err != nil {
		return run.Result{}, err
	}
	if err := b.placeAll(); err != nil {
		return run.Result{}, err
	}
	rows := b.all()
	b.table.touch(b.call)
	total, err := b.writeRows(ctx, rows)
	if err != nil {
		if backend.ErrorNumber(err) == errDuplicateKey && b.generates {
			b.call.Sequences.Doubt(b.table.Table.Table)
		}
		return run.Result{}, err
	}
	if !b.replaces && b.onDuplicate.Empty() {
		b.table.count(b.call, total.inserted)
	}
	// MySQL reports the first new id, or else the id of the last row.
	switch last := rows[len(rows)-1]; {
	case total.firstID != 0:
		total.InsertID, total.Server = int64(total.firstID), nil
		*b.call.LastID = total.firstID
	case total.Server == nil && total.InsertID != 0 && last.id != 0 && !last.generated && !b.hazards.setsID && len(b.table.unique) == 1:
		total.InsertID = int64(last.id)
	}
	if !b.returning.Empty() {
		if b.returnsID() {
			b.header = b.header[:len(b.header)-1]
		}
		return run.Result{Rows: &run.Buffer{Header: b.header, Rows: returned(total.Result)}}, nil
	}
	return total.Result, nil
}

// shares is rows, divided among their shards.
type shares struct {
	all []*row
	// rows is indexed by shard.
	rows map[int][]*row
	// targets is in the order of the sources, and shards has the shard of each.
	targets []run.Target
	shards  []int
	// last is the shard of the last row.
	last int
}

func (b *batch) share(rows []*row) shares {
	s := shares{all: rows, rows: map[int][]*row{}, last: rows[len(rows)-1].shard}
	var shards []int
	for _, r := range rows {
		if s.rows[r.shard] == nil {
			shards = append(shards, r.shard)
		}
		s.rows[r.shard] = append(s.rows[r.shard], r)
	}
	for shard := 1; b.table.Broadcast && shard < len(b.table.Shards); shard++ {
		s.rows[shard], shards = rows, append(shards, shard)
	}
	b.table.sortBySource(shards)
	for _, shard := range shards {
		for _, target := range b.targets(shard, s.rows[shard]) {
			s.targets, s.shards = append(s.targets, target), append(s.shards, shard)
		}
	}
	return s
}

// writeRows writes placed rows, all or none.
func (b *batch) writeRows(ctx context.Context, rows []*row) (total tally, err error) {
	claims, err := b.claims(rows)
	if err != nil {
		return tally{}, err
	}
	s := b.share(rows)
	readsBack := len(rows) > 1 && b.generates && b.mayLeaveIDsUnused()
	if len(s.targets) == 1 && len(claims) == 0 && !readsBack {
		b.call.Cost.Technique = run.Direct
		return b.send(ctx, s, false)
	}
	if len(s.rows) > 1 && !b.table.Broadcast {
		if err := b.hazards.acrossShards(); err != nil {
			return tally{}, err
		}
	}
	// A rollback frees the locks of new rows, but not those of rows that were found.
	together := !b.tolerant() && !b.table.Broadcast && s.targets[0].Source != s.targets[len(s.targets)-1].Source
	for {
		_, err = b.table.atomically(ctx, b.call, func() (run.Result, error) {
			if total, err = b.send(ctx, s, together); err != nil {
				return run.Result{}, err
			}
			if len(claims.suspects(ctx, b.call, b.table)) > 0 {
				return run.Result{}, errContested
			}
			return run.Result{}, nil
		})
		switch {
		case errors.Is(err, errStalled):
			together = false
		case errors.Is(err, errContested):
			return b.writeContested(ctx, rows)
		default:
			return total, err
		}
	}
}

func (b *batch) sender(several bool) sender {
	return sender{call: b.call, freeze: (several || b.evaluated) && b.readsClock(), setsID: b.hazards.setsID, returns: !b.returning.Empty()}
}

func (b *batch) send(ctx context.Context, s shares, together bool) (total tally, err error) {
	var results []run.Result
	if sender := b.sender(len(s.targets) > 1); together {
		results, err = sender.together(ctx, s.targets, basePatience+time.Duration(len(b.rows))*rowPatience)
	} else {
		results, err = sender.inOrder(ctx, s.targets)
	}
	if err != nil {
		return tally{}, err
	}
	outcomes := make(map[int]run.Result, len(s.rows))
	for i, result := range results {
		outcomes[s.shards[i]] = joined(outcomes[s.shards[i]], result)
	}
	shards := slices.Compact(slices.Clone(s.shards))
	if b.table.Broadcast {
		affected := make([]int64, len(shards))
		for _, shard := range shards {
			affected[shard] = outcomes[shard].Affected
		}
		if err := sameOnCopies(b.call, b.table, affected); err != nil {
			return tally{}, err
		}
		shards = shards[:1]
	}
	for _, shard := range shards {
		outcome := outcomes[shard]
		firstID, err := b.firstInserted(ctx, shard, s.rows[shard], outcome)
		if err != nil {
			return tally{}, err
		}
		total.add(tally{outcome, firstID, ledger.Delta{shard: outcome.Affected}})
	}
	if id := outcomes[s.last].InsertID; id != 0 {
		total.InsertID = id
	}
	if len(results) == 1 {
		total.Server = results[0].Server
	}
	if total.Rows != nil {
		if b.header = total.Rows.Columns(); len(shards) > 1 {
			total.Rows, err = s.interleave(outcomes)
		}
	}
	return total, err
}
