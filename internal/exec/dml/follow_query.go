package dml

import (
	"context"
	"database/sql/driver"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Without gap locks, only a whole read tells which rows match: it shows a moving row once.
// They are then locked by primary key. If one has moved or no longer matches, all that is
// repeated, until every row that a read gave is locked.
//
// The read runs outside the transaction, where it can start again until it is whole. The rows
// that the transaction has written are locked already. But the read still gives those that it has
// deleted or changed. They are told from moving rows by staying on one shard while no lock finds them.

// ownAfter is how many rounds that takes. To seem so, a row of another's would have to
// leave and come back in each of them, and slip past the locks on every shard.
const ownAfter = 4

// rowQuery selects the primary key and the shard key of each followed table, last in its rows.
type rowQuery struct {
	// sql takes the statement's arguments, and then the number of rows.
	sql   sqltext.Expr
	width int
	// unsharded says that it reads a table that may be a temporary one.
	unsharded bool

	once  sync.Once
	input exec.Input
	err   error
}

func (f *Follower) newQuery(s *scope.Scope) *rowQuery {
	text, c, in := f.text, f.clauses, unbound(f.text)
	if traits := text.Traits(sqltext.Span{From: c.From.From, To: max(c.From.To, c.Where.To)}); traits.Random != "" || text.Traits(text.All()).Assignment != "" {
		return nil
	}
	query := &rowQuery{unsharded: s.Unsharded != ""}
	var list []string
	for _, it := range f.items {
		for _, column := range it.primary {
			list = append(list, readingOf(it.qualified(column), column))
		}
		list = append(list, mapped(it.keys, it.qualified)...)
	}
	for i := range list {
		list[i] += " AS _followed" + strconv.Itoa(i)
	}
	query.width = len(list)
	count := sqltext.Expr{SQL: "?", Args: []driver.Value{sqltext.Slot(text.Params)}}
	if q := text.Select(); q != nil && f.limit != nil { // its ORDER BY can name its columns
		query.sql = unlocked(text.Edited(in, sqltext.Insert(q.Head.To, sqltext.Plain(", "+strings.Join(list, ", "))), sqltext.Replace(q.Limit, count)))
		return query
	}
	var sql sqltext.Builder
	sql.Add(f.with(in)).Text(" SELECT ", strings.Join(list, ", ")).Clause(" FROM ", text.Render(c.From, in)).Clause(" WHERE ", text.Render(c.Where, in))
	if f.limit != nil {
		sql.Clause(" ORDER BY ", text.Render(c.OrderBy, in))
	}
	query.sql = unlocked(sql.Clause(" LIMIT ", count).Expr())
	return query
}

// unlocked returns a query without its locking clauses.
func unlocked(e sqltext.Expr) sqltext.Expr {
	text := sqltext.Scan(e.SQL, sqltext.Names{})
	return text.Edited(sqltext.Binding{Args: e.Args}, text.Unlock()...)
}

// serves reports whether the query, which may be nil, can run outside the call's session.
func (q *rowQuery) serves(call *exec.Call) bool {
	return q != nil && (!q.unsharded || !call.Session.Pinned())
}

// with returns the statement's WITH clause, if any.
func (f *Follower) with(in sqltext.Binding) sqltext.Expr {
	return f.text.Render(sqltext.Span{To: f.text.Verb()}, in)
}

// rowSet holds a shard for each of some primary keys.
type rowSet map[string]int

func (rows rowSet) byShard() hint {
	h := hint{}
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		h[rows[key]] = append(h[rows[key]], key)
	}
	return h
}

// nowhere is the shard of a row that may be on any.
const nowhere = -1

