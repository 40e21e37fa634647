package mete

import (
	"container/list"
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete/internal/count/adaptive"
	"github.com/mete/mete/internal/count/algo"
)

// Semaphore is a [Concurrency] limit per key, in this process. The key "" is
// for a limit with one budget. It remembers a key, by a fingerprint, only while
// a caller holds or waits for its slots. It is safe for concurrent use, starts
// no goroutine and needs no closing.
//
// Under [Limit.WithAdaptive] all keys have the same moving limit, which follows
// how long slots are held and the failures that [Semaphore.Do] sees.
type Semaphore struct {
	*semaphore
	asker asker
}

// semaphore is what the views of [Semaphore.For] have in common.
type semaphore struct {
	limit  atomic.Pointer[slotLimit]
	epoch  time.Time
	shards [64]slotShard
}

type slotLimit struct {
	Limit
	moving *adaptive.Controller // nil unless adaptive
}

// inForce returns the count for a key with so many slots held. A lone caller may pass a
// lowered adaptive limit, which could otherwise never learn that it may rise.
func (l *slotLimit) inForce(held int64) int64 {
	if l.moving != nil && held > 0 {
		return l.moving.Limit()
	}
	return l.spec.Count
}

func (l *slotLimit) never(c *claim) bool {
	return l.spec.Count == 0 || c.cost > c.sem.asker.usable(l.spec.Count)
}

type slotShard struct {
	sync.Mutex
	keys  map[Key]*slots
	peak  int      // of len(keys), since the map was made
	spare *slots   // saves an allocation per idle key
	_     [32]byte // fills the cache line
}

// claim is one caller's share. Its shard's lock guards it.
type claim struct {
	sem   *Semaphore
	shard *slotShard
	slots *slots // nil unless it is held
	cost  int64
	since time.Duration // from sem.epoch; 0 unless admitted under an adaptive limit

	// These are for a waiter.
	decided chan error
	queue   *list.List
	place   *list.Element
}

// NewSemaphore returns a semaphore that gives each key the limit, which must
// be a [Concurrency] one.
func NewSemaphore(limit Limit) (*Semaphore, error) {
	s := &Semaphore{semaphore: &semaphore{epoch: time.Now()}}
	if err := s.SetLimit(limit); err != nil {
		return nil, err
	}
	return s, nil
}

// Acquire blocks until the key has cost slots free, and holds them until release
// is called. Calling that again does nothing. Callers are served in order of
// arrival, so small costs cannot starve a large one. The error is ctx's or
// [ErrNever], or wraps [ErrInvalid], and then nothing is held.
func (s *Semaphore) Acquire(ctx context.Context, key string, cost int64) (release func(), err error) {
	c, err := s.acquire(ctx, key, cost)
	if err != nil {
		return nil, err
	}
	return c.release, nil
}

// TryAcquire is Acquire without waiting. It reports false if the slots are not
// free, if others are waiting for them, or if the cost or headroom is out of range.
func (s *Semaphore) TryAcquire(key string, cost int64) (release func(), ok bool) {
	c, _, _ := s.enter(key, cost, false)
	if c != nil {
		return c.release, true
	}
	return nil, false
}

// Do calls f while holding slots, and returns Acquire's error or f's. An error
// or panic from f counts as a failure against an adaptive limit, so f should
// keep to itself the errors that are no sign of overload.
func (s *Semaphore) Do(ctx context.Context, key string, cost int64, f func() error) error {
	c, err := s.acquire(ctx, key, cost)
	if err != nil {
		return err
	}
	failed := true
	defer func() { c.finish(failed) }()
	err = f()
	failed = err != nil
	return err
}

// Limit returns the limit as it was set.
func (s *Semaphore) Limit() Limit { return s.limit.Load().Limit }

// Current returns the slots that a key may hold now: the limit's count, or
// where an adaptive limit has moved to.
func (s *Semaphore) Current() int64 {
	l := s.limit.Load()
	if l.moving != nil {
		return l.moving.Limit()
	}
	return l.spec.Count
}

