// Package tally counts an engine's decisions, for package metrics and for the
// binary's dashboard. Counting takes no lock and allocates nothing.
package tally

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/observe/histogram"
	"github.com/mete/mete/rules"
)

// doors ends with the name for any door of the user's own.
var doors = [...]rules.Via{rules.ViaAPI, rules.ViaHTTP, rules.ViaGRPC, rules.ViaEnvoy, rules.ViaForwardAuth, "other"}

// Shares of a budget are counted in millionths.
const whole = 1_000_000

var shares = []int64{100_000, 250_000, 500_000, 750_000, 900_000, 990_000}

// A Collector counts for one engine. A *metrics.Collector converts to a pointer to it.
type Collector struct {
	engine *rules.Engine
	memory *mete.Memory // nil unless its size is reported

	took   *histogram.Histogram
	byName atomic.Pointer[map[string]*ruleCounts]
	mu     sync.Mutex // held to replace byName

	requests      [len(doors)]outcomeCounts
	degraded      atomic.Uint64
	shadowRefused atomic.Uint64 // requests, however many rules would refuse each
}

type outcomeCounts [mete.Never + 1]atomic.Uint64

type ruleCounts struct {
	used                     *histogram.Histogram
	outcomes                 outcomeCounts
	refusals                 reasonCounts
	overruled, shadowRefused atomic.Uint64
}

// New counts the engine's decisions from now on.
func New(engine *rules.Engine) *Collector {
	c := &Collector{engine: engine, took: histogram.New(histogram.Latencies, float64(time.Second))}
	c.byName.Store(new(map[string]*ruleCounts))
	c.follow()
	engine.Observe(c.observe)
	return c
}

// Report adds the size of memory to the metrics. Call it before the first scrape.
func (c *Collector) Report(memory *mete.Memory) { c.memory = memory }

// follow brings byName up to the rules in force, and returns both.
func (c *Collector) follow() ([]rules.Stats, map[string]*ruleCounts) {
	c.mu.Lock()
	defer c.mu.Unlock()
	inForce := c.engine.Stats()
	old := *c.byName.Load()
	byName := make(map[string]*ruleCounts, len(inForce))
	for _, s := range inForce {
		counts := old[s.Rule]
		if counts == nil {
			counts = &ruleCounts{used: histogram.New(shares, whole)}
		}
		byName[s.Rule] = counts
	}
	c.byName.Store(&byName)
	return inForce, byName
}

func (c *Collector) observe(_ context.Context, res *rules.Result) {
	if res.Peek {
		return
	}
	door := slices.Index(doors[:], res.Via)
	if door < 0 {
		door = len(doors) - 1
	}
	c.requests[door][res.Outcome].Add(1)
	c.took.Add(int64(res.Took))
	if res.Degraded {
		c.degraded.Add(1)
	}
	wouldRefuse := false
	for i := range res.Limits {
		a := &res.Limits[i]
		wouldRefuse = wouldRefuse || core.VerdictOf(a) == core.WouldRefuse
		counts := (*c.byName.Load())[a.Rule]
		if counts == nil {
			_, byName := c.follow()
			counts = byName[a.Rule]
		}
		if counts != nil { // or else the rule has just gone
			counts.add(a, res.Outcome)
		}
	}
	if wouldRefuse {
		c.shadowRefused.Add(1)
	}
}

func (r *ruleCounts) add(a *rules.Applied, request mete.Outcome) {
	d := &a.Decision
	switch verdict := core.VerdictOf(a); {
	case verdict == core.Admits && request != mete.Allowed:
		r.overruled.Add(1)
	case verdict == core.Abstains: // the engine counts it as undecided
	case verdict == core.WouldRefuse:
		r.shadowRefused.Add(1)
	default:
		r.outcomes[d.Outcome].Add(1)
	}
	r.refusals.add(d)
	if a.Counted && !d.Degraded { // a node's share is not the budget
		free := float64(d.Remaining) / float64(max(a.Limit.Capacity()+d.Granted, 1))
		r.used.Add(whole - int64(min(free, 1)*whole+0.5))
	}
}
