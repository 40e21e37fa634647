package e2e

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

// Each route has a rule of its name, and "all" covers every route but health.
const ruleFile = `rules:
  - {name: all, limit: 1000000/s, overrides: [{match: {path: /health}, limit: unlimited}]}
  - {name: search, match: {path: "/v1/search/{q}"}, limit: 1000000/s}
  - {name: files, match: {path: /v1/files/*}, limit: 1000000/s}
  - {name: login, match: {method: POST, path: /login}, limit: 1000000/s}
  - {name: delete, match: {method: DELETE, path: /item}, limit: 1000000/s}
`

var routes = []struct{ name, method, mux, chi, example string }{
	{"search", "GET", "/v1/search/{q}", "/v1/search/{q}", "/v1/search/x"},
	{"files", "GET", "/v1/files/{rest...}", "/v1/files/*", "/v1/files/x/y"},
	{"login", "POST", "/login", "/login", "/login"},
	{"delete", "DELETE", "/item", "/item", "/item"},
	{"health", "GET", "/health", "/health", "/health"},
}

const nginxRoutes = `
	location ~ ^/v1/search/[^/]+$ { add_header Route search; add_header Target $request_uri; return 200; }
	location /v1/files/ { add_header Route files; add_header Target $request_uri; return 200; }
	location = /login { if ($request_method != POST) { return 405; } add_header Route login; add_header Target $request_uri; return 200; }
	location = /item { if ($request_method != DELETE) { return 405; } add_header Route delete; add_header Target $request_uri; return 200; }
	location = /health { add_header Route health; add_header Target $request_uri; return 200; }
	location / { return 404; }`

func handler(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Route", name)
		w.Header().Set("Target", r.RequestURI)
	}
}

func goRouters() map[string]http.Handler {
	mux, tree := http.NewServeMux(), chi.NewRouter()
	for _, route := range routes {
		mux.Handle(route.method+" "+route.mux, handler(route.name))
		tree.Method(route.method, route.chi, handler(route.name))
	}
	return map[string]http.Handler{"mux": mux, "chi": tree, "servlet": likeAServlet(mux)}
}

// likeAServlet drops path parameters and obeys a method override, as Tomcat with
// a filter does, and leaves the routing to another.
func likeAServlet(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		segments := strings.Split(r.URL.Path, "/")
		for i := range segments {
			segments[i], _, _ = strings.Cut(segments[i], ";")
		}
		r.URL.Path, r.URL.RawPath = filepath.Clean(strings.Join(segments, "/")), ""
		r.Method = cmp.Or(r.Header.Get("X-HTTP-Method-Override"), r.URL.Query().Get("_method"), r.Method)
		next.ServeHTTP(w, r)
	})
}

// Generated spellings of requests go through mete to real routers, which do not
// agree on what those mean.
func TestNoSpellingReachesAHandlerUncharged(t *testing.T) {
	dir := t.TempDir()
	rulesPath := metetest.File(t, "rules.yaml", ruleFile)
	throughProxy := func(t *testing.T, upstream string) {
		node := metetest.Start(t, "proxy", "--rules", rulesPath, "--upstream", "http://"+upstream)
		trySpellings(t, node.Listen)
	}
	for name, router := range goRouters() {
		t.Run("middleware/"+name, func(t *testing.T) {
			engine := must(rules.New(must(rulefile.Read(rulesPath)).Set, must(mete.NewMemory())))
			trySpellings(t, serve(t, must(httplimit.New(engine))(router)))
		})
		t.Run("proxy/"+name, func(t *testing.T) { throughProxy(t, serve(t, router)) })
	}
	t.Run("proxy/nginx", func(t *testing.T) {
		address := "127.0.0.1:" + redistest.FreePort(t)
		metetest.Write(t, filepath.Join(dir, "nginx.conf"), `daemon off; master_process off; pid nginx.pid; events {}
			http { access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
			server { listen `+address+`;`+nginxRoutes+`} }`)
		start(t, address, "nginx", "-p", dir, "-c", "nginx.conf", "-e", "stderr")
		throughProxy(t, address)
	})
}

