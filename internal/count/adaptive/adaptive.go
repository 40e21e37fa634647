// Package adaptive moves a concurrency limit by the latency and failures of
// finished requests.
//
// It steers latency to a little above the backend's unloaded figure, which
// keeps the backend busy and its queue short. Under load that figure cannot be
// seen, so now and then a probe halves the limit until throughput falls: then
// nothing is queued, and the latency is the unloaded one. Only a limit that is
// being reached is probed.
package adaptive

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// Latencies here are multiples of the unloaded one.
const (
	calm   = 1.15 // below it, the limit rises by at least one
	target = 1.4
	// Outside these, capacity or the unloaded latency has changed.
	lowest, highest = 0.8, 1.9
)

const (
	probeEvery = 30  // windows
	reached    = 0.8 // the share of the limit in use at which it binds
	fallen     = 0.8 // the share of its best throughput at which a probe ends
	tolerated  = 0.1 // the share of requests that may fail
)

// Controller holds one limit. It is safe for concurrent use and reads no clock.
type Controller struct {
	min, max int64
	limit    atomic.Int64

	mu         sync.Mutex
	window     window
	skip       int64   // requests yet to finish that an earlier limit admitted
	unloaded   float64 // latency; 0 until known
	untilProbe int     // windows
	best       float64 // the probe's highest throughput; 0 between probes
}

// New returns a limit that starts at most and stays from least to most. It is
// never below 1, from which it could not recover, unless most is.
func New(least, most int64) *Controller {
	c := &Controller{min: min(max(least, 1), most), max: most}
	c.limit.Store(most)
	return c
}

// Limit returns the limit in force, without locking.
func (c *Controller) Limit() int64 { return c.limit.Load() }

// Observe records a finished request. inFlight is the slots held as it
// finished, its own included.
func (c *Controller) Observe(latency time.Duration, failed bool, inFlight int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.skip > 0 {
		c.skip--
		return
	}
	inFlight = max(inFlight, 1)
	if c.window.add(latency, failed, inFlight); !c.window.full() {
		return
	}
	// Clamping first keeps the conversion in range.
	next := int64(math.Round(min(max(c.next(), float64(c.min)), float64(c.max))))
	if c.limit.Swap(next) != next {
		c.skip = min(inFlight+min(inFlight, next), maxSamples*2)
	}
	c.window = window{}
}

// next returns the limit that a full window calls for.
func (c *Controller) next() float64 {
	w, limit := &c.window, float64(c.Limit())
	if failures := w.failures(); failures > tolerated {
		c.best = 0
		return math.Floor(limit * (1 - failures/2))
	}
	latency, inFlight := w.latency(), w.inFlight()
	if c.unloaded == 0 {
		c.unloaded = latency
	}
	load := latency / c.unloaded
	c.untilProbe = max(c.untilProbe-1, 0)
	if c.best > 0 || inFlight >= reached*limit && (c.untilProbe == 0 || load < lowest || load > highest) {
		return c.probe(latency, inFlight)
	}
	if load < 1 {
		c.unloaded += (latency - c.unloaded) / 8
	}
	// The root halves each step, so that noise does not swing the limit.
	next := limit * min(max(math.Sqrt(target/load), 0.5), 2)
	if load < calm {
		return max(next, limit+1)
	}
	return next
}

// probe takes one step down, or ends the probe at the limit that it has found.
func (c *Controller) probe(latency, inFlight float64) float64 {
	throughput := inFlight / latency // Little's law
	c.best = max(c.best, throughput)
	if throughput > fallen*c.best && c.Limit() > c.min {
		return min(inFlight, float64(c.Limit())) / 2
	}
	next := c.best * latency * target
	c.untilProbe = probeEvery
	// A change in mid-probe misleads it, so a new figure is checked at once.
	if change := latency / c.unloaded; change < lowest || change > 1/lowest {
		c.untilProbe = 0
	}
	c.unloaded, c.best = latency, 0
	return next
}
