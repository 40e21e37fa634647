package mete

import (
	"context"
	"time"

	"github.com/mete/mete/internal/count/algo"
)

// Store keeps usage and decides on it. Package storetest holds any
// implementation to the same behaviour as [Memory].
//
// Take, Amend and Settle write one decision per element into decisions, which
// must be as long. Their error wraps [ErrInvalid] for bad input, and then
// nothing has changed.
type Store interface {
	// Take makes all the charges or none, but for shadows and those that are
	// [Charge.Owed]. Each decision is its own
	// limit's verdict; [Combine] gives the request's. Bad input apart, the error
	// is the cause of an [Unavailable] request, and nil for any other. A decision
	// that is Unavailable, or left zero, goes to the caller's [FailurePolicy].
	Take(ctx context.Context, charges []Charge, decisions []Decision) error

	// Amend corrects earlier charges, each on its own. A correction is never
	// refused: one that was made is [Allowed], and one that could not be is
	// [Unavailable], with the cause as the error.
	Amend(ctx context.Context, amendments []Amendment, decisions []Decision) error

	// Settle ends or renews holds, each on its own, and answers as Amend does.
	// The decision is [Never] if there is no such hold, or if a renewal comes
	// after it was settled. Settling it again is Allowed, and changes nothing; if
	// that names another cost, and not for slots, the decision has Conflict set.
	Settle(ctx context.Context, settlements []Settlement, decisions []Decision) error

	// Reset forgets the key's usage under the limit, and lifts its ban. A
	// [Bookkeeper] keeps the window's grants, and its record. Tenants' own usage stays.
	Reset(ctx context.Context, key Key, limit Limit) error
}

// Charge asks one budget for a cost.
type Charge struct {
	Key   Key
	Limit Limit
	Cost  int64
	// MaxDelay is how long the caller will sleep for its turn at a bucket,
	// which then admits it with a delay instead of refusing it. Zero accepts
	// only a leaky bucket's delay, as far as its queue goes; [NoDelay] accepts
	// none.
	MaxDelay time.Duration
	// Holder and Hold make the store remember the charge for that long, so that
	// a [Settlement] can settle it, once. A concurrency limit needs them: its
	// slots lapse when the hold does. Each holder must be unique; see [NewHolder].
	Holder Key
	Hold   time.Duration
	// Ban makes the charge obey the key's ban. A ban belongs to the key, under
	// any limit.
	Ban time.Duration
	// StartsBan makes a [Limited] verdict, even on a Peek, start a ban that lasts
	// for Ban.
	StartsBan bool
	// HasGrace keeps a hold that is not settled for [Grace] longer, so that its cost
	// can be corrected late. It is not for a concurrency limit. In memory, grace is
	// given only while the budget is under half full.
	HasGrace bool
	// Peek makes the limit judge the cost, and charge nothing.
	Peek bool
	// Shadow leaves the charge out of the request's verdict. It is made if its own
	// limit and all the charges that are not shadows admit. In memory it gets new
	// room only while the budget is under half full. Give it a key of its own,
	// since a ban belongs to the key.
	Shadow bool
	// Overflow lets a [Memory] count a new key that finds its Room full in one of
	// the room's 256 shared budgets, chosen by hash. The decision is then
	// [FromOverflow] and degraded, and starts no ban. A Tenant that finds no room goes
	// uncounted, and the decision is degraded.
	Overflow bool
	// overflowed says that Key is such a budget's.
	overflowed bool
	// lostTenant says that there was no room for the Tenant, which is now unset.
	lostTenant bool
	// Room is whose part of a Memory's budget the charge takes. Other stores ignore it.
	Room Room
	// Postpaid makes the verdict that of one unit, and charges the whole Cost, as
	// debt if need be. With a Hold, Cost is an estimate, which only an admitted
	// request is charged. Without, it is [Charge.Owed], and a refusal's retry time
	// allows for it. It is not for slots, leaky buckets or bans.
	Postpaid bool
	// IfAdmitted keeps a Postpaid cost from being owed: it is charged, as debt if need
	// be, only if the request is admitted.
	IfAdmitted bool
	// Label, if it has a Book, makes a [Bookkeeper] record the key's usage in this
	// period, what it had used before included. It is for calendar windows.
	Label Label
	// Headroom is the percentage of the capacity, from 0 to 100 and rounded up in
	// units, that must still be free after the charge.
	Headroom int
	// Tenant, if set, is whose fair share is judged and charged with the budget: it
	// may have in use at most 4 × Weight times what the charge leaves free, less
	// Headroom. Any key will do, such as NewKey("tenant").With(name).
	//
	// Tenant and Headroom are for token buckets and concurrency, with no Ban and
	// not Postpaid. A charge with either never waits, whatever its MaxDelay.
	Tenant Key
	// Weight is the Tenant's, from 1 to [MaxWeight].
	Weight int
}

