package dml

import (
	"context"
	"database/sql/driver"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/meta/sequence"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// idKind is what a cell of an AUTO_INCREMENT column asks for.
type idKind int

const (
	unknownID idKind = iota // only a server can tell
	newID
	givenID
)

// readID classifies a cell by its tokens. The id is zero unless it is given and positive.
func readID(s *sqltext.Statement, c cell, args []driver.Value, settings *value.Settings) (idKind, uint64) {
	text := s.Text(c.span)
	switch single := c.span.To == c.span.From+1; {
	case c.arg > 0:
		if id, ok := args[c.arg-1].(int64); ok && id > 0 {
			return givenID, uint64(id)
		}
		given := value.FromArg(args[c.arg-1])
		if text = given.String(); given.Class == value.Null {
			return newID, 0
		}
	case c.span.Empty(), single && s.Is(c.span.From, "NULL", "DEFAULT"):
		return newID, 0
	case single && s.Tokens[c.span.From].Kind == sqltext.String:
		text = text[1 : len(text)-1]
	}
	digits, negative := strings.CutPrefix(text, "-")
	if whole, fraction, _ := strings.Cut(digits, "."); strings.Trim(fraction, "0") == "" {
		digits = whole
	}
	id, err := strconv.ParseUint(digits, 10, 64)
	switch {
	case err != nil:
		return unknownID, 0
	case id == 0 && !strings.Contains(settings.SQLMode, "NO_AUTO_VALUE_ON_ZERO"):
		return newID, 0
	case negative:
		return givenID, 0
	}
	return givenID, id
}

// highestID returns the greatest value that an AUTO_INCREMENT column holds.
func highestID(column *schema.Column) uint64 {
	if !column.Integer() {
		return 1 << 24 // a FLOAT or DOUBLE
	}
	return column.ValueType().Highest()
}

// readIDs notes which rows need an id, and the ids of the others.
func (b *batch) readIDs() error {
	column := b.table.id
	if column == nil {
		return nil
	}
	highest := highestID(column)
	for _, r := range b.rows {
		kind, id := readID(b.Statement, b.cell(r, column), b.args, b.table.settings)
		if kind == unknownID {
			return fault.Refuse("tell which id a row gives "+b.table.Name+"."+column.Name, "give a whole number, or NULL for a new id")
		}
		if r.generated = kind == newID; id <= highest { // the server rejects a higher one
			r.id = id
		}
		b.generates = b.generates || r.generated
	}
	return nil
}

// generateIDs fills in the new ids, and keeps later ones above those given. As
// InnoDB does, it reserves one for each row, and starts afresh after a given id
// that lies beyond them.
func (b *batch) generateIDs(ctx context.Context) (err error) {
	t := b.table
	if t.id == nil {
		return nil
	}
	var step sequence.Step
	var next, last, given uint64 // the ids from next to last are reserved
	limit, at := highestID(t.id), -1
	if b.generates {
		if refusal := b.call.Permit.Effects().NewID; refusal != nil {
			return refusal
		}
		if t.Def.NonTransactional && t.idIndex().Parts == nil {
			return fault.Refuse("generate "+t.Name+"."+t.id.Name+", since its engine counts within each group of an index", "give the id")
		}
		if step, err = sequence.StepOf(ctx, b.call.Session); err != nil {
			return err
		}
		at, b.args = b.include(t.id), slices.Grow(b.args, len(b.rows))
	}
	for i, r := range b.rows {
		if !r.generated {
			given = max(given, r.id)
			continue
		}
		if slices.ContainsFunc(r.cells[at:], func(c cell) bool { return c.reads(t.id) }) {
			return fault.Refuse("compute a value from "+t.Name+"."+t.id.Name+" in a row that gets a new id", "write 0 in its place, which is what one server reads there")
		}
		if next = max(next, step.After(given)); next > last {
			count := uint64(len(b.rows))
			if last > 0 {
				count -= uint64(i)
			}
			next, last, err = b.call.Sequences.Take(ctx, b.call.Session, t.Table.Table, t.Def, step, count, given)
			if err != nil && !errno.Is(err, errno.DataOutOfRange) { // which leaves next zero
				return err
			}
		}
		if next > limit || next == 0 {
			return errno.New(errno.AutoincReadFailed, "Failed to read auto-increment value from storage engine: %s.%s has run out of ids", t.Name, t.id.Name)
		}
		r.id, next = next, next+step.Increment
		b.set(r, at, r.id)
	}
	if given <= last {
		return nil
	}
	return b.call.Sequences.Raise(ctx, b.call.Session, t.Table.Table, t.Def, given)
}

// serverGenerates reports whether the table is an unsharded one with ids of its own.
func (b *batch) serverGenerates() bool {
	return b.table.id == nil && b.table.Def.AutoIncrement() != nil
}

func isGenerated(r *row) bool { return r.generated }

// firstInserted returns the first new id of rows that a shard holds after their
// write, or zero. A row that updated another, or was ignored, left its id unused.
func (b *batch) firstInserted(ctx context.Context, shard int, rows []*row, outcome exec.Result) (uint64, error) {
	first := slices.IndexFunc(rows, isGenerated)
	switch {
	case first < 0 || outcome.Affected == 0:
		return 0, nil
	case b.returnsID():
		return firstReturned(rows, outcome), nil
	case !b.mayLeaveIDsUnused(), b.onDuplicate.Empty() && outcome.Affected == int64(len(rows)):
		return rows[first].id, nil
	case len(rows) == 1 && outcome.Affected == 1 && uint64(outcome.InsertID) == rows[0].id:
		return rows[0].id, nil
	case len(rows) == 1:
		return 0, nil
	}
	ids := mapped(b.newIDs(rows).generated, func(r *row) string { return strconv.FormatUint(r.id, 10) })
	name := sqltext.Quote(b.table.id.Name)
	query := probe{shard, sqltext.Plain("SELECT " + reading(b.table.id) + " FROM " + b.table.physical(shard) + " WHERE " + name + " IN (" + strings.Join(ids, ", ") + ") ORDER BY " + name + " LIMIT 1")}
	var id uint64
	keep := func(values []driver.Value) error { id = wholeNumber(values[0]); return nil }
	if !b.ids.alone {
		// In the caller's transaction a plain read would start the snapshot, and any other lock the unused ids' gaps.
		if (probes{query}).readDirty(ctx, b.call, b.table, keep) == nil {
			return id, nil
		}
		query.query.SQL += b.table.shareLock()
	}
	found, err := read(ctx, b.call, b.table.target(b.call, shard, query.query))
	if len(found) > 0 {
		err = keep(found[0])
	}
	return id, err
}

// rereadsIDs reports whether firstInserted may have to ask the shards.
func (b *batch) rereadsIDs(rows []*row) bool {
	return len(rows) != 1 && b.generates && b.mayLeaveIDsUnused()
}

// mayLeaveIDsUnused reports whether a row with a new id can fail to be inserted
// without failing the statement.
func (b *batch) mayLeaveIDsUnused() bool {
	return b.ignores || !b.onDuplicate.Empty() &&
		slices.ContainsFunc(b.table.unique, func(u uniqueIndex) bool { return !u.covers(b.table.id.Name) })
}

// GeneratesID predicts whether an INSERT into an unsharded table, if it reports
// an id at all, reports one that it generated. Only such an id becomes
// LAST_INSERT_ID(). It is safe for concurrent use.
type GeneratesID func(ctx context.Context, call *exec.Call) (generates, known bool)

// PredictID returns the GeneratesID of an INSERT or REPLACE, which need not be parsed.
func PredictID(s *sqltext.Statement) GeneratesID {
	p, ok := locateInsert(s)
	return func(ctx context.Context, call *exec.Call) (generates, known bool) {
		if !ok || s.Is(p.head.To-2, ".") {
			return false, false
		}
		// The statement itself will report whatever fails here.
		def, err := call.Catalog.Table(ctx, call.Session, call.Layout.Unsharded(p.tableName()))
		if err != nil || def.View || def.Triggers {
			return false, false
		}
		column := def.AutoIncrement()
		if column == nil {
			return false, true
		}
		columns, err := p.namedColumns(def)
		settings, _, settingsErr := call.Settings(ctx)
		if err != nil || settingsErr != nil {
			return false, false
		}
		at, kinds := slices.Index(columns, column), map[idKind]bool{}
		for _, cells := range p.rows {
			if at >= 0 && at < len(cells) {
				kind, _ := readID(s, cells[at], call.Args, settings)
				kinds[kind] = true
			}
		}
		if at < 0 {
			kinds[newID] = true
		}
		// An upsert that only updates reports the id of the row that it found.
		collides := !p.onDuplicate.Empty() && slices.ContainsFunc(def.Indexes, func(index schema.Index) bool {
			return index.Unique && !uniqueIndex{Index: index}.covers(column.Name)
		})
		return kinds[newID], len(kinds) > 0 && !kinds[unknownID] && (!kinds[newID] || !collides && (!p.ignores || !kinds[givenID]))
	}
}