func trySpellings(t *testing.T, address string) {
	c := &client{address: address}
	defer c.close()
	for _, route := range routes {
		want := `"all" "` + route.name + `"`
		if route.name == "health" {
			want = ""
		}
		if h := c.send(t, route.method, route.example, ""); h.Get("Route") != route.name || charged(h) != want {
			t.Errorf("%s reached %q and was charged to %s, want %s", route.example, h.Get("Route"), charged(h), want)
		}
	}
	const harmless = "/v1/files/a%2Fb"
	if h := c.send(t, "GET", harmless, ""); h.Get("Target") != harmless || charged(h) != `"all" "files"` {
		t.Errorf("%s arrived as %q and was charged to %s", harmless, h.Get("Target"), charged(h))
	}

	random, reached := rand.New(rand.NewPCG(1, 2)), 0
	for range 3000 {
		method, target, header := spelling(random)
		h := c.send(t, method, target, header)
		route := h.Get("Route")
		if route == "" || route == "health" {
			continue
		}
		reached++
		if got := charged(h); !strings.Contains(got, `"all"`) || !strings.Contains(got, `"`+route+`"`) {
			t.Errorf("%s %s %q reached %s, and was charged only to %s", method, target, header, route, got)
		}
	}
	if reached < 100 {
		t.Errorf("only %d spellings reached a handler", reached)
	}
}

// spelling returns a request that may be read as one for either of two routes.
func spelling(random *rand.Rand) (method, target, header string) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	route, other := routes[random.IntN(len(routes))], routes[random.IntN(len(routes))]
	segments := strings.Split(route.example, "/")[1:]
	if random.IntN(3) > 0 {
		for range len(segments) + random.IntN(2) {
			segments = append(segments, pick("..", "..", "%2e%2e", ".%2E", "..;", "..%3b", "."))
		}
		segments = append(segments, strings.Split(other.example, "/")[1:]...)
	}
	usual := pick("/", "/", "%2f")
	for i, segment := range segments {
		separator := "/"
		if i >= strings.Count(route.example, "/") {
			separator = usual
		}
		if random.IntN(8) == 0 {
			separator += pick("/", "./", ";a/", "%2F", `\`, "%5c")
		}
		if random.IntN(8) == 0 {
			segment = pick(segment+";a=1", segment+"%3Ba", fmt.Sprintf("%%%02X%s", segment[0], segment[1:]))
		}
		target += separator + segment
	}
	method = pick(route.method, other.method)
	switch random.IntN(8) {
	case 0:
		return "POST", target, "X-HTTP-Method-Override: " + method + "\r\n"
	case 1:
		return "POST", target + "?_method=" + method, ""
	}
	return method, target, ""
}

// charged returns the names in a response's RateLimit-Policy.
func charged(h http.Header) string {
	var names []string
	for policy := range strings.SplitSeq(h.Get("RateLimit-Policy"), ", ") {
		name, _, _ := strings.Cut(policy, ";")
		names = append(names, name)
	}
	return strings.Join(names, " ")
}

// A client writes requests by hand, since net/http would tidy them.
type client struct {
	address string
	conn    net.Conn
	reader  *bufio.Reader
}

func (c *client) send(t *testing.T, method, target, header string) http.Header {
	if c.conn == nil {
		c.conn = must(net.Dial("tcp", c.address))
		c.reader = bufio.NewReader(c.conn)
	}
	_ = c.conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = fmt.Fprintf(c.conn, "%s %s HTTP/1.1\r\nHost: localhost\r\n%s\r\n", method, target, header)
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		t.Fatalf("%s %s: %v", method, target, err)
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	if response.Close {
		c.close()
	}
	return response.Header
}

func (c *client) close() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

func serve(t *testing.T, h http.Handler) (address string) {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func start(t *testing.T, address, program string, args ...string) {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = t.TempDir(), t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	redistest.Await(t, program+" to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
}
