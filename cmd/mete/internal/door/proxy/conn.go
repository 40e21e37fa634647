package proxy

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// keepAlive finds within 45 s a client that vanished without a word.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 10 * time.Second, Count: 3}

// clientListener accepts a [clientConn] for each connection.
type clientListener struct {
	net.Listener
	stall time.Duration
}

func (l clientListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	socket := unwrap[*net.TCPConn](c)
	if socket != nil {
		_ = socket.SetKeepAliveConfig(keepAlive) // failing that, the listener's slower probes stay
	}
	return &clientConn{Conn: c, socket: socket, stall: l.stall}, nil
}

// A clientConn cuts off a client that stops reading, and tells whether it is there.
type clientConn struct {
	net.Conn
	socket  *net.TCPConn // nil if there is none
	stall   time.Duration
	reading atomic.Bool
	moved   atomic.Int64 // bytes, both ways
}

func (c *clientConn) Read(b []byte) (int, error) {
	c.reading.Store(true)
	defer c.reading.Store(false)
	n, err := c.Conn.Read(b)
	c.moved.Add(int64(n))
	return n, err
}

func (c *clientConn) Write(b []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.stall)); err != nil {
		return 0, err
	}
	n, err := c.Conn.Write(b)
	c.moved.Add(int64(n))
	return n, err
}

// CloseWrite lets net/http deliver an answer to a client that is still sending.
func (c *clientConn) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}

// A presence is what a connection shows of its client.
type presence int

const (
	present presence = iota
	gone
	hidden // a close would not be seen
)

func (c *clientConn) state() presence {
	switch {
	case c.reading.Load(): // the reader will see a close
		return present
	case c.socket == nil:
		return hidden
	}
	return probe(c.socket)
}

type connKey struct{}

func withConn(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, unwrap[*clientConn](c))
}

func connOf(r *http.Request) *clientConn {
	conn, _ := r.Context().Value(connKey{}).(*clientConn)
	return conn
}

// unwrap returns the T under TLS and other layers, or nil.
func unwrap[T net.Conn](c net.Conn) (found T) {
	for {
		if found, ok := c.(T); ok {
			return found
		}
		layer, ok := c.(interface{ NetConn() net.Conn })
		if !ok {
			return found
		}
		c = layer.NetConn()
	}
}
