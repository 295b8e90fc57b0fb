package journal

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// bypasses change a shard without its triggers, and the oracle alike. See shop.onShard;
// {journal} is the shard's journal, and {n} a number that is new each time.
var bypasses = map[string]string{
	"TRUNCATE": `CREATE TABLE kept SELECT * FROM {t} WHERE id % 7 > 0; TRUNCATE {t}; INSERT INTO {t} SELECT * FROM kept; DROP TABLE kept;
		DELETE FROM {oracle} WHERE {own} AND id % 7 = 0`,
	"a dropped trigger": `DROP TRIGGER {journal}_d; DELETE FROM {t} WHERE id % 11 = {n} % 11; DELETE FROM {oracle} WHERE {own} AND id % 11 = {n} % 11`,
	"a RENAME swap": `CREATE TABLE ghost LIKE {t}; INSERT INTO ghost SELECT * FROM {t} WHERE id % 13 <> {n} % 13;
		RENAME TABLE {t} TO old, ghost TO {t}; DROP TABLE old; DELETE FROM {oracle} WHERE {own} AND id % 13 = {n} % 13`,
}

// traffic is clients that write a shard and the oracle in the same transactions.
type traffic struct {
	*shop
	// open is held by each transaction, so that DDL can wait for none to be open.
	open sync.RWMutex
	// commits is held by each commit, and guards the rest.
	commits sync.Mutex
	// observe, if not nil, is called after each commit.
	observe func()
	// source is the one that may commit meanwhile: a read may see commits on two in either order.
	source    int
	committed int
}

func (w *traffic) statement(r *rand.Rand, shard int) string {
	id := func() int { return w.id(shard, r.IntN(shopIDs)) }
	status := func() string { return []string{"'new'", "'paid'", "'Paid'", "'sent'", "NULL"}[r.IntN(5)] }
	at := func() string { return fmt.Sprintf("'2026-01-01' + INTERVAL %d * 100000 MICROSECOND", r.IntN(5400)-200) }
	rows := func() string {
		values := make([]string, 1+r.IntN(12))
		for i := range values {
			values[i] = fmt.Sprintf("(%d, %d, %s, %s)", id(), id(), at(), status())
		}
		return " {t} (id, slot, created_at, status) VALUES " + strings.Join(values, ", ")
	}
	from := id()
	some := fmt.Sprintf(" WHERE id BETWEEN %d AND %d AND %s ORDER BY id", from, from+r.IntN(60), w.on(shard))
	return []string{
		"INSERT IGNORE" + rows(),
		"REPLACE" + rows(),
		"INSERT IGNORE" + rows() + " ON DUPLICATE KEY UPDATE created_at = VALUES(created_at), status = VALUES(status)",
		"INSERT" + rows(), // most fail halfway
		"UPDATE {t} SET status = " + status() + some,
		"UPDATE {t} SET note = note + 1" + some,
		fmt.Sprintf("UPDATE IGNORE {t} SET slot = %d, created_at = %s%s", id(), at(), some),
		fmt.Sprintf("UPDATE IGNORE {t} SET id = %d%s", id(), some),
		"DELETE FROM {t}" + some,
	}[r.IntN(9)]
}

// transact runs one transaction. One in eight is long, and one in five is rolled back.
func (w *traffic) transact(t *testing.T, r *rand.Rand) {
	w.open.RLock()
	defer w.open.RUnlock()
	tx, err := w.root.Begin()
	if !assert.NoError(t, err) {
		return
	}
	defer tx.Rollback() //nolint:errcheck // it may have committed
	shard := r.IntN(shopShards)
	for range 1 + r.IntN(3) {
		statement := w.statement(r, shard)
		_, err := tx.Exec(strings.ReplaceAll(statement, "{t}", w.shard(shard)))
		if err == nil {
			_, err = tx.Exec(strings.ReplaceAll(statement, "{t}", w.oracle()))
		} else if errno.Is(err, errno.DupEntry) {
			continue
		}
		if errno.Is(err, errno.LockDeadlock) || !assert.NoError(t, err) {
			return
		}
	}
	if r.IntN(8) == 0 {
		time.Sleep(time.Duration(r.IntN(600)) * time.Millisecond)
	}
	if r.IntN(5) == 0 {
		return
	}
	for w.commits.Lock(); w.observe != nil && shard%len(w.Sources) != w.source; w.commits.Lock() {
		w.commits.Unlock()
		time.Sleep(time.Millisecond)
	}
	defer w.commits.Unlock()
	assert.NoError(t, tx.Commit())
	if w.committed++; w.observe != nil {
		w.observe()
	}
}

