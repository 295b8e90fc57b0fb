package paging

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/config/options"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/scan"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Opener returns the scan of a SELECT on one table.
type Opener func(ctx context.Context, call *exec.Call, q *sqltext.Select) (*scan.Scan, error)

// idleRefreshes is how many refreshes go by with no use for a table's marks
// before they are left to lapse.
const idleRefreshes = 10

// markers keeps the rank marks of the declared orders fresh, in the background.
type markers struct {
	pager  *Pager
	open   Opener
	tables map[layout.TableID][]*marker
	// building lets one order be read at a time, to leave the budget to queries.
	building sync.Mutex
}

// marker is one declared order.
type marker struct {
	layout.Mark
	query   *sqltext.Select
	used    atomic.Int64 // in Unix nanoseconds
	running atomic.Bool
	current atomic.Pointer[published]
	failure atomic.Pointer[error]
}

// published is marks with the signatures of their order and of its opposite.
type published struct {
	*rankMarks
	forward, flipped scan.Signature
}

func newMarkers(p *Pager, open Opener) (*markers, error) {
	m := &markers{pager: p, open: open, tables: map[layout.TableID][]*marker{}}
	for _, table := range p.env.Layout.Tables() {
		for i, mark := range table.Marks {
			query, err := markQuery(table, mark, p.env.Names)
			if err != nil {
				return nil, fmt.Errorf("shardmysql: tables.%s.marks[%d]: %w", table.Name, i, err)
			}
			m.tables[table.ID] = append(m.tables[table.ID], &marker{Mark: mark, query: query})
		}
	}
	return m, nil
}

func markQuery(table *layout.Table, mark layout.Mark, names sqltext.Names) (*sqltext.Select, error) {
	sql := "SELECT 1 FROM " + sqltext.Quote(table.Name)
	if mark.Where != "" {
		sql += " WHERE " + mark.Where + "\n"
	}
	s := sqltext.Scan(sql+" ORDER BY "+mark.Order, names)
	if err := s.Parse(); err != nil {
		return nil, fmt.Errorf("order or where is not valid SQL: %w", err)
	}
	q := s.Select()
	switch aggregate, window := sqltext.Aggregates(s.AST); {
	case q == nil || len(s.Refs) != 1 || aggregate || window || !q.GroupBy.Empty() || !q.Having.Empty() || !q.Limit.Empty() || !q.Lock.Empty():
		return nil, errors.New("order and where may only name the table's own columns")
	case s.Params > 0 || !s.Traits(s.All()).Stable():
		return nil, errors.New("order and where must be constant: no placeholder, variable, NOW() or RAND()")
	}
	return q, nil
}

func (m *markers) inherit(previous *markers) {
	for id, marks := range m.tables {
		for _, mark := range marks {
			if i := slices.IndexFunc(previous.tables[id], func(old *marker) bool { return old.Mark == mark.Mark }); i >= 0 {
				mark.current.Store(previous.tables[id][i].current.Load())
			}
		}
	}
}

// use notes that a table's marks are wanted, and starts their workers.
func (m *markers) use(s *scope.Scope) {
	for _, mark := range m.tables[s.Tables[0].ID] {
		mark.used.Store(time.Now().UnixNano())
		if !mark.running.Load() && !mark.running.Swap(true) {
			m.pager.env.Sessions.Cluster().Go(func(ctx context.Context) { m.work(ctx, mark) })
		}
	}
}

// nearest returns the best mark for a window. Under paging=recent they are
// trusted whatever was written, until twice their refresh has passed.
func (m *markers) nearest(s *search) (Bookmark, bool) {
	for _, mark := range m.tables[s.Scope.Tables[0].ID] {
		p := mark.current.Load()
		if p != nil && (s.signature == p.forward || s.signature == p.flipped) && s.started.Sub(p.counted) <= 2*mark.Refresh {
			return p.nearest(s.Window, s.signature == p.flipped)
		}
	}
	return Bookmark{}, false
}

// failures says which of a table's marks could not be built, and why.
func (m *markers) failures(table *layout.Table) []string {
	var failures []string
	for _, mark := range m.tables[table.ID] {
		if err := mark.failure.Load(); err != nil {
			failures = append(failures, fmt.Sprintf("the marks for ORDER BY %s are not built: %v", mark.Order, *err))
		}
	}
	return failures
}

func (m *markers) work(ctx context.Context, mark *marker) {
	defer mark.running.Store(false)
	for time.Since(time.Unix(0, mark.used.Load())) < idleRefreshes*mark.Refresh {
		began := time.Now()
		wait := min(mark.Refresh, 5*time.Second)
		if err := m.refresh(ctx, mark); err != nil {
			mark.failure.Store(&err)
		} else {
			mark.failure.Store(nil)
			// Processes that share marks wake at different times, so one builds for all.
			wait = mark.Refresh - time.Since(mark.current.Load().counted) + rand.N(mark.Refresh/4+1)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(wait, time.Since(began))):
		}
	}
}

// refresh takes fresh marks from another process, or else builds them.
func (m *markers) refresh(ctx context.Context, mark *marker) error {
	if p := mark.current.Load(); p != nil && time.Since(p.counted) < mark.Refresh { // inherited
		return nil
	}
	env, shared := m.pager.env, m.pager.shared
	call := &exec.Call{Env: env, Session: env.Sessions.New(), Nested: true, Paging: options.PagingExact, Cost: &exec.Cost{}}
	defer call.Session.Close()
	sc, err := m.open(ctx, call, mark.query)
	if err != nil {
		return err
	}
	if !sc.Bounded {
		return errors.New("the order has no exact key bound")
	}
	filter := sc.Filter.Signature(nil)
	next := &published{forward: sc.Signature(filter, false), flipped: sc.Signature(filter, true)}
	if shared != nil {
		if next.rankMarks = shared.loadMarks(ctx, sc, next.forward); next.rankMarks != nil && time.Since(next.counted) < mark.Refresh {
			mark.current.Store(next)
			return nil
		}
	}
	m.building.Lock()
	defer m.building.Unlock()
	if next.rankMarks, err = buildRankMarks(ctx, sc); err != nil {
		return err
	}
	mark.current.Store(next)
	if shared != nil {
		shared.publishMarks(next.forward, next.rankMarks, 2*mark.Refresh)
	}
	return nil
}
