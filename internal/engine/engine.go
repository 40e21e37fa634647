package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/split"
)

// An Engine decides requests by a [Set]. It is safe for concurrent use.
type Engine struct {
	policy   atomic.Pointer[policy]
	store    mete.Store
	node     *mete.Memory
	now      func() time.Time
	newKey   func(name string) mete.Key
	shadow   bool
	requests sync.Pool
	groups   sync.Pool
	digests  digester

	observers atomic.Pointer[[]Observer]

	mu    sync.Mutex // held to change the rules, the doors or the observers
	doors []door     // those that new rules must work in
}

// An Option configures an [Engine].
type Option = func(*Engine)

// WithClock sets the clock by which overrides end and adaptive limits time
// requests. The store has its own.
func WithClock(now func() time.Time) Option { return func(e *Engine) { e.now = now } }

// WithLocalKeys makes decisions cheaper, for a store that is neither shared nor
// saved; see [mete.NewLocalKey].
func WithLocalKeys() Option { return func(e *Engine) { e.newKey = mete.NewLocalKey } }

// New returns an engine that keeps usage in store, under the rules' names.
// A fault in the set is returned as an [*Error].
func New(set Set, store mete.Store, opts ...Option) (*Engine, error) {
	e := &Engine{store: store, now: time.Now, newKey: mete.NewKey}
	for _, opt := range opts {
		opt(e)
	}
	if e.store == nil || e.now == nil {
		return nil, invalid("the engine's store and clock must not be nil")
	}
	if err := e.digests.start(); err != nil {
		return nil, err
	}
	if err := e.setNode(); err != nil {
		return nil, err
	}
	if err := e.SetRules(set); err != nil {
		return nil, err
	}
	return e, nil
}

// A Result is the answer to a [Request], and is valid until that is released
// or taken again.
type Result struct {
	// Decision is the verdict over all the limits; see [mete.Combine].
	mete.Decision
	// Limits has the rules that applied, in the order of the set. Unlimited
	// ones are left out.
	Limits []Applied
	// Err is the cause of an [mete.Unavailable] outcome.
	Err error
	// Ticket is set if the request was admitted and holds something; see
	// [Request.Hold]. It stays valid when the Result no longer is.
	Ticket *Ticket
	// Via and Peek are the request's.
	Via  Via
	Peek bool
	// Took is how long the decision took. It is measured only for observers.
	Took time.Duration
}

// Applied is one rule's part in a [Result].
type Applied struct {
	// Rule is the rule's name, and Index its place in [Set.Rules].
	Rule  string
	Index int
	// Limit and Cost are as overrides and the caller's attributes left them.
	Limit mete.Limit
	Cost  int64
	Key   mete.Key
	// Decision is this rule's own verdict. It was charged only if it and all
	// enforced rules allowed.
	Decision mete.Decision
	// Counted reports whether Decision has figures beyond Limit. If it is also
	// degraded, they are those of this node's share.
	Counted bool
	// Shadow reports that Decision had no part in the verdict; see [Rule.Shadow].
	Shadow bool

	request *Request
	owed    int64 // the postpaid cost to record
}

// Take charges the request to every rule that applies, or to none but the
// postpaid ones. A refusal is a result, and so is a store's failure. An error
// means a bad request: it wraps [mete.ErrInvalid], and nothing was charged.
func (e *Engine) Take(ctx context.Context, r *Request) (*Result, error) {
	res, start := &r.result, e.startTiming()
	res.Peek = r.Peek
	r.restart()
	if err := r.appendCharges(); err != nil {
		return nil, err
	}
	var ticket *Ticket
	if len(r.holds) > 0 || r.Hold > 0 {
		ticket = r.newTicket()
	}
	if err := r.decide(ctx); err != nil {
		return nil, err
	}
	if ticket != nil && res.Allowed() && !r.Peek {
		r.undoHalves(ctx)
		ticket.issue(r)
	}
	e.tell(ctx, res, start)
	return res, nil
}

// restart forgets the last take.
func (r *Request) restart() {
	res := &r.result
	r.charges, res.Limits, r.gaps, res.Err = r.charges[:0], res.Limits[:0], r.gaps[:0], nil
	r.holds, r.tallies, res.Ticket, r.owes = r.holds[:0], r.tallies[:0], nil, false
}

// decide puts the charges to the stores, and fills the result. An error means
// that they were invalid.
func (r *Request) decide(ctx context.Context) error {
	res := &r.result
	r.decisions = slices.Grow(r.decisions[:0], len(r.charges))[:len(r.charges)]
	if len(r.charges) > 0 {
		clear(r.decisions)
		err := r.take(ctx)
		res.Err = split.Complete(r.charges, r.decisions, err)
		if res.Err != nil && errors.Is(res.Err, mete.ErrInvalid) {
			return res.Err
		}
	}
	if r.owes {
		r.record(ctx)
	}
	if r.combine(); res.Err != nil && res.Allowed() { // only shadows went undecided
		res.Err = nil
	}
	return nil
}

func (r *Request) combine() {
	res := &r.result
	r.foldTallies()
	for i := range res.Limits {
		d, a := &r.decisions[i], &res.Limits[i]
		a.Decision, a.Counted = *d, counted(&r.charges[i], d)
		a.Decision.Shadow, d.Shadow = a.Shadow, a.Shadow
		if res.Peek {
			continue
		}
		if !a.Counted {
			r.policy.rules[a.Index].counts.undecided.Add(1)
		} else if d.Degraded {
			r.policy.rules[a.Index].counts.local.Add(1)
		}
	}
	if res.Decision = mete.Combine(r.decisions[:len(res.Limits)]); res.Degraded {
		res.keepRealFigures()
	}
}

// counted reports whether the store or the node's share gave the decision, and
// not a policy that knows no usage.
func counted(c *mete.Charge, d *mete.Decision) bool {
	if !d.Degraded {
		return d.Outcome != mete.Unavailable
	}
	return d.Outcome == mete.Limited || d.Outcome == mete.Allowed && c.OnFailure == mete.FailLocal
}

// keepRealFigures stops a limit that was not counted from seeming the tightest.
func (res *Result) keepRealFigures() {
	var tightest *mete.Decision
	for i := range res.Limits {
		if a := &res.Limits[i]; a.Counted && !a.Shadow && (tightest == nil || a.Decision.Remaining < tightest.Remaining) {
			tightest = &a.Decision
			res.Limit, res.Remaining = tightest.Limit, tightest.Remaining
			res.MoreAfter, res.ResetAfter = tightest.MoreAfter, tightest.ResetAfter
		}
	}
}

// Sleep waits out the delay of a request that [Engine.Take] allowed. If ctx
// ends first, it gives back what the limits can take back and returns ctx's
// error, and the request must not go ahead.
func (e *Engine) Sleep(ctx context.Context, r *Request) error {
	if r.result.Delay <= 0 {
		return nil
	}
	timer := time.NewTimer(r.result.Delay)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
	}
	return errors.Join(ctx.Err(), r.cancel(ctx))
}
