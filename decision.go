package mete

import (
	"cmp"
	"errors"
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

// Decision is one limit's answer to one request. An [Unavailable] one has no
// figures but Limit.
type Decision struct {
	Outcome Outcome
	// Degraded reports that a [FailurePolicy] decided in the store's place.
	Degraded bool
	// Banned reports that the key is serving a ban.
	Banned bool
	// Shadow repeats [Charge.Shadow]. [Combine] passes over such a decision.
	Shadow bool
	// Limit is the limit's count.
	Limit int64
	// Remaining is the largest cost that would be admitted now, after this
	// request was or was not charged.
	Remaining int64
	// RetryAfter is when a [Limited] request would first be admitted, if no
	// other came before it.
	RetryAfter time.Duration
	// MoreAfter is when Remaining next grows, if no other request comes. It is 0
	// if the whole capacity is free, or if nobody can tell, as with slots.
	MoreAfter time.Duration
	// ResetAfter is when the whole capacity is free again.
	ResetAfter time.Duration
	// Delay is how long an [Allowed] request must wait before it goes.
	Delay time.Duration
	// Extra is how much of [Charge.Extra] was charged.
	Extra int64
	// Receipt identifies the charge to a later [Amendment]. It is 0 if nothing
	// was charged.
	Receipt int64
}

// Allowed reports whether the request was admitted.
func (d Decision) Allowed() bool { return d.Outcome == Allowed }

// Combine returns the answer to a request that several limits judged: the
// greatest outcome, the longest retry time or delay, and the figures of the
// limit with the least remaining, of those that could be counted.
// With no decisions but shadows it is [Allowed]. A zero decision, which a store
// left unanswered, counts as [Unavailable].
func Combine(decisions []Decision) (all Decision) {
	outcome, degraded, banned, counted := Allowed, false, false, false
	for i := range decisions {
		d := &decisions[i]
		if d.Shadow {
			continue
		}
		if d.Outcome == 0 {
			outcome = max(outcome, Unavailable)
			continue
		}
		outcome, degraded, banned = max(outcome, d.Outcome), degraded || d.Degraded, banned || d.Banned
		all.RetryAfter = max(all.RetryAfter, d.RetryAfter)
		all.Delay = max(all.Delay, d.Delay)
		hasFigures := d.Outcome != Unavailable && (!d.Degraded || d.ResetAfter > 0 || d.Remaining > 0)
		if hasFigures && (!counted || d.Remaining < all.Remaining) {
			all.Limit, all.Remaining, all.MoreAfter, all.ResetAfter = d.Limit, d.Remaining, d.MoreAfter, d.ResetAfter
			counted = true
		}
	}
	all.Outcome, all.Degraded, all.Banned = outcome, degraded, banned
	if outcome != Limited {
		all.RetryAfter = 0
	}
	if outcome != Allowed {
		all.Delay = 0
	}
	return all
}

// judge starts d from an advanced state.
func (d *Decision) judge(l *algo.Limit, s *algo.State, cost int64, maxDelay time.Duration) {
	outcome, wait := l.Judge(s, cost, algo.Patience(maxDelay))
	*d = Decision{}
	d.Outcome, d.Limit = Outcome(outcome), l.Count
	if outcome == algo.Allowed {
		d.Delay = micros(wait)
	} else {
		d.RetryAfter = micros(wait)
	}
}

// report finishes d from the state that the request left.
func (d *Decision) report(l *algo.Limit, s *algo.State) {
	if l.Count == 0 {
		return
	}
	d.Remaining = max(l.Room(s), 0)
	reset := l.ResetIn(s)
	d.MoreAfter, d.ResetAfter = micros(l.MoreIn(s, d.Remaining, reset)), micros(reset)
}

// ban overrides d with a ban that has so long left.
func (d *Decision) ban(left time.Duration) {
	if d.Outcome != Never {
		d.Outcome, d.RetryAfter = Limited, max(d.RetryAfter, left)
	}
	if d.Remaining > 0 { // only the ban is in the way
		d.MoreAfter = 0
	}
	d.Banned, d.Remaining, d.Delay = true, 0, 0
	d.MoreAfter, d.ResetAfter = max(d.MoreAfter, left), max(d.ResetAfter, left)
}

// complete gives d to the charge's policy if the store, which returned err, left
// it unanswered. It returns the error that goes with d.
func (d *Decision) complete(c *Charge, err error) error {
	if d.Outcome != 0 || errors.Is(err, ErrInvalid) {
		return err
	}
	*d = c.Fail()
	if d.Outcome != Unavailable {
		return nil
	}
	return cmp.Or(err, errUnanswered)
}

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
