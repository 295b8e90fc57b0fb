package testlink

import (
	"context"
	"errors"
	"net"
	"os"
	"time"
)

// Dial connects to the proxy, for mysql.RegisterDialContext. A read on the
// connection times out only during a Stall, and never because a machine is slow.
func (p *Proxy) Dial(ctx context.Context, _ string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.Addr)
	if err != nil {
		return nil, err
	}
	return patientConn{conn.(*net.TCPConn), p}, nil
}

type patientConn struct {
	*net.TCPConn
	proxy *Proxy
}

func (c patientConn) Read(buffer []byte) (int, error) {
	for {
		n, err := c.TCPConn.Read(buffer)
		if !errors.Is(err, os.ErrDeadlineExceeded) || c.proxy.State() == Stall {
			return n, err
		}
		if err := c.SetReadDeadline(time.Now().Add(100 * time.Millisecond)); err != nil {
			return 0, err
		}
	}
}
