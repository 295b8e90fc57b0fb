package backend_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

// A server numbers its connections afresh at each start, and MariaDB can start twice in one second.
func TestTokenNamesNoStrangerAfterARestart(t *testing.T) {
	t.Parallel()
	server := testserver.Private(t)
	r := newRigOn(t, server, 1)
	require.NoError(t, server.Kill(t.Context()))
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	require.NoError(t, server.Restart(t.Context()))

	var last *backend.Conn
	for r.open(); last == nil || last.ID() < 30; {
		last = r.conn(true)
	}
	token, id := last.Token(), last.ID()
	alive, err := last.Alive(t.Context(), token)
	require.NoError(t, err)
	require.True(t, alive)

	require.NoError(t, server.Kill(t.Context()))
	require.NoError(t, server.Restart(t.Context()))
	for last = r.open().conn(true); last.ID() < id; {
		last = r.conn(true)
	}
	require.Equal(t, id, last.ID())
	alive, err = last.Alive(t.Context(), token)
	require.NoError(t, err)
	require.False(t, alive)
}
