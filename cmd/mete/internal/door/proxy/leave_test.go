package proxy

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"runtime"
	"sync/atomic"
	"testing"
	"time"
)

// brief shortens only the waits that follow a client's leaving.
func brief(g *rig) { g.timeouts.linger, g.timeouts.look = 100*time.Millisecond, 20*time.Millisecond }

// A hung application works on whatever its client does, and reads no body.
type hung struct {
	arrived chan struct{}
	release chan struct{}
}

func startHung(t *testing.T, adjust ...func(*rig)) (*rig, hung) {
	h := hung{make(chan struct{}, 10), make(chan struct{}, 10)}
	g := start(t, oneSlot, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		switch r.URL.Path {
		case "/socket":
			conn, _, _ := control.Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		case "/events":
			_ = control.Flush()
		case "/":
			return
		}
		h.arrived <- struct{}{}
		<-h.release
	}, adjust...)
	t.Cleanup(func() { close(h.release) })
	return g, h
}

// fill sends until the connection takes no more.
func (c client) fill() client {
	block := bytes.Repeat([]byte("a"), 1<<20)
	for range 200 {
		_ = c.SetWriteDeadline(time.Now().Add(200 * time.Millisecond))
		if _, err := c.Write(block); err != nil {
			break
		}
	}
	return c
}

// requestH2 sends a request over HTTP/2, and returns the way to reset its stream.
func (g *rig) requestH2(path string, body io.Reader) (hangUp func()) {
	ctx, cancel := context.WithCancel(g.t.Context())
	client := g.h2c()
	go func() {
		res, err := client.Do(must(http.NewRequestWithContext(ctx, http.MethodPost, "http://"+g.addr+path, body)))
		if err == nil {
			<-ctx.Done()
			_ = res.Body.Close()
		}
	}()
	return cancel
}

// unfinished returns a body that sends a byte and then no more.
func unfinished(t *testing.T) io.Reader {
	r, w := io.Pipe()
	go func() { _, _ = w.Write([]byte("a")) }()
	t.Cleanup(func() { _ = w.Close() })
	return r
}

func (c client) hangUp() { _ = c.Close() }

var slowRequests = map[string]func(*rig) (hangUp func()){
	"HTTP/1":             func(g *rig) func() { return g.request("GET /slow").hangUp },
	"HTTP/1, mid-upload": func(g *rig) func() { return g.request("POST /slow", "Content-Length: 9").send("a").hangUp },
	"HTTP/1, a bad chunk": func(g *rig) func() {
		c := g.request("POST /slow", "Transfer-Encoding: chunked").send("1\r\na\r\n")
		return func() { c.send("junk\r\n") }
	},
	"HTTP/2":             func(g *rig) func() { return g.requestH2("/slow", nil) },
	"HTTP/2, mid-upload": func(g *rig) func() { return g.requestH2("/slow", unfinished(g.t)) },
}

func TestHangingUpFreesNoSlotUntilTheResponseBegins(t *testing.T) {
	for name, send := range slowRequests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, app := startHung(t, func(g *rig) { g.timeouts.linger = time.Hour })
			hangUp := send(g)
			<-app.arrived
			hangUp()
			time.Sleep(200 * time.Millisecond)
			g.expect(429, "GET /")
			app.release <- struct{}{}
			g.awaitSlot()
		})
	}
}

func TestAnAbandonedRequestHoldsItsSlotOnlySoLong(t *testing.T) {
	if longest := defaultTimeouts.look + defaultTimeouts.linger; longest > 10*time.Second {
		t.Errorf("a slot may be held for %v", longest)
	}
	for name, send := range slowRequests {
		t.Run(name, func(t *testing.T) {
			g, app := startHung(t, brief)
			hangUp := send(g)
			<-app.arrived
			hangUp()
			g.awaitSlot()
		})
	}
}

func TestARequestThatHoldsNothingEndsWithItsClient(t *testing.T) {
	arrived, ended := make(chan struct{}), make(chan struct{})
	g := start(t, generous, func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
		close(ended)
	}, func(g *rig) { g.timeouts.linger = time.Hour })
	c := g.request("GET /")
	<-arrived
	c.hangUp()
	select {
	case <-ended:
	case <-time.After(patience):
		t.Error("the application was never told")
	}
}

func TestAStopWaitsForNoAbandonedRequest(t *testing.T) {
	g, app := startHung(t, func(g *rig) { g.timeouts.linger = time.Hour })
	c := g.request("GET /slow")
	<-app.arrived
	c.hangUp()
	g.stop()
}

func TestALeavingClientFreesItsSlotWhateverTheUpstreamDoes(t *testing.T) {
	const huge = "Content-Length: 900000000"
	for name, c := range map[string]struct {
		unseen bool // the close waits behind unsent bytes
		leave  func(*rig, hung)
	}{
		"a socket": {leave: func(g *rig, _ hung) {
			c := g.request("GET /socket", upgrade...)
			c.reply()
			c.hangUp()
		}},
		"a stream, after a stray CRLF": {unseen: runtime.GOOS != "linux", leave: func(g *rig, _ hung) {
			c := g.request("GET /events")
			c.reply()
			c.send("\r\n").hangUp()
		}},
		"an upload, with a reset": {unseen: runtime.GOOS != "linux", leave: func(g *rig, _ hung) {
			c := g.request("POST /slow", huge).fill()
			_ = c.Conn.(*net.TCPConn).SetLinger(0)
			c.hangUp()
		}},
		"an upload over HTTP/2": {leave: func(g *rig, app hung) {
			hangUp := g.requestH2("/slow", bytes.NewReader(make([]byte, 20<<20)))
			<-app.arrived
			time.Sleep(200 * time.Millisecond)
			hangUp()
		}},
		"an upload": {unseen: true, leave: func(g *rig, _ hung) { g.request("POST /slow", huge).fill().hangUp() }},
		"a full socket": {unseen: true, leave: func(g *rig, _ hung) {
			c := g.request("GET /socket", upgrade...)
			c.reply()
			c.fill().hangUp()
		}},
		"a stream, after much junk": {unseen: true, leave: func(g *rig, _ hung) {
			c := g.request("GET /events")
			c.reply()
			c.fill().hangUp()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, app := startHung(t, brief, func(g *rig) {
				if c.unseen {
					g.timeouts.stall = 2 * stall
				}
			})
			c.leave(g, app)
			g.awaitSlot()
		})
	}
}

func TestAStrayCRLFEndsNoStreamWhoseClientStays(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows a close behind unread bytes")
	}
	t.Parallel()
	g, _ := startHung(t, brief, impatient)
	c := g.request("GET /events")
	c.reply()
	c.send("\r\n")
	time.Sleep(2 * stall)
	g.expect(429, "GET /")
}

func TestAHalfClosedSocketStillGetsItsLastWords(t *testing.T) {
	var heard atomic.Int64
	g := start(t, oneSlot, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		heard.Store(must(io.Copy(io.Discard, conn)))
		time.Sleep(100 * time.Millisecond)
		_, _ = io.WriteString(conn, "bye\n")
	})
	c := g.request("GET /", upgrade...)
	c.reply()
	_ = c.send("hi").Conn.(*net.TCPConn).CloseWrite()
	expectLine(t, c, "bye\n")
	if heard.Load() != 2 {
		t.Errorf("the application heard %d bytes", heard.Load())
	}
}
