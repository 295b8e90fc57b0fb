// Package testlink lets a test watch and break the links to a real server at an
// exact statement: from inside the client (Tap), or from the network (Proxy).
package testlink

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
)

// Tap is a dialer for mysql.Config.DialFunc. Its zero value passes everything.
type Tap struct {
	mu       sync.Mutex
	links    []*Link
	triggers []*trigger
	sent     []string
	ran      []string
	down     bool
}

type trigger struct {
	text   []byte
	after  bool
	action func(*Link)
}

// Link is one connection of a Tap.
type Link struct {
	socket
	tap     *Tap
	stalled atomic.Bool
	onReply func(*Link)
	// prepared holds the text of each statement by its id, and preparing that of the last.
	prepared  map[uint32]string
	preparing string
}

// socket is a TCP or Unix connection. go-sql-driver uses its descriptor to notice that it was closed.
type socket interface {
	net.Conn
	syscall.Conn
}

var errDown = errors.New("the link is down")

// Dial opens a link.
func (t *Tap) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	inner, ok := conn.(socket)
	if t.down || !ok {
		return nil, errors.Join(errDown, conn.Close())
	}
	link := &Link{prepared: map[uint32]string{}, socket: inner, tap: t}
	t.links = append(t.links, link)
	return link, nil
}

// Before runs action once, before the next command that holds text is sent.
func (t *Tap) Before(text string, action func(*Link)) { t.add(text, false, action) }

// After runs action once, when the server has answered the next command that
// holds text. If action cuts the link, the client does not get the answer.
func (t *Tap) After(text string, action func(*Link)) { t.add(text, true, action) }

func (t *Tap) add(text string, after bool, action func(*Link)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.triggers = append(t.triggers, &trigger{text: []byte(text), after: after, action: action})
}

// Sent returns the text of the queries and prepared statements sent since the last call.
func (t *Tap) Sent() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	sent := t.sent
	t.sent = nil
	return sent
}

// Ran returns the text of each query and each execution of a prepared statement since the last call.
func (t *Tap) Ran() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	ran := t.ran
	t.ran = nil
	return ran
}

// Down cuts every link and refuses new ones. To a server, the client has crashed.
func (t *Tap) Down() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.down = true
	for _, link := range t.links {
		link.Cut()
	}
	t.links = nil
}

// Up allows new links again.
func (t *Tap) Up() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.down = false
}

// Cut closes the link.
func (l *Link) Cut() { _ = l.Close() }

// Stall drops all that the server sends from now on.
func (l *Link) Stall() { l.stalled.Store(true) }

// Write sends one packet.
func (l *Link) Write(packet []byte) (int, error) {
	const header, query, prepare, execute = 4, 3, 22, 23
	t := l.tap
	t.mu.Lock()
	if len(packet) > header && packet[3] == 0 {
		switch body := packet[header+1:]; packet[header] {
		case query:
			t.sent, t.ran = append(t.sent, string(body)), append(t.ran, string(body))
		case prepare:
			t.sent, l.preparing = append(t.sent, string(body)), string(body)
		case execute:
			t.ran = append(t.ran, l.prepared[binary.LittleEndian.Uint32(body)])
		}
	}
	var fired *trigger
	if i := slices.IndexFunc(t.triggers, func(tr *trigger) bool { return bytes.Contains(packet, tr.text) }); i >= 0 {
		fired = t.triggers[i]
		t.triggers = slices.Delete(t.triggers, i, i+1)
	}
	t.mu.Unlock()

	if fired != nil && fired.after {
		l.onReply = fired.action
	} else if fired != nil {
		fired.action(l)
	}
	return l.socket.Write(packet)
}

// Read receives bytes.
func (l *Link) Read(buffer []byte) (int, error) {
	n, err := l.socket.Read(buffer)
	if l.preparing != "" && n >= 9 && buffer[4] == 0 { // the OK packet, with the statement's id
		l.prepared[binary.LittleEndian.Uint32(buffer[5:])] = l.preparing
	}
	l.preparing = ""
	if action := l.onReply; action != nil && err == nil {
		l.onReply = nil
		action(l)
		if _, err := l.socket.Write(nil); err != nil {
			return 0, syscall.ECONNRESET
		}
	}
	for err == nil && l.stalled.Load() {
		n, err = l.socket.Read(buffer)
	}
	return n, err
}
