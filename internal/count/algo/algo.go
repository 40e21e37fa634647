// Package algo is the arithmetic of every algorithm: state and time go in,
// state and a verdict come out. It has no clock, lock or I/O.
//
// A caller copies a key's [State], brings the copy up to date with
// [Limit.Advance], asks [Limit.Judge], and stores the copy only after
// [Limit.Charge] or [Limit.Refund]. So a refusal leaves no trace, and several
// limits can be judged before any is charged.
//
// Times are whole microseconds since the Unix epoch, and never go back.
package algo

import "time"

// Usage and waits saturate here, so that every sum stays below 2^53, where
// Lua's numbers stop being exact.
const (
	MaxUsed = 3_000_000_000_000_000
	MaxWait = 100 * 365 * 24 * 3600 * 1_000_000
)

// Limit is Count units per Period. Its fields have been checked by the caller.
type Limit struct {
	Count    int64
	Period   int64
	Capacity int64 // the largest cost that can ever fit
	Withheld int64 // token bucket: tokens missing when the process started
	Buckets  int64 // sliding window: sub-windows per Period
	Warmup   int64 // token bucket: a multiple of 10, or 0
	Zone     *time.Location
	Kind     Kind
	Calendar Calendar // fixed window: in Zone, in place of Period
	ResetDay uint8
}

// State is what is known about one key. The zero State is a new key's.
type State struct {
	Head
	// Most states leave these zero, and are stored as a Head alone.
	High int64 // a bucket's level beyond 64 bits, or the end of the Log's entries
	Cold int64 // how much of a warm-up is still to go
	Log  *Log
}

// IsHead reports whether the Head is all there is to s.
func (s *State) IsHead() bool { return s.High == 0 && s.Cold == 0 && s.Log == nil }

// Shift moves every time in s by delta, and keeps its usage.
func (s *State) Shift(delta int64) {
	s.Expiry += delta
	s.At += delta
	if s.Log == nil {
		return
	}
	for i := s.Aux; i < s.High; i++ {
		s.entry(i).at += delta
	}
}

// Head is the part of a [State] that every algorithm uses.
type Head struct {
	Expiry int64 // from this time on, the state counts as absent
	At     int64 // the time that the other fields describe
	Used   int64 // each algorithm's file says what Used and Aux hold
	Aux    int64
}

// Outcome is the arithmetic's answer. Greater outcomes take precedence.
type Outcome uint8

// The outcomes. The gap is for a store's failure to decide.
const (
	Undecided Outcome = 0 // a shortcut, such as [Limit.Step], does not cover the case
	Allowed   Outcome = 1
	Limited   Outcome = 3
	Never     Outcome = 4
)

// Queued is the patience of a caller who accepts a leaky bucket's delay, as
// far as its queue goes, and no other.
const Queued = -1

// Patience converts a charge's MaxDelay.
func Patience(maxDelay time.Duration) int64 {
	if maxDelay == 0 {
		return Queued
	}
	return min(max(maxDelay.Microseconds(), 0), MaxWait)
}

// IsBucket reports whether usage drains continuously.
func (l *Limit) IsBucket() bool { return l.Kind.IsBucket() }

// HasLog reports whether the state always has a [Log].
func (l *Limit) HasLog() bool { return l.Kind.HasLog() }

// Advance brings s up to now. The process started at start.
func (l *Limit) Advance(s *State, now, start int64) {
	if s.Expiry <= now {
		s.Head = Head{Expiry: now, At: now}
		s.High, s.Cold = 0, 0 // a Log stays, so that its memory is used again
		l.open(s, start)
	}
	switch l.Kind {
	case TokenBucket, LeakyBucket:
		l.drain(s, now)
	case SlidingCounter:
		l.slideCounter(s, now)
	case SlidingLog, SlidingWindow:
		l.slideLog(s, now)
	case Concurrency:
		s.lapse(now)
	}
	s.At = now
}

// open makes the blank state s a new key's.
func (l *Limit) open(s *State, start int64) {
	switch l.Kind {
	case TokenBucket, LeakyBucket:
		l.openBucket(s, start)
	case FixedWindow:
		s.Expiry = l.WindowEnd(s.At)
	case SlidingCounter:
		s.Expiry = l.WindowEnd(s.At) + l.Period
	}
}

