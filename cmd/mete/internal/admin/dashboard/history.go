package dashboard

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/mete/mete/internal/observe/tally"
)

const (
	step = 2 * time.Second
	// points cover five minutes, in under 2 KB a rule.
	points = 151
	// recent points say which rules are busy, and whether the store is failing.
	recent = 8
)

// Record keeps the history of the node's traffic, until ctx ends.
func (d *Dashboard) Record(ctx context.Context) {
	ticker := time.NewTicker(step)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			d.history.add(d.node.totals(), time.Now())
		case <-ctx.Done():
			return
		}
	}
}

// counts are running totals: allowed, refused and shadow-refused.
type counts [3]uint64

// A track is a ring of rates per second.
type track struct {
	last  counts
	rates [points][len(counts{})]float32
}

type history struct {
	mu       sync.Mutex
	at       time.Time
	taken    int // points so far, on every track
	requests track
	rules    map[string]*track // those in force

	failures uint64
	failing  int // points until the last failure is no longer recent
}

func countsOf(r tally.RuleTotals) counts { return counts{r.Allowed, r.Refused(), r.ShadowRefused} }

func (h *history) start(totals tally.Totals, now time.Time) {
	h.add(totals, now)
	h.taken = 0 // what came before has no rate
}

func (h *history) add(totals tally.Totals, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	slot, seconds := h.taken%points, max(now.Sub(h.at), time.Millisecond).Seconds()
	h.at = now
	h.taken++

	h.requests.add(counts{totals.Requests.Allowed, totals.Requests.Refused()}, slot, seconds)
	rules := make(map[string]*track, len(totals.Rules))
	for _, r := range totals.Rules {
		t := h.rules[r.Rule]
		if t == nil {
			t = new(track)
		}
		t.add(countsOf(r), slot, seconds)
		rules[r.Rule] = t
		h.requests.rates[slot][2] += t.rates[slot][2]
	}
	h.rules = rules

	h.failing = max(h.failing-1, 0)
	if failures := totals.Degraded + totals.Requests.Unavailable; failures != h.failures {
		h.failures, h.failing = failures, recent
	}
}

func (t *track) add(now counts, slot int, seconds float64) {
	for i, n := range now {
		if n >= t.last[i] { // or else the rule was removed, and is back with new totals
			n -= t.last[i]
		}
		t.rates[slot][i] = float32(float64(n) / seconds)
	}
	t.last = now
}

// series are rates per second, the oldest first.
type series struct {
	Allowed []float64 `json:"allowed"`
	Refused []float64 `json:"refused"`
	Shadow  []float64 `json:"shadow"`
}

// series returns zeros for a rule that is too new to have a track. The caller
// holds the lock, as for busyness.
func (h *history) series(t *track) series {
	n := min(h.taken, points)
	kind := func(k int) []float64 {
		rates := make([]float64, n)
		for i := 0; t != nil && i < n; i++ {
			rates[i] = math.Round(float64(t.rates[(h.taken-n+i)%points][k])*10) / 10
		}
		return rates
	}
	return series{kind(0), kind(1), kind(2)}
}

func (h *history) busyness(t *track) (sum float32) {
	for i := max(h.taken-recent, 0); t != nil && i < h.taken; i++ {
		for _, rate := range t.rates[i%points] {
			sum += rate
		}
	}
	return sum
}
