package listen

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func nobody(netip.Addr) bool   { return false }
func everyone(netip.Addr) bool { return true }

const (
	get  = "GET / HTTP/1.1\r\nHost: x\r\n\r\n"
	hang = "GET /hang HTTP/1.1\r\nHost: x\r\n\r\n"
)

// A rig serves HTTP/1 and HTTP/2 in a room. /hang waits for its caller to leave,
// and /token vouches for it.
type rig struct {
	*testing.T
	room    *room
	hanging atomic.Int64
}

func start(t *testing.T, limits Limits, holdsBodies bool) *rig {
	quiet := slog.New(slog.DiscardHandler)
	g := &rig{T: t, room: Limit(must(net.Listen("tcp", "127.0.0.1:0")), limits, quiet).(*room)}
	server := &http.Server{Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/hang":
			g.hanging.Add(1)
			<-r.Context().Done()
		case "/token":
			SeatOf(r.Context()).Vouch()
		default:
			_, _ = io.Copy(io.Discard, r.Body)
		}
	})
	seatRequests(server, holdsBodies)
	done := make(chan error)
	go func() { done <- serve(t.Context(), g.room, server, 0, quiet) }()
	t.Cleanup(func() {
		// The stop is given no time, so it may cut connections off.
		if err := <-done; err != nil && !errors.Is(err, context.DeadlineExceeded) {
			t.Error(err)
		}
		g.await("an empty room", func() bool {
			r := g.room
			return r.taken == 0 && r.held == 0 && len(r.all)+len(r.heavy)+len(r.peers) == 0
		})
	})
	return g
}

// await polls a condition under the room's lock.
func (g *rig) await(what string, holds func() bool) {
	g.Helper()
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		g.room.mu.Lock()
		held := holds()
		g.room.mu.Unlock()
		if held {
			return
		}
	}
	g.Fatalf("waited in vain for %s", what)
}

// dial connects from 127.0.0.host, and sends text.
func (g *rig) dial(host byte, text string) net.Conn {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IP{127, 0, 0, host}}}
	c := must(dialer.Dial("tcp", g.room.Addr().String()))
	g.Cleanup(func() { _ = c.Close() })
	_ = c.SetDeadline(time.Now().Add(30 * time.Second))
	_, _ = io.WriteString(c, text) // it may have been turned away
	return c
}

// hold starts n requests that never end.
func (g *rig) hold(host byte, n int64) {
	want := g.hanging.Load() + n
	for range n {
		g.dial(host, hang)
	}
	g.await("the requests to begin", func() bool { return g.hanging.Load() == want })
}

func answered(c net.Conn) bool {
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func TestOneAddressHasAQuarterUnlessItIsExempt(t *testing.T) {
	proxy := netip.MustParseAddr("127.0.0.3")
	g := start(t, Limits{Seats: 40, Exempt: func(a netip.Addr) bool { return a == proxy }}, false)
	g.hold(2, 10)
	if answered(g.dial(2, get)) {
		t.Error("an address got an eleventh connection of 40")
	}
	g.hold(3, 25)
	if !answered(g.dial(4, get)) {
		t.Error("another address was turned away")
	}
}

func TestAFullPortClosesWhatTheLargestHolderLeavesUnfinished(t *testing.T) {
	for _, text := range []string{"", "GET / HTTP/1.1\r\n", "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{"} {
		g := start(t, Limits{Seats: 20, Exempt: everyone}, true)
		early := g.dial(2, "")
		for range 60 {
			g.dial(3, text)
		}
		if !answered(g.dial(4, get)) {
			t.Errorf("%q: a newcomer was turned away", text)
		}
		_, _ = io.WriteString(early, get)
		if !answered(early) {
			t.Errorf("%q: another address lost its connection", text)
		}
		g.await("the bound", func() bool { return len(g.room.all) == 20 })
	}
}

func TestRequestsInProgressYieldOnlyIfTheirAddressIsGreedy(t *testing.T) {
	g := start(t, Limits{Seats: 20, Exempt: nobody}, false)
	for host := range byte(4) {
		g.hold(2+host, 5)
	}
	if !answered(g.dial(9, get)) {
		t.Error("four addresses kept a fifth out")
	}

	g = start(t, Limits{Seats: 20, Exempt: everyone}, false)
	g.hold(2, 20)
	if answered(g.dial(9, get)) {
		t.Error("a trusted proxy's request was cut off")
	}
}

func TestTokenHoldersHaveNoCapAndOutlastStrangers(t *testing.T) {
	g := start(t, Limits{Seats: 20, Exempt: nobody, Guarded: true}, true)
	var holders []net.Conn
	for range 15 {
		c := g.dial(2, "GET /token HTTP/1.1\r\nHost: x\r\n\r\n")
		if !answered(c) {
			t.Fatal("a token holder was turned away")
		}
		holders = append(holders, c)
	}
	for host := range byte(30) {
		g.hold(10+host, 1)
	}
	for _, c := range holders {
		_, _ = io.WriteString(c, get)
		if !answered(c) {
			t.Fatal("a token holder lost its connection")
		}
	}
}

func TestLargeUnfinishedRequestsShareABudget(t *testing.T) {
	const size, count = 900 << 10, 60
	large := strings.Repeat("x", size)
	for name, c := range map[string]struct {
		text        string
		holdsBodies bool
	}{
		"headers":             {"GET / HTTP/1.1\r\nX: " + large, false},
		"bodies":              {"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9999999\r\n\r\n" + large, true},
		"a stream's own head": {"GET /hang HTTP/1.1\r\nHost: x\r\nX: " + large + "\r\n\r\n", false},
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t, Limits{Seats: 1000, Exempt: everyone}, c.holdsBodies)
			small := g.dial(2, "GET / HTTP/1.1\r\n")
			for range count {
				g.dial(2, c.text)
			}
			g.await("the budget", func() bool {
				return g.room.held > maxHeldBytes/2 && len(g.room.all) <= 1+maxHeldBytes/size
			})
			_, _ = io.WriteString(small, "Host: x\r\n\r\n")
			if !answered(small) {
				t.Error("a small request was cut off")
			}
		})
	}
}

