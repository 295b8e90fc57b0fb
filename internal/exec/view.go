package exec

import (
	"context"
	"errors"

	"github.com/shardmysql/shardmysql/internal/conn/commit"
	"github.com/shardmysql/shardmysql/internal/conn/session"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// maxRedefinitions bounds how often a query starts again because a table was
// rebuilt after its snapshot began.
const maxRedefinitions = 3

// ErrJournal says that a journal has failed a query. InView then runs it again without.
var ErrJournal = errors.New("the journal cannot be read")

// InView runs a query so that it sees each transaction whole. Alone says that
// it has no inputs, so that one of its fans may be all that it reads.
// In a transaction the error may be commit.ErrTorn, after which the transaction goes on.
func (c *Call) InView(ctx context.Context, run func(context.Context, *Call) (Result, error), alone bool) (Result, error) {
	result, err := c.inView(ctx, run, alone)
	if errors.Is(err, ErrJournal) {
		counting := *c
		counting.Unjournaled = true
		return counting.inView(ctx, run, alone)
	}
	return result, err
}

func (c *Call) inView(ctx context.Context, run func(context.Context, *Call) (Result, error), alone bool) (Result, error) {
	view, err := c.Session.View(ctx)
	if err != nil {
		return Result{}, err
	} else if view == nil {
		return run(ctx, c)
	}
	within := *c
	within.alone = alone
	for redefinitions := 0; ; view = view.Again() {
		within.View = view
		result, err := run(ctx, &within)
		view.End()
		redefined := errno.Is(err, errno.TableDefChanged)
		if redefined {
			redefinitions++
		}
		// Each tear adds a source to those that the next view starts on.
		if c.Session.InTransaction() || !errors.Is(err, commit.ErrTorn) && (!redefined || redefinitions > maxRedefinitions) {
			return result, err
		}
	}
}

// Repeatable reports whether the call's next fan may build on what an earlier one read.
func (c *Call) Repeatable() bool { return c.View == nil || c.View.Holds() }

// viewless reports whether a fan can do without the call's view, if it is one
// statement for each source, and they check each other.
func (c *Call) viewless(fan Fan) bool { return fan.Alone && c.alone && !c.View.Holds() }

// lease returns connections for reading rows that the answer rests on.
func (c *Call) lease(ctx context.Context, sources []int) (*session.Lease, error) {
	if c.View == nil {
		return c.Session.Lease(ctx, session.Request{Sources: sources})
	}
	return c.View.Lease(ctx, sources)
}

// leaseAny returns connections for statements that need no certain snapshot. It
// takes the view's if they are idle, so as not to wait for more while it holds some.
func (c *Call) leaseAny(ctx context.Context, r session.Request) (*session.Lease, error) {
	if c.View != nil && !r.Write && c.View.Spare(r.Sources) {
		return c.View.Lease(ctx, r.Sources)
	}
	return c.Session.Lease(ctx, r)
}
