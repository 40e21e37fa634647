package httplimit_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

var empty = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

func guarded(yaml string, opts ...httplimit.Option) http.Handler {
	engine := must(rules.New(must(rulefile.Parse("rules.yaml", []byte(yaml))).Set, must(mete.NewMemory())))
	return must(httplimit.New(engine, opts...))(empty)
}

// ask sends a request that is written as "GET /path | Header: value | ...".
func ask(h http.Handler, peer, request string) *httptest.ResponseRecorder {
	lines := strings.Split(request, " | ")
	method, target, _ := strings.Cut(lines[0], " ")
	r := httptest.NewRequest(method, target, nil)
	r.RemoteAddr, r.Header = peer, from(peer, lines[1:]...).Header
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

type step struct {
	request string
	status  int
}

func walk(t *testing.T, yaml string, steps ...step) {
	t.Helper()
	h := guarded(yaml)
	for _, s := range steps {
		if got := ask(h, peer, s.request).Code; got != s.status {
			t.Errorf("%.100s: %d, want %d", s.request, got, s.status)
		}
	}
}

func TestRuleAppliesIfAnyReadingOfThePathMatches(t *testing.T) {
	walk(t, "rules: [{name: r, match: {path: /v1/*}, limit: 0/s}]",
		step{"GET /v1/search/..%2f..%2fx", 429}, step{"GET /v1/files/%2e%2e/%2e%2e/x", 429},
		step{"GET /v1/../x", 429}, step{"GET /x/..%2fv1/y", 429}, step{`GET /x/..\v1\y`, 429},
		step{"GET /x//../../v1", 429}, step{"GET /projects/a%2Fb", 200}, step{"GET /v2/x", 200})
	walk(t, "rules: [{name: r, match: {method: POST, path: /login}, limit: 0/s}]",
		step{"POST /login;a=1", 429}, step{"POST /;a/login", 429}, step{"POST /x/..;/login", 429},
		step{"POST /x/..%3B/login", 429}, step{"POST /x;login", 200}, step{"GET /login;a=1", 200})
}

func TestOverrideLoosensOnlyIfEveryReadingMatches(t *testing.T) {
	walk(t, `rules: [{name: r, limit: 0/s, overrides: [{match: {path: [/health, /files/a%2Fb, /static/*]}, limit: unlimited}]}]`,
		step{"GET /health", 200}, step{"GET /Health/", 200}, step{"GET /files/a%2Fb", 200}, step{"GET /static/a%2Fb;v=1", 200},
		step{"GET /v1/search/a%2f..%2f..%2f..%2fhealth", 429}, step{"GET /static/..;/admin", 429})
}

func TestReadingsCostTheMostUnderTheLowestLimit(t *testing.T) {
	h := guarded(`rules: [{name: r, key: [path], limit: 100/day, overrides: [
		{match: {path: /dear/*}, cost: 5}, {match: {path: /slow}, limit: 10/day}, {match: {path: /free}, cost: 0}]}]`)
	for request, want := range map[string]string{"GET /dear/..%2fslow": `"r";r=5;`, "GET /x/..%2ffree": `"r";r=99;`} {
		if got := ask(h, peer, request).Header().Get("RateLimit"); !strings.HasPrefix(got, want) {
			t.Errorf("%s: %s, want %s", request, got, want)
		}
	}
	if got := ask(h, peer, "GET /slow").Header().Get("RateLimit"); !strings.HasPrefix(got, `"r";r=4;`) {
		t.Errorf("the key was not the clean path: %s", got)
	}
}

func TestMethodOverrideIsAnotherReading(t *testing.T) {
	walk(t, "rules: [{name: r, match: {method: DELETE, path: /item}, limit: 0/s}]",
		step{"POST /item", 200}, step{"POST /item | X-HTTP-Method-Override: DELETE", 429},
		step{"POST /item | X-HTTP-Method: delete", 429}, step{"GET /item | X-Method-Override: PUT, DELETE", 429},
		step{"POST /item?a=1&_method=DELETE", 429}, step{"DELETE /item | X-HTTP-Method-Override: GET", 429},
		step{"POST /item | X-HTTP-Method-Override: PUT", 200})
}

func TestSpellingsOfOneValueShareABudget(t *testing.T) {
	walk(t, "{attributes: {k: {header: Authorization}}, rules: [{name: r, key: [k], limit: 1/h}]}",
		step{"GET / | Authorization: Bearer k", 200}, step{"GET / | Authorization: bearer k", 429},
		step{"GET / | Authorization: Bearer  k", 429}, step{"GET / | Authorization: BEARER\tk", 429},
		step{"GET / | Authorization: Bearer K", 200},
		step{"GET / | Authorization: Basic YTpiYw==", 200}, step{"GET / | Authorization: basic YTpiYx", 429},
		step{"GET / | Authorization: token k", 200}, step{"GET / | Authorization: TOKEN k", 429})
	walk(t, "{attributes: {k: {cookie: sid}}, rules: [{name: r, key: [k], limit: 1/h}]}",
		step{"GET / | Cookie: sid=k", 200}, step{"GET / | Cookie: sid=%6B", 429}, step{`GET / | Cookie: a=b;sid = "k"`, 429})
	walk(t, `{attributes: {k: {header: Authorization}}, rules: [{name: r, match: {k: bearer k}, limit: 0/s}]}`,
		step{"GET / | Authorization: Bearer  k", 429})
}

func TestBearerKeepsItsStoredUsage(t *testing.T) {
	store, limit := must(mete.NewMemory()), mete.TokenBucket(1, time.Hour)
	stored := []mete.Charge{{Key: mete.NewKey("r").With("Bearer k"), Limit: limit, Cost: 1}}
	if err := store.Take(t.Context(), stored, make([]mete.Decision, 1)); err != nil {
		t.Fatal(err)
	}
	set := rules.Set{
		Attributes: []rules.Attribute{{Name: "k", From: rules.FromHeader, Field: "authorization"}},
		Rules:      []rules.Rule{{Name: "r", Key: []string{"k"}, Limit: limit}},
	}
	h := must(httplimit.New(must(rules.New(set, store))))(empty)
	if got := ask(h, peer, "GET / | Authorization: bearer k").Code; got != 429 {
		t.Errorf("%d, want 429", got)
	}
}

func TestKeyWithDifferingRepeatsIsABadRequest(t *testing.T) {
	walk(t, "{attributes: {k: {query: api_key}}, rules: [{name: r, match: {path: /v1}, key: [k], limit: 1/h}]}",
		step{"GET /v1?api_key=junk1&api_key=k", 400}, step{"GET /v1?api_key=&api_key=k", 400},
		step{"GET /v1?api_key=junk;api_key=k", 400}, step{"GET /v2?api_key=junk1&api_key=k", 200},
		step{"GET /v1?api_key=k&api_key=%6B", 200}, step{"GET /v1?api_key=k", 429}, step{"GET /v1?api_key=junk1", 200})
	walk(t, "{attributes: {k: {header: X-Key}}, rules: [{name: r, key: [k], limit: 1/h}]}",
		step{"GET / | X-Key: junk | X-Key: k", 400}, step{"GET / | X-Key: k | X-Key: k", 200})
	walk(t, "{attributes: {k: {header: X-Key}}, rules: [{name: r, key: [k], limit: 1/h, shadow: true}]}",
		step{"GET / | X-Key: junk | X-Key: k", 200})
	walk(t, "{attributes: {k: {cookie: sid}}, rules: [{name: r, key: [k], limit: 1/h}]}",
		step{"GET / | Cookie: sid=junk1; sid=k", 200}, step{"GET / | Cookie: sid=junk2 | Cookie: sid=k", 429},
		step{"GET /", 429}, step{"GET / | Cookie: sid=k; sid=k", 200})
}

func TestRepeatsOfAMatchedValueAreReadings(t *testing.T) {
	walk(t, "{attributes: {do: {query: do}}, rules: [{name: r, match: {do: export}, limit: 0/s}]}",
		step{"GET /?do=view&do=export", 429}, step{"GET /?do=view&do=list", 200})
}

func TestTooManyReadingsAreABadRequest(t *testing.T) {
	many := "GET /?"
	for i := range 300 {
		many += "&do=" + strings.Repeat("a", i)
	}
	walk(t, "{attributes: {do: {query: do}}, rules: [{name: r, match: {do: a, path: /x}, limit: 9/s}]}",
		step{many, 400}, step{"GET " + strings.Repeat(`/a;b\c%2fd%5ce%3bf/%2e//..`, 9000), 400},
		step{"GET /" + strings.Repeat("A", 900_000), 200})
}

func TestBracesMatchOneSegment(t *testing.T) {
	walk(t, `rules: [{name: r, match: {path: ["/orders/{id}", "/a/{orderID}/items/*", "/files/{rest...}"]}, limit: 0/s}]`,
		step{"GET /orders/7", 429}, step{"GET /orders/7/", 429}, step{"GET /orders/a%2Fb", 429},
		step{"GET /orders", 200}, step{"GET /orders/", 200}, step{"GET /orders/7/items", 200},
		step{"GET /a/7/items", 429}, step{"GET /a//items/1", 429}, step{"GET /a/7/8/items", 200}, step{"GET /files/a/b", 429})
}

func TestClientHeader(t *testing.T) {
	for header, spellings := range map[string][]string{
		"cf-connecting-ip": {"CF-Connecting-IP: 2001:db8::7 | X-Forwarded-For: 192.0.2.9", "CF-Connecting-IP: 192.0.2.9, 2001:db8::7"},
		"X-Real-IP":        {"X-Real-IP: 2001:db8::7"},
		"Forwarded": {
			`Forwarded: For="[2001:db8::7]:4711";proto=https`, `Forwarded: for=192.0.2.9, for="[2001:db8::7]:_p" | Forwarded: by=x;for=10.0.0.2`,
			`Forwarded: for="192.0.2.9, for="[2001:db8::7]"`,
		},
	} {
		h := guarded(`{client: {trusted_proxies: 10.0.0.0/8, header: ` + header + `}, rules: [{name: r, match: {ip: "2001:db8::7"}, limit: 0/s}]}`)
		for _, lines := range spellings {
			trusted, stranger := ask(h, "10.0.0.1:1", "GET / | "+lines).Code, ask(h, peer, "GET / | "+lines).Code
			if trusted != 429 || stranger != 200 {
				t.Errorf("%s: %d from a proxy and %d from a stranger", lines, trusted, stranger)
			}
		}
		if got := ask(h, "10.0.0.1:1", "GET / | X-Forwarded-For: 2001:db8::7").Code; got != 200 {
			t.Errorf("under %s, X-Forwarded-For is believed", header)
		}
	}
	if _, err := httplimit.PerClient(perMinute(1), httplimit.WithClientHeader("X-Real-IP")); !errors.Is(err, mete.ErrInvalid) {
		t.Errorf("a header that nobody is trusted with gives %v", err)
	}
}

func TestClientsBehindAUnixSocketHaveABudgetEach(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	server := &http.Server{Handler: guarded("{client: {trusted_proxies: [unix]}, rules: [{name: r, key: [ip], limit: 1/h}]}")}
	listener := must(net.Listen("unix", socket))
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", socket)
	}}}
	for _, s := range []step{{"192.0.2.1", 200}, {"192.0.2.2", 200}, {"192.0.2.3, 192.0.2.1", 429}} {
		r := must(http.NewRequest(http.MethodGet, "http://localhost/", nil))
		r.Header.Set("X-Forwarded-For", s.request)
		response, err := client.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != s.status {
			t.Errorf("%s: %d, want %d", s.request, response.StatusCode, s.status)
		}
	}
}

