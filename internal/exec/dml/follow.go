package dml

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// A statement that locks rows takes the shards one after another, and a row can
// move from a shard ahead of it to one behind. Under READ COMMITTED it would miss
// that row. Under REPEATABLE READ its gap locks keep the row out, but then the two
// wait for each other. A locked row cannot move, so the statement first finds its
// rows without a lock, and locks them where they lie:
//
//   - If it names them by a key, at any level (follow_key.go). With all values of a
//     unique key found, it needs no other shard.
//   - Otherwise, under READ COMMITTED, by a whole read (follow_query.go).
//
// Whatever is left to a scan under REPEATABLE READ is kept right by the gap locks.

// Follower locks the rows of an UPDATE, a DELETE or a locking read, wherever they
// move. Goroutines may share it.
type Follower struct {
	text    *sqltext.Statement
	clauses sqltext.Clauses
	limit   *sqlparser.Limit
	// items are the tables of the outermost block whose rows can move. Joins says that it has several tables.
	items []*followed
	joins bool
	// strict says that a warning of the conditions can fail the statement.
	strict bool
	// key is nil unless WHERE lists values of an index.
	key *listedKey
	// query is nil if two evaluations of WHERE can differ.
	query *rowQuery
}

// followed is a table of a FROM clause.
type followed struct {
	*table
	item *scope.Item
	// lock is the locking clause for its rows.
	lock string
	// qualifier goes before its columns, and alias after a shard's name. Either may be empty.
	qualifier, alias string
}

// Found says where the rows of a statement are.
type Found struct {
	Places []scope.Place
	// Only, unless empty, is a condition that holds for the rows, which are locked. It spares
	// the statement a scan, which would wait for other rows out of their order.
	Only sqltext.Expr
}

// movesUnderItsKey reports whether a row can change shards and keep its primary key.
// One server, too, can miss a row whose primary key changes.
func movesUnderItsKey(t *scope.Table) bool {
	return t.Sharded() && !t.Def.NonTransactional && len(t.Def.Primary) > 0 && !sqltext.ContainsNames(t.Def.Primary, t.Keys)
}

// newFollower returns nil if no row can move. Lock gives a table's locking clause, or "" for none.
func newFollower(text *sqltext.Statement, s *scope.Scope, clauses sqltext.Clauses, limit *sqlparser.Limit, lock func(*followed) string) *Follower {
	if s.Top == nil || s.Top.BroadcastJoin != nil || !slices.ContainsFunc(s.Tables, movesUnderItsKey) {
		return nil
	}
	f := &Follower{text: text, clauses: clauses, limit: limit, joins: len(s.Top.Items) > 1}
	// A DELETE of one table gives its shard no alias, and names the shard in its conditions too.
	from := sqltext.Scan(text.Render(clauses.From, sqltext.Binding{Args: unbound(text).Args, Physical: func(string) string { return "_shard" }}).SQL, sqltext.Names{})
	for _, item := range s.Top.Items {
		if item.Table == nil {
			continue
		}
		it := &followed{table: newTable(item.Table, s.Settings), item: item}
		if f.joins {
			it.qualifier = sqltext.Quote(item.Name) + "."
		}
		if from.Mentions(item.Name, from.All()) {
			it.alias = " AS " + sqltext.Quote(item.Name)
		}
		if it.lock = lock(it); it.lock != "" && movesUnderItsKey(item.Table) {
			f.items = append(f.items, it)
		}
	}
	if len(f.items) == 0 {
		return nil
	}
	f.key, f.query = f.findKey(s.Top), f.newQuery(s)
	return f
}

// FollowRead returns the Follower of a locking read, or nil if it needs none.
func FollowRead(q *sqltext.Select, s *scope.Scope) *Follower {
	if q.Lock.Empty() || q.Has(q.Lock, "SKIP") { // a moving row is locked
		return nil
	}
	limit := q.Node.Limit
	if !scope.KeepsRows(q.Node) {
		limit = nil
	}
	return newFollower(q.Statement, s, q.Clauses, limit, func(it *followed) string {
		lock := it.shareLock()
		switch {
		case q.Has(q.Lock, "OF") && !q.Mentions(it.item.Name, q.Lock):
			return ""
		case q.Has(q.Lock, "UPDATE"):
			lock = " FOR UPDATE"
		}
		if patience := q.Find(q.Lock, "NOWAIT", "WAIT"); patience < q.Lock.To {
			lock += " " + q.Text(sqltext.Span{From: patience, To: q.Lock.To})
		}
		return lock
	})
}

// newFollower returns nil for a change that needs none.
func (c *change) newFollower(s *scope.Scope, w *written) *Follower {
	f := newFollower(c.Statement, s, c.clauses, c.limit, func(it *followed) string {
		if w.has(it.Name, false) {
			return " FOR UPDATE"
		}
		return it.shareLock()
	})
	if f != nil {
		f.strict = c.reader(nil, s.Settings).strict
	}
	return f
}

// Applies reports whether a statement on these places must follow its rows. The Follower may be nil.
func (f *Follower) Applies(places []scope.Place) bool { return f != nil && len(places) > 1 }

