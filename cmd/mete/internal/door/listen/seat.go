package listen

import (
	"context"
	"net"
	"time"
)

// A Seat is a connection's place among those that [Limit] bounds. The methods
// of a nil Seat, which other connections have, do nothing.
type Seat struct {
	room   *room
	conn   *net.TCPConn
	exempt bool

	// The room's lock guards the rest.
	peer       *peer
	taken      int       // seats: one, or one for each request in progress
	requests   int       // in progress
	arriving   bool      // the request's body is still being read into memory
	streaming  bool      // what is read is passed on, and not held
	unfinished int       // bytes read of requests that are still held
	headers    int       // bytes of the headers of streaming requests
	held       int       // bytes that the room has counted
	since      time.Time // of the connection, or of its last request's end
	vouched    bool      // it has shown the token
	gone       bool
}

// SeatAt returns the seat of the connection that has this RemoteAddr.
func SeatAt(remote net.Addr) *Seat {
	seated, _ := remote.(seatedAddr)
	return seated.seat
}

type seatKey struct{}

// SeatOf returns the seat of a request to [Serve], from its context.
func SeatOf(ctx context.Context) *Seat {
	seat, _ := ctx.Value(seatKey{}).(*Seat)
	return seat
}

// Vouch notes that the connection has shown the port's token, or its certificate.
func (s *Seat) Vouch() {
	s.update(func() { s.vouched = true })
}

// Arrived notes that a request's body has been read, so that its connection is
// no longer one that the port waits for.
func (s *Seat) Arrived() {
	s.update(func() { s.arriving = false })
}

// Release notes that so many bytes of what was read are no longer held. It is
// for short calls that take no seat, and so have no Begin and End.
func (s *Seat) Release(bytes int) {
	s.update(func() {
		s.unfinished = max(s.unfinished-bytes, 0)
		s.since = time.Now()
	})
}

// Begin starts a request, and reports whether there is room for it. If there
// is, End must follow.
func (s *Seat) Begin() bool {
	if s == nil {
		return true
	}
	s.room.mu.Lock()
	var evicted *Seat
	admitted := !s.gone
	if admitted && s.requests > 0 {
		evicted, admitted = s.room.take(s)
	}
	if admitted {
		s.requests++
	}
	s.room.mu.Unlock()
	evicted.hangUp()
	return admitted
}

// End ends a request.
func (s *Seat) End() {
	s.update(func() {
		s.requests--
		s.since = time.Now()
		if s.requests == 0 {
			s.unfinished = 0
			s.arriving = false
			s.streaming = false
		}
		keptByConnection := !s.gone && s.taken == 1
		if s.taken > 0 && !keptByConnection {
			s.room.addSeats(s, -1)
		}
	})
}

// update makes a change under the lock, and keeps the room within its bytes.
func (s *Seat) update(change func()) {
	if s == nil {
		return
	}
	s.room.mu.Lock()
	change()
	s.room.weigh(s)
	evicted := s.room.shed()
	s.room.mu.Unlock()
	for _, other := range evicted {
		other.hangUp()
	}
}

// busy reports whether the caller waits for the port, and not the reverse.
func (s *Seat) busy() bool { return s.requests > 0 && !s.arriving }

// goesBefore orders connections for closing.
func (s *Seat) goesBefore(other *Seat) bool {
	switch {
	case s.vouched != other.vouched:
		return other.vouched
	case s.peer.taken != other.peer.taken:
		return s.peer.taken > other.peer.taken
	case s.busy() != other.busy():
		return other.busy()
	}
	return s.since.Before(other.since)
}

func (s *Seat) hangUp() {
	if s != nil {
		_ = s.conn.Close() // fails only if its server has just closed it
	}
}

// seatedConn reports to its seat what it reads, and when it closes.
type seatedConn struct {
	*net.TCPConn
	seat *Seat
}

func (c *seatedConn) Read(b []byte) (int, error) {
	n, err := c.TCPConn.Read(b)
	if s := c.seat; n > 0 {
		s.update(func() {
			if !s.streaming {
				s.unfinished += n
			}
		})
	}
	return n, err
}

func (c *seatedConn) Close() error {
	// A handler can outlive its connection, so hanging up frees none of its seats.
	c.seat.update(func() { c.seat.room.remove(c.seat, c.seat.requests) })
	return c.TCPConn.Close()
}

// NetConn returns the socket, as [crypto/tls.Conn] does.
func (c *seatedConn) NetConn() net.Conn { return c.TCPConn }

// RemoteAddr carries the seat, since TLS, gRPC and every other wrapper of a
// connection pass its address on.
func (c *seatedConn) RemoteAddr() net.Addr { return seatedAddr{c.TCPConn.RemoteAddr(), c.seat} }

type seatedAddr struct {
	net.Addr
	seat *Seat
}
