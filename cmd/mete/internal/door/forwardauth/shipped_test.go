package forwardauth

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
)

const siteToken = "0f3a-s3cret"

// A site is a real proxy on its shipped configuration, with mete and an application.
type site struct {
	t           *testing.T
	proxy       Proxy
	dir, addr   string
	mete, app   *httptest.Server
	handler     atomic.Pointer[Handler]
	token       string
	seen        atomic.Pointer[http.Header] // by the application, last
	connections atomic.Int64                // to mete
}

func newSite(t *testing.T, proxy Proxy, token string) *site {
	s := &site{t: t, proxy: proxy, token: token, dir: t.TempDir(), addr: "127.0.0.1:" + redistest.FreePort(t)}
	s.use("rules: [{name: all, limit: unlimited}]", nil)
	s.app = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.seen.Store(&r.Header)
		if r.URL.Path == "/forbidden" {
			w.WriteHeader(http.StatusForbidden)
		}
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintf(w, "app %s", body)
	}))
	t.Cleanup(s.app.Close)
	mux := http.NewServeMux()
	mux.HandleFunc(Path, func(w http.ResponseWriter, r *http.Request) { s.handler.Load().ServeHTTP(w, r) })
	s.mete = httptest.NewUnstartedServer(mux)
	s.mete.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	s.mete.Start()
	t.Cleanup(s.mete.Close)
	return s
}

func (s *site) use(rules string, store mete.Store) {
	s.handler.Store(handlerOf(engineOf(rules, store), s.proxy, s.token, io.Discard))
}

func (s *site) write(name, text string) string {
	path := filepath.Join(s.dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return path
}

// ship copies a shipped file, with only its ports and paths changed.
func (s *site) ship(name string, more ...string) string {
	text := must(os.ReadFile("../../../../../examples/proxies/" + name))
	ports := []string{"127.0.0.1:8420", s.mete.Listener.Addr().String(), "127.0.0.1:3000", s.app.Listener.Addr().String()}
	return s.write(name, strings.NewReplacer(append(ports, more...)...).Replace(string(text)))
}

func (s *site) start(program string, args ...string) {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = []string{"HOME=" + s.dir, "METE_TOKEN=" + s.token}
	var log strings.Builder
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, &log, &log
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() { _ = cmd.Wait(); close(exited) }()
	s.t.Cleanup(func() {
		cancel()
		if <-exited; s.t.Failed() {
			s.t.Logf("%s said:\n%.3000s", program, &log)
		}
	})
	redistest.Await(s.t, program, func() bool {
		select {
		case <-exited:
			s.t.Fatalf("%s did not start", program)
		default:
		}
		r, err := s.try("GET /", "")
		return err == nil && r.status == 200
	})
}

type reply struct {
	status int
	http.Header
	body string
}

// try writes the request by hand, since a client would tidy it.
func (s *site) try(line, body string, headers ...string) (reply, error) {
	conn, err := net.Dial("tcp", s.addr)
	if err != nil {
		return reply{}, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	headers = append(headers, "Host: example.com", fmt.Sprint("Content-Length: ", len(body)))
	_, _ = fmt.Fprintf(conn, "%s HTTP/1.1\r\n%s\r\n\r\n%s", line, strings.Join(headers, "\r\n"), body)
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return reply{}, err
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	return reply{res.StatusCode, res.Header, string(text)}, err
}

func (s *site) expect(status int, line string, headers ...string) reply {
	s.t.Helper()
	r, err := s.try(line, "", headers...)
	if err != nil || r.status != status {
		s.t.Errorf("%s %q: got %v, %v; want %d", line, headers, r, err, status)
	}
	if strings.Contains(fmt.Sprint(r, s.seen.Load()), siteToken) || r.Get(statusHeader) != "" {
		s.t.Errorf("%s: mete's own headers got out: %v, %v", line, r, s.seen.Load())
	}
	return r
}

type brokenStore struct{ mete.Store }

func (brokenStore) Take(context.Context, []mete.Charge, []mete.Decision) error {
	return errors.New("down")
}

// testShipped holds a proxy to all that the three have in common.
func testShipped(t *testing.T, proxy Proxy, start func(*site), more ...func(*site)) {
	for name, token := range map[string]string{"open": "", "token": siteToken} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, proxy, token)
			start(s)
			for _, test := range append(more, verdicts, readings, pages, forgeries, balancer, attributes, strangers, outages) {
				test(s)
			}
		})
	}
}

