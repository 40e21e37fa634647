package proxy

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// h2c returns a client that speaks only HTTP/2, in the clear.
func (g *rig) h2c() *http.Client {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	g.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// trust has the proxy accept a test server's certificate.
func (g *rig) trust(app *httptest.Server) {
	config := app.Client().Transport.(*http.Transport).TLSClientConfig
	g.transports.http1.TLSClientConfig = config.Clone()
	g.transports.negotiated.TLSClientConfig = config.Clone()
}

func echoProtocol(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Seen", r.Proto+r.Header.Get("Upgrade"))
	streams(w, r)
}

func TestHTTP2ClientsReachAnHTTP1Upstream(t *testing.T) {
	g := start(t, generous, echoProtocol)
	res, err := g.h2c().Post("http://"+g.addr, "text/plain", strings.NewReader("a"))
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if res.ProtoMajor != 2 || res.Header.Get("Seen") != "HTTP/1.1" || res.Header.Get("Ratelimit") == "" {
		t.Errorf("got %s %v", res.Proto, res.Header)
	}
}

func TestATLSUpstreamGetsHTTP2ButForUpgrades(t *testing.T) {
	app := httptest.NewUnstartedServer(http.HandlerFunc(echoProtocol))
	app.EnableHTTP2 = true
	app.StartTLS()
	t.Cleanup(app.Close)
	g := start(t, generous, nothing, func(g *rig) {
		g.upstream = Upstream{scheme: "https", host: app.Listener.Addr().String()}
		g.trust(app)
	})
	if r := g.expect(200, "GET /"); r.Get("Seen") != "HTTP/2.0" {
		t.Errorf("got %v", r.Header)
	}
	c := g.request("GET /socket", upgrade...)
	if r := c.reply(); r.status != 101 {
		t.Fatalf("got %d", r.status)
	}
	expectLine(t, c.send("ping\n"), "ping\n")
	if r := g.expect(200, "GET /", "Connection: Upgrade", "Upgrade: other"); r.Get("Seen") != "HTTP/1.1other" {
		t.Errorf("got %v", r.Header)
	}
}

func TestNoClientGetsATunnelForHTTP2(t *testing.T) {
	g := start(t, generous, echoProtocol)
	for _, offer := range []string{"h2c", "other, H2C"} {
		r := g.expect(200, "GET /", "Connection: Upgrade", "Upgrade: "+offer, "HTTP2-Settings: ")
		if r.Get("Seen") != "HTTP/1.1" {
			t.Errorf("%s: got %v", offer, r.Header)
		}
	}
}

func TestASpaceInAnHTTP2TargetIsRefused(t *testing.T) {
	g := start(t, generous, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("got %s", r.RequestURI) })
	res, err := g.h2c().Get("http://" + g.addr + "/?a /login")
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusBadRequest {
		t.Errorf("got %d", res.StatusCode)
	}
}

func TestSilentHTTP2ClientsAreCutOff(t *testing.T) {
	for path, body := range map[string]io.Reader{"/flood": nil, "/": unfinished(t), "/echo": unfinished(t)} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			arrived := make(chan struct{})
			g := start(t, oneSlot, func(w http.ResponseWriter, r *http.Request) {
				close(arrived)
				streams(w, r)
			}, impatient)
			defer g.requestH2(path, body)()
			<-arrived
			g.awaitSlot()
		})
	}
}

func TestAnHTTP2AnswerMayComeLongAfterTheUpload(t *testing.T) {
	t.Parallel()
	g := start(t, generous, streams, impatient)
	res, err := g.h2c().Post("http://"+g.addr+"/late", "text/plain", strings.NewReader("a"))
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if body := must(io.ReadAll(res.Body)); string(body) != "a" {
		t.Errorf("got %d %q", res.StatusCode, body)
	}
}

func TestAQuietHTTP2StreamLasts(t *testing.T) {
	t.Parallel()
	g := start(t, oneSlot, streams, impatient)
	res, err := g.h2c().Get("http://" + g.addr + "/events")
	if err != nil {
		t.Fatal(err)
	}
	time.Sleep(2 * stall)
	g.expect(429, "GET /")
	_ = res.Body.Close()
	g.awaitSlot()
}
