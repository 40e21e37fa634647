// Package histogram counts values in fixed buckets, with no lock and no
// allocation.
package histogram

import "sync/atomic"

// Latencies are bounds in nanoseconds, from a decision in memory to a timeout.
var Latencies = []int64{1e3, 5e3, 25e3, 1e5, 25e4, 5e5, 1e6, 25e5, 5e6, 1e7, 25e6, 5e7, 1e8, 25e7, 5e8, 1e9}

// A Histogram is safe for concurrent use.
type Histogram struct {
	bounds []int64
	perOne float64
	counts []atomic.Uint64 // the last is above every bound
	sum    atomic.Uint64
}

// New returns a histogram with ascending upper bounds. Values and bounds are
// whole numbers, of which perOne make one unit of a snapshot.
func New(bounds []int64, perOne float64) *Histogram {
	return &Histogram{bounds: bounds, perOne: perOne, counts: make([]atomic.Uint64, len(bounds)+1)}
}

// Add counts a value, which must not be negative.
func (h *Histogram) Add(value int64) {
	i := 0
	for i < len(h.bounds) && value > h.bounds[i] {
		i++
	}
	h.counts[i].Add(1)
	h.sum.Add(uint64(value))
}

// A Snapshot describes all the values so far.
type Snapshot struct {
	Count uint64
	Sum   float64
	// AtMost has, for each of a fixed set of bounds, how many values were at or
	// below it.
	AtMost map[float64]uint64
}

// Snapshot reads the histogram. Sum may be off by the values being added meanwhile.
func (h *Histogram) Snapshot() Snapshot {
	s := Snapshot{Sum: float64(h.sum.Load()) / h.perOne, AtMost: make(map[float64]uint64, len(h.bounds))}
	for i := range h.counts {
		s.Count += h.counts[i].Load()
		if i < len(h.bounds) {
			s.AtMost[float64(h.bounds[i])/h.perOne] = s.Count
		}
	}
	return s
}
