package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/test/bufconn"

	"github.com/mete/mete"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

const (
	generous = "rules: [{name: all, limit: 1000/h}]"
	oneSlot  = "rules: [{name: slot, algorithm: concurrency, limit: 1}]"
	patience = 20 * time.Second
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A rig is a running proxy and its upstream.
type rig struct {
	*Proxy
	t    *testing.T
	addr string
	app  *httptest.Server
	stop func() // waits for Serve
	log  strings.Builder
	tls  *tls.Config

	connect func() (net.Conn, error) // to the proxy
}

func start(t *testing.T, text string, app http.HandlerFunc, adjust ...func(*rig)) *rig {
	g := &rig{t: t, app: httptest.NewServer(app)} // speaks only HTTP/1
	t.Cleanup(g.app.Close)
	g.newProxy(text, g.app.Listener.Addr().String())
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	g.addr = listener.Addr().String()
	g.connect = func() (net.Conn, error) { return net.Dial("tcp", g.addr) }
	g.serve(listener, adjust)
	return g
}

// startInBubble is [start] on a network in memory, for a test under synctest.
func startInBubble(t *testing.T, text string, app http.HandlerFunc, adjust ...func(*rig)) *rig {
	t.Cleanup(func() { time.Sleep(time.Second) }) // net/http lingers on a connection that it closes
	const buffered = 64 << 10
	upstream := bufconn.Listen(buffered)
	server := &http.Server{Handler: app}
	go func() { _ = server.Serve(upstream) }()
	t.Cleanup(func() { _ = server.Close() })

	g := &rig{t: t}
	g.newProxy(text, "app")
	g.transports.http1.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return upstream.DialContext(ctx)
	}
	listener := bufconn.Listen(buffered)
	g.connect = listener.Dial
	g.serve(listener, adjust)
	return g
}

func (g *rig) newProxy(text, upstream string) {
	engine := must(rules.New(must(rulefile.Parse("rules.yaml", []byte(text))).Set, must(mete.NewMemory())))
	g.Proxy = must(New(engine, Upstream{scheme: "http", host: upstream}, slog.New(slog.NewTextHandler(&g.log, nil))))
	g.timeouts.stop = 100 * time.Millisecond
}

func (g *rig) serve(listener net.Listener, adjust []func(*rig)) {
	t := g.t
	for _, f := range adjust {
		f(g)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- g.Serve(ctx, listener, g.tls) }()
	g.stop = sync.OnceFunc(func() {
		cancel()
		select {
		case err := <-done:
			if err != nil {
				t.Error(err)
			}
		case <-time.After(patience):
			t.Error("the proxy did not stop")
		}
	})
	t.Cleanup(g.stop)
}

// A client writes its requests by hand, so that nothing tidies them.
type client struct {
	net.Conn
	*bufio.Reader
}

func (g *rig) dial() client {
	conn := must(g.connect())
	g.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return client{conn, bufio.NewReader(conn)}
}

func (c client) send(text string) client {
	must(io.WriteString(c.Conn, text))
	return c
}

func (g *rig) request(line string, headers ...string) client {
	return g.dial().send(line + " HTTP/1.1\r\n" + strings.Join(append(headers, "Host: example.com"), "\r\n") + "\r\n\r\n")
}

type reply struct {
	status int
	http.Header
	body *bufio.Reader
}

// reply returns the next response that is not a mere notice.
func (c client) reply() reply {
	for {
		res := must(http.ReadResponse(c.Reader, nil)) //nolint:bodyclose // the connection is closed at cleanup
		if res.StatusCode >= 200 || res.StatusCode == http.StatusSwitchingProtocols {
			return reply{res.StatusCode, res.Header, bufio.NewReader(res.Body)}
		}
	}
}

func (g *rig) expect(status int, line string, headers ...string) reply {
	g.t.Helper()
	r := g.request(line, headers...).reply()
	if r.status != status {
		g.t.Errorf("%s: got %d %v, want %d", line, r.status, r.Header, status)
	}
	return r
}

// awaitSlot waits until oneSlot is free again.
func (g *rig) awaitSlot() {
	g.t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		req := g.engine.NewRequest(rules.ViaHTTP)
		req.Peek = true
		if must(g.engine.Take(context.Background(), req)).Allowed() {
			return
		}
	}
	g.t.Fatal("the slot was never freed")
}

func nothing(http.ResponseWriter, *http.Request) {}

