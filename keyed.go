package mete

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/mete/mete/internal/count/algo"
)

// Keyed is a budget per key, in this process. It keeps a fingerprint of each
// key and not its text, forgets a key once its budget is whole again, and stays
// within a memory budget. It is safe for concurrent use, starts no goroutine
// and needs no closing.
type Keyed struct {
	memory Memory
	limit  atomic.Pointer[Limit]
	shapes shapes
}

// NewKeyed returns a limiter that gives each key the limit.
func NewKeyed(limit Limit, opts ...Option) (*Keyed, error) {
	m, err := NewMemory(opts...)
	if err != nil {
		return nil, err
	}
	k := &Keyed{memory: *m}
	if err := k.SetLimit(limit); err != nil {
		return nil, err
	}
	return k, nil
}

// Allow charges the key one unit and reports true if the caller may go now. It
// is never true with a delay, nor for a new key that finds no room.
func (k *Keyed) Allow(key string) bool {
	limit, states := k.limit.Load(), k.memory.table
	hash := states.Hash(fingerprint(key).under(limit).id())
	shard := states.Shard(states.Index(hash))
	now := k.memory.clock.now()
	shard.Lock()
	now = shard.Clamp(now)
	var outcome algo.Outcome // stays 0 unless the key can be decided in its slot
	if l := &limit.spec; l.HasLog() {
		if slot := shard.Wide.Find(hash); slot != nil {
			outcome = l.StepLog(&slot.Value.State, now)
			slot.Expiry = slot.Value.Expiry
		}
	} else if slot := shard.Narrow.Find(hash); slot != nil && slot.Expiry != moved {
		var h algo.Head
		h, outcome = l.Step(head(slot), now)
		if outcome == algo.Allowed {
			setHead(slot, h)
		}
	}
	ok := outcome == algo.Allowed
	if outcome == 0 {
		ok = k.memory.allow(shard, hash, &limit.spec, now)
	}
	shard.Unlock()
	return ok
}

// Take charges the key the cost if it is admitted. Under a leaky bucket the
// caller then sleeps for [Decision.Delay]. The error is for a cost out of
// range, or is [ErrFull].
func (k *Keyed) Take(key string, cost int64) (d Decision, err error) {
	err = k.take(&d, key, k.limit.Load(), cost, 0, false)
	return d, err
}

// TakeUnder is Take under a limit chosen for this call, such as the key's
// plan's. The key's usage carries over as it does for [Keyed.SetLimit].
func (k *Keyed) TakeUnder(limit Limit, key string, cost int64) (d Decision, err error) {
	if err := checkPerKey(&limit); err != nil {
		return Decision{}, err
	}
	if limit.shape != k.limit.Load().shape {
		k.shapes.note(&limit)
	}
	err = k.take(&d, key, &limit, cost, 0, false)
	return d, err
}

// Peek returns the decision that Take would, and charges nothing.
func (k *Keyed) Peek(key string, cost int64) (d Decision, err error) {
	err = k.take(&d, key, k.limit.Load(), cost, 0, true)
	return d, err
}

// Wait blocks until the key is admitted the cost, as [Limiter.Wait] does.
func (k *Keyed) Wait(ctx context.Context, key string, cost int64) error {
	var limit *Limit
	return wait(ctx, func(maxDelay time.Duration) (d Decision, err error) {
		limit = k.limit.Load()
		err = k.take(&d, key, limit, cost, maxDelay, false)
		return d, err
	}, func(turn Decision) {
		refund := Amendment{Key: fingerprint(key), Limit: *limit, Change: -cost, Receipt: turn.Receipt, Cancel: true}
		k.memory.amendInRoom(&refund)
	})
}

// Reset forgets the key's usage, under every limit that it may have been given.
func (k *Keyed) Reset(key string) {
	for limit := range k.shapes.all {
		k.memory.reset(fingerprint(key), limit)
	}
}

// Limit returns the limit in force.
func (k *Keyed) Limit() Limit { return *k.limit.Load() }

// SetLimit changes every key's limit, as [Limiter.SetLimit] does.
func (k *Keyed) SetLimit(limit Limit) error {
	if err := checkPerKey(&limit); err != nil {
		return err
	}
	k.shapes.note(&limit)
	k.limit.Store(&limit)
	return nil
}

// take writes to d in place, which is measurably quicker than returning it.
func (k *Keyed) take(d *Decision, key string, limit *Limit, cost int64, maxDelay time.Duration, peek bool) error {
	if err := checkCost(limit, cost); err != nil {
		return err
	}
	var c Charge
	c.Key = fingerprint(key)
	c.Limit = *limit
	c.Cost = cost
	c.MaxDelay = maxDelay
	c.Peek = peek
	return k.memory.takeOne(&c, d)
}

func checkPerKey(l *Limit) error {
	if l.given&withInitial != 0 {
		return invalid("initial is for a single budget, not one per key")
	}
	return checkRate(l)
}
