package engine

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

// An Observer hears of each decision, peeks included, before its door does. It
// is called on the request's goroutine, so it must be quick. It must neither
// change the result nor keep it.
type Observer func(ctx context.Context, res *Result)

// Observe adds an observer, for the rest of the engine's life.
func (e *Engine) Observe(o Observer) {
	e.mu.Lock()
	defer e.mu.Unlock()
	all := []Observer{o}
	if earlier := e.observers.Load(); earlier != nil {
		all = slices.Concat(*earlier, all)
	}
	e.observers.Store(&all)
}

// epoch makes timing one reading of the monotonic clock, where time.Now takes two.
var epoch = time.Now().Add(-1)

// startTiming returns 0 if nobody is observing.
func (e *Engine) startTiming() time.Duration {
	if e.observers.Load() == nil {
		return 0
	}
	return time.Since(epoch)
}

func (e *Engine) tell(ctx context.Context, res *Result, start time.Duration) {
	if start == 0 {
		return
	}
	res.Took = time.Since(epoch) - start
	for _, o := range *e.observers.Load() {
		o(ctx, res)
	}
}

type counts struct{ skipped, undecided, local atomic.Uint64 }

// Stats counts the requests that one rule matched but the store did not count.
type Stats struct {
	Rule string
	// Skipped requests lacked an attribute of the key, or would have been bad
	// requests if the rule were not a shadow.
	Skipped uint64
	// Undecided requests were counted nowhere, because the store failed or had
	// no room. The rule's OnFailure admitted or refused them.
	Undecided uint64
	// Local requests were decided by this node's share while the store failed.
	Local uint64
}

// Stats returns the counts of each rule, in the order of the set.
func (e *Engine) Stats() []Stats {
	rules := e.policy.Load().rules
	stats := make([]Stats, len(rules))
	for i := range stats {
		c := rules[i].counts
		stats[i] = Stats{rules[i].name, c.skipped.Load(), c.undecided.Load(), c.local.Load()}
	}
	return stats
}
