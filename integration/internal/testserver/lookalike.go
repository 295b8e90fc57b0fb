package testserver

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Lookalikes starts private servers that report the same host name, port,
// server id and data directory, as the containers of one image can.
func Lookalikes(tb testing.TB, count int) []*Server {
	tb.Helper()
	servers := make([]*Server, count)
	for i := range servers {
		port, err := freePort(tb.Context())
		require.NoError(tb, err)
		r, err := newRunner(tb.Context(), port, defaultFlags, "lookalike")
		require.NoError(tb, err)
		network, address := "tcp", loopback+":"+port
		if p, ok := r.(*process); ok {
			// Each process sees its own directory under one name, and listens on a socket alone.
			p.workDir = filepath.Join(p.dir, "data")
			p.args = append(p.args, "--datadir=/proc/self/cwd", "--skip-networking")
			network, address = "unix", filepath.Join(p.dir, "sock")
		}
		s, err := launch(tb.Context(), r, network, address)
		require.NoError(tb, err)
		tb.Cleanup(func() { require.NoError(tb, s.Close()) })
		servers[i] = s
	}
	return servers
}
