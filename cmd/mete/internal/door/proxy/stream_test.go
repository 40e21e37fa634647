package proxy

import (
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

const stall = 500 * time.Millisecond

func impatient(g *rig) { g.timeouts.header, g.timeouts.stall, g.timeouts.look = stall, stall, stall/25 }

var upgrade = []string{"Connection: Upgrade", "Upgrade: websocket"}

func streams(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	switch r.URL.Path {
	case "/socket", "/brief":
		conn, _, _ := control.Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		if r.URL.Path == "/socket" {
			_, _ = io.Copy(conn, conn)
		}
	case "/events":
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: 1\n")
		_ = control.Flush()
		<-r.Context().Done()
	case "/echo":
		_ = control.EnableFullDuplex()
		for line := make([]byte, 2); ; _ = control.Flush() {
			if _, err := io.ReadFull(r.Body, line); err != nil {
				return
			}
			_, _ = w.Write(line)
		}
	case "/late":
		body, _ := io.ReadAll(r.Body)
		time.Sleep(2 * stall)
		_, _ = w.Write(body)
	case "/flood":
		block := make([]byte, 1<<20)
		for range 256 {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	default:
		_, _ = io.Copy(io.Discard, r.Body)
	}
}

func expectLine(t *testing.T, from interface{ ReadString(byte) (string, error) }, want string) {
	t.Helper()
	if got, err := from.ReadString('\n'); got != want {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func (c client) expectEnd(t *testing.T) {
	t.Helper()
	_, err := io.Copy(io.Discard, c.Reader)
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		t.Error("the connection stayed open")
	}
}

func TestEventsPassAtOnceAndHoldASlot(t *testing.T) {
	g := start(t, oneSlot, streams)
	c := g.request("GET /events")
	expectLine(t, c.reply().body, "data: 1\n")
	g.expect(429, "GET /")
	_ = c.Close()
	g.awaitSlot()
}

func TestAQuietSocketLastsAndHoldsASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := startInBubble(t, oneSlot, streams, impatient)
		c := g.request("GET /socket", upgrade...)
		if r := c.reply(); r.status != 101 || r.Get("Ratelimit") != `"slot";r=0` {
			t.Fatalf("got %d %v", r.status, r.Header)
		}
		time.Sleep(2 * stall)
		expectLine(t, c.send("ping\n"), "ping\n")
		g.expect(429, "GET /")
		_ = c.Close()
		g.awaitSlot()
	})
}

func TestUploadsFlowBothWaysAndOutlastTheTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := startInBubble(t, generous, streams, impatient)
		c := g.request("POST /echo", "Transfer-Encoding: chunked").send("2\r\na\n\r\n")
		body := c.reply().body
		for range 40 {
			expectLine(t, body, "a\n")
			time.Sleep(stall / 20)
			c.send("2\r\na\n\r\n")
		}
	})
}

func TestAnAnswerMayComeLongAfterTheUpload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := startInBubble(t, generous, streams, impatient)
		c := g.request("POST /late", "Content-Length: 2", "Expect: 100-continue")
		expectLine(t, c, "HTTP/1.1 100 Continue\r\n")
		expectLine(t, c, "\r\n")
		r := c.send("a\n").reply()
		expectLine(t, r.body, "a\n")
		if r.Get("Ratelimit") == "" {
			t.Errorf("got %v", r.Header)
		}
		if r := c.send("GET / HTTP/1.1\r\nHost: a\r\n\r\n").reply(); r.status != 200 {
			t.Errorf("the next request got %d", r.status)
		}
	})
}

// These need real sockets, for their half-close and their full buffers.
func TestSilentClientsAreCutOff(t *testing.T) {
	for name, act := range map[string]func(*rig){
		"headers": func(g *rig) { g.dial().send("GET / HTTP/1.1\r\n").expectEnd(g.t) },
		"body":    func(g *rig) { g.request("POST /", "Content-Length: 9").send("a").expectEnd(g.t) },
		"body after an answer": func(g *rig) {
			g.request("POST /echo", "Transfer-Encoding: chunked").send("2\r\na\n\r\n").expectEnd(g.t)
		},
		"refused body": func(g *rig) {
			holder := g.request("GET /events")
			holder.reply()
			g.request("POST /", "Content-Length: 9").send("a").expectEnd(g.t)
			_ = holder.Close()
		},
		"reader":        func(g *rig) { g.expect(200, "GET /flood") },
		"closed socket": func(g *rig) { g.expect(101, "GET /brief", upgrade...) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := start(t, oneSlot, streams, impatient)
			act(g)
			g.awaitSlot()
		})
	}
}

func TestAStopFinishesRequestsAndCutsOffStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		arrived := make(chan struct{}, 3)
		g := startInBubble(t, generous, func(w http.ResponseWriter, r *http.Request) {
			arrived <- struct{}{}
			if r.URL.Path == "/" {
				time.Sleep(100 * time.Millisecond)
			}
			streams(w, r)
		}, func(g *rig) { g.timeouts.stop = 2 * time.Second })
		events, socket, short := g.request("GET /events"), g.request("GET /socket", upgrade...), g.request("GET /")
		for range 3 {
			<-arrived
		}
		began := time.Now()
		g.stop()
		if took := time.Since(began); took != 2*time.Second {
			t.Errorf("the stop took %v, want the drain timeout", took)
		}
		if r := short.reply(); r.status != 200 {
			t.Errorf("the request in progress got %d", r.status)
		}
		events.expectEnd(t)
		socket.expectEnd(t)
	})
}
