package service

import (
	"context"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var (
	home   = netip.MustParseAddr("192.0.2.1")
	abroad = netip.MustParseAddr("192.0.2.2")
)

// A rig is a source, and the service that it asks.
type rig struct {
	*testing.T
	*source
	server  *httptest.Server
	handler atomic.Pointer[handler]
	asked   atomic.Int64
	log     strings.Builder
}

type handler func(w http.ResponseWriter, r *http.Request, key string)

// accounts knows the keys that begin with "real", and gives them the plan.
func accounts(plan string, delay time.Duration) handler {
	return func(w http.ResponseWriter, r *http.Request, key string) {
		select {
		case <-time.After(delay):
		case <-r.Context().Done():
		}
		if !strings.HasPrefix(key, "real") {
			http.NotFound(w, r)
			return
		}
		_, _ = fmt.Fprintf(w, `{"plan": %q}`, plan)
	}
}

func answers(status int, body string) handler {
	return func(w http.ResponseWriter, _ *http.Request, _ string) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func run(t *testing.T, h handler, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t}
		r.serve(h)
		r.server = httptest.NewTestServer(t, r)
		opened, err := Open(Config{
			URL: "http://accounts.test/find?code=secret", By: "api_key", Token: "secret-token",
			Fields: []string{"plan", "quota"}, Log: slog.New(slog.NewTextHandler(&r.log, nil)),
		})
		if err != nil {
			t.Fatal(err)
		}
		r.source = opened.(*source)
		r.endpoint.transport.Proxy = nil
		r.endpoint.transport.DialContext = r.server.Client().Transport.(*http.Transport).DialContext
		defer r.Close()
		test(r)
		synctest.Sleep(2 * timeout)
		equal(t, "calls left", len(r.calls), 0)
		equal(t, "addresses left", len(r.clients.byNetwork), 0)
		equal(t, "a secret is logged", strings.Contains(r.log.String(), "secret"), false)
	})
}

func (r *rig) serve(h handler) { r.handler.Store(&h) }

func (r *rig) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.asked.Add(1)
	var question map[string]string
	if err := json.UnmarshalRead(req.Body, &question); err != nil || len(question) != 1 {
		r.Errorf("the question is %v: %v", question, err)
	}
	(*r.handler.Load())(w, req, question["api_key"])
}

// plan returns the key's plan, "unknown" or "error".
func (r *rig) plan(key string, client netip.Addr) string {
	row, known, err := r.Find(r.Context(), key, client, nil)
	switch {
	case err != nil:
		return "error"
	case !known:
		return "unknown"
	}
	return row[0]
}

// expect looks a key up, and checks how long that took and the calls made so far.
func (r *rig) expect(key, plan string, wait time.Duration, asked int64) {
	r.Helper()
	start := time.Now()
	equal(r.T, "plan", r.plan(key, home), plan)
	equal(r.T, "wait", time.Since(start), wait)
	synctest.Wait()
	equal(r.T, "calls", r.asked.Load(), asked)
}

// together runs n functions at once, and counts what they return.
func together(n int, f func(i int) string) map[string]int {
	results := make([]string, n)
	var callers sync.WaitGroup
	for i := range n {
		callers.Go(func() { results[i] = f(i) })
	}
	callers.Wait()
	counts := map[string]int{}
	for _, result := range results {
		counts[result]++
	}
	return counts
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestTheValueIsPostedAndTheAnswerIsItsRow(t *testing.T) {
	const key = "a \"b\"\né"
	run(t, func(w http.ResponseWriter, r *http.Request, got string) {
		equal(t, "key", got, key)
		equal(t, "request", r.Method+" "+r.RequestURI, "POST /find?code=secret")
		equal(t, "type", r.Header.Get("Content-Type"), "application/json")
		equal(t, "token", r.Header.Get("Authorization"), "Bearer secret-token")
		_, _ = io.WriteString(w, `{"quota": 12345678901234567890 , "plan": "pr\u006f", "other": [true]}`)
	}, func(r *rig) {
		row, known, err := r.Find(r.Context(), key, home, nil)
		if err != nil || !known || !slices.Equal(row, []string{"pro", "12345678901234567890"}) {
			r.Errorf("got %q, %v, %v", row, known, err)
		}
	})
}

func TestNullAndMissingFieldsAreAbsent(t *testing.T) {
	run(t, answers(http.StatusOK, `{"plan": null}`), func(r *rig) { r.expect("k", "", 0, 1) })
}

func TestAWrongAnswerIsAnErrorThatQuotesNothing(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{200, ``, "not one JSON object"},
		{200, `null`, "not one JSON object"},
		{200, `["secret"]`, "not one JSON object"},
		{200, `<p>secret`, "not one JSON object"},
		{200, `{} {}`, "not one JSON object"},
		{200, `{"secret": 1, "secret": 2}`, "not one JSON object"},
		{200, `{"plan": true}`, `"plan" in its answer`},
		{200, `{"quota": {"secret": 1}}`, `"quota" in its answer`},
		{200, `{}` + strings.Repeat(" ", maxAnswerBytes), "over 64 KiB"},
		{204, ``, "204"},
		{307, ``, "redirects are not followed"},
		{401, `secret`, "401"},
		{500, `{"plan": "secret"}`, "500"},
	} {
		run(t, answers(c.status, c.body), func(r *rig) {
			_, _, err := r.Find(r.Context(), "secret-key", home, nil)
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
				r.Errorf("%d %.40s: got %v", c.status, c.body, err)
			}
			equal(r.T, "calls", r.asked.Load(), 1)
			equal(r.T, "the error in Stats", r.Stats().Err, err)
			equal(r.T, "logged", strings.Contains(r.log.String(), "accounts.test"), true)
		})
	}
}

