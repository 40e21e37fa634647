package mete

import (
	"time"

	"github.com/mete/mete/internal/count/algo"
)

// Outcome is the answer to a request. Over several limits the greatest wins.
// The zero Outcome is no answer, and admits nothing.
type Outcome uint8

const (
	// Allowed means go ahead, after any [Decision.Delay].
	Allowed = Outcome(algo.Allowed)
	// Unavailable means that no decision could be made.
	Unavailable = Allowed + 1
	// Limited means try again after [Decision.RetryAfter].
	Limited = Outcome(algo.Limited)
	// Never means that the cost cannot fit at any time.
	Never = Outcome(algo.Never)
)

// String returns "allowed", "unavailable", "limited" or "never".
func (o Outcome) String() string {
	switch o {
	case Allowed:
		return "allowed"
	case Unavailable:
		return "unavailable"
	case Limited:
		return "limited"
	case Never:
		return "never"
	}
	return "undecided"
}

// MarshalText returns the outcome's name.
func (o Outcome) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// Basis says whose count a [Decision] rests on.
type Basis uint8

const (
	// FromStore is the store's own count, leases included.
	FromStore Basis = iota
	// FromShare is this process's share of the limit, while the store fails.
	FromShare
	// Uncounted is no count at all. The decision has no figures but Limit.
	Uncounted
	// FromOverflow is a budget that keys share for want of memory; see [Charge.Overflow].
	FromOverflow
)

// Reason says why a [Decision] is [Limited] or [Never].
type Reason uint8

const (
	// BudgetFull means that the limit itself refused, or that nothing did.
	BudgetFull = Reason(algo.BudgetFull)
	// ForHeadroom means that the cost fits the limit, but not with its [Charge.Headroom].
	ForHeadroom = Reason(algo.ForHeadroom)
	// ForFairness means that only the share of the [Charge.Tenant] is in the way.
	ForFairness = Reason(algo.ForFairness)
)

// String returns "full", "headroom" or "fairness".
func (r Reason) String() string {
	switch r {
	case ForHeadroom:
		return "headroom"
	case ForFairness:
		return "fairness"
	default:
		return "full"
	}
}

// Decision is one limit's answer to one request. An [Unavailable] one has no
// figures but Limit.
type Decision struct {
	Outcome Outcome
	// Reason says why the outcome is Limited or Never.
	Reason Reason
	// Basis says where the charge was counted.
	Basis Basis
	// Degraded reports that a [FailurePolicy] decided in the store's place.
	Degraded bool
	// Banned reports that the key is serving a ban.
	Banned bool
	// Shadow repeats [Charge.Shadow]. [Combine] passes over such a decision.
	Shadow bool
	// Conflict reports that a [Settlement] changed nothing, since its hold was
	// already settled at another cost.
	Conflict bool
	// Unrecorded reports that the store had no room for the key's [Record]. The
	// limit counts as ever, and the record is whole if room is found within its period.
	Unrecorded bool
	// Limit is the limit's count.
	Limit int64
	// Remaining is the largest cost that would be admitted now, after this
	// request was or was not charged.
	Remaining int64
	// Used is how many units are in use now, debt included.
	Used int64
	// Granted is how many units a [Grant] added to this fixed window. Remaining
	// counts them, and Limit does not.
	Granted int64
	// RetryAfter is when a [Limited] request would first be admitted, if no
	// other came before it.
	RetryAfter time.Duration
	// MoreAfter is when Remaining next grows, if no other request comes. It is 0
	// if Remaining is all that it can be, or if nobody can tell, as with slots.
	MoreAfter time.Duration
	// ResetAfter is when the whole capacity is free again, whatever a tenant has used.
	ResetAfter time.Duration
	// Delay is how long an [Allowed] request must wait before it goes.
	Delay time.Duration
	// Receipt identifies the charge to a later [Amendment]. It is 0 if nothing
	// was charged.
	Receipt int64
}

// Allowed reports whether the request was admitted.
func (d Decision) Allowed() bool { return d.Outcome == Allowed }