func verdicts(s *site) {
	t := s.t
	s.use("rules: [{name: two, match: {path: /a}, limit: 2/h}, {name: shut, match: {path: /shut}, limit: 0/h}]", nil)
	before := s.connections.Load()
	want := `"two";r=1;t=1800 "two";q=2;w=3600`
	if s.proxy == Traefik {
		want = " " // it has no way to show admitted clients a check's headers
	}
	if r, err := s.try("POST /a", "hello"); err != nil || r.body != "app hello" || r.Get("Ratelimit")+" "+r.Get("Ratelimit-Policy") != want {
		t.Errorf("admitted: got %v, %v", r, err)
	}
	s.expect(200, "GET /a", "Origin: https://other.example", "Sec-Fetch-Site: cross-site")
	for range 10 {
		r := s.expect(429, "GET /a")
		if wait, _ := time.ParseDuration(r.Get("Retry-After") + "s"); wait < 29*time.Minute || wait > 30*time.Minute || len(r.Values("Ratelimit")) != 1 || r.Get("Cache-Control") != "no-store" {
			t.Errorf("limited: got %v", r)
		}
	}
	if opened := s.connections.Load() - before; opened > 3 {
		t.Errorf("12 checks opened %d connections", opened)
	}
	if r := s.expect(429, "GET /shut"); r.Values("Retry-After") != nil {
		t.Errorf("never: got %v", r)
	}
	if r := s.expect(403, "GET /forbidden"); r.Values("Ratelimit") != nil {
		t.Errorf("under no rule: got %v", r)
	}
	s.use("rules: [{name: slow, algorithm: leaky-bucket, limit: 10/s}]", nil)
	start := time.Now()
	for range 3 {
		s.expect(200, "GET /")
	}
	if took := time.Since(start); took < 199*time.Millisecond {
		t.Errorf("three turns at 10/s took %v", took)
	}
}

func readings(s *site) {
	s.use(`{attributes: {k: {query: k}}, rules: [
		{name: v1, match: {path: /v1/*}, limit: 0/h}, {name: delete, match: {method: DELETE}, limit: 0/h}, {name: k, key: [k], limit: 9/h}]}`, nil)
	s.expect(429, "GET /v1/search/..%2f..%2fx")
	s.expect(429, "GET /;a/v1")
	s.expect(429, "POST /item", "X-HTTP-Method-Override: DELETE")
	s.expect(400, "GET /?k=junk&k=real")
	s.expect(200, "GET /projects/a%2Fb")
}

func pages(s *site) {
	const origin = "https://app.example"
	s.use(`{client: {cors_origins: ["`+origin+`"]}, rules: [{name: shut, limit: 0/h}]}`, nil)
	r := s.expect(429, "GET /", "Origin: "+origin)
	if r.Get("Access-Control-Allow-Origin") != origin || !strings.Contains(r.Get("Access-Control-Expose-Headers"), "Retry-After") {
		s.t.Errorf("a page's refusal: got %v", r)
	}
	if s.proxy == Traefik {
		return // it cannot relay a 204
	}
	r = s.expect(204, "OPTIONS /", "Origin: "+origin, "Access-Control-Request-Method: PUT")
	if r.Get("Access-Control-Allow-Origin") != origin || r.Get("Access-Control-Allow-Methods") != "PUT" {
		s.t.Errorf("a refused preflight: got %v", r)
	}
}

func forgeries(s *site) {
	s.use("rules: [{name: login, match: {method: POST, path: /login, host: '*.*', ip: 127.0.0.1}, limit: 0/h}]", nil)
	for _, forged := range []string{
		"X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: junk,", "X-Real-IP: 192.0.2.1", "Forwarded: for=192.0.2.1",
		"X-Forwarded-Uri: /", "X-Original-URI: /", "X-Forwarded-Method: GET", "X-Forwarded-Host: other", "Mete-Token: wrong", "Mete-Status: 200",
	} {
		s.expect(429, "POST /login", forged)
	}
	s.expect(200, "GET /", "X-Forwarded-Host: other")
	if host := s.seen.Load().Get(hostHeader); host != "" && host != "example.com" {
		s.t.Errorf("the rules saw example.com, and the application %q", host)
	}
	refused := func(line string, headers ...string) {
		if r, err := s.try(line, "", headers...); err != nil || r.status < 400 || r.status >= 500 {
			s.t.Errorf("%s %q: got %v, %v", line, headers, r, err)
		}
	}
	refused("POST /login", "Connection: X-Forwarded-For, X-Forwarded-Uri, X-Forwarded-Method, X-Forwarded-Host, Mete-Token")
	for _, target := range oddTargets {
		// Where net/http reads the request, this path is not /login, for the application either.
		if s.proxy == Nginx || target != "/login#x" {
			refused("POST " + target)
		}
	}
}

