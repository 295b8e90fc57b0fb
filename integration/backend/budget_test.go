package backend_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/fault"
)

func TestFanoutBudget(t *testing.T) {
	r := newRig(t, 3)
	r.options.FanoutConns = 4
	r.sources[2].Config.Addr = strings.Replace(r.server.Addr, ":", ":0", 1) // another spelling of one server
	r.open()

	export := r.borrow(2, 0, 0, 0, 1, 1)
	var granted []int
	for _, conn := range export {
		granted = append(granted, conn.Source())
	}
	require.Equal(t, []int{0, 0, 1, 2}, granted, "repeats are granted up to the budget")

	err := r.briefly(func() error {
		_, err := elsewhere(func() ([]*backend.Conn, error) { return r.try(2, 2) })
		return err
	})
	var timeout *fault.WaitTimeoutError
	require.ErrorAs(t, err, &timeout)
	require.Equal(t, fault.WaitTimeoutError{Source: "c", Budget: "fanoutConns", Waited: briefWait}, *timeout)

	var group sync.WaitGroup
	group.Go(func() {
		conns, err := r.try(0, 1, 2)
		assert.NoError(t, err)
		r.cluster.Return(conns...)
	})
	r.eventually("a fan-out waits", func() bool { return r.cluster.Stats().Waiting == 1 })
	_, err = elsewhere(func() (int, error) { return 0, r.run(1, "DO 1") })
	require.NoError(t, err, "a point query passes the waiting fan-out")
	r.cluster.Return(r.borrow(0, 1, 2)...) // and so does one nested in the export
	r.cluster.Return(export...)
	group.Wait()

	stats := r.cluster.Stats()
	require.EqualValues(t, 2, stats.Waits)
	require.EqualValues(t, 1, stats.Timeouts)
	require.GreaterOrEqual(t, stats.Waited, briefWait)
	require.Equal(t, stats.Open, stats.Idle)
}

func TestOneFanoutIsAlwaysAdmitted(t *testing.T) {
	for _, maxConns := range []int{1, 2, 5, 10, 12} {
		r := newRig(t, 6)
		r.options.MaxConns, r.options.FanoutConns = maxConns, 1
		r.open()
		export := r.borrow(0, 1, 2, 3, 4, 5)
		_, err := elsewhere(func() (int, error) { return 0, r.run(1, "DO 1") })
		require.NoError(t, err, "maxConns=%d", maxConns)
		r.cluster.Return(export...)
	}
}

func TestFullBudget(t *testing.T) {
	r := newRig(t, 2)
	r.options.MaxConns = 9
	r.open()
	// Four of the nine are reserved.
	fill := func(source int) (held []*backend.Conn) {
		for range 5 {
			held = append(held, r.borrow(source)...)
		}
		require.ErrorAs(t, r.briefly(func() error { return r.run(source, "DO 1") }), new(*fault.WaitTimeoutError))
		return held
	}

	r.cluster.Return(r.borrow(0, 1)...)
	held := fill(0)
	require.NoError(t, r.cluster.Reserve(t.Context(), 0, func(conn *backend.Conn) error { return conn.Do(t.Context(), "DO 1") }))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := r.cluster.Borrow(ctx, backend.Demand{Sources: []int{1}}, nil)
	require.Equal(t, context.DeadlineExceeded, err)
	r.cluster.Return(held...)

	held = fill(1) // The idle connections of one source give way to another.
	require.Equal(t, 9, r.cluster.Stats().Open)

	waiter := make(chan error)
	go func() { waiter <- r.run(0, "DO 1") }()
	r.eventually("a request waits", func() bool { return r.cluster.Stats().Waiting == 1 })
	r.cluster.Close()
	require.ErrorIs(t, <-waiter, backend.ErrClosed)
	r.cluster.Return(held...)
}

func TestCrowdOnASmallServer(t *testing.T) {
	t.Parallel()
	server := testserver.Private(t, "--max-connections=50")
	for _, sources := range []int{2, 8} {
		r := newRigOn(t, server, sources)
		r.options.MaxConns = 0
		r.open().cluster.Timing.Slow = 200 * time.Millisecond
		all := make([]int, sources)
		for i := range all {
			all[i] = i
		}
		// with holds connections, with rows open on each, while inner runs.
		with := func(d backend.Demand, inner func(*backend.Conn) error) error {
			conns, err := r.cluster.Borrow(t.Context(), d, nil)
			if err != nil {
				return err
			}
			defer r.cluster.Return(conns...)
			for _, conn := range conns {
				_, queryErr := conn.Query(t.Context(), backend.Statement{SQL: "SELECT * FROM t"})
				err = errors.Join(err, queryErr)
			}
			return errors.Join(err, inner(conns[0]))
		}
		nothing := func(*backend.Conn) error { return nil }
		var transaction func(order []int, holding *backend.Conn) error
		transaction = func(order []int, holding *backend.Conn) error {
			if len(order) == 0 {
				return nil
			}
			return with(backend.Demand{Sources: order[:1], Pin: true, Holding: holding}, func(conn *backend.Conn) error { return transaction(order[1:], conn) })
		}

		var group sync.WaitGroup
		for caller := range 500 {
			group.Go(func() {
				random := rand.New(rand.NewPCG(2, uint64(caller)))
				demands := []backend.Demand{{Sources: all}, {Sources: []int{random.IntN(sources)}}}
				outer, inner := demands[random.IntN(2)], demands[random.IntN(2)]
				switch random.IntN(4) {
				case 0:
					assert.NoError(t, with(outer, nothing))
				case 1:
					assert.NoError(t, transaction(random.Perm(sources), nil))
				case 2:
					assert.NoError(t, with(backend.Demand{Sources: []int{0}, Pin: true}, func(*backend.Conn) error { return with(inner, nothing) }))
				default:
					assert.NoError(t, with(outer, func(*backend.Conn) error { return with(inner, nothing) }))
				}
				assert.LessOrEqual(t, r.cluster.Stats().Open, 25)
			})
		}
		group.Wait()
		require.Positive(t, r.cluster.Stats().Waits)
		r.cluster.Close()
	}
}
