package mete

import (
	"sync/atomic"
	"time"
)

const (
	// wallCheckGap is how often a clock in use looks at the wall clock, which
	// costs twice as much to read as the monotonic one.
	wallCheckGap = 10 * time.Millisecond
	// leastStep tells a step of the wall clock from the gap between two readings.
	leastStep = time.Millisecond
)

// clock reads microseconds since the Unix epoch, and never goes back. The real
// one counts on the monotonic clock. It catches up when the wall clock gets
// ahead, as after a suspension, and ignores it when it is set back.
type clock struct {
	epoch  time.Time
	wall   *wallClock
	custom func() int64
	start  int64
}

// wallClock is what the copies of a real clock share. Its times are nanoseconds.
type wallClock struct {
	epoch     atomic.Int64 // the wall time of the clock's epoch; it only grows
	nextCheck atomic.Int64 // since the clock's epoch
	read      func() time.Time
}

func newClock(now func() time.Time) clock {
	c := clock{epoch: time.Now()}
	if now != nil {
		latest := new(atomic.Int64)
		c.custom = func() int64 { return raise(latest, now().UnixMicro()) }
	} else {
		c.wall = &wallClock{read: time.Now}
		c.wall.epoch.Store(c.epoch.UnixNano())
	}
	c.start = c.now()
	return c
}

func (c *clock) now() int64 {
	if c.custom != nil {
		return c.custom()
	}
	elapsed := int64(time.Since(c.epoch))
	if elapsed >= c.wall.nextCheck.Load() {
		c.catchUp()
	}
	return int64(uint64(c.wall.epoch.Load()+elapsed) / 1000)
}

func (c *clock) catchUp() {
	// In this order, a pause between the readings cannot look like a step forward.
	wall := c.wall.read().UnixNano()
	elapsed := int64(time.Since(c.epoch))
	if epoch := wall - elapsed; epoch-c.wall.epoch.Load() >= int64(leastStep) {
		raise(&c.wall.epoch, epoch)
	}
	c.wall.nextCheck.Store(elapsed + int64(wallCheckGap))
}

// raise makes n at least as much as least, and returns it.
func raise(n *atomic.Int64, least int64) int64 {
	for {
		seen := n.Load()
		if least <= seen {
			return seen
		}
		if n.CompareAndSwap(seen, least) {
			return least
		}
	}
}
