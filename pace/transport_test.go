package pace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
)

const api = "http://api.test/"

// script is a server that gives its replies in turn, and then 200s. A reply is a
// status and headers, such as "429|Retry-After: 1".
type script struct {
	mu      sync.Mutex
	replies []string
	start   time.Time
	times   []time.Duration
	bodies  []string
}

func serve(replies ...string) *script { return &script{replies: replies, start: time.Now()} }

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.times = append(s.times, time.Since(s.start))
	if r.Body != nil {
		s.bodies = append(s.bodies, string(must(io.ReadAll(r.Body))))
		r.Body.Close()
	}
	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody}
	if i := len(s.times) - 1; i < len(s.replies) {
		lines := strings.Split(s.replies[i], "|")
		must(fmt.Sscan(lines[0], &resp.StatusCode))
		for _, line := range lines[1:] {
			name, value, _ := strings.Cut(line, ": ")
			resp.Header.Add(name, value)
		}
	}
	return resp, nil
}

func send(t http.RoundTripper, req *http.Request) (int, error) {
	resp, err := t.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

func get(ctx context.Context, t http.RoundTripper, url string) (int, error) {
	return send(t, must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil)))
}

func together(n int, f func()) {
	var wg sync.WaitGroup
	for range n {
		wg.Go(f)
	}
	wg.Wait()
}

func TestBackoffDoublesToItsCap(t *testing.T) {
	b := backoff{10 * time.Millisecond, 30 * time.Second}
	for retries, want := range map[int]time.Duration{0: b.first, 11: b.first * 2048, 12: b.longest, 40: b.longest, 64: b.longest, 10_000: b.longest} {
		if got := b.after(retries); got != want {
			t.Errorf("after %d: got %v, want %v", retries, got, want)
		}
	}
}

func TestWaitBeforeARetry(t *testing.T) {
	const ms, s, date = time.Millisecond, time.Second, "|Date: Sun, 06 Nov 1994 08:49:37 GMT"
	for reply, want := range map[string][2]time.Duration{ // zero for no retry
		"429|Retry-After: 10000000000":                          {},
		"429|Retry-After: " + strings.Repeat("9", 30):           {},
		"429|Retry-After: -3":                                   {100 * ms, 150 * ms},
		"429|Retry-After: soon":                                 {100 * ms, 150 * ms},
		"429|Retry-After: Sun, 06 Nov 1994 08:49:00 GMT" + date: {100 * ms, 150 * ms},
		"429|Retry-After: Sun, 06 Nov 1994 08:49:57 GMT" + date: {20 * s, 21 * s},
		"429|Retry-After: 900":                                  {900 * s, 901 * s},
		"429|Retry-After: 3600":                                 {3600 * s, 3600 * s},
		"429|Retry-After: 3601":                                 {},
		`429|RateLimit: "a";r=3;t=1|RateLimit: "b";r=0;t=30`:    {30 * s, 32 * s},
		`429|RateLimit: "a";r=0;t=30|Retry-After: 5`:            {5 * s, 7 * s},
		`429|RateLimit: "a";r=0;t=30|Age: 9`:                    {100 * ms, 150 * ms},
		"403|Retry-After: 2":                                    {2 * s, 3 * s},
		"503|Retry-After: 2":                                    {2 * s, 3 * s},
		"502":                                                   {100 * ms, 150 * ms},
		"529":                                                   {100 * ms, 150 * ms},
		"403|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 30":    {30 * s, 32 * s},
		"403|X-RateLimit-Remaining: 9|X-RateLimit-Reset: 30":    {},
		"403":                {},
		"500|Retry-After: 2": {},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := serve(reply)
			status := must(get(t.Context(), must(NewTransport(server, WithMaxWait(time.Hour), WithBackoff(100*ms, 60*s))), api))
			if took := time.Since(server.start); took < want[0] || took > want[1] || (status == http.StatusOK) != (want[0] > 0) {
				t.Errorf("%s: %d after %v, want %v", reply, status, took, want)
			}
		})
	}
}

func TestOnlyIdempotentReplayableRequestsAreRetried(t *testing.T) {
	text := strings.Repeat("0123456789abcdef", 64)
	for _, c := range []struct {
		method, key string
		body        io.Reader
		attempts    int
	}{
		{http.MethodPost, "k", strings.NewReader(text), 2},
		{http.MethodPost, "", strings.NewReader(text), 1},
		{http.MethodPost, "k", io.MultiReader(strings.NewReader(text)), 1},
		{http.MethodPut, "", strings.NewReader(text), 2},
		{http.MethodPatch, "", strings.NewReader(text), 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			server, req := serve("429"), must(http.NewRequest(c.method, api, c.body))
			req.Header.Set("Idempotency-Key", c.key)
			body := req.Body
			status := must(send(must(NewTransport(server)), req))
			if !slices.Equal(server.bodies, slices.Repeat([]string{text}, c.attempts)) || (status == http.StatusOK) != (c.attempts == 2) || req.Body != body {
				t.Errorf("%s, key %q: %d after %d attempts", c.method, c.key, status, len(server.bodies))
			}
		})
	}
}

