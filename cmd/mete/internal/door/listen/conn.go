package listen

import (
	"net"
	"time"
)

// writeLimited gives each write to its connections about writeTimeout.
// http.Server.WriteTimeout would start and stop a timer for every request;
// this moves one at most once a second.
type writeLimited struct{ net.Listener }

func (l writeLimited) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{Conn: c}, nil
}

type conn struct {
	net.Conn
	renewed time.Time
}

func (c *conn) Write(b []byte) (int, error) {
	if time.Since(c.renewed) > time.Second {
		c.renewed = time.Now()
		if err := c.SetWriteDeadline(c.renewed.Add(writeTimeout)); err != nil {
			return 0, err
		}
	}
	return c.Conn.Write(b)
}

// SetWriteDeadline ignores net/http's clearing of the deadline after each request.
func (c *conn) SetWriteDeadline(t time.Time) error {
	if t.IsZero() {
		return nil
	}
	return c.Conn.SetWriteDeadline(t)
}

// CloseWrite lets net/http deliver an answer to a caller that is still sending.
func (c *conn) CloseWrite() error {
	if tcp, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return tcp.CloseWrite()
	}
	return nil
}
