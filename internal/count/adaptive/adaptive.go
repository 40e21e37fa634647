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
	probing    bool
	best       float64 // the probe's highest throughput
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
	c.window.add(latency, failed, inFlight)
	if !c.window.full() {
		return
	}
	// Clamping first keeps the conversion in range.
	wanted := c.next()
	next := int64(math.Round(min(max(wanted, float64(c.min)), float64(c.max))))
	previous := c.limit.Swap(next)
	if next != previous {
		// Those in flight, and a round after them, still show the old limit's queue.
		c.skip = min(inFlight+min(inFlight, next), maxSamples*2)
	}
	c.window = window{}
}

// Pressure returns what Observe is to be told of the slots held, for a request that
// leaves some to others: a headroom below 100 percent and, if it is fair, up to a fifth of
// the rest. Such requests never fill the limit, which would then never seem to bind.
func Pressure(held int64, headroom int, fair bool) int64 {
	if fair {
		held += (held + 3) / 4
	}
	return held * 100 / int64(100-headroom)
}

// next returns the limit that a full window calls for.
func (c *Controller) next() float64 {
	w := &c.window
	limit := float64(c.Limit())
	failures := w.failures()
	if failures > tolerated {
		c.endProbe()
		return math.Floor(limit * (1 - failures/2))
	}
	latency, inFlight := w.latency(), w.inFlight()
	if c.unloaded == 0 {
		c.unloaded = latency
	}
	load := latency / c.unloaded
	c.untilProbe = max(c.untilProbe-1, 0)
	binds := inFlight >= reached*limit
	backendChanged := load < lowest || load > highest
	probeIsDue := binds && (c.untilProbe == 0 || backendChanged)
	if c.probing || probeIsDue {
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
	c.probing = true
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
	c.unloaded = latency
	c.endProbe()
	return next
}

func (c *Controller) endProbe() {
	c.probing = false
	c.best = 0
}
