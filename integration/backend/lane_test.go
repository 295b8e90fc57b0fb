package backend_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

// caller is a goroutine that does what it is told, and keeps what it borrows.
type caller struct {
	rig   *rig
	work  chan func()
	conns []*backend.Conn
}

func (r *rig) caller() *caller {
	c := &caller{rig: r, work: make(chan func(), 8)}
	go func() {
		for work := range c.work {
			work()
		}
	}()
	r.Cleanup(func() {
		r.cluster.Close()
		<-c.finish()
		close(c.work)
	})
	return c
}

func (c *caller) do(work func() error) <-chan error {
	done := make(chan error, 1)
	c.work <- func() { done <- work() }
	return done
}

func (c *caller) borrow(pin bool, sources ...int) <-chan error {
	return c.do(func() error {
		conns, err := c.rig.cluster.Borrow(c.rig.Context(), backend.Demand{Sources: sources, Pin: pin}, nil)
		c.conns = append(c.conns, conns...)
		return err
	})
}

func (c *caller) finish() <-chan error {
	return c.do(func() error {
		for _, conn := range c.conns {
			conn.Discard()
		}
		c.rig.cluster.Return(c.conns...)
		c.conns = nil
		return nil
	})
}

// waits reports whether a request has to wait, in which case it is the nth that does.
func (r *rig) waits(done <-chan error, nth int) bool {
	r.Helper()
	r.eventually("a request is served or queued", func() bool { return len(done) > 0 || r.cluster.Stats().Waiting == nth })
	return len(done) == 0
}

func (r *rig) served(done <-chan error) {
	r.Helper()
	r.eventually("a request is served", func() bool { return len(done) > 0 })
	require.NoError(r, <-done)
}

func TestLaneHasRoomForSourcesNotYetReached(t *testing.T) {
	r := newRig(t, 4)
	r.options.MaxConns = 12
	first := r.open().caller()
	r.served(first.borrow(false, 0))
	for !r.waits(r.caller().borrow(false, 0), 1) {
		require.Less(t, r.cluster.Stats().Open, 12)
	}
	r.served(first.borrow(false, 0, 1, 2, 3))
}

// crowded returns two transactions that have used up the shared part of a budget.
// The first has taken half of the lane too, and the second needs more than the rest.
func crowded(t *testing.T) (r *rig, first, second *caller) {
	r = newRig(t, 4)
	r.options.MaxConns = 12 // 4 shared, 4 in the lane and 4 reserved
	r.open().cluster.Timing.LaneTurn = 20 * time.Millisecond
	first, second = r.caller(), r.caller()
	r.served(first.borrow(true, 0))
	r.served(second.borrow(true, 0))
	r.served(r.caller().borrow(false, 0))
	r.served(r.caller().borrow(false, 0))
	r.served(first.borrow(true, 1, 2))
	time.Sleep(r.cluster.Timing.LaneTurn) // the turn expires
	return r, first, second
}

func TestSlowTransactionKeepsItsRoomInTheLane(t *testing.T) {
	r, first, second := crowded(t)
	more := second.borrow(true, 1, 2)
	require.True(t, r.waits(more, 1), "neither could finish")
	r.served(first.borrow(true, 3))
	r.served(first.finish())
	r.served(more)
	r.served(second.borrow(true, 3))
}

func TestTransactionKeepsItsTurnOnAnotherGoroutine(t *testing.T) {
	r, first, _ := crowded(t)
	elsewhere := r.caller()
	r.served(elsewhere.do(func() (err error) {
		elsewhere.conns, err = r.cluster.Borrow(t.Context(), backend.Demand{Sources: []int{3}, Pin: true, Holding: first.conns[0]}, nil)
		return err
	}))
}

func TestSlowTransactionLetsQueriesIntoTheLane(t *testing.T) {
	r, _, second := crowded(t)
	r.served(second.borrow(false, 1, 2))
}

func TestLaneIsPassedToTheHolderOfALock(t *testing.T) {
	r, first, second := crowded(t)
	const update = "UPDATE t SET n = n + 1 WHERE id = 1"
	require.NoError(t, second.conns[0].Do(t.Context(), "BEGIN"))
	require.NoError(t, second.conns[0].Do(t.Context(), update))
	blocked := first.do(func() error { return first.conns[0].Do(t.Context(), update) })
	r.served(second.borrow(true, 1))
	assert.NoError(t, second.conns[0].Do(t.Context(), "COMMIT"))
	r.served(blocked)
}

func TestLaneIsPassedOnBeforeAWaitTimesOut(t *testing.T) {
	r, _, second := crowded(t)
	_, err := r.cluster.Settings(t.Context(), 3) // leaves an idle connection
	require.NoError(t, err)
	r.cluster.Timing.Wait = briefWait
	r.served(second.borrow(true, 3))
}