func TestUpstreamURLs(t *testing.T) {
	for text, want := range map[string]string{
		"http://app:3000": "http://app:3000", "HTTPS://[::1]/": "https://[::1]",
		"localhost:3000": "such as", "": "such as", "ftp://app": "such as", "http://:80": "such as",
		"http://me:s3cret@app": "use http://app", "http://app?a": "no user, query",
		"http://app/Base/a%20b/": "http://app/Base/a%20b <nil>", "http://app/a/..": "routers differ",
		"http://app//": "routers differ", "http://app/a%2Fb": "routers differ", "http://app/a;b": "routers differ",
	} {
		var u Upstream
		err := u.UnmarshalText([]byte(text))
		if got := fmt.Sprint(u, err); !strings.Contains(got, want) || strings.Contains(got, "s3cret") {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestOnlyTrustedProxiesSayWhereARequestCameFrom(t *testing.T) {
	sent := []string{
		"X-Forwarded-For: 203.0.113.9, 192.0.2.1", "X-Forwarded-For: 10.0.0.1", "X-Forwarded-Proto: https", "X-Forwarded-Prefix: /p",
		"Forwarded: for=forged", "X-Real-IP: forged", "True-Client-IP: forged", "X_Forwarded_For: forged", "X-Forwarded_Host: forged",
		"x_real_ip: forged", "X-Original-URL: /forged", "Proxy: forged", "Connection: X-Real-IP", "X-Kept: yes",
	}
	for trusted, want := range map[string]http.Header{
		"10.0.0.0/8": {"X-Forwarded-For": {"127.0.0.1"}, "X-Real-Ip": {"127.0.0.1"}, "X-Forwarded-Proto": {"http"}},
		"10.0.0.0/8, 127.0.0.1": {
			"X-Forwarded-For": {"203.0.113.9, 192.0.2.1, 10.0.0.1, 127.0.0.1"}, "X-Real-Ip": {"192.0.2.1"},
			"X-Forwarded-Proto": {"https"}, "X-Forwarded-Prefix": {"/p"},
		},
	} {
		want["X-Forwarded-Host"], want["X-Kept"] = []string{"example.com"}, []string{"yes"}
		seen := make(chan *http.Request, 1)
		g := start(t, "client: {trusted_proxies: ["+trusted+"]}\n"+generous, func(w http.ResponseWriter, r *http.Request) {
			seen <- r
			w.Header()["Content-Type"] = nil
			_, _ = io.WriteString(w, "<html>")
		})
		const target = "//a%2Fb/../c?z=1&a=%20"
		if r := g.expect(200, "GET "+target, sent...); r.Header["Content-Type"] != nil {
			t.Errorf("a type was guessed: %v", r.Header)
		}
		if r := <-seen; !reflect.DeepEqual(r.Header, want) || r.Host != "example.com" || r.RequestURI != target {
			t.Errorf("trusting %s: the upstream got %s %s %v", trusted, r.Host, r.RequestURI, r.Header)
		}
	}
}

func TestOddTargetsDodgeNoRule(t *testing.T) {
	g := start(t, "rules: [{name: login, match: {path: /login}, limit: 0/h}]", func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the upstream got %s", r.RequestURI)
	})
	for _, target := range []string{"/LOGIN/", "//login", "/x%2F..%2Flogin", "/%6cogin", "http://example.com/login"} {
		g.expect(429, "POST "+target)
	}
	for _, line := range []string{"POST x:http://example.com/login", "POST /%zz/../login", "CONNECT " + g.addr} {
		g.expect(400, line)
	}
}

func TestLimitsJoinTheUpstreams(t *testing.T) {
	g := start(t, "rules: [{name: all, key: [path], limit: 1/h}]", func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/hints":
			w.WriteHeader(http.StatusEarlyHints)
		case "/own":
			w.Header().Set("Ratelimit", `"app";r=7`)
		case "/old":
			w.Header().Set("Ratelimit", "limit=9, remaining=7")
		}
	})
	const own = `"all";r=0;t=3600`
	for path, want := range map[string]string{"/": own, "/hints": own, "/own": own + `, "app";r=7`, "/old": "limit=9, remaining=7"} {
		if got := strings.Join(g.expect(200, "GET "+path).Values("Ratelimit"), ", "); got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
	if r := g.expect(429, "GET /"); r.Get("Retry-After") == "" {
		t.Errorf("got %v", r.Header)
	}
}

func TestDelaysSpaceRequestsOut(t *testing.T) {
	g := start(t, "rules: [{name: slow, algorithm: leaky-bucket, limit: 20/s}]", nothing)
	begun := time.Now()
	for range 4 {
		g.expect(200, "GET /")
	}
	if took := time.Since(begun); took < 149*time.Millisecond {
		t.Errorf("four turns at 20/s took %v", took)
	}
}

func TestOnlyListedStatusesAndHangUpsCount(t *testing.T) {
	arrived := make(chan struct{})
	g := start(t, "rules: [{name: login, limit: 3/h, count_status: [401]}]", func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/wrong":
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusUnauthorized)
		case "/slow":
			close(arrived)
			<-r.Context().Done()
		}
	}, brief)
	for range 5 {
		g.expect(200, "POST /right")
	}
	g.expect(401, "POST /wrong")
	c := g.request("POST /slow")
	<-arrived
	_ = c.Conn.(*net.TCPConn).CloseWrite()
	if rest := must(io.ReadAll(c.Reader)); len(rest) > 0 {
		t.Errorf("a client that hung up got %q", rest)
	}
	g.expect(401, "POST /wrong")
	g.expect(429, "POST /right")
}

func TestAFailingUpstreamFillsNoLog(t *testing.T) {
	g := start(t, generous, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, "s3cret\r\n\r\n")
		_ = conn.Close()
	})
	g.expect(502, "GET /s3cret?key=s3cret")
	g.app.Close()
	for range 20 {
		if r := g.expect(502, "GET /"); r.Get("Ratelimit") == "" {
			t.Errorf("got %v", r.Header)
		}
	}
	g.stop()
	if log := g.log.String(); strings.Count(log, "WARN") != 1 || strings.Contains(log, "s3cret") {
		t.Errorf("the log is %q", log)
	}
}

func TestTLSOnBothSides(t *testing.T) {
	app := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Seen", r.Header.Get("X-Forwarded-Proto"))
	}))
	defer app.Close()
	g := start(t, generous, nothing, func(g *rig) {
		g.tls, g.upstream = app.TLS, Upstream{scheme: "https", host: app.Listener.Addr().String()}
		g.trust(app)
	})
	res, err := app.Client().Get("https://" + g.addr)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if res.Header.Get("Seen") != "https" {
		t.Errorf("got %d %v", res.StatusCode, res.Header)
	}
}