func TestAValueThatCannotBeSentIsUnknown(t *testing.T) {
	run(t, accounts("pro", 0), func(r *rig) {
		for _, key := range []string{"", "real\xff", "real" + strings.Repeat("k", maxValueBytes)} {
			r.expect(key, "unknown", 0, 0)
		}
	})
}

func TestAnAnswerIsRefreshedBehindTheRequestUntilTwiceItsTTL(t *testing.T) {
	run(t, accounts("free", time.Second), func(r *rig) {
		r.expect("real", "free", time.Second, 1)
		r.serve(accounts("pro", time.Second))
		time.Sleep(time.Minute - 1)
		r.expect("real", "free", 0, 1)
		time.Sleep(time.Minute)
		r.expect("real", "free", 0, 2)
		r.expect("real", "free", 0, 2)
		synctest.Sleep(time.Second)
		r.expect("real", "pro", 0, 2)

		r.serve(answers(http.StatusNotFound, ""))
		time.Sleep(2 * time.Minute)
		r.expect("real", "unknown", 0, 3)
		equal(r.T, "rows after the key is revoked", r.Stats().Rows, 0)
	})
}

func TestA404IsCachedForTenSeconds(t *testing.T) {
	run(t, answers(http.StatusNotFound, ""), func(r *rig) {
		r.expect("real", "unknown", 0, 1)
		r.serve(accounts("pro", 0))
		time.Sleep(10*time.Second - 1)
		r.expect("real", "unknown", 0, 1)
		time.Sleep(time.Nanosecond)
		r.expect("real", "unknown", 0, 2)
		r.expect("real", "pro", 0, 2)
		s := r.Stats()
		equal(r.T, "hits, misses, errors, rows", fmt.Sprint(s.Hits, s.Misses, s.Errors, s.Rows), "1 3 0 1")
		equal(r.T, "checked", s.Checked, time.Now())
	})
}

func TestAnswersLastAnHourWhileTheServiceHangs(t *testing.T) {
	run(t, accounts("pro", 0), func(r *rig) {
		start := time.Now()
		r.expect("real", "pro", 0, 1)
		r.serve(accounts("late", time.Hour))
		time.Sleep(30 * time.Minute)
		r.expect("real", "pro", timeout, 2)
		r.expect("real", "pro", 0, 2) // only the first request waits
		time.Sleep(retryAfter)
		r.expect("real", "pro", 0, 3)
		r.expect("real-but-new", "error", timeout, 4)
		time.Sleep(time.Until(start.Add(time.Hour)))
		r.expect("real", "error", timeout, 5)
		equal(r.T, "errors", r.Stats().Errors, 4)
		equal(r.T, "the cause", errors.Is(r.Stats().Err, errTimeout), true)

		r.serve(accounts("back", 0))
		r.expect("real", "back", 0, 6)
		equal(r.T, "the error afterwards", r.Stats().Err, nil)
	})
}

func TestAServiceThatIsDownMakesNoKeyAbsent(t *testing.T) {
	run(t, accounts("pro", 0), func(r *rig) {
		r.expect("real", "pro", 0, 1)
		r.serve(func(http.ResponseWriter, *http.Request, string) { panic(http.ErrAbortHandler) })
		time.Sleep(59 * time.Minute)
		equal(r.T, "cached", r.plan("real", home), "pro")
		equal(r.T, "not cached", r.plan("secret-key", home), "error")
	})
}

func TestAnAnswerThatStallsTimesOut(t *testing.T) {
	run(t, func(w http.ResponseWriter, r *http.Request, _ string) {
		_, _ = io.WriteString(w, `{"plan": `)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}, func(r *rig) { r.expect("real", "error", timeout, 1) })
}

func TestOneCallersCancellationFailsNoOther(t *testing.T) {
	run(t, accounts("pro", time.Second), func(r *rig) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Second/4)
		defer cancel()
		_, _, err := r.Find(ctx, "real", home, nil)
		equal(r.T, "the first caller", err, context.DeadlineExceeded)
		r.expect("real", "pro", 3*time.Second/4, 1)
	})
}

