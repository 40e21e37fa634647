package api

import (
	"encoding/json/v2"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

func newNode(t *testing.T, url string, nodes int, ruleList string) *Server {
	t.Helper()
	quiet := slog.New(slog.DiscardHandler)
	file, err := rulefile.Parse("rules.yaml", []byte("attributes: {tenant: {from: caller}}\nrules: ["+ruleList+"]"))
	if err != nil {
		t.Fatal(err)
	}
	store, err := redisstore.Open(url, redisstore.WithNodes(nodes), redisstore.WithLogger(quiet), redisstore.WithTimeout(5*time.Second))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	engine, err := rules.New(file.Set, store)
	if err != nil {
		t.Fatal(err)
	}
	s := New(engine, access.Token{}, quiet)
	return s
}

func stoppedRedis(t *testing.T) *redistest.Server {
	redis := redistest.Start(t)
	redis.Kill()
	return redis
}

func wantAnswer(t *testing.T, w *httptest.ResponseRecorder, status int, texts ...string) (ticket string) {
	t.Helper()
	for _, text := range texts {
		if w.Code != status || !strings.Contains(w.Body.String(), text) {
			t.Errorf("got %d %s, want %d with %s", w.Code, w.Body, status, text)
		}
	}
	var answer struct {
		Ticket string `json:"ticket"`
	}
	if err := json.Unmarshal(w.Body.Bytes(), &answer); err != nil {
		t.Fatal(err)
	}
	return answer.Ticket
}

func amend(s *Server, verb, ticket, more string) *httptest.ResponseRecorder {
	return send(s, http.MethodPost, "/v1/"+verb, strings.NewReader(`{"ticket":"`+ticket+`"`+more+`}`))
}

func TestAnswersWhileRedisIsDown(t *testing.T) {
	url := stoppedRedis(t).URL
	const degraded = `"degraded":true`
	for _, lease := range []string{"true", "false"} {
		s := newNode(t, url, 2, "{name: api, limit: 2/h, lease: "+lease+"}")
		wantAnswer(t, post(s, `{"attributes":{},"peek":true}`), 200, degraded, `"limit":2,"remaining":1,`)
		wantAnswer(t, post(s, `{"attributes":{},"cost":2}`), 503, degraded, `"outcome":"unavailable","limit":2,"shadow":false}`)
		wantAnswer(t, post(s, acme), 200, degraded, `"limit":2,"remaining":0,`)
		w := post(s, acme)
		wantAnswer(t, w, 429, degraded, `"remaining":0,"retry_after_ms":5000,`)
		if h := w.Header(); h.Get("Retry-After") != "5" || h.Get("RateLimit") != `"api";r=0;t=5` {
			t.Errorf("a share of one an hour has the headers %v", h)
		}
		// The node's own usage now shows that the whole limit has no room for two.
		wantAnswer(t, post(s, `{"attributes":{},"cost":2}`), 429, degraded, `"remaining":0,"retry_after_ms":1`)
		wantAnswer(t, post(s, `{"attributes":{},"cost":3}`), 429, `"outcome":"never","limit":2,"shadow":false}`)
		if got := s.engine.Stats()[0]; got.Local != 3 || got.Undecided != 2 { // the peek is in neither
			t.Errorf("got %+v", got)
		}
	}
	for policy, status := range map[string]int{"allow": 200, "refuse": 503} {
		s := newNode(t, url, 2, "{name: api, limit: 2/h, on_failure: "+policy+"}")
		w := post(s, acme)
		wantAnswer(t, w, status, degraded, `"limit":2,"shadow":false}`)
		if h, got := w.Header(), s.engine.Stats()[0]; h.Get("RateLimit")+h.Get("Retry-After") != "" || got.Local != 0 || got.Undecided != 1 {
			t.Errorf("%s: got %v and %+v", policy, h, got)
		}
	}
}

func TestTicketsOfAnOutage(t *testing.T) {
	redis := stoppedRedis(t)
	const (
		list = `{name: calls, match: {tenant: local}, limit: 20/400d}, {name: slots, match: {tenant: local}, algorithm: concurrency, limit: 2},
  {name: open, match: {tenant: allow}, limit: 20/400d, on_failure: allow}`
		local   = `{"attributes":{"tenant":"local"},"cost":4,"hold_ms":60000}`
		settled = `{"outcome":"settled","degraded":true}`
	)
	a, b := newNode(t, redis.URL, 2, list), newNode(t, redis.URL, 2, list)

	for _, tenant := range []string{"allow", "no-rule"} {
		ticket := wantAnswer(t, post(a, `{"attributes":{"tenant":"`+tenant+`"},"hold_ms":60000}`), 200, "ticket")
		for _, s := range []*Server{a, b} {
			wantAnswer(t, amend(s, "renew", ticket, ""), 200, "renewed")
			wantAnswer(t, amend(s, "settle", ticket, `,"cost":9`), 200, settled)
		}
		for i := range len(ticket) {
			if ticket[i] != 'B' {
				wantAnswer(t, amend(a, "settle", ticket[:i]+"B"+ticket[i+1:], ""), 404, "unknown")
			}
		}
	}

	ticket := wantAnswer(t, post(a, local), 200, `"remaining":6,`)
	wantAnswer(t, post(a, local), 429, `"rule":"slots","outcome":"limited"`)
	wantAnswer(t, amend(b, "settle", ticket, `,"cost":1`), 503, "again")
	wantAnswer(t, amend(a, "renew", ticket, ""), 200, "renewed")
	wantAnswer(t, amend(a, "settle", ticket, `,"cost":1`), 200, settled)
	wantAnswer(t, amend(a, "settle", ticket, `,"cost":1`), 200, settled)
	wantAnswer(t, amend(a, "settle", ticket, `,"cost":0`), 404, "not recorded")
	ticket = wantAnswer(t, post(a, local), 200, `"remaining":5,`)

	redis.Restart()
	redistest.Await(t, "another node to answer", func() bool { return amend(b, "settle", ticket, "").Code != 503 })
	wantAnswer(t, amend(b, "settle", ticket, ""), 200, settled)
}

func TestSettleCanBeRepeatedAfterAnOutage(t *testing.T) {
	redis := redistest.Start(t)
	s := newNode(t, redis.URL, 1, "{name: api, limit: 20/400d}")
	ticket := wantAnswer(t, post(s, `{"attributes":{},"cost":9,"hold_ms":60000}`), 200, `"degraded":false`)
	redis.Do("SAVE")
	redis.Kill()
	wantAnswer(t, amend(s, "settle", ticket, `,"cost":2`), 503, "safe to send it again")
	redis.Restart()
	redistest.Await(t, "the settlement", func() bool { return amend(s, "settle", ticket, `,"cost":2`).Code == 200 })
	wantAnswer(t, post(s, acme), 200, `"degraded":false`, `"remaining":17,`)
}

func TestTicketSpansClusterSlots(t *testing.T) {
	url := redistest.StartCluster(t).URL
	const list = "{name: each, key: [tenant], limit: 20/400d}, {name: all, limit: 50/400d}, {name: slots, algorithm: concurrency, limit: 1}"
	a, b := newNode(t, url, 2, list), newNode(t, url, 2, list)
	ticket := wantAnswer(t, post(a, `{"attributes":{"tenant":"acme"},"cost":9,"hold_ms":60000}`), 200, `"degraded":false`)
	wantAnswer(t, post(b, acme), 429, `"rule":"slots","outcome":"limited"`)
	wantAnswer(t, amend(b, "renew", ticket, ""), 200, "renewed")
	wantAnswer(t, amend(b, "settle", ticket, `,"cost":2`), 200, `"degraded":false`)
	wantAnswer(t, amend(a, "settle", ticket, `,"cost":2`), 200, "settled")
	wantAnswer(t, amend(a, "settle", ticket, `,"cost":0`), 404, "not recorded")
	wantAnswer(t, post(a, acme), 200, `"remaining":17,`, `"remaining":47,`)
}