func TestWhatIsPassedOnOrAnsweredIsNotHeld(t *testing.T) {
	post := "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 1048576\r\n\r\n" + strings.Repeat("x", 1<<20)
	c := start(t, Limits{Seats: 4, Exempt: everyone}, true).dial(2, "")
	for i := range 40 {
		_, _ = io.WriteString(c, post)
		if !answered(c) {
			t.Fatalf("request %d was cut off", i)
		}
	}
	upload := "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 41943040\r\n\r\n" + strings.Repeat("x", 40<<20)
	if !answered(start(t, Limits{Seats: 4, Exempt: everyone}, false).dial(2, upload)) {
		t.Error("an upload was cut off")
	}
}

func TestHTTP2StreamsTakeSeats(t *testing.T) {
	for name, c := range map[string]struct {
		body string
		fit  int64
	}{"with no body": {"", 10}, "with a window of body": {strings.Repeat("x", defaultWindow), 2}} {
		t.Run(name, func(t *testing.T) {
			g := start(t, Limits{Seats: 40, Exempt: nobody}, false)
			transport := &http.Transport{Protocols: new(http.Protocols)}
			transport.Protocols.SetUnencryptedHTTP2(true)
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			call := func() int {
				url := "http://" + g.room.Addr().String() + "/hang"
				response, err := transport.RoundTrip(must(http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(c.body))))
				if err != nil {
					return 0
				}
				defer response.Body.Close()
				return response.StatusCode
			}
			for i := range c.fit {
				go call()
				g.await("the stream", func() bool { return g.hanging.Load() == i+1 })
			}
			if status := call(); status != http.StatusServiceUnavailable {
				t.Errorf("past the address's cap: got %d", status)
			}
			if !answered(g.dial(2, get)) {
				t.Error("another address was turned away")
			}
		})
	}
}

func TestARefusedConnectionIsClosedAtOnce(t *testing.T) {
	g := start(t, Limits{Seats: 4, Exempt: nobody}, false)
	g.hold(2, 1)
	if _, err := g.dial(2, "").Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestARequestKeepsItsSeatAfterItsConnectionCloses(t *testing.T) {
	listener := Limit(must(net.Listen("tcp", "127.0.0.1:0")), Limits{Seats: 8, Exempt: nobody}, slog.New(slog.DiscardHandler))
	defer listener.Close()
	g := &rig{T: t, room: listener.(*room)}
	g.dial(2, "")
	c := must(listener.Accept())
	seat := SeatAt(c.RemoteAddr())
	seat.Begin()
	seat.Begin()
	_ = c.Close()
	for _, want := range []int{1, 0} {
		seat.End()
		if g.room.taken != want {
			t.Errorf("%d seats are taken, want %d", g.room.taken, want)
		}
	}
}