func TestRetriesAreBudgeted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := serve(slices.Repeat([]string{"503"}, 110)...)
		transport := must(NewTransport(server))
		if must(get(t.Context(), transport, api)); len(server.times) != 4 || server.times[3] < 700*time.Millisecond {
			t.Fatalf("attempts at %v", server.times)
		}
		for range 99 + 5 {
			must(get(t.Context(), transport, api))
		}
		server.replies = slices.Repeat([]string{"503"}, 200)
		if must(get(t.Context(), transport, api)); len(server.times) != 110+5+2 {
			t.Errorf("%d attempts, want ten retries, and one more for five successes", len(server.times))
		}
	})
}

func TestAPauseHoldsEveryCallerToThatHostAlone(t *testing.T) {
	for _, reply := range []string{"429|Retry-After: 30", `200|RateLimit: "a";r=0;t=30`} {
		synctest.Test(t, func(t *testing.T) {
			server := serve(reply)
			transport := must(NewTransport(server, WithRetries(0)))
			must(get(t.Context(), transport, api))
			must(get(t.Context(), transport, "http://other.test/"))
			together(5, func() { must(get(t.Context(), transport, "http://API.test:80/x")) })
			if server.times[1] != 0 || server.times[2] < 30*time.Second || server.times[3] == server.times[6] {
				t.Errorf("%s: requests at %v", reply, server.times)
			}
		})
	}
}

func TestCallersInTheLimitsQueueObeyAPauseAndThenTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := serve("200", "429|Retry-After: 25")
		transport := must(NewTransport(server, PerHost(mete.TokenBucket(1, 10*time.Second))))
		together(6, func() { must(get(t.Context(), transport, api)) })
		for i := 1; i < 7; i++ {
			if server.times[i]-server.times[i-1] < 10*time.Second || server.times[2] < 35*time.Second {
				t.Fatalf("requests at %v", server.times)
			}
		}
	})
}

type closeCounter struct {
	io.Reader
	closes int
}

func (c *closeCounter) Close() error { c.closes++; return nil }

func TestFailuresComeAtOnceAndCloseTheBody(t *testing.T) {
	for _, c := range []struct {
		reply string
		opt   Option
		want  error
	}{
		{"429|Retry-After: 30", WithRetries(3), mete.ErrDeadline},
		{"429|Retry-After: 301", WithRetries(3), ErrPaused},
		{"200", ForAll(mete.TokenBucket(1, time.Minute)), mete.ErrDeadline},
		{"200", ForAll(mete.TokenBucket(0, time.Minute)), mete.ErrNever},
	} {
		synctest.Test(t, func(t *testing.T) {
			server, body := serve(c.reply), &closeCounter{}
			transport := must(NewTransport(server, c.opt))
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			if status, err := get(ctx, transport, api); !errors.Is(err, mete.ErrNever) && fmt.Sprint(status) != c.reply[:3] {
				t.Errorf("%s: first got %d, %v", c.reply, status, err)
			}
			_, err := send(transport, must(http.NewRequestWithContext(ctx, http.MethodPut, api, body)))
			if took := time.Since(server.start); !errors.Is(err, c.want) || body.closes != 1 || took != 0 {
				t.Errorf("%s: %v after %v, %d closes", c.reply, err, took, body.closes)
			}
		})
	}
}

func TestASlowPaceFailsANearDeadlineAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := must(NewTransport(serve("429"), WithRetries(0)))
		must(get(t.Context(), transport, api))
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := get(ctx, transport, api); !errors.Is(err, mete.ErrDeadline) {
			t.Error(err)
		}
	})
}

func TestCancellingEndsAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := serve("429|Retry-After: 30")
		transport := must(NewTransport(server))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if _, err := get(ctx, transport, api); !errors.Is(err, context.Canceled) || time.Since(server.start) != time.Second {
			t.Errorf("%v after %v", err, time.Since(server.start))
		}
		must(get(t.Context(), transport, api)) // the line still moves
	})
}

func TestAServerCannotFreezeCallers(t *testing.T) {
	for _, reply := range []string{"429|Retry-After: 59", "429|Retry-After: 99999999999", `200|RateLimit: "a";r=0;t=999999999`} {
		synctest.Test(t, func(t *testing.T) {
			server := serve(slices.Repeat([]string{reply}, 100)...)
			transport := must(NewTransport(server, WithMaxWait(time.Minute), WithRetries(0)))
			must(get(t.Context(), transport, api))
			together(20, func() {
				if _, err := get(t.Context(), transport, api); err != nil && !errors.Is(err, ErrPaused) || time.Since(server.start) > time.Minute {
					t.Errorf("%s: %v after %v", reply, err, time.Since(server.start))
				}
			})
			server.replies = nil
			time.Sleep(time.Minute)
			if status, err := get(t.Context(), transport, api); status != http.StatusOK {
				t.Errorf("%s: later, %d, %v", reply, status, err)
			}
		})
	}
}

