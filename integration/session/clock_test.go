package session_test

import (
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testlink"
	"github.com/shardmysql/shardmysql/internal/config/options"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/conn/session"
)

const selectNow = "SELECT NOW(6)"

func (r *rig) now(s *session.Session, source int) string { return r.read(s, source, selectNow)[0] }

// heldNow is a statement of three rounds, which must all see one time.
func (r *rig) heldNow(s *session.Session) string {
	defer s.HoldClock()()
	now := r.now(s, 0)
	require.Equal(r, []string{now, now}, []string{r.now(s, 1), r.now(s, 0)})
	return now
}

// reconfigured returns a session on pools of its own, which reuse a reading of the clock for good.
func (r *rig) reconfigured(change func(*mysql.Config)) *session.Session {
	for i := range r.sources {
		r.sources[i].Config = r.sources[i].Config.Clone()
		change(r.sources[i].Config)
	}
	o := options.Default()
	o.Commit = options.CommitSingle // no recovery in the background
	cluster, err := backend.NewCluster(r.sources, o)
	require.NoError(r, err)
	r.Cleanup(cluster.Close)
	cluster.Timing.ClockLife = time.Hour
	return session.NewFactory(cluster, o).New()
}

func TestHeldClockLiesBetweenTheStatementsAroundIt(t *testing.T) {
	r := newRig(t)
	s := r.session()
	for range 2 { // outside a transaction, then inside one
		for range 50 {
			require.IsIncreasing(t, []string{r.now(s, 2), r.heldNow(s), r.heldNow(s), r.now(s, 1)})
		}
		var held string
		require.NoError(t, s.Atomically(t.Context(), func() error {
			held = r.heldNow(s)
			assert.Equal(t, held, r.now(s, 2), "it is held to the end of Atomically")
			aside := s.Aside()
			assert.Equal(t, []string{held, held}, []string{r.heldNow(aside), r.heldNow(aside)})
			return aside.Close()
		}))
		require.Greater(t, r.now(s, 2), held)
		if !s.InTransaction() {
			r.begin(s)
		}
	}
}

func TestWarmClockIsNotRead(t *testing.T) {
	r := newRig(t)
	var tap testlink.Tap
	s := r.reconfigured(func(c *mysql.Config) { c.DialFunc = tap.Dial })
	var sent []string
	for range 100 { // a slow reading is not used again
		r.heldNow(s)
		if sent = tap.Sent(); len(sent) == 5 {
			break
		}
	}
	set := sent[0]
	assert.True(t, strings.HasPrefix(set, "SET timestamp = "), set)
	assert.Equal(t, []string{set, selectNow, set, selectNow, selectNow}, sent)
}

func TestSlowReadingPutsNoStatementInTheFuture(t *testing.T) {
	r := newRig(t)
	var tap testlink.Tap
	s := r.reconfigured(func(c *mysql.Config) { c.DialFunc = tap.Dial })
	tap.Before("@@timestamp", func(*testlink.Link) { time.Sleep(200 * time.Millisecond) })
	require.IsIncreasing(t, []string{r.heldNow(s), r.heldNow(s), r.now(s, 0)})
}

func TestRenewedLinkKeepsTheHeldClock(t *testing.T) {
	r := newRig(t)
	var tap testlink.Tap
	s := r.reconfigured(func(c *mysql.Config) { c.DialFunc, c.Logger = tap.Dial, new(mysql.NopLogger) })
	defer s.HoldClock()()
	held := r.now(s, 0)
	tap.Before(selectNow, (*testlink.Link).Cut)
	assert.Equal(t, held, r.now(s, 0))
}

func TestClockThatTheDSNStopsStaysStopped(t *testing.T) {
	r := newRig(t)
	s := r.reconfigured(func(c *mysql.Config) { require.NoError(t, c.Apply(mysql.AddParam("timestamp", "1700000000"))) })
	stopped := r.now(s, 0)
	assert.Contains(t, stopped, "2023-11-1")
	assert.Equal(t, []string{stopped, stopped, stopped}, []string{r.heldNow(s), r.heldNow(s), r.now(s, 1)})
}
