package httplimit_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rules"
)

func call(ctx context.Context, guard middleware, handler http.HandlerFunc) (w *httptest.ResponseRecorder) {
	w = httptest.NewRecorder()
	defer func() { _ = recover() }()
	guard(handler).ServeHTTP(w, from(peer).WithContext(ctx))
	return w
}

func answer(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func TestSlotIsFreedHoweverTheHandlerEnds(t *testing.T) {
	redis := must(redisstore.Open("redis://"+redistest.Start(t).Addr, redisstore.WithTimeout(10*time.Second)))
	defer redis.Close()
	for _, store := range []mete.Store{must(mete.NewMemory()), redis} {
		guard := must(httplimit.PerClient(mete.Concurrency(1), httplimit.WithStore("slots", store)))
		for name, end := range map[string]func(ctx context.Context, w http.ResponseWriter, hangUp func()){
			"disconnect": func(_ context.Context, _ http.ResponseWriter, hangUp func()) { hangUp() },
			"timeout":    func(ctx context.Context, _ http.ResponseWriter, _ func()) { <-ctx.Done() },
			"error":      func(_ context.Context, w http.ResponseWriter, _ func()) { w.WriteHeader(http.StatusBadGateway) },
			"panic":      func(context.Context, http.ResponseWriter, func()) { panic("oops") },
		} {
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			during := 0
			call(ctx, guard, func(w http.ResponseWriter, _ *http.Request) {
				during = call(t.Context(), guard, answer(200)).Code
				end(ctx, w, cancel)
			})
			cancel()
			if after := call(t.Context(), guard, answer(200)).Code; during != 429 || after != 200 {
				t.Errorf("%T, %s: %d during and %d after", store, name, during, after)
			}
		}
	}
}

func TestTickets(t *testing.T) {
	timed(t, "a slow handler keeps its slot", func(t *testing.T) {
		guard := must(httplimit.PerClient(mete.Concurrency(1)))
		w := call(t.Context(), guard, func(http.ResponseWriter, *http.Request) {
			time.Sleep(time.Hour)
			wantResponse(t, call(t.Context(), guard, answer(200)), 429, "Retry-After: 1")
		})
		wantResponse(t, w, 200, `RateLimit-Policy: "per-client";q=1;qu="concurrent-requests"`, `RateLimit: "per-client";r=0`)
	})
	timed(t, "a handler settles through an inner limiter", func(t *testing.T) {
		outer, inner := must(httplimit.PerClient(perMinute(10), httplimit.WithHold())), must(httplimit.PerClient(mete.Concurrency(1)))
		call(t.Context(), func(h http.Handler) http.Handler { return outer(inner(h)) }, func(_ http.ResponseWriter, r *http.Request) {
			if err := httplimit.Ticket(r.Context()).Settle(r.Context(), rules.Usage{Cost: new(int64(7))}); err != nil {
				t.Error(err)
			}
		})
		wantResponse(t, call(t.Context(), outer, answer(200)), 200, `RateLimit: "per-client";r=2;t=60`)
	})
	timed(t, "a cost is an error without WithHold", func(t *testing.T) {
		outer := must(httplimit.PerClient(perMinute(10)))
		inner := must(httplimit.PerClient(mete.Concurrency(1)))
		for _, guard := range []middleware{outer, inner} {
			var err error
			call(t.Context(), guard, func(_ http.ResponseWriter, r *http.Request) {
				err = httplimit.Ticket(r.Context()).Settle(r.Context(), rules.Usage{Cost: new(int64(7))})
			})
			if !errors.Is(err, mete.ErrInvalid) {
				t.Errorf("got %v", err)
			}
		}
	})
	timed(t, "a cost that comes after the handler has returned is an error", func(t *testing.T) {
		guard := must(httplimit.PerClient(perMinute(10), httplimit.WithHold()))
		var ticket *rules.Ticket
		call(t.Context(), guard, func(_ http.ResponseWriter, r *http.Request) { ticket = httplimit.Ticket(r.Context()) })
		for range 2 {
			if err := ticket.Settle(t.Context(), rules.Usage{Cost: new(int64(7))}); !errors.Is(err, rules.ErrNoTicket) {
				t.Errorf("a late cost: %v", err)
			}
		}
		if err := ticket.Settle(t.Context(), rules.Usage{}); err != nil {
			t.Errorf("a repeat with no cost: %v", err)
		}
		wantResponse(t, call(t.Context(), guard, answer(200)), 200, `RateLimit: "per-client";r=8;t=60`)
	})
	timed(t, "only listed statuses count", func(t *testing.T) {
		guard := guardOf(rules.Rule{Name: "login", Limit: perMinute(2), CountStatus: []int{401}, Ban: time.Hour})
		for _, handler := range []http.HandlerFunc{
			answer(302), answer(401), func(http.ResponseWriter, *http.Request) {},
			func(_ http.ResponseWriter, r *http.Request) {
				_ = httplimit.Ticket(r.Context()).Settle(r.Context(), rules.Usage{})
			},
			func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(http.StatusEarlyHints)
				w.WriteHeader(http.StatusUnauthorized)
			},
		} {
			if call(t.Context(), guard, handler).Code == 429 {
				t.Error("refused too soon")
			}
		}
		wantResponse(t, call(t.Context(), guard, answer(200)), 429, "Retry-After: 3600")
	})
	timed(t, "an unseen status counts", func(t *testing.T) {
		wantStatuses(t, guardOf(rules.Rule{Name: "login", Limit: perMinute(1), CountStatus: []int{401}}), "200 429", from(peer), from(peer))
	})
}