func TestAServerWithRoomSlowsNobody(t *testing.T) {
	const ample = `200|RateLimit: "a";r=900;t=3600`
	for name, c := range map[string]struct {
		replies []string
		rest    time.Duration
		most    time.Duration
	}{
		"no headers":       {nil, 0, 0},
		"ample quota":      {slices.Repeat([]string{ample}, 100), 0, 0},
		"a fresh quota":    {append([]string{"429|Retry-After: 1"}, slices.Repeat([]string{ample}, 100)...), 2 * time.Second, 200 * time.Millisecond},
		"one rare refusal": {append(slices.Repeat([]string{"200"}, 1000), "429|Retry-After: 1"), 2 * time.Second, 200 * time.Millisecond},
		"an old outage":    {slices.Repeat([]string{"429|Retry-After: 1"}, 20), time.Hour, 100 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := serve(c.replies...)
			transport := must(NewTransport(server, WithRetries(0)))
			for slices.ContainsFunc(c.replies[len(server.times):], func(r string) bool { return r[0] == '4' }) {
				must(get(t.Context(), transport, api))
			}
			time.Sleep(c.rest)
			start := time.Now()
			if together(100, func() { must(get(t.Context(), transport, api)) }); time.Since(start) > c.most {
				t.Errorf("%s: 100 requests took %v", name, time.Since(start))
			}
		})
	}
}

func TestWhoSharesABudget(t *testing.T) {
	limit := mete.TokenBucket(1, time.Second)
	synctest.Test(t, func(t *testing.T) {
		for want, opts := range map[time.Duration][]Option{
			0:               {PerHost(limit)},
			2 * time.Second: {ForAll(limit)},
			1 * time.Second: {PerHost(limit), WithStore("a", must(mete.NewMemory()))},
			3 * time.Second: {ForAll(limit), WithStore("a", must(mete.NewMemory()))},
		} {
			server := serve()
			for range 2 {
				transport := must(NewTransport(server, opts...))
				must(get(t.Context(), transport, api))
				must(get(t.Context(), transport, "https://api.test/"))
			}
			if took := time.Since(server.start); took != want {
				t.Errorf("took %v, want %v", took, want)
			}
		}
	})
}

func TestHostsAreBounded(t *testing.T) {
	hosts := &must(NewTransport(nil)).hosts
	busy := hosts.get("busy", time.Minute)
	for i := range 2 * maxHosts {
		if hosts.get(fmt.Sprint(i), time.Minute); hosts.get("busy", time.Minute) != busy || len(hosts.byName) > maxHosts {
			t.Fatalf("after %d hosts, %d are kept", i, len(hosts.byName))
		}
	}
}

func TestDiscardedBodiesKeepTheConnectionUnlessLongOrSlow(t *testing.T) {
	for kind, want := range map[string]int64{"short": 1, "long": 2, "stalled": 2} {
		var requests, connections atomic.Int64
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) > 1 {
				return
			}
			w.WriteHeader(http.StatusServiceUnavailable)
			_, _ = w.Write(make([]byte, cmp.Or(map[string]int{"long": 4 << 20}[kind], 100)))
			if kind == "stalled" {
				w.(http.Flusher).Flush()
				<-r.Context().Done()
			}
		}))
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				connections.Add(1)
			}
		}
		server.Start()
		status, err := get(t.Context(), must(NewTransport(server.Client().Transport)), server.URL)
		if server.Close(); status != http.StatusOK || connections.Load() != want {
			t.Errorf("%s: %d, %v, on %d connections", kind, status, err, connections.Load())
		}
	}
}

func TestBadOptions(t *testing.T) {
	limit := mete.TokenBucket(1, time.Second)
	for i, opts := range [][]Option{
		{PerHost(mete.Limit{})}, {PerHost(mete.Concurrency(1))}, {PerHost(limit.WithInitial(0))}, {PerHost(limit), ForAll(limit)},
		{WithStore("a", must(mete.NewMemory()))}, {ForAll(limit), WithStore("a", nil)},
		{WithRetries(-1)}, {WithBackoff(0, 1)}, {WithBackoff(2, 1)}, {WithMaxWait(0)},
	} {
		if _, err := NewTransport(nil, opts...); !errors.Is(err, mete.ErrInvalid) {
			t.Errorf("%d: %v", i, err)
		}
	}
}
