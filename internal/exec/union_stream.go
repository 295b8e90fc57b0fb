package exec

import (
	"context"
	"database/sql/driver"
	"errors"
	"math"
)

// streamUnited is Stream with one statement for each source.
func (c *Call) streamUnited(ctx context.Context, fan Fan, share room) (*Streams, error) {
	return c.unite(ctx, fan, unionWork{
		together: func(ctx context.Context, u *united, all []Rows) error { return u.stream(ctx, share, all) },
		apart:    func(ctx context.Context, l lane, all []Rows) error { return c.openEach(ctx, fan, l, share, false, all) },
	})
}

// stream spools all branches but the last, which it leaves open behind the checksums.
func (u *united) stream(ctx context.Context, share room, all []Rows) error {
	branches, err := u.send(ctx, true)
	if err != nil {
		return err
	}
	file, last := &spoolFile{}, branches[len(branches)-1]
	if u.sums != nil && !u.carries || len(u.dates) > 0 {
		// The connection is needed again, to see that the source still has no checksums.
		// Or any row may yet show that the UNION has changed a date.
		if len(branches) == 1 && !u.call.Session.InTransaction() {
			file = nil // a view needs none
		}
		return u.finish(ctx, u.readBranches(branches, func(target int, rows Rows) (err error) {
			if all[target], err = spool(rows, share, file); errors.Is(err, errNoRoom) {
				return errUnfit
			}
			return err
		}))
	}
	all[last.target] = lastBranch{last}
	for _, b := range branches[:len(branches)-1] {
		if all[b.target], err = spool(b, share, file); err != nil {
			return err
		}
	}
	if err = u.advance(); err == nil && u.tag < last.tag {
		return u.misfit()
	}
	u.sums = nil // they are complete
	return err
}

// lastBranch is the rest of a UNION.
type lastBranch struct{ *branch }

func (b lastBranch) Next(dest []driver.Value) error {
	err := b.branch.Next(dest)
	if IsEOF(err) && b.union.tag != math.MaxInt {
		return b.union.misfit()
	}
	return err
}

func (b lastBranch) Close() error { return b.union.rows.Close() }
