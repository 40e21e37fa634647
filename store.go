package mete

import (
	"context"
	"time"

	"github.com/mete/mete/internal/count/algo"
)

// Store keeps usage and decides on it. Package storetest holds any
// implementation to the same behaviour as [Memory].
//
// Take and Amend write one decision per element into decisions, which must be
// as long. Their error wraps [ErrInvalid] for bad input, and then nothing has
// changed.
type Store interface {
	// Take makes all the charges or none, shadows apart. Each decision is its own
	// limit's verdict; [Combine] gives the request's. Bad input apart, the error
	// is the cause of an [Unavailable] request, and nil for any other. A
	// decision that is left zero is taken to be [Charge.Fail].
	Take(ctx context.Context, charges []Charge, decisions []Decision) error

	// Amend corrects earlier charges, each on its own. A correction is never
	// refused: one that was made is [Allowed], and one that could not be is
	// [Unavailable], with the cause as the error.
	Amend(ctx context.Context, amendments []Amendment, decisions []Decision) error

	// Reset forgets the key's usage under the limit, and lifts its ban.
	Reset(ctx context.Context, key Key, limit Limit) error
}

// Charge asks one budget for a cost.
type Charge struct {
	Key   Key
	Limit Limit
	Cost  int64
	// Extra asks for up to so many units more, if the cost is admitted: at most
	// half of what it leaves. [Decision.Extra] says how many were charged. It is
	// for charges with no hold or ban.
	Extra int64
	// MaxDelay is how long the caller will sleep for its turn at a bucket,
	// which then admits it with a delay instead of refusing it. Zero accepts
	// only a leaky bucket's delay, as far as its queue goes; [NoDelay] accepts
	// none.
	MaxDelay time.Duration
	// Holder and Hold make the store remember the charge for that long, so that
	// an [Amendment] can settle it, once. A concurrency limit needs them: its
	// slots lapse when the hold does. Each holder must be unique; see [NewHolder].
	Holder Key
	Hold   time.Duration
	// Ban makes the charge obey the key's ban, and makes a [Limited] verdict
	// start one that lasts so long. A ban belongs to the key, under any limit.
	Ban time.Duration
	// BanLater leaves starting the ban to an [Amendment].
	BanLater bool
	// Peek makes the limit judge the cost, and change nothing.
	Peek bool
	// Refused says that another store has refused the request. Nothing is
	// charged, but a ban can start.
	Refused bool
	// Lease lets a remote store decide in this process, from units that it has
	// paid for ahead; see [Charge.Leased].
	Lease bool
	// Shadow leaves the charge out of the request's verdict. It is made if its own
	// limit and all the charges that are not shadows admit. In memory it gets new
	// room only while the budget is under half full. Give it a key of its own,
	// since a ban belongs to the key.
	Shadow bool
	// OnFailure decides when the store cannot.
	OnFailure FailurePolicy
}

// NoDelay is the [Charge.MaxDelay] of a caller that cannot hold a request.
const NoDelay time.Duration = -1

// FailurePolicy says what becomes of a charge that the store cannot count.
type FailurePolicy uint8

const (
	// FailLocal counts in this process, against its share of the limit. Where
	// that cannot be done, it is FailRefuse.
	FailLocal FailurePolicy = iota
	// FailAllow admits the charge uncounted, as [Decision.Degraded].
	FailAllow
	// FailRefuse makes the charge [Unavailable].
	FailRefuse
)

// Leased reports whether the charge asks for a lease and can have one: a token
// bucket or a fixed window, with no warm-up, hold or ban. Others are exact.
func (c *Charge) Leased() bool {
	s := &c.Limit.spec
	return c.Lease && (s.Kind == algo.TokenBucket || s.Kind == algo.FixedWindow) && s.Warmup|c.Extra == 0 && c.Hold|c.Ban == 0
}

// StartsBan reports whether a [Limited] verdict on the charge starts a ban.
func (c *Charge) StartsBan() bool { return c.Ban > 0 && !c.BanLater && !c.Peek }

// Fail returns the decision on a charge that cannot be counted.
func (c *Charge) Fail() Decision {
	d := Decision{Outcome: Unavailable, Shadow: c.Shadow, Limit: c.Limit.spec.Count}
	switch {
	case d.Limit == 0 || c.Cost > c.Limit.spec.Capacity:
		d.Outcome = Never
	case c.OnFailure == FailAllow:
		d.Outcome, d.Degraded = Allowed, true
	}
	return d
}

// Undo returns the amendment that takes back the charge, given its decision.
func (c *Charge) Undo(d Decision) Amendment {
	if c.Hold > 0 {
		return Amendment{Key: c.Key, Limit: c.Limit, Holder: c.Holder, Forget: true}
	}
	return Amendment{Key: c.Key, Limit: c.Limit, Change: -c.Cost - d.Extra, Receipt: d.Receipt}
}

// Amendment corrects the cost of a charge that was made: by Change, or for a
// held charge, to Cost.
type Amendment struct {
	Key   Key
	Limit Limit
	// Change is added to the cost. More is charged now, as debt if need be.
	// Less goes back to the window that was charged, if that still counts, or
	// to the bucket; a leaky bucket takes back only its newest charge.
	Change int64
	// Receipt is the charge's [Decision.Receipt], or 0 for the latest charges.
	Receipt int64
	// Cancel is for a waiter who gave up its turn: a token bucket, too, then
	// takes back only its newest charge, since later turns were counted from
	// it.
	Cancel bool

	// Holder names a held charge. The decision is [Never] if there is no such
	// hold, or if Renew comes after it was settled. Settling it again is
	// [Allowed], and changes nothing.
	Holder Key
	// Cost is the real cost, or [KeepCost]. Slots are freed whatever it is.
	Cost int64
	// Renew, if set, does not settle the hold. It makes it last at least that
	// much longer, and raises it to Cost if that is more.
	Renew time.Duration
	// Ban starts a ban that lasts so long, if settling leaves the key no room.
	Ban time.Duration
	// Forget saves the memory that would recognise a repeat, which is then Never.
	Forget bool
}

// KeepCost is the [Amendment.Cost] that leaves a held charge's cost as it is.
const KeepCost = -1
