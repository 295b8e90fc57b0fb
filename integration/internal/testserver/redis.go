package testserver

import (
	"context"
	"errors"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// RedisServer is a redis-server that keeps nothing on disk.
type RedisServer struct {
	// Addr is the server's host:port.
	Addr string

	process *process
}

// Redis starts the redis-server on PATH, with extra arguments, for one test.
func Redis(tb testing.TB, args ...string) *RedisServer {
	tb.Helper()
	binary := lookPath("redis-server", "valkey-server")
	require.NotEmpty(tb, binary, "no redis-server on PATH: install Redis, or run make test")
	port, err := freePort(tb.Context())
	require.NoError(tb, err)
	dir := tb.TempDir()
	r := &RedisServer{Addr: loopback + ":" + port, process: &process{
		binary: binary,
		dir:    dir,
		args:   append([]string{"--bind", loopback, "--port", port, "--dir", dir, "--save", ""}, args...),
	}}
	tb.Cleanup(func() { require.NoError(tb, r.process.remove(context.Background())) })
	require.NoError(tb, r.Restart(tb.Context()))
	return r
}

// Kill ends the server, and with it all its data.
func (r *RedisServer) Kill(ctx context.Context) error {
	return r.process.kill(ctx)
}

// Restart kills the server if it runs, and starts it empty on the same port.
func (r *RedisServer) Restart(ctx context.Context) error {
	if err := errors.Join(r.Kill(ctx), r.process.start(ctx)); err != nil {
		return err
	}
	return awaitReady(ctx, r.dial, r.process.exited)
}

func (r *RedisServer) dial(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.Addr)
	if err != nil {
		return err
	}
	return conn.Close()
}