// MaxWeight is the greatest [Charge.Weight].
const MaxWeight = 1000

// Yields reports whether the charge leaves room for others: it has a Headroom or a Tenant.
func (c *Charge) Yields() bool { return c.Headroom != 0 || c.Tenant != Key{} }

// Owed reports whether the charge is for usage that has happened. A store makes
// it whatever the verdicts, and shows that by a [Decision.Receipt].
func (c *Charge) Owed() bool { return c.Postpaid && c.Hold == 0 && !c.Peek && !c.IfAdmitted }

// needs returns how many units must be free for the charge to be admitted.
func (c *Charge) needs() int64 {
	if c.Postpaid {
		return 1
	}
	return c.Cost
}

// NoDelay is the [Charge.MaxDelay] of a caller that cannot hold a request.
const NoDelay time.Duration = -1

// Leasable reports whether a lease can serve the charge: it is to a token bucket
// or a fixed window, with no warm-up, hold, ban, headroom or tenant, and is not postpaid.
func (c *Charge) Leasable() bool {
	spec := &c.Limit.spec
	countsInBlocks := spec.Kind == algo.TokenBucket || spec.Kind == algo.FixedWindow
	return countsInBlocks && spec.Warmup == 0 && !c.hasRecords() && !c.Postpaid && !c.Yields()
}

// hasRecords reports whether the charge touches a hold or a ban beside its state.
func (c *Charge) hasRecords() bool { return c.Hold != 0 || c.Ban != 0 }

// Amendment corrects the cost of a charge that was made without a hold.
type Amendment struct {
	Key   Key
	Limit Limit
	// Change is added to the cost. More is charged now, as debt if need be.
	// Less goes back to the window that was charged, if that still counts, or
	// to the bucket; a leaky bucket takes back only its newest charge.
	Change int64
	// Receipt and Basis are those of the charge's [Decision]. Left zero, they
	// stand for the store's latest charges.
	Receipt int64
	Basis   Basis
	// Cancel is for a waiter who gave up its turn: a token bucket, too, then
	// takes back only its newest charge, since later turns were counted from it.
	Cancel bool
	// Overflow and Room are as in [Charge].
	Overflow bool
	Room     Room
	// Label is for usage that a store hears of late, as after an outage. More is then
	// recorded as a [Charge] is. If Receipt is the end of a period that has closed, it
	// goes to that period's record, and not to the limit.
	Label Label
	// Tenant is that of the charge. Its usage is corrected by the same Change.
	Tenant Key
}

// Settlement ends the hold of a charge, at its real cost, or renews it.
type Settlement struct {
	Key    Key
	Limit  Limit
	Holder Key
	// Cost is the real cost, or [KeepCost]. Slots are freed whatever it is.
	Cost int64
	// Renew, if set, does not settle the hold. It makes it last at least that
	// much longer, and raises it to Cost if that is more.
	Renew time.Duration
	// Ban starts a ban that lasts so long, if settling leaves the key no room.
	Ban time.Duration
	// HasGrace is that of the charge. A renewal then renews the grace too, and a hold
	// that is settled in time gives it up.
	HasGrace bool
	// Forget saves the memory that would recognise a repeat, which is then Never.
	Forget bool
	// Cancel is as in [Amendment].
	Cancel bool
	// Tenant is that of the charge. Its usage is corrected with the budget's.
	Tenant Key
}

// costOf returns the real cost of the hold.
func (s *Settlement) costOf(h algo.Hold) int64 {
	if s.Cost == KeepCost {
		return h.Cost
	}
	return s.Cost
}

// KeepCost is the [Settlement.Cost] that leaves a held charge's cost as it is.
const KeepCost = -1
