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
	defer d.watcher.Close()
	for {
		select {
		case <-ticker.C:
			d.history.add(d.node.totals(), time.Now())
		case <-ctx.Done():
			return
		}
	}
}

// The kinds of request that are charted.
const (
	allowed = iota
	refused
	shadowRefused
	kinds // how many there are
)

// counts are running totals of each kind.
type counts [kinds]uint64

// A track is a ring of rates per second.
type track struct {
	last  counts
	rates [points][kinds]float32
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

func countsOf(r tally.RuleTotals) counts {
	return counts{allowed: r.Allowed, refused: r.Refused(), shadowRefused: r.ShadowRefused}
}

func (h *history) start(totals tally.Totals, now time.Time) {
	h.add(totals, now)
	h.taken = 0 // what came before has no rate
}

func (h *history) add(totals tally.Totals, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	slot := h.taken % points
	seconds := max(now.Sub(h.at), time.Millisecond).Seconds()
	h.at = now
	h.taken++

	requests := counts{
		allowed:       totals.Requests.Allowed,
		refused:       totals.Requests.Refused(),
		shadowRefused: totals.ShadowRefused,
	}
	h.requests.add(requests, slot, seconds)
	rules := make(map[string]*track, len(totals.Rules))
	for _, r := range totals.Rules {
		t := h.rules[r.Rule]
		if t == nil {
			t = new(track)
		}
		t.add(countsOf(r), slot, seconds)
		rules[r.Rule] = t
	}
	h.rules = rules

	h.failing = max(h.failing-1, 0)
	if failures := totals.Degraded + totals.Requests.Unavailable; failures != h.failures {
		h.failures = failures
		h.failing = recent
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
	return series{Allowed: h.rates(t, allowed), Refused: h.rates(t, refused), Shadow: h.rates(t, shadowRefused)}
}

func (h *history) rates(t *track, kind int) []float64 {
	rates := make([]float64, min(h.taken, points))
	if t == nil {
		return rates
	}
	oldest := h.taken - len(rates)
	for i := range rates {
		rate := float64(t.rates[(oldest+i)%points][kind])
		rates[i] = math.Round(rate*10) / 10
	}
	return rates
}

func (h *history) busyness(t *track) (sum float32) {
	if t == nil {
		return 0
	}
	for i := max(h.taken-recent, 0); i < h.taken; i++ {
		for _, rate := range t.rates[i%points] {
			sum += rate
		}
	}
	return sum
}
