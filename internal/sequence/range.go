package sequence

import (
	"context"
	"slices"

	"github.com/shardmysql/shardmysql/internal/layout"
)

// Range is consecutive new ids. Until it is released, a caller of this
// connector who gives one of them can wait for it.
type Range struct {
	First, Last uint64

	owner *state
	// floor is below First, and known before it.
	floor uint64
	// taken is closed when First and Last are set.
	taken, released chan struct{}
}

func (known *state) newRange() *Range {
	ids := &Range{owner: known, taken: make(chan struct{}), released: make(chan struct{})}
	if seen := known.seen.Load(); seen != nil {
		ids.floor = seen.last
	}
	known.unwritten.Store(ids, nil)
	return ids
}

// Release must be called once, when the rows with the ids are written or given up.
func (r *Range) Release() {
	r.owner.unwritten.Delete(r)
	close(r.released)
}

// Await returns when no Range but the caller's own holds one of the ids, to
// which the sequence must have been raised. It sorts them.
func (q *Sequences) Await(ctx context.Context, t *layout.Table, ids []uint64, own []*Range) error {
	slices.Sort(ids)
	for key := range q.state(t).unwritten.Range {
		r := key.(*Range)
		if len(ids) == 0 || ids[len(ids)-1] <= r.floor || slices.Contains(own, r) {
			continue
		}
		if err := await(ctx, r.taken); err != nil {
			return err
		}
		if at, _ := slices.BinarySearch(ids, r.First); at < len(ids) && ids[at] <= r.Last {
			if err := await(ctx, r.released); err != nil {
				return err
			}
		}
	}
	return nil
}

func await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