// check requires that a query gives what the oracle gave at some moment while it ran.
func (w *traffic) check(t *testing.T, r *rand.Rand, p *testkit.Pair, query string, args ...any) (testkit.Result, shardmysql.Cost) {
	t.Helper()
	var answers []testkit.Result
	w.commits.Lock()
	w.source, w.observe = r.IntN(len(w.Sources)), func() { answers = append(answers, testkit.Query(t.Context(), p.Oracle, query, args...)) }
	w.observe()
	w.commits.Unlock()

	ctx, cost := shardmysql.WithCost(t.Context())
	got := testkit.Query(ctx, p.DB, query, args...)

	w.commits.Lock()
	w.observe = nil
	w.commits.Unlock()
	require.NoError(t, got.Err, query)
	if !slices.ContainsFunc(answers, func(want testkit.Result) bool { return testkit.Diff(got, want) == "" }) {
		t.Fatalf("%s %v (%+v) gives none of the oracle's %d answers:\n%s", query, args, *cost, len(answers), testkit.Diff(got, answers[0]))
	}
	return got, *cost
}

// pager is a user who reads a total and then a page.
type pager struct {
	filter, order string
	args          []any
	offset        int
}

func (p *pager) move(r *rand.Rand, total int) {
	switch r.IntN(8) {
	case 0, 1:
		p.offset = r.IntN(total + 30)
	case 2:
		p.offset = total - r.IntN(40)
	case 3, 4:
		p.offset -= 20
	default:
		p.offset += 20
	}
	p.offset = max(p.offset, 0)
}

func TestEveryPageAndTotalIsExactUnderWriters(t *testing.T) {
	for seed := range uint64(testkit.Scale(2)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			pageUnderWriters(t, seed)
		})
	}
}

func pageUnderWriters(t *testing.T, seed uint64) {
	r := rand.New(rand.NewPCG(seed, 0))
	w := &traffic{shop: newShop(t, 1+int(seed+seed/2)%2, seed%2 == 1, `{order: "created_at, id", refresh: 1s}, {order: created_at, where: "status = 'paid'", refresh: 1s}`)}
	processes := []*testkit.Pair{w.Open(t, testkit.Access{}), w.Open(t, testkit.Access{Params: "interpolateParams=true&parseTime=true"})}

	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for writer := range uint64(4) {
		writers.Go(func() {
			for r := rand.New(rand.NewPCG(seed, 1+writer)); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				w.transact(t, r)
			}
		})
	}

	pagers := []*pager{
		{order: "id"},
		{order: "id DESC", filter: " WHERE status IN ('new', 'sent') OR status IS NULL"},
		{order: "created_at, id"},
		{order: "created_at DESC, id DESC"},
		{order: "created_at DESC, id DESC", filter: " WHERE status = ?", args: []any{"paid"}},
		{order: "status, created_at, id", filter: " WHERE orders.created_at >= ?", args: []any{"2026-01-01 00:01:00"}},
	}
	techniques := map[string]int{}
	var totals, pages int
	read := func() bool {
		p, db := pagers[r.IntN(len(pagers))], processes[r.IntN(len(processes))]
		total, cost := w.check(t, r, db, "SELECT COUNT(*) FROM orders"+p.filter, p.args...)
		p.move(r, int(total.Rows[0][0].(int64)))
		_, paged := w.check(t, r, db, fmt.Sprintf("SELECT * FROM orders%s ORDER BY %s LIMIT 20 OFFSET %d", p.filter, p.order, p.offset), p.args...)
		if cost.Journaled {
			totals++
		}
		if paged.Journaled {
			pages++
			techniques[paged.Technique]++
		}
		return cost.Journaled && paged.Journaled
	}
	// Each bypass meets warm anchors, and is read past both before and after its repair.
	warm := func() {
		for tries, served := 0, 0; served < 18; tries++ {
			require.Less(t, tries, 3000, "the journal is not used")
			if read() {
				served++
			}
		}
	}
	for _, name := range []string{"TRUNCATE", "a dropped trigger", "a RENAME swap"} {
		warm()
		shard := r.IntN(shopShards)
		func() {
			w.open.Lock()
			defer w.open.Unlock()
			w.onShard(t, shard, strings.NewReplacer("{journal}", w.journalOf(t, shard), "{n}", fmt.Sprint(r.IntN(100))).Replace(bypasses[name]))
		}()
		for range r.IntN(2) * 8 {
			read()
		}
		install(t, w.Fixture, testkit.Access{})
	}
	warm()

	stop()
	writers.Wait()
	t.Logf("%d commits; the journal gave %d totals and %d pages: %v", w.committed, totals, pages, techniques)
	assert.Greater(t, w.committed, 20)
	for _, technique := range []string{"keyset", "reverse", "rank-marks"} {
		assert.NotZero(t, techniques[technique], technique)
	}
}
