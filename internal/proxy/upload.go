package proxy

import (
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// An upload is a request's body, which may take any time while it keeps coming.
type upload struct {
	io.ReadCloser
	client *http.ResponseController
	stall  time.Duration
	whole  atomic.Bool

	mu    sync.Mutex // the transport may still be reading when the handler returns
	ended bool
}

func (u *upload) Read(b []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case u.whole.Load():
		// net/http has cleared the deadline, and a new one would end the response.
		return 0, io.EOF
	case u.ended:
		return 0, http.ErrBodyReadAfterClose
	}
	u.allow(u.stall)
	n, err := u.ReadCloser.Read(b)
	u.whole.Store(err == io.EOF)
	return n, err
}

// end stops the reading, and bounds net/http's wait for what is left.
func (u *upload) end() {
	if u.whole.Load() {
		return
	}
	if !u.mu.TryLock() {
		u.allow(0)
		u.mu.Lock()
	}
	defer u.mu.Unlock()
	u.ended = true
	u.allow(min(u.stall, time.Second))
}

func (u *upload) allow(d time.Duration) {
	_ = u.client.SetReadDeadline(time.Now().Add(d)) // fails only on a closed connection
}

// stallListener cuts off clients that stop reading.
type stallListener struct {
	net.Listener
	stall time.Duration
}

func (l stallListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &stallConn{c, l.stall}, nil
}

type stallConn struct {
	net.Conn
	stall time.Duration
}

func (c *stallConn) Write(b []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.stall)); err != nil {
		return 0, err
	}
	return c.Conn.Write(b)
}

// CloseWrite lets net/http deliver an answer to a client that is still sending.
func (c *stallConn) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}
