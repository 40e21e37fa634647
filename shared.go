package mete

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/count/detach"
	"github.com/mete/mete/internal/observe/warn"
)

// Shared is a budget per key in a [Store], and so the same budget in every
// process that uses that store and name. The key "" is for a limit with one
// budget, and is the only one that can have [Limit.WithInitial]. Shared is safe
// for concurrent use, and needs no closing; its store may.
type Shared struct {
	*shared
	asker asker
}

// shared is what the views of [Shared.For] have in common.
type shared struct {
	warnings *warn.Log
	store    Store
	fleet    fleetStore // the store again, if it acts on lease and onFailure itself
	base     Key
	limit    atomic.Pointer[Limit]
	shapes   shapes

	lease     bool
	onFailure FailurePolicy
	// A leased key is decided in less time than its digest takes, so a few
	// digests are kept.
	recent *[recentKeys]atomic.Pointer[digested]
}

const recentKeys = 64

// fleetStore is a store with leases and failover, as package redisstore's is.
// It is implemented in internal/fleet, which this package cannot import.
type fleetStore interface {
	// Serves is false for a store that only embeds this one, and must not be bypassed.
	Serves(Store) bool
	TakeWithPolicy(ctx context.Context, c Charge, lease bool, onFailure FailurePolicy) (Decision, error)
}

// SharedOption configures a [Shared].
type SharedOption func(*Shared)

// WithLease decides busy keys in this process, from blocks of units that are paid
// for ahead. Total admissions stay within the limit, but their timing can shift
// by up to a second. It is for token buckets without warm-up, and fixed windows.
func WithLease() SharedOption {
	return func(s *Shared) {
		s.lease = true
		s.recent = new([recentKeys]atomic.Pointer[digested])
	}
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
	s := &Shared{shared: &shared{store: store, base: NewKey(name), warnings: warn.New(nil)}}
	if fleet, ok := store.(fleetStore); ok && fleet.Serves(store) {
		s.fleet = fleet
	}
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

// TakeUnder is Take under a limit chosen for this call, such as the key's
// plan's. The key's usage carries over as it does for [Shared.SetLimit].
func (s *Shared) TakeUnder(ctx context.Context, limit Limit, key string, cost int64) (Decision, error) {
	if err := s.check(&limit); err != nil {
		return Decision{}, err
	}
	if limit.shape != s.limit.Load().shape {
		s.shapes.note(&limit)
	}
	return s.take(ctx, key, &limit, cost, 0, false)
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
	}, func(turn Decision) {
		c := Charge{Key: s.key(key), Limit: *limit, Cost: cost, Tenant: s.asker.tenant}
		// A turn that cannot be given back goes unused, which errs on the strict side.
		detach.Run(ctx, func(ctx context.Context) { s.cancel(ctx, &c, &turn) })
	})
}

// cancel takes back a charge that was made.
func (s *Shared) cancel(ctx context.Context, c *Charge, d *Decision) {
	const failed = "a refund was lost: its units may stay charged"
	answer := make([]Decision, 1)
	if c.Hold > 0 {
		end := Settlement{Key: c.Key, Limit: c.Limit, Holder: c.Holder, Tenant: c.Tenant, Forget: true, Cancel: true}
		s.warnOf(failed, s.store.Settle(ctx, []Settlement{end}, answer))
		return
	}
	refund := Amendment{
		Key: c.Key, Limit: c.Limit, Tenant: c.Tenant, Change: -c.Cost,
		Receipt: d.Receipt, Basis: d.Basis, Cancel: true,
	}
	s.warnOf(failed, s.store.Amend(ctx, []Amendment{refund}, answer))
}

// warnOf logs an error, if there is one, that no caller is left to hear of.
func (s *Shared) warnOf(message string, err error) {
	if err != nil {
		s.warnings.Warn(message, err)
	}
}

// Reset forgets the key's usage, for every process, under every limit that this
// Shared has been given.
func (s *Shared) Reset(ctx context.Context, key string) error {
	for limit := range s.shapes.all {
		if err := s.store.Reset(ctx, s.key(key), *limit); err != nil {
			return err
		}
	}
	return nil
}

// Limit returns the limit in force in this process.
func (s *Shared) Limit() Limit { return *s.limit.Load() }

// SetLimit changes every key's limit, as [Limiter.SetLimit] does. Other
// processes keep judging the same usage by their own limits.
func (s *Shared) SetLimit(limit Limit) error {
	if err := s.check(&limit); err != nil {
		return err
	}
	s.shapes.note(&limit)
	s.limit.Store(&limit)
	return nil
}

func (s *Shared) check(limit *Limit) error {
	if err := limit.err(); err != nil {
		return err
	}
	if _, ok := limit.Adaptive(); ok {
		return invalid("an adaptive limit belongs to one process; use a Semaphore")
	}
	if c := (Charge{Limit: *limit}); s.lease && !c.Leasable() {
		return invalid("leases are for token buckets without warm-up, and fixed windows")
	}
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

func (s *Shared) take(
	ctx context.Context, key string, limit *Limit, cost int64, maxDelay time.Duration, peek bool,
) (Decision, error) {
	if key != "" && limit.given&withInitial != 0 {
		return Decision{}, invalid(`initial is for the single budget, whose key is "", not one per key`)
	}
	if limit.spec.Kind == algo.Concurrency && !peek {
		return Decision{}, invalid("a concurrency limit needs its slots released; use Acquire")
	}
	var c Charge // filled in place: a literal is built aside and copied, which a leased key feels
	c.Key = s.key(key)
	c.Limit = *limit
	c.Cost = cost
	c.MaxDelay = maxDelay
	c.Peek = peek
	return s.decide(ctx, &c)
}

// decide puts one charge to the store, and to the failure policy if that fails.
func (s *Shared) decide(ctx context.Context, c *Charge) (Decision, error) {
	if s.asker.yields() {
		if s.lease {
			return Decision{}, invalid("a lease cannot go with a Caller, since it does not see what is left")
		}
		s.asker.sign(c)
	}
	if s.fleet != nil {
		return s.fleet.TakeWithPolicy(ctx, *c, s.lease, s.onFailure)
	}
	call := calls.Get().(*call)
	call.charge[0] = *c
	call.decision[0] = Decision{}
	err := s.store.Take(ctx, call.charge[:], call.decision[:])
	d := call.decision[0]
	calls.Put(call)
	if !s.onFailure.Overrules(&d) || errors.Is(err, ErrInvalid) {
		return d, err
	}

	if d.Receipt != 0 {
		// If this fails the charge stays, which errs on the strict side.
		s.cancel(context.WithoutCancel(ctx), c, &d)
	}
	ruling := s.onFailure.Decide(c)
	ruling.Degraded = ruling.Degraded || d.Degraded
	if ruling.Outcome != Unavailable {
		return ruling, nil
	}
	return ruling, cmp.Or(err, errUnanswered)
}