// look returns the rows that match now, for each followed table. Warns says that strict mode
// may fail the statement, for a row that is not among them. A LIMIT is raised by spare.
func (f *Follower) look(ctx context.Context, call *exec.Call, spare int) (matching []rowSet, warns bool, err error) {
	q := f.query
	if q.once.Do(func() { q.input, q.err = call.Planner.Plan(q.sql) }); q.err != nil {
		return nil, false, q.err
	}
	offset, count, err := call.Limit(ctx, f.limit)
	if err != nil {
		return nil, false, err
	}
	outside := unguarded(call)
	outside.Session, outside.Writes = call.Session.AsideCommitted(f.items[0].settings), call.Ledger.NewWrites()
	defer outside.Session.Close()
	w, err := inputReader{call: outside, strict: f.strict}.watch(func(call *exec.Call) error {
		var size int64
		matching, call.Binary = mapped(f.items, func(*followed) rowSet { return rowSet{} }), true
		return q.input.Each(ctx, call, func(row []driver.Value) error {
			row = row[len(row)-q.width:]
			for i, it := range f.items {
				primary, keys := row[:len(it.primary)], row[len(it.primary):][:len(it.keys)]
				if row = row[len(primary)+len(keys):]; primary[0] == nil { // an outer join found none
					continue
				}
				key, err := tuple(it.primary, primary)
				if err != nil {
					return err
				}
				if matching[i][key.SQL], err = it.Router.Home(keys, it.settings.TimeZone); err != nil {
					matching[i][key.SQL] = nowhere
				}
				if size += int64(len(key.SQL)) + 32; size > call.Options.MemoryLimit {
					return &fault.MemoryError{Work: "following the rows of a statement under READ COMMITTED", Limit: call.Options.MemoryLimit}
				}
			}
			return nil
		}, exec.Sum(exec.Sum(offset, count), uint64(spare)))
	})
	return matching, w.warning != nil, err
}

// absence is the rounds in a row in which a row was read on one shard, and could not be locked.
type absence struct{ shard, rounds int }

func (f *Follower) lockByQuery(ctx context.Context, call *exec.Call, places []scope.Place, search *search) (Found, error) {
	locked := mapped(f.items, func(*followed) map[string]bool { return map[string]bool{} })
	absent, spare := make([]map[string]absence, len(f.items)), 0
	written := call.Session.HasWritten()
	var lostAt time.Time
	for round := 0; ; round++ {
		matching, warns, err := f.look(ctx, call, spare)
		if err != nil {
			return Found{}, err
		}
		done := true
		spare = 0
		for i, it := range f.items {
			// After a loss every shard is asked. That finds a row that has moved on, or that lies where it should not.
			wanted := matching[i].byShard()
			for _, place := range inLockOrder(places) {
				keys := wanted[it.shardAt(place)]
				if round > 0 {
					keys = slices.Sorted(maps.Keys(matching[i]))
				}
				all, err := f.lockRows(ctx, call, it, place, keys, locked[i])
				if err != nil {
					return Found{}, err
				}
				if !all && !written && !search.exhausted() && len(matching[i]) <= maxHinted {
					return Found{}, search.fail(wanted)
				}
			}
			before := absent[i]
			absent[i] = map[string]absence{}
			for key, shard := range matching[i] {
				if locked[i][key] {
					continue
				}
				a := absence{shard, 1}
				if before[key].shard == shard {
					a.rounds += before[key].rounds
				}
				if absent[i][key], done = a, done && written && a.rounds >= ownAfter; written {
					spare += 2
				}
			}
		}
		switch {
		case done && (written || warns || f.joins || f.items[0].settings.Guarded): // the statement must run as written
			return Found{Places: places}, nil
		case done:
			return f.items[0].found(places, matching[0]), nil
		case round <= ownAfter:
			lostAt = time.Now()
		case time.Since(lostAt) > call.Options.WaitTimeout:
			return Found{}, errLockWait()
		}
	}
}

// lockRows locks the rows of a place that have the keys and still match, and adds them to locked.
func (f *Follower) lockRows(ctx context.Context, call *exec.Call, it *followed, place scope.Place, keys []string, locked map[string]bool) (all bool, err error) {
	keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return locked[key] })
	in, before := call.Binding(place), len(locked)
	for chunk := range slices.Chunk(keys, listLength) {
		var sql sqltext.Builder
		sql.Add(f.with(in)).Text(" SELECT ", it.primaryKey(), it.byPrimaryKey(it.shardAt(place))).Add(it.among(chunk))
		if !f.joins {
			sql.Clause(" AND ", enclosed(f.text.Render(f.clauses.Where, in)))
		}
		rows, err := read(ctx, unfed(call), call.Target(place, sql.Text(noLimit, it.lock).Expr()))
		if err != nil {
			return false, err
		}
		for _, values := range rows {
			key, err := tuple(it.primary, values)
			if err != nil {
				return false, err
			}
			locked[key.SQL] = true
		}
	}
	return len(locked)-before == len(keys), nil
}

// found returns the Found for all the rows of a statement on one table.
func (it *followed) found(places []scope.Place, rows rowSet) Found {
	if len(rows) == 0 {
		return Found{Places: places[:1], Only: sqltext.Plain("FALSE")}
	}
	only := it.among(slices.Sorted(maps.Keys(rows)))
	if len(only.SQL) > min(it.maxBytes(), 1<<20) {
		return Found{Places: places}
	}
	return Found{Places: places, Only: only}
}
