package testserver

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// SlowLink is a TCP proxy on loopback that makes a server seem far away.
type SlowLink struct {
	// Addr is the host:port to connect to in place of the server's.
	Addr string

	listener net.Listener
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// NewSlowLink adds a delay to each round trip to addr, without limiting
// throughput. All of it falls on the way to the server, since timers are too
// coarse to split a millisecond.
func NewSlowLink(ctx context.Context, addr string, delay time.Duration) (*SlowLink, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback+":0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	link := &SlowLink{Addr: listener.Addr().String(), listener: listener, stop: stop}
	link.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			link.running.Go(func() { relay(ctx, client, addr, delay) })
		}
	})
	return link, nil
}

// Close ends the link and all its connections.
func (l *SlowLink) Close() error {
	err := l.listener.Close()
	l.stop()
	l.running.Wait()
	return err
}

// relay serves one connection until either side hangs up or ctx ends.
func relay(ctx context.Context, client net.Conn, addr string, delay time.Duration) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return
	}
	ctx, hangUp := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() {
		_ = client.Close()
		_ = server.Close()
	})

	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 1024)
	var running sync.WaitGroup
	running.Go(func() {
		defer hangUp()
		_, _ = io.Copy(client, server)
	})
	running.Go(func() {
		defer hangUp()
		for p := range inFlight {
			time.Sleep(time.Until(p.due))
			if _, err := server.Write(p.data); err != nil {
				hangUp()
			}
		}
	})
	buffer := make([]byte, 64<<10)
	for {
		n, err := client.Read(buffer)
		if err != nil {
			break
		}
		inFlight <- packet{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
	}
	close(inFlight)
	running.Wait()
}