// SetLimit changes every key's limit. Holders keep their slots. Waiters that
// now fit go at once, and those that no longer can get [ErrNever]. A changed
// adaptive limit starts again from its count.
func (s *Semaphore) SetLimit(limit Limit) error {
	if err := checkSlots(&limit); err != nil {
		return err
	}
	if old := s.limit.Load(); old != nil && old.Limit == limit {
		return nil
	}
	l := &slotLimit{Limit: limit}
	if least, ok := limit.Adaptive(); ok {
		l.moving = adaptive.New(least, limit.Count())
	}
	s.limit.Store(l)
	for i := range s.shards {
		shard := &s.shards[i]
		shard.Lock()
		latest := s.limit.Load()
		for _, k := range shard.keys {
			k.dismiss(latest)
			k.admit(latest)
		}
		shard.Unlock()
	}
	return nil
}

func checkSlots(l *Limit) error {
	if l.valid && l.spec.Kind != algo.Concurrency {
		return invalid("only a concurrency limit has slots to acquire; use Take or Wait")
	}
	return l.err()
}

func (s *Semaphore) acquire(ctx context.Context, key string, cost int64) (*claim, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c, leave, err := s.enter(key, cost, true)
	if leave == nil {
		return c, err
	}
	select {
	case err = <-c.decided:
		return c, err
	case <-ctx.Done():
		leave()
		return nil, ctx.Err()
	}
}

// enter returns a claim that is held, or one that is queued with the way to
// leave the queue, or none.
func (s *Semaphore) enter(key string, cost int64, queue bool) (c *claim, leave func(), err error) {
	id := fingerprint(key)
	shard := &s.shards[id.hi%uint64(len(s.shards))]
	c = &claim{sem: s, shard: shard, cost: cost}
	shard.Lock()
	defer shard.Unlock()
	limit := s.limit.Load() // under the lock, so that SetLimit misses no waiter
	if err := checkCost(&limit.Limit, cost); err != nil {
		return nil, nil, err
	}
	switch {
	case s.asker.headroom < 0 || s.asker.headroom > 100:
		return nil, nil, errHeadroom
	case limit.never(c):
		return nil, nil, ErrNever
	case cost == 0:
		return c, nil, nil
	}
	k := shard.open(id)
	switch {
	case k.isNext(c) && k.fits(c, limit):
		k.grant(c, limit)
		return c, nil, nil
	case !queue:
		return nil, nil, nil
	}
	c.decided = make(chan error, 1)
	k.enqueue(c)
	return c, s.leaver(c, k), nil
}

func (s *Semaphore) leaver(c *claim, k *slots) func() {
	return func() {
		c.shard.Lock()
		defer c.shard.Unlock()
		if len(c.decided) == 0 {
			k.dequeue(c)
			k.admit(s.limit.Load())
		} else if c.slots != nil { // admitted as it gave up
			c.free(s.limit.Load())
		}
	}
}

func (c *claim) release() { c.finish(false) }

func (c *claim) finish(failed bool) {
	c.shard.Lock()
	if c.slots != nil {
		limit := c.sem.limit.Load()
		if limit.moving != nil && c.since != 0 {
			a := &c.sem.asker
			pressure := adaptive.Pressure(c.slots.held, a.headroom, a.isFair())
			limit.moving.Observe(c.sem.now()-c.since, failed, pressure)
		}
		c.free(limit)
	}
	c.shard.Unlock()
}

func (c *claim) free(limit *slotLimit) {
	k := c.slots
	c.slots = nil
	k.add(&c.sem.asker, -c.cost)
	k.admit(limit)
	if k.held == 0 {
		c.shard.close(k)
	}
}

// now is never 0.
func (s *Semaphore) now() time.Duration { return time.Since(s.epoch) + 1 }

func (s *slotShard) open(id Key) *slots {
	k := s.keys[id]
	if k != nil {
		return k
	}
	k = s.spare
	s.spare = nil
	if k == nil {
		k = new(slots)
	}
	if s.keys == nil {
		s.keys = map[Key]*slots{}
	}
	k.key = id
	s.keys[id] = k
	s.peak = max(s.peak, len(s.keys))
	return k
}

func (s *slotShard) close(k *slots) {
	delete(s.keys, k.key)
	k.tenants, k.lanes = nil, nil // they are empty, and may have been large
	s.spare = k
	// A map never shrinks, so one that a crowd has left is replaced.
	if s.peak > 64 && len(s.keys) < s.peak/4 {
		s.keys = maps.Collect(maps.All(s.keys))
		s.peak = len(s.keys)
	}
}
