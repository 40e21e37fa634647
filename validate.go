package mete

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/count/zones"
)

// Err returns nil if the limit can be used. Otherwise it returns a
// [*LimitError], which wraps [ErrInvalid].
func (l Limit) Err() error { return l.err() }

func (l *Limit) err() error {
	if l.valid {
		return nil
	}
	return new(l.fault())
}

// fault returns the zero LimitError if there is none.
func (l *Limit) fault() LimitError {
	s := &l.spec
	misplaced := func(o options, kind algo.Kind) bool { return l.given&o != 0 && s.Kind != kind }
	switch {
	case s.Kind == 0:
		return LimitError{Problem: "the limit has no known algorithm"}
	case misplaced(withBurst, algo.TokenBucket):
		return onlyFor("burst", AlgTokenBucket)
	case misplaced(withInitial, algo.TokenBucket):
		return onlyFor("initial", AlgTokenBucket)
	case misplaced(withQueue, algo.LeakyBucket):
		return onlyFor("queue", AlgLeakyBucket)
	case misplaced(withBuckets, algo.SlidingWindow):
		return onlyFor("buckets", AlgSlidingWindow)
	case misplaced(withWarmup, algo.TokenBucket):
		return onlyFor("warmup", AlgTokenBucket)
	case misplaced(withAdaptive, algo.Concurrency):
		return onlyFor("adaptive", AlgConcurrency)
	case l.given&withZone != 0 && (s.Calendar == 0 || s.Zone == nil):
		return LimitError{
			Option:  "timezone",
			Problem: "timezone needs a zone, and is only for a calendar day, week or month",
		}
	case l.given&withZone != 0 && !zones.CanEncode(s.Zone): // a ticket carries only its name
		return LimitError{
			Option:  "timezone",
			Problem: "timezone needs a fixed offset, or a name that time.LoadLocation finds, such as Europe/Paris",
		}
	case l.given&withResetDay != 0 && s.Calendar != algo.Month:
		return LimitError{Option: "reset_day", Problem: "reset_day is only for a calendar month"}
	case l.given&withResetDay != 0 && (s.ResetDay < 1 || s.ResetDay > 31):
		return LimitError{Option: "reset_day", Problem: "reset_day must be from 1 to 31"}
	case l.given&withWarmup != 0 && (s.Warmup < minPeriod.Microseconds() || s.Warmup > maxPeriod.Microseconds()):
		return LimitError{Option: "warmup", Problem: "warmup must be whole milliseconds, from 1 ms to 400 days"}
	case l.given&withWarmup != 0 && l.given&withInitial != 0:
		return LimitError{Option: "warmup", Problem: "warmup and initial both say how a bucket starts; use one"}
	case l.given&withAdaptive != 0 && (l.size < 1 || l.size > s.Count):
		return LimitError{Option: "adaptive", Problem: "adaptive's min must be from 1 to the limit"}
	case s.Count < 0 || s.Count > MaxUnits:
		return LimitError{Problem: "the count must be 0 or more, and below 10^15"}
	case l.period < minPeriod || l.period > maxPeriod:
		return LimitError{Problem: "the period must be from 1 ms to 400 days"}
	case l.period%time.Microsecond != 0:
		return LimitError{Problem: "the period must be whole microseconds"}
	case s.Kind == algo.SlidingLog && s.Count > maxLogCount:
		return LimitError{Problem: "sliding-log counts at most 1,000,000; use sliding-window for more"}
	case s.Kind == algo.SlidingWindow && (s.Buckets < 1 || s.Buckets > maxBuckets):
		return LimitError{Option: "buckets", Problem: "buckets must be from 1 to 100"}
	case l.given&withBurst != 0 && (l.size < min(s.Count, 1) || l.size > MaxUnits):
		return LimitError{Option: "burst", Problem: "burst must be 1 or more, and below 10^15"}
	case l.given&withQueue != 0 && (l.size < 0 || l.size > MaxUnits):
		return LimitError{Option: "queue", Problem: "queue must be 0 or more, and below 10^15"}
	case l.initial < 0 || l.initial > s.Capacity:
		return LimitError{Option: "initial", Problem: "initial must be from 0 to the burst"}
	case s.IsBucket() && (s.Count > 0 || l.size > 0) && !s.RefillsWithin(maxRefill.Microseconds()):
		return LimitError{
			Problem: "the bucket cannot refill within ten years; raise the rate, or lower the burst or queue",
		}
	}
	return LimitError{}
}

func onlyFor(option string, a Algorithm) LimitError {
	return LimitError{Option: option, Needs: a, Problem: option + " is only for " + string(a)}
}

// CheckCharges returns the error that a [Store] owes to bad charges: a limit
// or cost out of range, or one state charged twice.
func CheckCharges(charges []Charge) error {
	r := request{charges: charges}
	return r.check()
}

func (r *request) check() error {
	for i := range r.len() {
		if err := r.charge(i).check(); err != nil {
			return err
		}
	}
	if r.len() > 1 && r.chargesAStateTwice() {
		return invalid("one request charges the same key and limit twice")
	}
	return nil
}

// Up to so many charges, comparing each with every other is quicker than a map.
const mostCompared = 16