func TestListedOriginsCanReadARefusal(t *testing.T) {
	const preflight = "OPTIONS / | Access-Control-Request-Method: PUT | Access-Control-Request-Headers: x-key | Origin: "
	for _, c := range []struct {
		origins, request     string
		status               int
		origin, with, header string
	}{
		{"https://App.example:443/", "GET / | Origin: https://app.example", 429, "https://app.example", "true", "Retry-After"},
		{"https://app.example", preflight + "https://app.example", 204, "https://app.example", "true", "x-key"},
		{"https://app.example", preflight + "https://other.example", 429, "", "", ""},
		{"*", "GET / | Origin: https://other.example", 429, "*", "", "Retry-After"},
	} {
		w := ask(guarded(`{client: {cors_origins: "`+c.origins+`"}, rules: [{name: r, limit: 0/s}]}`), peer, c.request)
		h := w.Header()
		names := h.Get("Access-Control-Expose-Headers") + h.Get("Access-Control-Allow-Headers")
		if w.Code != c.status || h.Get("Access-Control-Allow-Origin") != c.origin ||
			h.Get("Access-Control-Allow-Credentials") != c.with || !strings.HasPrefix(names, c.header) {
			t.Errorf("%s: %d %v", c.request, w.Code, h)
		}
	}
}

