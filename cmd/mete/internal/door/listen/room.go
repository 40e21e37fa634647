package listen

import (
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/mete/mete/internal/observe/warn"
)

const (
	// A connection may hold freeBytes of requests, which ordinary ones fit in.
	// Those that hold more share maxHeldBytes.
	freeBytes    = 8 << 10
	maxHeldBytes = 32 << 20

	// One address may take a quarter of the seats. When none is free, it can
	// lose requests in progress down to a thirty-second.
	capShare    = 4
	greedyShare = 32

	ipv6ClientBits = 64
)

// Limits say how many callers a port takes.
type Limits struct {
	// Seats is the most connections. Each request that runs beside another on
	// its connection, as in HTTP/2, counts as one more.
	Seats int
	// Exempt reports whether an address has no cap of its own.
	Exempt func(netip.Addr) bool
	// Guarded is for a port with a token. Nobody can show it before connecting,
	// so no address has a cap; whoever has not shown it is the first to go.
	Guarded bool
}

// A room is a listener that bounds its connections, and the bytes of requests
// that they hold. At a bound it closes the connection that deserves its place
// least, so that filling the room keeps nobody else out.
type room struct {
	net.Listener
	limits   Limits
	warnings *warn.Log

	mu    sync.Mutex
	taken int                // seats
	held  int                // bytes, of the connections in heavy
	all   map[*Seat]struct{} // every open connection
	heavy map[*Seat]struct{} // those that hold more than freeBytes
	peers map[netip.Addr]*peer
}

// A peer is an IPv4 address, an IPv6 /64, or an exempt address.
type peer struct {
	address netip.Addr
	taken   int // seats
}

// Limit bounds the connections of a TCP listener. Whatever serves it reports
// each request to its connection's [Seat], as [Serve] does.
func Limit(listener net.Listener, limits Limits, log *slog.Logger) net.Listener {
	return &room{
		Listener: listener, limits: limits, warnings: warn.New(log),
		all: map[*Seat]struct{}{}, heavy: map[*Seat]struct{}{}, peers: map[netip.Addr]*peer{},
	}
}

func (r *room) Accept() (net.Conn, error) {
	for {
		c, err := r.Listener.Accept()
		if err != nil {
			return nil, err
		}
		seat := &Seat{room: r, conn: c.(*net.TCPConn), since: time.Now()}
		admitted := r.enter(seat)
		if admitted {
			return &seatedConn{seat.conn, seat}, nil
		}
		_ = c.Close() // nothing was written
	}
}

// enter seats a new connection, if it can.
func (r *room) enter(s *Seat) bool {
	address := s.conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	s.exempt = r.limits.Guarded || r.limits.Exempt(address)
	if address.Is6() && !s.exempt {
		address = netip.PrefixFrom(address, ipv6ClientBits).Masked().Addr()
	}

	r.mu.Lock()
	s.peer = r.peers[address]
	if s.peer == nil {
		s.peer = &peer{address: address}
	}
	evicted, admitted := r.take(s)
	if admitted {
		r.all[s] = struct{}{}
	}
	r.mu.Unlock()
	evicted.hangUp()
	return admitted
}

// take gives s one more seat, if it can. The caller holds the lock, and hangs
// up on evicted, which may be nil, once it has let go.
func (r *room) take(s *Seat) (evicted *Seat, ok bool) {
	addressCap := max(r.limits.Seats/capShare, 1)
	if !s.exempt && s.peer.taken >= addressCap {
		r.warnings.Warn("an address has too many connections; if it is a proxy, add it to client.trusted_proxies",
			fmt.Sprintf("%s has %d", s.peer.address, s.peer.taken))
		return nil, false
	}
	if r.taken >= r.limits.Seats {
		r.warnings.Warn("the port is full; raise --max-connections, or the limit on open files",
			fmt.Sprintf("it takes %d connections", r.limits.Seats))
		evicted = leastDeserving(r.all, func(other *Seat) bool { return r.yields(other, s) })
		if evicted == nil {
			return nil, false
		}
		r.remove(evicted, 0)
	}
	r.addSeats(s, 1)
	return evicted, true
}

// yields reports whether s may be closed to seat the newcomer.
func (r *room) yields(s, newcomer *Seat) bool {
	stranger := r.limits.Guarded && !s.vouched
	greedy := !s.exempt && s.peer.taken > max(r.limits.Seats/greedyShare, newcomer.peer.taken+1)
	return s != newcomer && (!s.busy() || stranger || greedy)
}

func (r *room) addSeats(s *Seat, n int) {
	s.taken += n
	s.peer.taken += n
	r.taken += n
	if s.peer.taken == 0 {
		delete(r.peers, s.peer.address)
	} else {
		r.peers[s.peer.address] = s.peer
	}
}

// weigh counts what s now holds against the room's bytes.
func (r *room) weigh(s *Seat) {
	held := s.unfinished + s.headers
	if s.gone || held <= freeBytes {
		held = 0
	}
	if held == s.held {
		return
	}
	r.held += held - s.held
	s.held = held
	if held == 0 {
		delete(r.heavy, s)
	} else {
		r.heavy[s] = struct{}{}
	}
}

// shed removes connections until the room is within its bytes.
func (r *room) shed() (evicted []*Seat) {
	for r.held > maxHeldBytes {
		s := leastDeserving(r.heavy, func(*Seat) bool { return true })
		r.warnings.Warn("large requests fill the port's memory, so some are cut off",
			fmt.Sprintf("%s held %d bytes", s.peer.address, s.held))
		r.remove(s, 0)
		evicted = append(evicted, s)
	}
	return evicted
}

// remove forgets a connection, which keeps so many seats until its requests end.
func (r *room) remove(s *Seat, keep int) {
	if s.gone {
		return
	}
	s.gone = true
	delete(r.all, s)
	r.addSeats(s, keep-s.taken)
	r.weigh(s)
}

// leastDeserving picks among the eligible seats, or returns nil. It looks only
// at a random sample, so that a flood of connections costs little.
func leastDeserving(seats map[*Seat]struct{}, eligible func(*Seat) bool) (worst *Seat) {
	left := 128
	for s := range seats {
		if eligible(s) && (worst == nil || s.goesBefore(worst)) {
			worst = s
		}
		left--
		if left == 0 {
			break
		}
	}
	return worst
}