func (r *request) chargesAStateTwice() bool {
	state := func(i int) Key {
		c := r.charge(i)
		return c.Key.under(&c.Limit)
	}
	n := r.len()
	if n > mostCompared {
		states := make(map[Key]bool, n)
		for i := range n {
			states[state(i)] = true
		}
		return len(states) < n
	}
	var states [mostCompared]Key
	for i := range n {
		states[i] = state(i)
		if slices.Contains(states[:i], states[i]) {
			return true
		}
	}
	return false
}

func (c *Charge) check() error {
	if err := checkCost(&c.Limit, c.Cost); err != nil {
		return err
	}
	if c.Yields() || c.Weight != 0 {
		if err := c.checkYielding(); err != nil {
			return err
		}
	}
	hasHold := c.Hold != 0
	hasHolder := c.Holder != Key{}
	switch {
	case c.Postpaid && !c.canBePostpaid():
		return invalid("a postpaid charge cannot be for slots, a leaky bucket or a ban")
	case c.Label.Book != "" && c.Limit.spec.Calendar == 0:
		return errLabelWithoutCalendar
	case hasHold != hasHolder:
		return invalid("a held charge needs both a Holder and a Hold")
	case c.Limit.spec.Kind == algo.Concurrency && !hasHold && !c.Peek:
		return invalid("a concurrency slot needs a Holder and a Hold, so that it can be freed")
	case c.HasGrace && c.Limit.spec.Kind == algo.Concurrency:
		return errSlotWithGrace
	case c.hasRecords():
		return checkSpans(c.Hold, c.Ban)
	}
	return nil
}

func (c *Charge) checkYielding() error {
	hasTenant := c.Tenant != Key{}
	switch {
	case c.Headroom < 0 || c.Headroom > 100:
		return errHeadroom
	case !hasTenant && c.Weight != 0:
		return invalid("a Weight needs a Tenant")
	case hasTenant && (c.Weight < 1 || c.Weight > MaxWeight):
		return invalid("a Tenant needs a Weight from 1 to 1000")
	case !c.Limit.canBeShared():
		return errCannotBeShared
	case c.Postpaid || c.Ban != 0:
		return invalid("a charge with headroom or a tenant cannot be postpaid, or have a ban")
	}
	return nil
}

func (l *Limit) canBeShared() bool {
	return l.spec.Kind == algo.TokenBucket || l.spec.Kind == algo.Concurrency
}

const errHeadroom = invalid("headroom must be from 0 to 100 percent")

const errCannotBeShared = invalid("headroom and tenants are only for token-bucket and concurrency")

func (c *Charge) canBePostpaid() bool {
	kind := c.Limit.spec.Kind
	return kind != algo.Concurrency && kind != algo.LeakyBucket && c.Ban == 0
}

const errSlotWithGrace = invalid("a concurrency slot lapses with its hold, and can have no grace")

func checkSpans(spans ...time.Duration) error {
	for _, d := range spans {
		if d != 0 && (d < minPeriod || d > maxPeriod) {
			return invalid("a hold or a ban must last from 1 ms to 400 days")
		}
	}
	return nil
}

// CheckAmendments returns the error that a [Store] owes to bad amendments.
func CheckAmendments(amendments []Amendment) error {
	for i := range amendments {
		a := &amendments[i]
		if a.Limit.spec.Kind == algo.Concurrency {
			return invalid("a concurrency slot is freed by its Holder")
		}
		if a.Label.Book != "" && a.Limit.spec.Calendar == 0 {
			return errLabelWithoutCalendar
		}
		if a.Tenant != (Key{}) && !a.Limit.canBeShared() {
			return errCannotBeShared
		}
		if err := checkCost(&a.Limit, max(a.Change, -a.Change)); err != nil {
			return err
		}
	}
	return nil
}

// CheckSettlements returns the error that a [Store] owes to bad settlements.
func CheckSettlements(settlements []Settlement) error {
	for i := range settlements {
		s := &settlements[i]
		if s.Holder == (Key{}) {
			return invalid("a settlement needs the Holder of its charge")
		}
		if s.HasGrace && s.Limit.spec.Kind == algo.Concurrency {
			return errSlotWithGrace
		}
		if s.Tenant != (Key{}) && !s.Limit.canBeShared() {
			return errCannotBeShared
		}
		if s.Tenant != (Key{}) && s.Ban != 0 {
			return invalid("a settlement with a tenant cannot have a ban")
		}
		cost := s.Cost
		if cost == KeepCost {
			cost = 0
		}
		if err := cmp.Or(checkCost(&s.Limit, cost), checkSpans(s.Renew, s.Ban)); err != nil {
			return err
		}
	}
	return nil
}

func checkCost(l *Limit, cost int64) error {
	if cost < 0 || cost > MaxUnits {
		return invalid(fmt.Sprintf("the cost must be 0 or more, and below 10^15, not %d", cost))
	}
	return l.err()
}

// checkRate is for limiters that never hear when work ends.
func checkRate(l *Limit) error {
	if l.spec.Kind == algo.Concurrency {
		return invalid("a concurrency limit needs its slots released; use a Semaphore")
	}
	return l.err()
}
