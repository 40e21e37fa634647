package forwardauth

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func engineOf(text string, store mete.Store) *rules.Engine {
	if store == nil {
		store = must(mete.NewMemory(mete.WithMaxMemory(1 << 20)))
	}
	return must(rules.New(must(rulefile.Parse("rules.yaml", []byte(text))).Set, store))
}

func handlerOf(engine *rules.Engine, proxy Proxy, secret string, log io.Writer) *Handler {
	var token access.Token
	_ = token.UnmarshalText([]byte(secret))
	return must(New(engine, proxy, token, slog.New(slog.NewTextHandler(log, nil))))
}

func checkOf(target string) *http.Request {
	local := context.WithValue(context.Background(), http.LocalAddrContextKey, &net.TCPAddr{Port: 8420})
	r := httptest.NewRequestWithContext(local, http.MethodGet, "http://127.0.0.1:8420/v1/auth", nil)
	r.Header = http.Header{methodHeader: {"GET"}, hostHeader: {"example.com"}, targetHeader: {target}, chainHeader: {"192.0.2.1"}}
	return r
}

func answer(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func TestBadChecksNameTheFixAndChargeNothing(t *testing.T) {
	for proxy, fix := range map[Proxy]string{Nginx: "proxy_set_header", Traefik: "forwardAuth", Caddy: "forward_auth"} {
		var log strings.Builder
		h := handlerOf(engineOf("rules: [{name: all, limit: 1/h}]", nil), proxy, "", &log)
		for name := range nginxValues {
			r := checkOf("/")
			delete(r.Header, name)
			for _, other := range []string{"X-Original-Uri", "X-Original-Method", "X-Real-Ip", "Forwarded"} {
				r.Header.Set(other, "192.0.2.1")
			}
			if w := answer(h, r); w.Code != 400 || !strings.Contains(w.Body.String(), name) || !strings.Contains(w.Body.String(), fix) {
				t.Errorf("%s without %s: got %d %q", proxy, name, w.Code, w.Body)
			}
		}
		twice := checkOf("/")
		twice.Header.Add(targetHeader, "/other")
		if bad, good := answer(h, twice).Code, answer(h, checkOf("/")).Code; bad != 400 || good != 200 {
			t.Errorf("%s: two targets got %d, and the first good check %d", proxy, bad, good)
		}
		if strings.Count(log.String(), "\n") != 1 || !strings.Contains(log.String(), fix) {
			t.Errorf("%s logged %q", proxy, &log)
		}
	}
}

func TestWhoMayCheck(t *testing.T) {
	for _, c := range []struct {
		token, sent, host string
		want              int
	}{
		{"", "", "localhost:8420", 200},
		{"", "", "mete", 200},
		{"", "", "example.com:8080", 200},
		{"", "", "rebound.example:8420", 403},
		{"s3cret", "s3cret", "mete.internal:8420", 200},
		{"s3cret", "s3cre", "localhost:8420", 401},
		{"s3cret", "", "localhost:8420", 401},
	} {
		h := handlerOf(engineOf("rules: [{name: all, limit: 1/h}]", nil), Caddy, c.token, io.Discard)
		r := checkOf("/")
		r.Host = c.host
		r.Header.Set(tokenHeader, c.sent)
		r.Header.Set("Authorization", "Bearer s3cret")
		r.Header.Set("Sec-Fetch-Site", "cross-site")
		if w := answer(h, r); w.Code != c.want || (w.Header().Get("Ratelimit") != "") != (c.want == 200) {
			t.Errorf("%+v: got %d %v", c, w.Code, w.Header())
		}
	}
}

func TestTheChecksOwnQueryIsIgnored(t *testing.T) {
	h := handlerOf(engineOf("attributes: {k: {query: k}}\nrules: [{name: all, key: [k], limit: 1/h}]", nil), Caddy, "", io.Discard)
	for i, want := range []int{200, 429} {
		r := checkOf("/?k=same")
		r.URL.RawQuery = "k=" + strings.Repeat("x", i+1)
		if got := answer(h, r).Code; got != want {
			t.Errorf("check %d: got %d, want %d", i, got, want)
		}
	}
}

func TestDelaysAreSleptThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := handlerOf(engineOf("rules: [{name: all, algorithm: leaky-bucket, limit: 1/min, queue: 5}]", nil), Nginx, "", io.Discard)
		start := time.Now()
		for i := range 3 {
			if w := answer(h, checkOf("/")); w.Code != 200 || time.Since(start) != time.Duration(i)*time.Minute {
				t.Errorf("check %d: got %d after %v", i, w.Code, time.Since(start))
			}
		}
	})
}

var oddTargets = []string{
	"/login", "/LOGIN/", "//login", "/x/../login", "/%6cogin", "/x%2F..%2Flogin", "/%2e/login", "/login?a=%zz", "/login?a;b",
	"http://other.example/login", "/%zz/../login", "/login#x", "/x#/../login", "x:http://other.example/login",
}

// A check is refused as malformed, or gets the very answer that the middleware gives.
func FuzzTargetsAreReadAsByTheMiddleware(f *testing.F) {
	for _, target := range append(oddTargets, "//x/login", "*", "/?k=a&k=b", "/?%6b=a", "/?k=a;b", "/%256cogin", "/a://b/login") {
		f.Add(target)
	}
	const text = `
attributes: {k: {query: k}}
rules:
  - {name: login, match: {path: /login}, limit: 0/h}
  - {name: x, match: {path: /x/*}, limit: 0/min}
  - {name: k, match: {k: a}, limit: 0/s}`
	h := handlerOf(engineOf(text, nil), Traefik, "", io.Discard)
	middleware := must(httplimit.New(engineOf(text, nil)))(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	f.Fuzz(func(t *testing.T, target string) {
		if strings.ContainsAny(target, " \r\n") {
			return // no request line can hold it
		}
		got, want := answer(h, checkOf(target)), &httptest.ResponseRecorder{Code: http.StatusBadRequest}
		r, err := http.ReadRequest(bufio.NewReader(strings.NewReader("GET " + target + " HTTP/1.1\r\nHost: example.com\r\n\r\n")))
		if err == nil && r.URL.Opaque == "" && !strings.Contains(target, "#") {
			want = answer(middleware, r)
		}
		if cmp.Or(got.Code-want.Code, strings.Compare(got.Header().Get("Ratelimit"), want.Header().Get("Ratelimit"))) != 0 {
			t.Errorf("%q: got %d %v, want %d %v", target, got.Code, got.Header(), want.Code, want.Header())
		}
	})
}
