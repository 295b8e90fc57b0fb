package paging

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/shardmysql/shardmysql/internal/config/options"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/scan"
)

const (
	// followBusy is how often exact marks follow the journal while they are in use,
	// so that a few hundred writes a second stay within a page's leeway.
	followBusy = 250 * time.Millisecond
	// retryAfter is how often they do otherwise, and how soon a failure is tried again.
	retryAfter = 5 * time.Second
)

// errUnjournaled says that an order's marks can only be hints.
var errUnjournaled = errors.New("the order has no journal")

// work keeps an order's marks fresh until they have been idle for long.
func (m *markers) work(ctx context.Context, mark *marker) {
	defer mark.running.Store(false)
	for mark.idle() < idleRefreshes*mark.Refresh {
		began := time.Now()
		err := m.refresh(ctx, mark)
		if mark.failure.Store(nil); err != nil {
			mark.failure.Store(&err)
		}
		if !mark.rest(ctx, time.Since(began), err) {
			return
		}
	}
}

func (mark *marker) idle() time.Duration { return time.Since(time.Unix(0, mark.used.Load())) }

// rest waits for the refresh after one that took so long and ended with err. It returns false if ctx ends.
func (mark *marker) rest(ctx context.Context, took time.Duration, err error) bool {
	began, wait, following := time.Now(), min(mark.Refresh, retryAfter), false
	if err == nil {
		current := mark.current.Load()
		if _, following = current.marks.(*exactMarks); !mark.journaled {
			// Processes that share marks wake at different times, so one builds for all.
			wait = mark.Refresh - time.Since(current.countedAt()) + rand.N(mark.Refresh/4+1)
		}
	}
	if !following {
		wait = max(wait, took)
	}
	step := wait
	if following {
		step = min(wait, followBusy)
	}
	for {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(step):
		}
		if time.Since(began) >= wait || mark.idle() < retryAfter {
			return true
		}
	}
}

// refresh brings exact marks up to date if the order has a journal, and else renews hints that are due.
func (m *markers) refresh(ctx context.Context, mark *marker) error {
	env := m.pager.env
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
	current := mark.current.Load()
	if current != nil && current.forward == next.forward {
		next.marks = current.marks
	}
	exact, err := m.followed(ctx, mark, sc, next)
	switch {
	case err == nil:
		next.marks = exact
	case !errors.Is(err, errUnjournaled):
		return err
	case next.marks == nil || time.Since(next.countedAt()) >= mark.Refresh:
		if next.marks, err = m.hints(ctx, mark, sc, next.forward); err != nil {
			return err
		}
	}
	mark.current.Store(next)
	return nil
}

// hints takes fresh marks from another process, or else builds them.
func (m *markers) hints(ctx context.Context, mark *marker, sc *scan.Scan, signature scan.Signature) (*rankMarks, error) {
	shared := m.pager.shared
	if shared != nil {
		if hints := shared.loadMarks(ctx, sc, signature); hints != nil && time.Since(hints.counted) < mark.Refresh {
			return hints, nil
		}
	}
	m.building.Lock()
	defer m.building.Unlock()
	hints, err := buildRankMarks(ctx, sc)
	if err == nil && shared != nil {
		shared.publishMarks(signature, hints, 2*mark.Refresh)
	}
	return hints, err
}

// followed returns exact marks as of now. They follow on from the process's own, or
// from another's, or else all keys are read: once in a refresh at most, as for hints.
func (m *markers) followed(ctx context.Context, mark *marker, sc *scan.Scan, p *published) (next *exactMarks, err error) {
	shared := m.pager.shared
	err = errLapsed
	if own, ok := p.marks.(*exactMarks); ok {
		next, err = followInView(ctx, sc, own)
	} else if !scan.NewProof(ctx, sc.Call, sc.Counted(), sc.Places).Whole() {
		err = errUnjournaled
	}
	if errors.Is(err, errLapsed) && shared != nil {
		if theirs := shared.loadExactMarks(ctx, sc, p.forward); theirs != nil {
			next, err = followInView(ctx, sc, theirs)
		}
	}
	if errors.Is(err, errLapsed) && time.Since(mark.read) >= mark.Refresh {
		m.building.Lock()
		defer m.building.Unlock()
		if next, err = followInView(ctx, sc, nil); err == nil {
			mark.shared, mark.read = time.Time{}, time.Now()
		}
	}
	if errors.Is(err, errLapsed) || exec.OwnFault(err) {
		err = errUnjournaled
	}
	if err == nil && shared != nil && time.Since(mark.shared) >= mark.Refresh {
		shared.publishExactMarks(p.forward, next, idleRefreshes*mark.Refresh)
		mark.shared = time.Now()
	}
	return next, err
}

func followInView(ctx context.Context, sc *scan.Scan, from *exactMarks) (next *exactMarks, err error) {
	_, err = sc.Call.InView(ctx, func(ctx context.Context, call *exec.Call) (exec.Result, error) {
		within := *sc
		within.Call = call
		proof := scan.NewProof(ctx, call, sc.Counted(), sc.Places)
		if call.View == nil || !proof.Whole() {
			return exec.Result{}, errUnjournaled
		}
		// Most turns only apply images, for which one statement a shard will do.
		inView := from == nil || proof.Restless()
		if next, err = from.follow(ctx, &within, proof, inView); errors.Is(err, errUnproved) && !inView && proof.Whole() {
			next, err = from.follow(ctx, &within, proof, true)
		}
		return exec.Result{}, err
	}, false)
	return next, err
}
