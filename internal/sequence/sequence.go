// Package sequence hands out AUTO_INCREMENT values that are unique across
// shards and processes.
//
// Each table has one row in a table on the first source, which holds the
// highest id that was handed out or given. No process keeps ids in store, so
// they rise in the order of the statements, as one MySQL's do.
package sequence

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/session"
)

// trustAge is how long a value read from a sequence is taken as its least.
// Only a restart lowers it.
const trustAge = time.Second

// Sequences holds what a connector knows of its tables' sequences. The zero
// value is ready, and it is safe for concurrent use.
type Sequences struct {
	tables sync.Map // *layout.Table to *state
}

type state struct {
	// surveyed is the definition under which the shards' counters were last read.
	surveyed atomic.Pointer[schema.Table]
	seen     atomic.Pointer[sighting]
	// unwritten holds each *Range that has not been released.
	unwritten sync.Map
}

type sighting struct {
	last uint64
	at   time.Time
}

func (q *Sequences) state(t *layout.Table) *state {
	known, ok := q.tables.Load(t)
	if !ok {
		known, _ = q.tables.LoadOrStore(t, &state{})
	}
	return known.(*state)
}

// Take returns count consecutive new ids, all greater than above. Def must have
// an AUTO_INCREMENT column. A rollback does not give ids back.
func (q *Sequences) Take(ctx context.Context, s *session.Session, t *layout.Table, def *schema.Table, count, above uint64) (*Range, error) {
	known := q.state(t)
	ids := known.newRange()
	defer close(ids.taken)
	last, err := known.take(ctx, s, t, def, count, above)
	if err != nil {
		ids.Release()
		return nil, err
	}
	ids.First, ids.Last = last-count+1, last
	return ids, nil
}

// take returns the last of the new ids.
func (known *state) take(ctx context.Context, s *session.Session, t *layout.Table, def *schema.Table, count, above uint64) (uint64, error) {
	if known.surveyed.Load() != def {
		// Rows may have been written without the driver since the last process ran.
		highest, err := survey(ctx, s, t, def, reachableShards)
		if err != nil {
			return 0, err
		}
		above = max(above, highest)
	}
	last, err := known.advance(ctx, s, t, def, count, above)
	if err != nil {
		return 0, err
	}
	known.surveyed.Store(def)
	return last, nil
}

// Raise makes all later ids greater than one that a caller has chosen. It must
// be called before that id is written.
func (q *Sequences) Raise(ctx context.Context, s *session.Session, t *layout.Table, def *schema.Table, id uint64) error {
	known := q.state(t)
	if seen := known.seen.Load(); id == 0 || seen != nil && id <= seen.last && time.Since(seen.at) < trustAge {
		return nil
	}
	_, err := known.advance(ctx, s, t, def, 0, id)
	return err
}

// CatchUp is Raise for ids that only the shards know.
func (q *Sequences) CatchUp(ctx context.Context, s *session.Session, t *layout.Table, def *schema.Table) error {
	highest, err := survey(ctx, s, t, def, allShards)
	if err != nil {
		return err
	}
	return q.Raise(ctx, s, t, def, highest)
}

// Doubt makes the next Take read the shards' counters again. It is for a new id
// that turned out to be in use.
func (q *Sequences) Doubt(t *layout.Table) { q.state(t).surveyed.Store(nil) }

// Restart makes a sequence start again from the shards' own counters. It is
// called after DDL that resets or sets them.
func (q *Sequences) Restart(ctx context.Context, s *session.Session, t *layout.Table) error {
	defer q.state(t).seen.Store(nil)
	return deleteRow(ctx, s, t)
}

func (known *state) advance(ctx context.Context, s *session.Session, t *layout.Table, def *schema.Table, count, above uint64) (uint64, error) {
	began := time.Now()
	last, err := advanceRow(ctx, s, t, count, above)
	if errors.Is(err, errNoRow) {
		var highest uint64
		if highest, err = survey(ctx, s, t, def, allShards); err == nil {
			err = insertRow(ctx, s, t, highest)
		}
		if err == nil {
			last, err = advanceRow(ctx, s, t, count, above)
		}
	}
	if err == nil {
		known.seen.Store(&sighting{last, began})
	}
	return last, err
}