func TestColdKeysMakeOneCallEach(t *testing.T) {
	const callers, keys = 64, 10_000
	run(t, accounts("pro", time.Millisecond), func(r *rig) {
		got := together(callers, func(caller int) string {
			// Eight callers go in step, from each of eight starting points.
			for i := range keys {
				if plan := r.plan(fmt.Sprint("real", (i+caller%8*keys/8)%keys), home); plan != "pro" {
					return plan
				}
			}
			return "pro"
		})
		equal(r.T, "callers that found every key", got["pro"], callers)
		equal(r.T, "calls", r.asked.Load(), keys)
	})
}

func TestCallsInFlightAreBounded(t *testing.T) {
	run(t, accounts("pro", time.Second/2), func(r *rig) {
		time.AfterFunc(time.Second/4, func() { equal(r.T, "in flight", r.asked.Load(), maxInFlight) })
		got := together(2*maxInFlight, func(i int) string { return r.plan(fmt.Sprint("real", i), netip.Addr{}) })
		equal(r.T, "answered", got["pro"], 2*maxInFlight)
	})
}

func TestRealKeysAreNotCapped(t *testing.T) {
	run(t, accounts("pro", 10*time.Millisecond), func(r *rig) {
		got := together(1000, func(i int) string { return r.plan(fmt.Sprint("real", i), home) })
		equal(r.T, "answered", got["pro"], 1000)
	})
}

func TestAFloodOfUnknownKeysIsCappedAndLocksOutNoKnownKey(t *testing.T) {
	run(t, accounts("pro", 0), func(r *rig) {
		r.expect("real", "pro", 0, 1)
		time.Sleep(10 * time.Minute)
		for i := range placesPerClient {
			equal(r.T, "within the cap", r.plan(fmt.Sprint("fake", i), home), "unknown")
		}
		const asked = 1 + placesPerClient
		r.expect("fake-too", "error", 0, asked)
		r.expect("real-but-new", "error", 0, asked)
		r.expect("fake0", "unknown", 0, asked)
		r.expect("real", "pro", 0, asked+1)
		equal(r.T, "from another address", r.plan("real-but-new", abroad), "pro")
		synctest.Sleep(time.Second)
		r.expect("fake-too", "unknown", 0, asked+3)
	})
}

func TestAFloodAtOnceFromOneIPv6NetworkIsCapped(t *testing.T) {
	run(t, accounts("pro", 100*time.Millisecond), func(r *rig) {
		time.AfterFunc(time.Second, func() { equal(r.T, "calls in a second", r.asked.Load(), placesPerClient) })
		got := together(1000, func(i int) string {
			return r.plan(fmt.Sprint("fake", i), netip.MustParseAddr(fmt.Sprint("2001:db8::", i)))
		})
		equal(r.T, "unknown, which only a call can say", int64(got["unknown"]), r.asked.Load())
		equal(r.T, "errors", got["error"], 1000-2*placesPerClient)
	})
}

func TestAClosedSourceAnswersAndRefreshesNothing(t *testing.T) {
	run(t, accounts("pro", time.Second), func(r *rig) {
		time.AfterFunc(time.Second/2, r.Close)
		r.expect("real", "pro", time.Second, 1)
		time.Sleep(time.Minute)
		r.expect("real", "pro", 0, 1)
		r.expect("real-too", "pro", time.Second, 2)
	})
}

func TestTheCacheIsBoundedAnd404sEvictNoRow(t *testing.T) {
	id := func(i int) digest { return sha256.Sum256(fmt.Append(nil, i)) }
	large := answer{known: true, row: []string{strings.Repeat("x", 1<<20)}}
	c := newCache()
	for i := range 100 {
		c.put(&entry{id: id(i), answer: large})
		c.get(id(0))
	}
	for i := range 50_000 {
		c.put(&entry{id: id(100 + i)})
	}
	equal(t, "rows of 1 MiB", len(c.known.byID), 63)
	equal(t, "404s", len(c.unknown.byID), unknownBytes/entryBytes)
	equal(t, "the row in use is kept", c.knows(id(0)), true)
	equal(t, "an idle row is kept", c.knows(id(1)), false)
}

func TestOpenRefusesABadConfigAndQuotesNoSecret(t *testing.T) {
	for want, c := range map[string]Config{
		"must be like http": {URL: "secret.test/x", By: "k"},
		"url must be":       {URL: "http://a.test/secret%zz", By: "k"},
		"password":          {URL: "http://u:secret@a.test", By: "k"},
		"needs by":          {URL: "http://a.test"},
		"line break":        {URL: "http://a.test", By: "k", Token: "secret\n"},
		"negative":          {URL: "http://a.test", By: "k", TTL: -1},
	} {
		_, err := Open(c)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", want, err)
		}
	}
}

func FuzzParseRow(f *testing.F) {
	f.Add([]byte(`{"plan": "pr\u006f"}`))
	f.Add([]byte(`{"plan": -1.5e3, "x": []}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		row, err := parseRow(body, []string{"plan"})
		if err != nil {
			return
		}
		equal(t, "cells", len(row), 1)
		var want struct {
			Plan string `json:"plan"`
		}
		if json.Unmarshal(body, &want) == nil {
			equal(t, "plan", row[0], want.Plan)
		}
	})
}
