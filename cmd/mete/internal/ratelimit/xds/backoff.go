package xds

import (
	"context"
	"math"
	"math/rand/v2"
	"time"
)

// shortestWait keeps a setting of 0 from making a busy loop.
const shortestWait = 100 * time.Millisecond

// Backoff is a wait that grows with each failure in a row.
type Backoff struct {
	Initial time.Duration
	Max     time.Duration
	Factor  float64 // multiplies the wait each time; at 1 or less it stays at Initial
	Jitter  bool    // wait a random time between Initial and that
}

func (b Backoff) wait(failures int) time.Duration {
	longest := float64(max(b.Max, shortestWait))
	first := min(float64(max(b.Initial, shortestWait)), longest)
	wait := first
	if b.Factor > 1 {
		wait = min(first*math.Pow(b.Factor, float64(failures)), longest)
	}
	if b.Jitter {
		wait = first + rand.Float64()*(wait-first)
	}
	return time.Duration(wait)
}

// around returns from half of a wait to one and a half times it, so that replicas part.
func around(wait time.Duration) time.Duration {
	wait = max(wait, shortestWait)
	return wait/2 + rand.N(wait)
}

func sleep(ctx context.Context, wait time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(wait):
	}
}