func TestWatchedResponsesCanFlushAndHijack(t *testing.T) {
	guard := guardOf(rules.Rule{Name: "login", Limit: perMinute(9), CountStatus: []int{401}})
	server := httptest.NewServer(guard(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)); err != nil {
			t.Error(err)
		}
		w.Header().Set("Content-Length", "2")
		w.(http.Flusher).Flush()
		conn, _, err := w.(http.Hijacker).Hijack()
		defer must(conn, err).Close()
		must(io.WriteString(conn, "hi"))
	})))
	defer server.Close()
	res, err := server.Client().Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if body := must(io.ReadAll(res.Body)); string(body) != "hi" {
		t.Errorf("got %q", body)
	}
}

func TestCostReachesEveryNestedLimiterThatReadsIt(t *testing.T) {
	redis := must(redisstore.Open("redis://"+redistest.Start(t).Addr, redisstore.WithTimeout(10*time.Second)))
	defer redis.Close()
	limit := mete.SlidingLog(100, time.Hour)
	for _, store := range []mete.Store{must(mete.NewMemory()), redis} {
		outer := must(httplimit.PerClient(limit, httplimit.WithStore("outer", store), httplimit.WithHold()))
		inner := must(httplimit.PerClient(limit, httplimit.WithStore("inner", store), httplimit.WithHold()))
		set := rules.Set{
			Attributes: []rules.Attribute{{Name: "tokens"}},
			Rules:      []rules.Rule{{Name: "tokens", Limit: limit, Cost: rules.CostFrom("tokens")}},
		}
		estimate := httplimit.WithAttribute("tokens", func(*http.Request) string { return "1" })
		middle := must(httplimit.New(must(rules.New(set, store)), estimate, httplimit.WithHold()))
		nest := func(h http.Handler) http.Handler { return outer(middle(inner(h))) }
		call(t.Context(), nest, func(_ http.ResponseWriter, r *http.Request) {
			ticket := httplimit.Ticket(r.Context())
			misspelt := rules.Usage{Cost: new(int64(50)), Attributes: map[string]int64{"tokns": 1}}
			if err := ticket.Settle(r.Context(), misspelt); !errors.Is(err, mete.ErrInvalid) {
				t.Errorf("%T: a wrong name got %v", store, err)
			}
			for _, u := range []rules.Usage{{Cost: new(int64(7))}, {Attributes: map[string]int64{"tokens": 30}}} {
				if err := ticket.Settle(r.Context(), u); err != nil {
					t.Errorf("%T: %v", store, err)
				}
			}
		})
		got := strings.Join(call(t.Context(), nest, answer(200)).Header().Values("RateLimit"), ", ")
		for _, left := range []string{`"outer";r=92;`, `"tokens";r=69;`, `"inner";r=92;`} {
			if !strings.Contains(got, left) {
				t.Errorf("%T: got %s, want %s", store, got, left)
			}
		}
	}
}
