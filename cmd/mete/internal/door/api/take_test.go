package api

import (
	"encoding/json/v2"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/internal/observe/warn"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

const acme = `{"attributes":{"tenant":"acme"}}`

func newServer(t testing.TB, ruleList string, opts ...mete.Option) *Server {
	t.Helper()
	file, err := rulefile.Parse("rules.yaml", []byte("attributes: {tenant: {from: caller}, tokens: {from: caller}}\nrules: ["+ruleList+"]"))
	if err != nil {
		t.Fatal(err)
	}
	store, err := mete.NewMemory(opts...)
	if err != nil {
		t.Fatal(err)
	}
	engine, err := rules.New(file.Set, store)
	if err != nil {
		t.Fatal(err)
	}
	s := New(engine, access.Token{}, slog.New(slog.DiscardHandler))
	return s
}

func send(s *Server, method, path string, body io.Reader) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequest(method, "http://localhost"+path, body))
	return w
}

func post(s *Server, body string) *httptest.ResponseRecorder {
	return send(s, http.MethodPost, "/v1/take", strings.NewReader(body))
}

func TestAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, "{name: api, key: [tenant], limit: 3/s, burst: 1}")
		for i, step := range []struct {
			after      time.Duration
			body       string
			status     int
			retryAfter string
			answer     string
		}{
			{0, `{"attributes":{"tenant":"acme"},"peek":true}`, 200, "", `{"outcome":"allowed","retry_after_ms":0,"delay_ms":0,"degraded":false,"limits":[{"rule":"api","outcome":"allowed","limit":3,"remaining":1,"retry_after_ms":0,"reset_after_ms":0,"banned":false,"shadow":false}]}`},
			{0, `{"attributes":{"tenant":"acme"},"cost":2}`, 429, "", `{"outcome":"never","delay_ms":0,"degraded":false,"limits":[{"rule":"api","outcome":"never","limit":3,"remaining":1,"reset_after_ms":0,"banned":false,"shadow":false}]}`},
			{0, acme, 200, "", `{"outcome":"allowed","retry_after_ms":0,"delay_ms":0,"degraded":false,"limits":[{"rule":"api","outcome":"allowed","limit":3,"remaining":0,"retry_after_ms":0,"reset_after_ms":334,"banned":false,"shadow":false}]}`},
			{333 * time.Millisecond, acme, 429, "1", `{"outcome":"limited","retry_after_ms":1,"delay_ms":0,"degraded":false,"limits":[{"rule":"api","outcome":"limited","limit":3,"remaining":0,"retry_after_ms":1,"reset_after_ms":1,"banned":false,"shadow":false}]}`},
			{time.Millisecond, acme, 200, "", `{"outcome":"allowed","retry_after_ms":0,"delay_ms":0,"degraded":false,"limits":[{"rule":"api","outcome":"allowed","limit":3,"remaining":0,"retry_after_ms":0,"reset_after_ms":334,"banned":false,"shadow":false}]}`},
			{0, `{"attributes":{}}`, 200, "", `{"outcome":"allowed","retry_after_ms":0,"delay_ms":0,"degraded":false,"limits":[]}`},
		} {
			time.Sleep(step.after)
			w := post(s, step.body)
			if w.Code != step.status || w.Body.String() != step.answer+"\n" ||
				w.Header().Get("Retry-After") != step.retryAfter || w.Header().Get("Content-Type") != "application/json" {
				t.Errorf("step %d: got %d %v %s", i, w.Code, w.Header(), w.Body)
			}
		}
	})
}

func TestSeveralLimitsGiveTheLongestWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, "{name: second, algorithm: fixed-window, limit: 1/s}, {name: minute, algorithm: fixed-window, limit: 1/min}")
		post(s, acme)
		time.Sleep(500 * time.Millisecond)
		w := post(s, acme)
		const want = `{"outcome":"limited","retry_after_ms":59500,"delay_ms":0,"degraded":false,"limits":[` +
			`{"rule":"second","outcome":"limited","limit":1,"remaining":0,"retry_after_ms":500,"reset_after_ms":500,"banned":false,"shadow":false},` +
			`{"rule":"minute","outcome":"limited","limit":1,"remaining":0,"retry_after_ms":59500,"reset_after_ms":59500,"banned":false,"shadow":false}]}` + "\n"
		if h := w.Header(); w.Body.String() != want || h.Get("Retry-After") != "60" ||
			!strings.Contains(h.Get("RateLimit"), `"minute";r=0;t=60`) || !strings.Contains(h.Get("RateLimit-Policy"), `"minute";q=1;w=60`) {
			t.Errorf("got %v %s", h, w.Body)
		}
	})
}