// errRowLeft says that a row was gone once it was locked.
var errRowLeft = errors.New("shardmysql: a row has left its shard")

// hint holds primary keys by shard.
type hint map[int][]string

func (h hint) rows() (n int) {
	for _, keys := range h {
		n += len(keys)
	}
	return n
}

// search is the failed attempts of one way to find a statement's rows.
type search struct {
	failures int
	// last is the latest hint that did not hold, and repeats how often it was the one before too.
	last    hint
	repeats int
	// keepsLocks says, by source, that a rollback would not free the attempt's locks there.
	keepsLocks []bool
	// polled is the time spent waiting for a lock without asking for it.
	polled time.Duration
}

// fail returns errRowLeft.
func (s *search) fail(h hint) error {
	if s.failures, s.repeats = s.failures+1, s.repeats+1; !maps.EqualFunc(h, s.last, slices.Equal) {
		s.last, s.repeats = h, 0
	}
	return errRowLeft
}

// exhausted reports whether starting again is of no use: the hint does not change, or it has
// several rows, of which one may always have left.
func (s *search) exhausted() bool { return s.repeats >= 3 || s.last.rows() > 1 && s.failures >= 8 }

// Atomically locks the statement's rows and runs work, as one statement. Where the
// Follower does not apply, it locks nothing.
func (f *Follower) Atomically(ctx context.Context, call *exec.Call, places []scope.Place, work func(Found) error) error {
	var byKey, byQuery search
	for source := range call.Layout.Sources {
		byKey.keepsLocks = append(byKey.keepsLocks, call.Session.KeepsLocks(source))
	}
	for {
		// The rollback frees the lock on the place of a row that has left, where it can.
		// That lock would keep the row from coming back.
		err := call.Session.Atomically(ctx, func() error {
			found, err := f.lock(ctx, call, places, &byKey, &byQuery)
			if err != nil {
				return err
			}
			return work(found)
		})
		if !errors.Is(err, errRowLeft) {
			return err
		}
	}
}

// Repeatedly is Atomically, again after a deadlock. It is for a statement that keeps nothing of a failed attempt.
func (f *Follower) Repeatedly(ctx context.Context, call *exec.Call, places []scope.Place, work func(Found) error) error {
	return retryOnLock(ctx, call, func(int) error { return victimGivesWay(call, f.Atomically(ctx, call, places, work)) })
}

func (f *Follower) lock(ctx context.Context, call *exec.Call, places []scope.Place, byKey, byQuery *search) (Found, error) {
	if !f.Applies(places) {
		return Found{Places: places}, nil
	}
	gapless := f.locksNoGaps(call)
	homes, err := f.key.lockListed(ctx, call, places, gapless, byKey)
	found := Found{Places: homes}
	if err == nil && homes == nil {
		if found.Places = places; gapless && f.query.serves(call) {
			found, err = f.lockByQuery(ctx, call, places, byQuery)
		}
	}
	if errno.Is(err, errno.TableAccessDenied, errno.ColumnAccessDenied) { // the statement itself may need less
		return Found{Places: places}, nil
	}
	return found, err
}

func (f *Follower) locksNoGaps(call *exec.Call) bool {
	return !call.Session.LocksGaps(f.items[0].settings)
}

// Steps returns the rounds that Atomically adds.
func (f *Follower) Steps(call *exec.Call, places []scope.Place) []exec.Step {
	var s steps
	if f.Applies(places) {
		gapless := f.locksNoGaps(call)
		s.describe(f.key.serves(call, gapless), "follow", "look for the rows by their key, and if they are found, lock them and leave out the shards that need not be asked")
		s.describe(gapless && f.query.serves(call), "follow", "if the rows are not locked yet, select their primary keys, and lock them where they lie")
	}
	return s
}

// primaryKey returns the select list that gives a row's key for tuple.
func (it *followed) primaryKey() string {
	return strings.Join(mapped(it.primary, func(column *schema.Column) string { return readingOf(it.qualified(column), column) }), ", ")
}

func (it *followed) qualified(column *schema.Column) string {
	return it.qualifier + sqltext.Quote(column.Name)
}

// among returns the condition that a row has one of the primary keys.
func (it *followed) among(keys []string) sqltext.Expr {
	return sqltext.Plain("(" + strings.Join(mapped(it.primary, it.qualified), ", ") + ") IN (" + strings.Join(keys, ", ") + ")")
}

// from returns a shard under the name that the statement has for it.
func (it *followed) from(shard int) string {
	return " FROM " + it.physical(shard) + it.alias
}

// byPrimaryKey is from, up to the conditions, for locking rows. Through another index a
// statement would hold a row's entry there while it waits, which a move must delete.
func (it *followed) byPrimaryKey(shard int) string {
	return it.from(shard) + " FORCE INDEX (PRIMARY) WHERE "
}

// inLockOrder returns places in the order in which all statements lock them.
func inLockOrder(places []scope.Place) []scope.Place {
	return slices.SortedStableFunc(slices.Values(places), func(a, b scope.Place) int { return a.Source - b.Source })
}

// unfed returns the call for queries whose warnings the statement itself will give, or should not.
func unfed(call *exec.Call) *exec.Call {
	own := *call
	own.Feed = nil
	return &own
}