func balancer(s *site) {
	s.use("client: {trusted_proxies: [127.0.0.1, 10.0.0.0/8]}\nrules: [{name: each, key: [ip], limit: 1/h}]", nil)
	s.expect(200, "GET /", "X-Forwarded-For: 192.0.2.1")
	s.expect(200, "GET /", "X-Forwarded-For: 192.0.2.1, 192.0.2.2")
	s.expect(429, "GET /", "X-Forwarded-For: 192.0.2.3, 192.0.2.1", "X-Forwarded-For: 10.0.0.1")
	s.expect(200, "GET /")
	s.expect(429, "GET /", "X-Forwarded-For: junk")
}

func attributes(s *site) {
	s.use(`
attributes: {auth: {header: Authorization}, k: {query: k}, c: {cookie: c}, n: {header: X-N}}
rules:
  - {name: each, key: [auth, k, c], limit: 1/h}
  - {name: priced, match: {path: /priced}, cost: n, limit: 9/h}`, nil)
	for _, want := range []int{200, 429} {
		s.expect(want, "GET /?k=1", "Authorization: Bearer a", "Cookie: c=1")
		s.expect(want, "GET /?k=2", "Authorization: Bearer a", "Cookie: c=1")
		s.expect(want, "GET /?k=1", "Authorization: Bearer a", "Cookie: c=2")
		s.expect(want, "GET /?k=1", "Authorization: Bearer b", "Cookie: c=1")
	}
	if got := s.seen.Load().Get("Authorization"); got != "Bearer b" {
		s.t.Errorf("the application got Authorization %q", got)
	}
	s.expect(400, "GET /priced", "X-N: many")
}

func strangers(s *site) {
	const origin = "https://app.example"
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch string(must(io.ReadAll(r.Body))) {
		case `{"key":"known"}`:
			_, _ = io.WriteString(w, `{"tenant": "acme"}`)
		case `{"key":"invented"}`:
			w.WriteHeader(http.StatusNotFound)
		default:
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	defer service.Close()
	s.use(`
client: {cors_origins: ["`+origin+`"]}
lookups: {accounts: {by: key, url: "`+service.URL+`"}}
attributes: {key: {header: Authorization}, tenant: {lookup: accounts}}
rules: [{name: each, key: [tenant], require: true, limit: 9/h}]`, nil)
	s.expect(200, "GET /", "Authorization: Bearer known")
	s.expect(200, "OPTIONS /", "Origin: "+origin, "Access-Control-Request-Method: PUT")
	s.expect(401, "GET /")
	r := s.expect(401, "GET /", "Authorization: Bearer invented", "Origin: "+origin)
	if fmt.Sprint(r.Values("WWW-Authenticate")) != "[Bearer]" || r.Get("Access-Control-Allow-Origin") != origin {
		s.t.Errorf("an invented key: got %v", r)
	}
	s.expect(503, "GET /", "Authorization: Bearer other")
}

func outages(s *site) {
	s.use("rules: [{name: all, limit: 9/h, on_failure: refuse}]", brokenStore{})
	s.expect(503, "GET /")
	s.token = "another"
	s.use("rules: [{name: all, limit: 9/h}]", nil)
	s.expect(401, "GET /")
	s.mete.Close()
	s.expect(map[Proxy]int{Nginx: 500, Traefik: 500, Caddy: 502}[s.proxy], "GET /")
}

// startNginx puts settings in the http block, and makes edits to the shipped file.
func (s *site) startNginx(settings string, edits ...string) {
	if s.token != "" {
		s.write("mete-token.conf", `proxy_set_header Mete-Token "`+s.token+`";`)
	}
	edits = append(edits, "listen 8080", "listen "+s.addr, "/var/www/html", s.dir, "/etc/nginx", s.dir)
	main := "daemon off; master_process off; pid pid; events {} http { access_log off;" + settings
	main += "include " + s.ship("nginx.conf", edits...) + ";"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		main += kind + "_temp_path temp;"
	}
	s.start("nginx", "-p", s.dir, "-e", "stderr", "-c", s.write("main.conf", main+"}"))
}

