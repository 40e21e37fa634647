package rulefile_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

// A client calls the engine of a rule file, on a clock that starts at midnight.
type client func(at time.Duration, cost int64) mete.Decision

func newClient(t *testing.T, text string) client {
	t.Helper()
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	now := start
	store, err := mete.NewMemory(mete.WithClock(func() time.Time { return now }))
	if err != nil {
		t.Fatal(err)
	}
	engine, err := rules.New(parse(t, text).Set, store)
	if err != nil {
		t.Fatal(err)
	}
	return func(at time.Duration, cost int64) mete.Decision {
		now = start.Add(at)
		req := engine.NewRequest(rules.ViaAPI)
		defer req.Release()
		(*core.Request)(req).Offer(rules.AttrIP, "203.0.113.7")
		req.Cost = cost
		res, err := engine.Take(t.Context(), req)
		if err != nil || res.Err != nil {
			t.Fatal(err, res)
		}
		return res.Decision
	}
}

// drain calls until it is refused, and returns how many calls were admitted.
func (c client) drain(at time.Duration) (n int) {
	for n < 1000 && c(at, 1).Allowed() {
		n++
	}
	return n
}

func TestWhatASaturatedRuleAdmits(t *testing.T) {
	example, err := os.ReadFile("../examples/rules.yaml")
	if err != nil {
		t.Fatal(err)
	}
	const s, day = time.Second, 24 * time.Hour
	for name, c := range map[string]struct {
		text string
		at   []time.Duration
		want []int
	}{
		"the example file":   {string(example), []time.Duration{0, 11 * s, 12 * s}, []int{5, 0, 1}},
		"burst is the count": {inRule("limit: 6/min"), []time.Duration{0}, []int{6}},
		"bucket in a minute": {inRule("limit: 10/min"), []time.Duration{0, 59 * s}, []int{10, 9}},
		"log in a minute":    {inRule("limit: 10/min", "algorithm: sliding-log"), []time.Duration{0, 59 * s}, []int{10, 0}},
		"a day ends at UTC midnight": {
			inRule("limit: 3/day"), []time.Duration{day - 2*s, day - s, day}, []int{3, 0, 3},
		},
		"a log of a year": {
			inRule("limit: 5/365d", "algorithm: sliding-log"), []time.Duration{0, s, 30 * day, 365 * day}, []int{5, 0, 0, 5},
		},
		"twin rules both hold": {
			"rules: [{name: a, key: ip, limit: 2/min}, {name: b, key: ip, limit: 10/24h}]",
			[]time.Duration{0, 60 * s, 120 * s, 180 * s, 240 * s, 300 * s}, []int{2, 2, 2, 2, 2, 0},
		},
	} {
		call := newClient(t, c.text)
		var got []int
		for _, at := range c.at {
			got = append(got, call.drain(at))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: admitted %v, want %v", name, got, c.want)
		}
	}
}

func TestLimitZeroNeverAdmits(t *testing.T) {
	for _, a := range mete.Algorithms() {
		limit := "limit: 0/s"
		if a == mete.AlgConcurrency {
			limit = "limit: 0"
		}
		call := newClient(t, inRule(limit, "on_failure: allow", fmt.Sprint("algorithm: ", a)))
		for cost := range int64(2) {
			if d := call(0, cost); d.Outcome != mete.Never || d.RetryAfter != 0 || d.Degraded {
				t.Errorf("%s, cost %d: %+v", a, cost, d)
			}
		}
	}
}