func TestServersOwnFaultsAreLoggedAndNotShown(t *testing.T) {
	var log strings.Builder
	logger := httplimit.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))
	h := guarded("{attributes: {q: {from: caller}}, rules: [{name: plans, limit: 1/s, from: {limit: q}}]}",
		logger, httplimit.WithAttribute("q", func(*http.Request) string { return "lots" }))
	if w := ask(h, peer, "GET /"); w.Code != 500 || strings.Contains(w.Body.String(), "plans") || !strings.Contains(log.String(), "plans") {
		t.Errorf("%d %q, and the log has %q", w.Code, w.Body, &log)
	}
	h = must(httplimit.PerClient(perMinute(1), logger, httplimit.WithStore("r", downStore{})))(empty)
	if w := ask(h, peer, "GET /"); w.Code != 503 || !strings.Contains(log.String(), "the disk is on fire") {
		t.Errorf("%d, and the log has %q", w.Code, &log)
	}
}

type downStore struct{ mete.Store }

func (downStore) Take(context.Context, []mete.Charge, []mete.Decision) error {
	return errors.New("the disk is on fire")
}

func TestAMethodOverrideCountsHoweverTheRulesAreFiled(t *testing.T) {
	deletes := rules.Match{"method": {"DELETE"}}
	guarded := rules.Rule{Name: "deletes", Match: deletes, Limit: perMinute(1)}
	many := []rules.Rule{guarded}
	for _, method := range []string{"A", "B", "C", "D", "E"} {
		many = append(many, rules.Rule{Name: method, Match: rules.Match{"method": {method}}, Limit: perMinute(1)})
	}
	dear := rules.Rule{Name: "all", Limit: perMinute(10)}
	dear.Overrides = []rules.Override{{Match: deletes, Cost: rules.FixedCost(10)}}

	for name, list := range map[string][]rules.Rule{"one rule": {guarded}, "an index": many, "an override": {dear}} {
		timed(t, name, func(t *testing.T) {
			guard := must(httplimit.New(must(rules.New(rules.Set{Rules: list}, must(mete.NewMemory())))))
			for _, want := range []int{http.StatusOK, http.StatusTooManyRequests} {
				r := httptest.NewRequest(http.MethodPost, "/", nil)
				r.Header.Set("X-HTTP-Method-Override", "DELETE")
				w := httptest.NewRecorder()
				guard(answer(http.StatusOK)).ServeHTTP(w, r)
				if w.Code != want {
					t.Errorf("status %d, want %d", w.Code, want)
				}
			}
		})
	}
}