func TestADelayIsReturnedAndNotSlept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := newServer(t, "{name: paced, algorithm: leaky-bucket, limit: 3/s}"), time.Now()
		post(s, acme)
		if w := post(s, acme); w.Code != http.StatusOK || !strings.Contains(w.Body.String(), `"delay_ms":334`) || time.Since(start) != 0 {
			t.Errorf("got %d %s after %v", w.Code, w.Body, time.Since(start))
		}
	})
}

func TestBadInputIsAProblemAndChargesNothing(t *testing.T) {
	s := newServer(t, "{name: all, limit: 1/h}, {name: llm, match: {path: /chat}, limit: 9/h, cost: tokens}")
	largest := acme + strings.Repeat(" ", wire.MaxBody-len(acme))
	for _, c := range []struct {
		w      *httptest.ResponseRecorder
		status int
		detail string
	}{
		{post(s, `tenant=acme`), 400, "JSON object"},
		{post(s, `{"attributes":{},"cost":-5}`), 400, "cost"},
		{post(s, `{"attributes":{"tenat":"acme"}}`), 400, "tenat"},
		{post(s, `{"attributes":{"via":"http"}}`), 400, "via"},
		{post(s, `{"attributes":{"ip":"nowhere"}}`), 400, "ip"},
		{post(s, `{"attributes":{"path":"/chat"}}`), 400, "tokens"},
		{post(s, `{"attributes":{"path":"/chat","tokens":-1}}`), 400, "tokens"},
		{post(s, largest+" "), 413, "256 KiB"},
		{send(s, http.MethodPost, "/v1/take", io.MultiReader(strings.NewReader(largest+" "))), 413, "256 KiB"},
		{send(s, http.MethodGet, "/v1/take", strings.NewReader(acme)), 405, "POST"},
		{send(s, http.MethodPost, "/healthz", strings.NewReader(acme)), 404, "admin port"},
	} {
		var got struct {
			Status int    `json:"status"`
			Detail string `json:"detail"`
		}
		if err := json.Unmarshal(c.w.Body.Bytes(), &got); err != nil || c.w.Code != c.status || got.Status != c.status ||
			!strings.Contains(got.Detail, c.detail) || c.w.Header().Get("Content-Type") != "application/problem+json" {
			t.Errorf("got %d %s, want %d about %s", c.w.Code, c.w.Body, c.status, c.detail)
		}
	}
	if first, second := post(s, largest).Code, post(s, acme).Code; first != 200 || second != 429 {
		t.Errorf("then got %d and %d, want 200 and 429", first, second)
	}
}

func TestAFullStoreIsUnavailableAndLoggedOnce(t *testing.T) {
	s := newServer(t, "{name: api, key: [tenant], limit: 1/h, on_failure: refuse}", mete.WithMaxMemory(256<<10))
	var log strings.Builder
	s.warnings = warn.New(slog.New(slog.NewTextHandler(&log, nil)))
	unavailable := 0
	for i := 0; i < 20_000 && unavailable < 5; i++ {
		w := post(s, fmt.Sprintf(`{"attributes":{"tenant":%d}}`, i))
		if w.Code == http.StatusOK {
			continue
		}
		unavailable++
		if w.Code != http.StatusServiceUnavailable || !strings.Contains(w.Body.String(), `[{"rule":"api","outcome":"unavailable","limit":1,"shadow":false}]`) {
			t.Fatalf("got %d %s", w.Code, w.Body)
		}
	}
	if unavailable != 5 || strings.Count(log.String(), "memory budget") != 1 {
		t.Errorf("%d were unavailable; the log has %q", unavailable, &log)
	}
}

func TestAnUncountedAdmissionHasNoFigures(t *testing.T) {
	s := newServer(t, "{name: api, key: [tenant], limit: 5/h, on_failure: allow}", mete.WithMaxMemory(256<<10))
	for i := range 20_000 {
		w := post(s, fmt.Sprintf(`{"attributes":{"tenant":%d}}`, i))
		if strings.HasSuffix(w.Body.String(), `"degraded":true,"limits":[{"rule":"api","outcome":"allowed","limit":5,"shadow":false}]}`+"\n") {
			return
		}
	}
	t.Error("no answer was degraded and without figures")
}

func TestConcurrentTakesAdmitExactlyTheLimit(t *testing.T) {
	s := newServer(t, "{name: api, key: [tenant], limit: 50/day, algorithm: sliding-log}")
	var admitted [2]atomic.Int64
	var wg sync.WaitGroup
	for worker := range 16 {
		wg.Go(func() {
			for range 50 {
				if post(s, fmt.Sprintf(`{"attributes":{"tenant":%d}}`, worker%2)).Code == http.StatusOK {
					admitted[worker%2].Add(1)
				}
			}
		})
	}
	wg.Wait()
	if a, b := admitted[0].Load(), admitted[1].Load(); a != 50 || b != 50 {
		t.Errorf("admitted %d and %d, want 50 each", a, b)
	}
}
