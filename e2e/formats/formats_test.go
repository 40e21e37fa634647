// Package formats holds a sample of everything that mete stores, and checks
// that this version opens it: the state file, Redis's state and rules, and tickets.
//
// A released sample never changes. A new format gets a folder of its own beside
// testdata/1, and a sample that is missing is made by
//
//	go -C e2e test ./formats -create
package formats

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"flag"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

var create = flag.Bool("create", false, "make the samples that are missing; none is overwritten")

const folder = "testdata/1"

// The samples are charged at these times, and opened at the last.
var (
	earlier = time.Date(2027, 1, 15, 7, 50, 0, 0, time.UTC)
	saved   = earlier.Add(20 * time.Minute)
	opened  = saved.Add(5 * time.Minute)
)

func TestStateFileOpens(t *testing.T) {
	open := func(c *clock) *mete.Memory { return must(mete.NewMemory(mete.WithClock(c.now))) }
	if wanted("memory.state") {
		c := clockAt(earlier)
		memory := open(c)
		writeJSON(t, "memory-tickets.json", newCaller(t, memory).charge(c))
		var file bytes.Buffer
		check(t, memory.Save(&file))
		write(t, "memory.state", file.Bytes())
	}
	memory := open(clockAt(opened))
	check(t, memory.Restore(bytes.NewReader(read(t, "memory.state"))))
	var held tickets
	check(t, json.Unmarshal(read(t, "memory-tickets.json"), &held))
	newCaller(t, memory).verify(held)
}

// A caller goes through an engine, so that the way from attributes to keys is
// part of what a sample fixes.
type caller struct {
	*testing.T
	engine *rules.Engine
}

func newCaller(t *testing.T, store mete.Store) caller {
	return caller{t, must(rules.New(must(rulefile.Read(filepath.Join(folder, "rules.yaml"))).Set, store))}
}

type client struct{ peer, apiKey string }

var (
	known     = client{"203.0.113.7:4000", "key-1"}
	anonymous = client{"[2001:db8::1]:4000", ""} // counted by prefix, even where the key is a header
)

func (c caller) take(who client, rule string, adjust ...func(*rules.Request)) (mete.Decision, string) {
	c.Helper()
	hr := httptest.NewRequest(http.MethodPost, "http://example.com/"+rule, nil)
	if hr.RemoteAddr = who.peer; who.apiKey != "" {
		hr.Header.Set("X-API-Key", who.apiKey)
	}
	r := c.engine.NewRequest(rules.ViaHTTP)
	defer r.Release()
	r.SetHTTP(hr)
	check(c.T, errors.Join(r.Set("tenant", "acme"), r.Set("tokens", "600")))
	r.Portable = true
	for _, f := range adjust {
		f(r)
	}
	result := must(c.engine.Take(c.Context(), r))
	if result.Degraded || len(result.Limits) != 1 {
		c.Fatalf("%s: %+v", rule, result)
	}
	return result.Decision, result.Ticket.String()
}

func peek(r *rules.Request) { r.Peek = true }
func hold(r *rules.Request) { r.Hold = time.Hour }

func (c caller) settle(ticket string, u rules.Usage) {
	c.Helper()
	check(c.T, must(c.engine.Ticket(ticket)).Settle(c.Context(), u))
}

func (c caller) failLogin() {
	_, ticket := c.take(known, "login")
	c.settle(ticket, rules.Usage{Status: 401})
}

type tickets struct{ Slot, Tokens, Settled string }

// charge leaves every kind of state in the store.
func (c caller) charge(clock *clock) (held tickets) {
	for _, at := range []time.Time{earlier, saved} {
		clock.Store(&at)
		for _, rule := range []string{"bucket", "leaky", "window", "month", "log", "sub-windows", "counter"} {
			c.take(known, rule)
		}
		c.take(anonymous, "bucket", func(r *rules.Request) { r.Cost = 2 })
		c.take(anonymous, "window", func(r *rules.Request) { r.Cost = 2 })
		_, held.Slot = c.take(known, "slots", hold)
		c.failLogin()
	}
	c.take(known, "warm")
	c.take(known, "ban")
	c.take(known, "ban")
	_, held.Settled = c.take(known, "tokens", hold)
	c.settle(held.Settled, rules.Usage{Attributes: map[string]int64{"tokens": 50}})
	_, held.Tokens = c.take(known, "tokens", hold)
	return held
}

// verify checks that the store has what charge left.
func (c caller) verify(held tickets) {
	expect := func(who client, rule string, remaining int64, wholeIn time.Duration) {
		c.Helper()
		if d, _ := c.take(who, rule, peek); d.Remaining != remaining || d.ResetAfter.Round(time.Minute) != wholeIn {
			c.Errorf("%s: %d remain and all is back in %v, want %d and %v", rule, d.Remaining, d.ResetAfter, remaining, wholeIn)
		}
	}
	const m, h = time.Minute, time.Hour
	expect(known, "bucket", 5, 6*h+26*m) // 2/7 of a day, less 25 minutes
	expect(anonymous, "bucket", 3, 13*h+18*m)
	expect(known, "leaky", 5, 6*h+26*m)
	expect(known, "warm", 0, 27*h+35*m) // the ramp yields 6 h 20 min of the day's refill
	expect(known, "window", 6, 45*m)
	expect(anonymous, "window", 5, 45*m)
	expect(known, "month", 5, 25*24*h+14*h+45*m)
	expect(known, "log", 5, 55*m)
	expect(known, "sub-windows", 5, 56*m)
	expect(known, "counter", 5, 105*m)

	remains := func(rule string, want int64) {
		c.Helper()
		if d, _ := c.take(known, rule, peek); d.Remaining != want {
			c.Errorf("%s: %d remain, want %d", rule, d.Remaining, want)
		}
	}
	remains("slots", 5)
	c.settle(held.Slot, rules.Usage{})
	remains("slots", 6)

	remains("tokens", 350)
	c.settle(held.Settled, rules.Usage{Attributes: map[string]int64{"tokens": 1}}) // a repeat changes nothing
	c.settle(held.Tokens, rules.Usage{Attributes: map[string]int64{"tokens": 100}})
	remains("tokens", 850)

	c.failLogin() // the third, if the tally of the first two was found
	for rule, want := range map[string]time.Duration{"ban": 115 * m, "login": 2 * h} {
		if d, _ := c.take(known, rule, peek); !d.Banned || d.RetryAfter != want {
			c.Errorf("%s: %+v, want a ban of %v", rule, d, want)
		}
	}
}

type clock struct{ atomic.Pointer[time.Time] }

func clockAt(at time.Time) *clock {
	c := new(clock)
	c.Store(&at)
	return c
}

func (c *clock) now() time.Time { return *c.Load() }

func wanted(name string) bool {
	_, err := os.Stat(filepath.Join(folder, name))
	return *create && errors.Is(err, fs.ErrNotExist)
}

func read(t *testing.T, name string) []byte {
	data, err := os.ReadFile(filepath.Join(folder, name))
	check(t, err)
	return data
}

func write(t *testing.T, name string, data []byte) {
	check(t, os.WriteFile(filepath.Join(folder, name), data, 0o644))
}

func writeJSON(t *testing.T, name string, v any) {
	write(t, name, append(must(json.Marshal(v, json.Deterministic(true), jsontext.WithIndent("  "))), '\n'))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
