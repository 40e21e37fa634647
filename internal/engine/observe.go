package engine

import (
	"context"
	"slices"
	"time"
)

// An Observer hears of each decision, peeks included, before its door does. It
// is called on the request's goroutine, so it must be quick. It must neither
// change the result nor keep it.
type Observer func(ctx context.Context, res *Result)

// Observe adds an observer, for the rest of the engine's life.
func (e *Engine) Observe(o Observer) { e.ObserveForNow(o) }

// ObserveForNow adds an observer until stop is called. It may still hear of the
// decisions that had begun by then.
func (e *Engine) ObserveForNow(o Observer) (stop func()) {
	e.changeObservers(func(all []*Observer) []*Observer { return append(all, &o) })
	return func() {
		e.changeObservers(func(all []*Observer) []*Observer {
			return slices.DeleteFunc(all, func(other *Observer) bool { return other == &o })
		})
	}
}

// changeObservers gives change a copy, since requests are reading the list.
func (e *Engine) changeObservers(change func([]*Observer) []*Observer) {
	e.observing.Lock()
	defer e.observing.Unlock()
	var all []*Observer
	if earlier := e.observers.Load(); earlier != nil {
		all = slices.Clone(*earlier)
	}
	all = change(all)
	e.observers.Store(&all)
}

// epoch makes timing one reading of the monotonic clock, where time.Now takes two.
var epoch = time.Now()

// A timing is the start of a decision. Nothing is timed if nobody is observing.
type timing struct {
	observers *[]*Observer
	start     time.Duration // since epoch
}

func (e *Engine) startTiming() timing {
	observers := e.observers.Load()
	if observers == nil {
		return timing{}
	}
	return timing{observers, time.Since(epoch)}
}

// tell gives the result to the observers.
func (t timing) tell(ctx context.Context, res *Result) {
	if t.observers == nil {
		return
	}
	res.Took = time.Since(epoch) - t.start
	for _, o := range *t.observers {
		(*o)(ctx, res)
	}
}

// Stats counts the requests that one rule matched but the store did not count.
type Stats struct {
	Rule string
	// Skipped requests lacked an attribute of the key, or would have been bad
	// requests if the rule were not a shadow.
	Skipped uint64
	// Undecided requests were counted nowhere, because the store failed or had
	// no room. The rule's OnFailure admitted or refused them.
	Undecided uint64
	// Local requests were decided by this node's share while the store failed, or
	// by a shared budget because their rule had no room for the key.
	Local uint64
}

// Stats returns the counts of each rule, in the order of the set.
func (e *Engine) Stats() []Stats {
	rules := e.Policy().Rules
	stats := make([]Stats, len(rules))
	for i := range stats {
		c := rules[i].Counts
		stats[i] = Stats{
			Rule:      rules[i].Name,
			Skipped:   c.Skipped.Load(),
			Undecided: c.Undecided.Load(),
			Local:     c.Local.Load(),
		}
	}
	return stats
}