// Counted reports whether the decision has figures beyond Limit.
func (d Decision) Counted() bool {
	return d.Basis != Uncounted && d.Outcome != Unavailable && d.Outcome != 0
}

// Tighter reports whether a's limit is more in a request's way than b's: it
// refused for longer, or else has less left. Both must be counted.
func Tighter(a, b *Decision) bool {
	switch {
	case a.Outcome != b.Outcome:
		return a.Outcome > b.Outcome
	case a.RetryAfter != b.RetryAfter:
		return a.RetryAfter > b.RetryAfter
	}
	return a.Remaining < b.Remaining
}

// Combine returns the answer to a request that several limits judged: the
// greatest outcome, the longest retry time or delay, the least that remains, and
// the other figures of the tightest limit that was counted; see [Tighter].
// With no decisions but shadows it is [Allowed]. A zero decision, which a store
// left unanswered, counts as [Unavailable].
func Combine(decisions []Decision) (all Decision) {
	all.Outcome = Allowed
	var tightest *Decision
	for i := range decisions {
		tightest = all.include(&decisions[i], tightest)
	}
	all.finish(tightest)
	return all
}

// include takes one more limit's decision into a request's, and returns the
// tightest so far.
func (d *Decision) include(limit, tightest *Decision) *Decision {
	if limit.Shadow {
		return tightest
	}
	if limit.Outcome == 0 {
		d.Outcome = max(d.Outcome, Unavailable)
	}
	d.Outcome = max(d.Outcome, limit.Outcome)
	d.Degraded = d.Degraded || limit.Degraded
	d.Banned = d.Banned || limit.Banned
	d.RetryAfter = max(d.RetryAfter, limit.RetryAfter)
	d.Delay = max(d.Delay, limit.Delay)
	if !limit.Counted() {
		d.Basis = Uncounted // unless another limit has figures
		return tightest
	}
	if tightest == nil || limit.Remaining < d.Remaining {
		d.Remaining = limit.Remaining
	}
	if tightest == nil || Tighter(limit, tightest) {
		return limit
	}
	return tightest
}

// finish ends a request's decision, once it includes every limit's.
func (d *Decision) finish(tightest *Decision) {
	if tightest != nil {
		d.Reason = tightest.Reason
		d.Basis = tightest.Basis
		d.Limit = tightest.Limit
		d.Used = tightest.Used
		d.Granted = tightest.Granted
		d.MoreAfter = tightest.MoreAfter
		d.ResetAfter = tightest.ResetAfter
	}
	if d.Outcome != Limited {
		d.RetryAfter = 0
	}
	if d.Outcome != Allowed {
		d.Delay = 0
	}
}

// judge starts d from an advanced state.
func (d *Decision) judge(l *algo.Limit, s *algo.State, cost int64, maxDelay time.Duration) {
	outcome, wait := l.Judge(s, cost, algo.Patience(maxDelay))
	*d = Decision{}
	d.Outcome = Outcome(outcome)
	d.Limit = l.Count
	if outcome == algo.Allowed {
		d.Delay = micros(wait)
	} else {
		d.RetryAfter = micros(wait)
	}
}

// report finishes d from the state that the request left.
func (d *Decision) report(l *algo.Limit, s *algo.State) {
	room := l.Room(s)
	d.Granted = l.Granted(s)
	d.Used = l.Capacity + d.Granted - room
	if l.AdmitsNothing(s) {
		return
	}
	d.Remaining = max(room, 0)
	reset := l.ResetIn(s)
	d.MoreAfter = micros(l.MoreIn(s, d.Remaining, reset))
	d.ResetAfter = micros(reset)
}

// ban overrides d with a ban that has so long left.
func (d *Decision) ban(left time.Duration) {
	if d.Outcome != Never {
		d.Outcome = Limited
		d.RetryAfter = max(d.RetryAfter, left)
	}
	if d.Remaining > 0 { // only the ban is in the way
		d.MoreAfter = 0
	}
	d.Banned = true
	d.Remaining = 0
	d.Delay = 0
	d.MoreAfter = max(d.MoreAfter, left)
	d.ResetAfter = max(d.ResetAfter, left)
}

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
