package mete

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/count/detach"
)

// Shared is a budget per key in a [Store], and so the same budget in every
// process that uses that store and name. The key "" is for a limit with one
// budget, and is the only one that can have [Limit.WithInitial]. Shared is safe
// for concurrent use, and needs no closing; its store may.
type Shared struct {
	store Store
	base  Key
	limit atomic.Pointer[Limit]

	// A leased key is decided in less time than its digest takes, so a few digests are kept.
	recent    *[64]atomic.Pointer[digested]
	lease     bool
	onFailure FailurePolicy
}

// SharedOption configures a [Shared].
type SharedOption func(*Shared)

// WithLease decides busy keys in this process, from blocks of units that are paid
// for ahead. Total admissions stay within the limit, but their timing can shift
// by up to a second. It is for token buckets without warm-up, and fixed windows.
func WithLease() SharedOption {
	return func(s *Shared) { s.lease, s.recent = true, new([64]atomic.Pointer[digested]) }
}

// WithFailurePolicy says what happens when the store cannot decide. The default
// is [FailLocal].
func WithFailurePolicy(p FailurePolicy) SharedOption { return func(s *Shared) { s.onFailure = p } }

// NewShared returns a limiter that keeps usage in the store under the name.
func NewShared(store Store, name string, limit Limit, opts ...SharedOption) (*Shared, error) {
	switch {
	case store == nil:
		return nil, invalid("a shared limiter needs a store")
	case name == "":
		return nil, invalid("a shared limiter needs a name, to keep its usage apart from others'")
	}
	s := &Shared{store: store, base: NewKey(name)}
	for _, opt := range opts {
		opt(s)
	}
	if err := s.SetLimit(limit); err != nil {
		return nil, err
	}
	return s, nil
}

// Take charges the key the cost if it is admitted. Under a leaky bucket the
// caller then sleeps for [Decision.Delay]. The error wraps [ErrInvalid], or is
// the cause of an [Unavailable] decision. A [Concurrency] limit is for
// [Shared.Acquire].
func (s *Shared) Take(ctx context.Context, key string, cost int64) (Decision, error) {
	return s.take(ctx, key, s.limit.Load(), cost, 0, false)
}

// Peek returns the decision that Take would, and charges nothing.
func (s *Shared) Peek(ctx context.Context, key string, cost int64) (Decision, error) {
	return s.take(ctx, key, s.limit.Load(), cost, 0, true)
}

// Wait blocks until the key is admitted the cost, as [Limiter.Wait] does, or
// until the store fails. Buckets serve the waiters of all processes in order.
func (s *Shared) Wait(ctx context.Context, key string, cost int64) error {
	var limit *Limit
	return wait(ctx, func(maxDelay time.Duration) (Decision, error) {
		limit = s.limit.Load()
		return s.take(ctx, key, limit, cost, maxDelay, false)
	}, func(receipt int64) {
		refund := []Amendment{{Key: s.key(key), Limit: *limit, Change: -cost, Receipt: receipt, Cancel: true}}
		// A turn that cannot be given back goes unused, which errs on the strict side.
		_ = detach.Run(ctx, func(ctx context.Context) error { return s.store.Amend(ctx, refund, make([]Decision, 1)) })
	})
}

// Reset forgets the key's usage, for every process.
func (s *Shared) Reset(ctx context.Context, key string) error {
	return s.store.Reset(ctx, s.key(key), *s.limit.Load())
}

// Limit returns the limit in force in this process.
func (s *Shared) Limit() Limit { return *s.limit.Load() }

// SetLimit changes every key's limit, as [Limiter.SetLimit] does. Other
// processes keep judging the same usage by their own limits.
func (s *Shared) SetLimit(limit Limit) error {
	if err := limit.err(); err != nil {
		return err
	}
	if _, ok := limit.Adaptive(); ok {
		return invalid("an adaptive limit belongs to one process; use a Semaphore")
	}
	if c := (Charge{Limit: limit, Lease: true}); s.lease && !c.Leased() {
		return invalid("leases are for token buckets without warm-up, and fixed windows")
	}
	s.limit.Store(&limit)
	return nil
}

type digested struct {
	from Key // the text's fingerprint
	key  Key
}

func (s *Shared) key(text string) Key {
	if text == "" {
		return s.base
	}
	if !s.lease {
		return s.base.With(text)
	}
	from := fingerprint(text)
	slot := &s.recent[from.lo%uint32(len(s.recent))]
	d := slot.Load()
	if d == nil || d.from != from {
		d = &digested{from, s.base.With(text)}
		slot.Store(d)
	}
	return d.key
}

// call is pooled, since what is passed to an interface goes on the heap.
type call struct {
	charge   [1]Charge
	decision [1]Decision
}

var calls = sync.Pool{New: func() any { return new(call) }}

func (s *Shared) take(ctx context.Context, key string, limit *Limit, cost int64, maxDelay time.Duration, peek bool) (Decision, error) {
	if key != "" && limit.given&withInitial != 0 {
		return Decision{}, invalid(`initial is for the single budget, whose key is "", not one per key`)
	}
	if limit.spec.Kind == algo.Concurrency && !peek {
		return Decision{}, invalid("a concurrency limit needs its slots released; use Acquire")
	}
	call := calls.Get().(*call)
	c := &call.charge[0]
	c.Key, c.Limit, c.Cost, c.MaxDelay, c.Peek = s.key(key), *limit, cost, maxDelay, peek
	c.Lease, c.OnFailure = s.lease, s.onFailure
	call.decision[0] = Decision{}
	err := s.store.Take(ctx, call.charge[:], call.decision[:])
	err = call.decision[0].complete(c, err)
	d := call.decision[0]
	calls.Put(call)
	return d, err
}