// Room returns the largest cost that fits now. It is negative in debt.
func (l *Limit) Room(s *State) int64 {
	switch l.Kind {
	case TokenBucket, LeakyBucket:
		return l.bucketRoom(s)
	case FixedWindow:
		return l.Count + s.Aux - s.Used
	case Concurrency:
		return l.Count - s.Used
	case SlidingCounter:
		return l.counterRoom(s)
	default:
		return l.Count - s.logged()
	}
}

// Wait returns how long until cost, which is at most the capacity, fits.
func (l *Limit) Wait(s *State, cost int64) int64 {
	untilExpiry := s.Expiry - s.At
	switch l.Kind {
	case TokenBucket, LeakyBucket:
		return min(untilExpiry, l.bucketWait(s, cost))
	case FixedWindow:
		if s.Used+cost > l.Count+s.Aux {
			return untilExpiry
		}
	case SlidingCounter:
		if cost > l.counterRoom(s) {
			return l.counterWait(s, cost)
		}
	case SlidingLog, SlidingWindow:
		if s.logged()+cost > l.Count {
			return min(untilExpiry, l.logWait(s, cost))
		}
	case Concurrency:
		if s.Used+cost > l.Count {
			return l.Period
		}
	}
	return 0
}

// ResetIn returns how long until the whole capacity is free.
func (l *Limit) ResetIn(s *State) int64 {
	if l.Kind == Concurrency {
		return s.Expiry - s.At
	}
	return l.Wait(s, l.Most(s))
}

// MoreIn returns how long until more than room fits, given what [Limit.Room] and
// [Limit.ResetIn] say, with no room counted as 0. Slots have no such time.
func (l *Limit) MoreIn(s *State, room, reset int64) int64 {
	switch {
	case l.Kind == Concurrency:
		return 0
	case room+1 >= l.Most(s): // at most one unit is missing
		return reset
	}
	return l.Wait(s, room+1)
}

// Judge decides on cost without charging it. The time is the delay of an
// allowed request, or the retry time of a limited one.
//
// A bucket also admits a caller who will sleep for up to patience: the charge
// is made at once, as debt, which is what keeps waiters in order.
func (l *Limit) Judge(s *State, cost, patience int64) (Outcome, int64) {
	if l.AdmitsNothing(s) || cost > l.Most(s) {
		return Never, 0
	}
	if patience != Queued && cost > 0 && l.IsBucket() {
		return l.reserve(s, cost, patience)
	}
	retry := l.Wait(s, cost)
	if retry > 0 {
		return Limited, retry
	}
	if l.Kind == LeakyBucket && patience == Queued {
		return Allowed, l.bucketWait(s, l.Capacity)
	}
	return Allowed, 0
}

// Charge adds a positive cost, whether it fits or not, and returns the receipt
// that [Limit.Refund] needs. Slots are charged by [Limit.Keep] instead.
func (l *Limit) Charge(s *State, cost int64) (receipt int64) {
	switch {
	case l.IsBucket():
		l.pour(s, cost)
	case l.HasLog():
		return l.record(s, cost)
	default:
		s.Used = min(s.Used+cost, MaxUsed)
	}
	return s.Expiry
}

// Refund takes back up to n units of the charge with the given receipt, or of
// the latest charges if that is 0, and returns how many went back. A leaky
// bucket takes back only its newest charge, as later delays were counted from
// it; newestOnly makes a token bucket do the same.
func (l *Limit) Refund(s *State, n, receipt int64, newestOnly bool) int64 {
	superseded := receipt != 0 && receipt != s.Expiry
	switch {
	case l.HasLog():
		return l.erase(s, n, receipt)
	case superseded && (l.Kind != TokenBucket || newestOnly):
		return 0
	case l.IsBucket():
		return l.bail(s, n)
	}
	n = min(n, s.Used)
	s.Used -= n
	return n
}

// Passes reports whether one unit may go with no delay. It is Judge without
// the figures that a yes or no does not need.
func (l *Limit) Passes(s *State) bool {
	if l.IsBucket() {
		return l.bucketPasses(s.level(), l.scale())
	}
	return l.Room(s) > 0
}
