package plan

import (
	"context"
	"database/sql/driver"
	"slices"
	"strconv"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Locking returns the operator for a transaction's locking read that needs more
// than sending it to its shards, or nil. Places is empty if it is not local.
func Locking(call *exec.Call, text *sqltext.Statement, s *scope.Scope, places []scope.Place) (exec.Node, error) {
	if call.Nested || !call.Session.InTransaction() {
		return nil, nil
	}
	st := statement{text, s}
	elsewhere := len(places) == 0 || slices.ContainsFunc(places, func(p scope.Place) bool { return p.Source != 0 })
	for _, b := range s.Blocks {
		if copies := st.lockedCopies(b); len(copies) > 0 && elsewhere && (b != s.Top || text.Select() == nil) {
			return nil, refuseLock(copies[0], "an inner query")
		}
	}
	if s.Top == nil || s.Top.Node.Lock == 0 {
		return nil, nil
	}
	q := text.Select()
	switch copies := st.lockedCopies(s.Top); {
	case q == nil:
	case len(copies) > 0 && elsewhere:
		return copyLock{q, copies}, nil
	case len(places) > 1 && !call.Journal.Touched():
		return planSkipLocked(q, s), nil
	}
	return nil, nil
}

// lockedCopies returns the broadcast tables whose rows a block locks. A locking
// clause does not reach into subqueries or derived tables.
func (st statement) lockedCopies(b *scope.Block) (copies []*scope.Item) {
	if b.Node == nil || !slices.ContainsFunc(b.Items, isCopy) {
		return nil
	}
	block := st.BlockSpan(b.Node)
	lock := st.Clauses(block).Lock
	// The clause may also follow the block's parentheses, or its UNION.
	for lock.Empty() && st.Is(block.From-1, "(") && st.Is(block.To, ")") && b.Node.Lock != 0 {
		block = span(block.From-1, block.To+1)
		lock = st.Clauses(span(block.From, st.Enclosing(block.From).To)).Lock
	}
	if lock.Empty() && st.FollowsSetOperator(block.From) {
		lock = st.Clauses(span(block.To, st.Enclosing(block.From).To)).Lock
	}
	for _, it := range b.Items {
		if isCopy(it) && !lock.Empty() && (st.Find(lock, "OF") == lock.To || st.mentions(it.Name, lock)) {
			copies = append(copies, it)
		}
	}
	return copies
}

func isCopy(it *scope.Item) bool { return it.Table != nil && !it.Sharded() }

func refuseLock(copied *scope.Item, where string) error {
	return fault.Refuse("lock rows of the broadcast table "+copied.Table.Name+" in "+where+" across shards",
		"lock the sharded tables alone (FOR UPDATE OF), and "+copied.Table.Name+" by a statement of its own")
}

// peek runs a query outside the call's transaction, so that it sees the latest
// rows, as a locking read does, and does not start the transaction's snapshot.
func peek(ctx context.Context, call *exec.Call, query sqltext.Expr, visit func(row []driver.Value) error) error {
	outside := *call
	outside.Session, outside.Journal = call.Session.Aside(), call.Ledger.NewJournal()
	defer outside.Session.Close()
	return each(ctx, &outside, query, visit)
}

func each(ctx context.Context, call *exec.Call, query sqltext.Expr, visit func(row []driver.Value) error) error {
	result, err := call.Run(ctx, query)
	if err != nil {
		return err
	}
	return exec.Each(result.Rows, visit)
}

// copyLock is a locking read that joins a broadcast table. Two transactions
// exclude each other only on the same copy of a row, so it locks the first
// source's copy too. It does so first, as a write does, or the two would
// deadlock across sources.
type copyLock struct {
	*sqltext.Select

	copies []*scope.Item
}

// keyed returns the statement with the key of each locked copy after its columns.
func (c copyLock) keyed(call *exec.Call, locking bool) (sqltext.Expr, error) {
	keys := ""
	for i, it := range c.copies {
		def := it.Table.Def
		if len(def.Primary) != 1 || !scope.KeepsRows(c.Node) || c.Find(c.Lock, "SKIP") < c.Lock.To {
			return sqltext.Expr{}, refuseLock(it, "this join")
		}
		keys += ", " + sqltext.Quote(it.Name) + "." + sqltext.Quote(def.Primary[0]) + " AS _locked" + strconv.Itoa(i)
	}
	edits := []edit{{span(c.Head.To, c.Head.To), plain(keys)}}
	if !locking {
		edits = append(edits, edit{Span: c.Lock})
	}
	return statement{Statement: c.Statement}.edited(call, edits...), nil
}

// first returns the read that locks rows of the first source's copy.
func (c copyLock) first(it *scope.Item, keys sqltext.Expr) sqltext.Expr {
	lock := c.Text(c.Lock)
	if of := c.Find(c.Lock, "OF"); of < c.Lock.To {
		lock = c.Text(span(c.Lock.From, of))
		if c.Find(c.Lock, "UPDATE") < c.Lock.To {
			lock = "FOR UPDATE"
		}
		if c.Find(c.Lock, "NOWAIT") < c.Lock.To {
			lock += " NOWAIT"
		}
	}
	return keys.Wrap("SELECT 1 FROM "+sqltext.Quote(it.Table.Name)+" WHERE "+sqltext.Quote(it.Table.Def.Primary[0])+" IN (", ") "+lock)
}

// keySet is the keys of one table that were met, and those not yet locked.
type keySet struct {
	met     map[driver.Value]bool
	waiting []driver.Value
}

func (c copyLock) note(sets []keySet, row []driver.Value) {
	for i, key := range row[len(row)-len(sets):] {
		if text, ok := key.([]byte); ok {
			key = string(text)
		}
		if key != nil && !sets[i].met[key] {
			sets[i].met[key], sets[i].waiting = true, append(sets[i].waiting, key)
		}
	}
}

func (c copyLock) lock(ctx context.Context, call *exec.Call, sets []keySet) error {
	for i := range sets {
		for keys := range slices.Chunk(sets[i].waiting, maxListed) {
			if err := each(ctx, call, c.first(c.copies[i], list(keys)), func([]driver.Value) error { return nil }); err != nil {
				return err
			}
		}
		sets[i].waiting = nil
	}
	return nil
}

func (c copyLock) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	unlocked, err := c.keyed(call, false)
	if err != nil {
		return exec.Result{}, err
	}
	sets := make([]keySet, len(c.copies))
	for i := range sets {
		sets[i].met = map[driver.Value]bool{}
	}
	// A temporary table is not seen outside the transaction. The keys are only a
	// forecast, and the read below reports any fault of the statement itself.
	_ = peek(ctx, call, unlocked, func(row []driver.Value) error { c.note(sets, row); return nil })
	if err := c.lock(ctx, call, sets); err != nil {
		return exec.Result{}, err
	}
	locking, _ := c.keyed(call, true) // checked above
	result, err := call.Run(ctx, locking)
	if err != nil {
		return exec.Result{}, err
	}
	columns := result.Rows.Columns()
	rows := &exec.Buffer{Header: columns[:len(columns)-len(sets)]}
	var size int64
	err = exec.Each(result.Rows, func(row []driver.Value) error {
		c.note(sets, row)
		rows.Rows = append(rows.Rows, exec.Keep(row))
		if size += exec.Size(row); size > call.Options.MemoryLimit {
			return &fault.MemoryError{Work: "locking the rows of a broadcast table", Limit: call.Options.MemoryLimit}
		}
		return nil
	})
	if err == nil {
		err = c.lock(ctx, call, sets)
	}
	if err != nil {
		return exec.Result{}, err
	}
	return exec.Result{Rows: rows}, nil
}

func (c copyLock) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	unlocked, err := c.keyed(call, false)
	if err != nil {
		return nil, err
	}
	steps, err := explainHeld(ctx, call, unlocked, "<keys>")
	for _, it := range c.copies {
		steps = append(steps, then(c.first(it, plain("<keys>"))))
	}
	return append(steps, then(c.Whole(call.Logical()))), err
}
