package node

import (
	"os"
	"runtime/debug"
)

const (
	// heapFloor is allocated and never touched. net/http leaves garbage with each
	// request, which on a small heap starts a collection every few milliseconds. A
	// higher GOGC would multiply the store's memory too.
	heapFloor = 32 << 20
	// heapSpare is the heap for all but usage, beside heapFloor.
	heapSpare = 40 << 20
	// Under a smaller budget, connections could outweigh usage, and a limit would
	// keep the collector running.
	leastLimitedBudget = 64 << 20
	// Over this budget, the limit would overflow.
	mostLimitedBudget = 1 << 60
)

// limitHeap keeps the process within the size that docs/reference/operations.md gives. A
// growing table leaves garbage in pieces too small to use again, which takes the
// heap past twice its size. It returns the way to lift the limit.
func (c *Config) limitHeap() (lift func()) {
	budget := c.MaxMemory
	userHasSetOne := os.Getenv("GOMEMLIMIT") != ""
	if userHasSetOne || budget < leastLimitedBudget || budget > mostLimitedBudget {
		return func() {}
	}
	if c.Store != memoryStore {
		budget *= 2 // the Redis store has a budget of its own, for outages
	}
	before := debug.SetMemoryLimit(2*budget + heapFloor + heapSpare)
	return func() { debug.SetMemoryLimit(before) }
}