func TestNginxChecksEveryRequestWhateverTheHTTPBlockSets(t *testing.T) {
	const cache = "proxy_cache_path cache keys_zone=all:1m; proxy_cache all; proxy_cache_valid any 10m;"
	for name, c := range map[string]struct {
		settings string
		edits    []string
	}{
		"a cache of everything":     {settings: cache + "proxy_ignore_headers Cache-Control;"},
		"a cache that is left on":   {settings: cache, edits: []string{"proxy_cache off;", ""}},
		"headers are not passed on": {settings: "proxy_pass_request_headers off;"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, Nginx, "")
			s.startNginx(c.settings, c.edits...)
			s.use("attributes: {user: {header: X-User}}\nrules: [{name: each, key: [user], limit: 3/h}]", nil)
			for _, user := range []string{"ann", "bob"} {
				for _, want := range []int{200, 200, 200, 429, 429} {
					s.expect(want, "GET /", "X-User: "+user)
				}
			}
		})
	}
}

func TestNginx(t *testing.T) {
	testShipped(t, Nginx, func(s *site) { s.startNginx("") }, func(s *site) {
		// A file takes one pass through nginx's checks, and the application two.
		s.write("file.txt", "file")
		s.use("rules: [{name: all, limit: 4/h}]", nil)
		for i, line := range []string{"GET /file.txt", "GET /app", "GET /app"} {
			if r := s.expect(200, line); !strings.HasPrefix(r.Get("Ratelimit"), fmt.Sprintf(`"all";r=%d;`, 3-i)) || strings.Count(r.Get("Ratelimit"), "all") != 1 {
				s.t.Errorf("%s: got %v", line, r)
			}
		}
		s.expect(403, "GET /.git/config")
		s.expect(404, "GET /_mete")
	})
}

func (s *site) startCaddy(edits ...string) {
	site := s.ship("Caddyfile", append(edits, ":8080", strings.TrimPrefix(s.addr, "127.0.0.1"))...)
	main := "{\n\tadmin off\n\tauto_https off\n\tdefault_bind 127.0.0.1\n}\n\nimport " + site + "\n"
	s.start("caddy", "run", "--adapter", "caddyfile", "--config", s.write("main", main))
}

func TestCaddy(t *testing.T) {
	testShipped(t, Caddy, func(s *site) { s.startCaddy() })
}

func TestCaddyTakesNoForgeryFromATrustedBalancer(t *testing.T) {
	s := newSite(t, Caddy, "")
	s.startCaddy(" {\n\t\t\turi", " {\ntrusted_proxies 127.0.0.1\nuri", "# The host that the rules saw.", "trusted_proxies 127.0.0.1")
	if n := strings.Count(string(must(os.ReadFile(filepath.Join(s.dir, "Caddyfile")))), "trusted_proxies 127"); n != 2 {
		t.Fatalf("%d of the two proxy blocks trust the balancer", n)
	}
	forgeries(s)
	balancer(s)
}

func TestNoAnswerMayBeCached(t *testing.T) {
	for _, proxy := range []Proxy{Nginx, Traefik, Caddy} {
		h := handlerOf(engineOf("rules: [{name: one, limit: 1/h}]", nil), proxy, "", io.Discard)
		// Admitted, refused, malformed, and lacking a header.
		for _, target := range []string{"/", "/", "/%zz", ""} {
			r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1"+Path, nil)
			r.Header = http.Header{methodHeader: {"GET"}, hostHeader: {"a"}, targetHeader: {target}, chainHeader: {"192.0.2.1"}}
			w := httptest.NewRecorder()
			h.ServeHTTP(w, r)
			if got := strings.Join(w.Header().Values("Cache-Control"), ","); got != "no-store" {
				t.Errorf("%s, %q: %d has Cache-Control %q", proxy, target, w.Code, got)
			}
		}
	}
}
