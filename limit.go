package mete

import (
	"fmt"
	"strings"
	"time"

	"github.com/mete/mete/internal/count/algo"
)

// Algorithm is a way of counting, under its name in rule files.
type Algorithm string

// The algorithms. Each one's constructor says what it admits.
const (
	AlgTokenBucket    Algorithm = "token-bucket"
	AlgLeakyBucket    Algorithm = "leaky-bucket"
	AlgFixedWindow    Algorithm = "fixed-window"
	AlgSlidingCounter Algorithm = "sliding-counter"
	AlgSlidingLog     Algorithm = "sliding-log"
	AlgSlidingWindow  Algorithm = "sliding-window"
	AlgConcurrency    Algorithm = "concurrency"
)

// Algorithms lists every algorithm, the default first.
func Algorithms() []Algorithm {
	var all []Algorithm
	for _, kind := range algo.Kinds() {
		all = append(all, Algorithm(kind.Name()))
	}
	return all
}

// MaxUnits is the largest count, cost, burst or queue.
const MaxUnits = 1_000_000_000_000_000 - 1

const (
	day            = 24 * time.Hour
	minPeriod      = time.Millisecond
	maxPeriod      = 400 * day
	maxRefill      = 3653 * day // any ten years
	maxLogCount    = 1_000_000
	defaultBuckets = 10
	maxBuckets     = 100
)

// Limit is so many units per period, counted by one algorithm. It is a
// comparable value: the With methods return a changed copy. A limit that is
// out of range is reported by [Limit.Err], and by whatever is given it.
type Limit struct {
	spec    algo.Limit
	shape   uint64 // limits share a key's state if their shapes are equal
	period  time.Duration
	size    int64 // burst, queue or adaptive minimum, if given
	initial int64
	given   options
	valid   bool
}

// options records which With methods were called.
type options uint8

const (
	withBurst options = 1 << iota
	withInitial
	withQueue
	withBuckets
	withWarmup
	withAdaptive
	withZone
	withResetDay
)

// TokenBucket admits a cost when the bucket holds that many tokens. The bucket
// starts full, holds n tokens unless [Limit.WithBurst] says otherwise, and
// refills continuously at n per period. It suits most uses.
func TokenBucket(n int64, per time.Duration) Limit { return newLimit(algo.TokenBucket, n, per) }

// LeakyBucket spaces requests evenly at n per period, by giving each a delay.
// Its queue holds what drains in a second, unless [Limit.WithQueue] says
// otherwise.
func LeakyBucket(n int64, per time.Duration) Limit { return newLimit(algo.LeakyBucket, n, per) }

// FixedWindow admits n in each window. Windows are multiples of the period
// from the Unix epoch.
func FixedWindow(n int64, per time.Duration) Limit { return newLimit(algo.FixedWindow, n, per) }

// SlidingLog admits n in any span of the period, exactly, by remembering each
// admission. n is at most 1,000,000.
func SlidingLog(n int64, per time.Duration) Limit { return newLimit(algo.SlidingLog, n, per) }

// SlidingWindow never admits more than n in any span of the period, in
// constant memory. Cost is held for up to one sub-window longer than the
// period; see [Limit.WithBuckets].
func SlidingWindow(n int64, per time.Duration) Limit { return newLimit(algo.SlidingWindow, n, per) }

// SlidingCounter admits about n in any span of the period. It estimates that
// from the counts of the current fixed window and the one before.
func SlidingCounter(n int64, per time.Duration) Limit { return newLimit(algo.SlidingCounter, n, per) }

// Concurrency admits while at most n units are held. It is for a [Semaphore],
// [Shared.Acquire] and rules, which can all release what they take. Its
// [Limit.Period] is the retry time that it suggests: one second.
func Concurrency(n int64) Limit { return newLimit(algo.Concurrency, n, 0) }

// NewLimit returns n per period under an algorithm chosen at run time.
// Concurrency ignores the period.
func NewLimit(a Algorithm, n int64, per time.Duration) Limit {
	return newLimit(algo.Named(string(a)), n, per)
}

func newLimit(kind algo.Kind, n int64, per time.Duration) Limit {
	if kind == algo.Concurrency {
		per = time.Second
	}
	l := Limit{spec: algo.Limit{Kind: kind, Count: n, Period: per.Microseconds()}, period: per}
	if kind == algo.SlidingWindow {
		l.spec.Buckets = defaultBuckets
	}
	return l.with(0)
}

// WithCount returns the limit with n units per period. A burst or queue that
// was not given follows n.
func (l Limit) WithCount(n int64) Limit {
	l.spec.Count = n
	return l.with(0)
}

// WithBurst returns a token bucket that holds n tokens.
func (l Limit) WithBurst(n int64) Limit {
	l.size = n
	return l.with(withBurst)
}

// WithInitial returns a token bucket that held n tokens when its [Limiter] or
// [Store] was made, so that a restart gives no fresh burst. It is for a single
// budget, not for one per key.
func (l Limit) WithInitial(n int64) Limit {
	l.initial = n
	return l.with(withInitial)
}

// WithWarmup returns a token bucket that starts slowly, to spare a cold cache or
// pool. A key is cold when it is new, or is full and has been idle for d. It
// then admits one request and is empty, and its rate rises in ten steps over d
// from a third of the full rate. d is whole milliseconds.
func (l Limit) WithWarmup(d time.Duration) Limit {
	l.spec.Warmup = d.Microseconds()
	if d%time.Millisecond != 0 {
		l.spec.Warmup = -1
	}
	return l.with(withWarmup)
}

// WithAdaptive returns a concurrency limit that moves between least and its
// count, by the latency and failures of finished work. Each process finds its
// own.
func (l Limit) WithAdaptive(least int64) Limit {
	l.size = least
	return l.with(withAdaptive)
}

// WithQueue returns a leaky bucket in which n units can wait.
func (l Limit) WithQueue(n int64) Limit {
	l.size = n
	return l.with(withQueue)
}

// WithBuckets returns a sliding window with n sub-windows per period. The
// default is 10, and the most is 100.
func (l Limit) WithBuckets(n int) Limit {
	l.spec.Buckets = int64(n)
	return l.with(withBuckets)
}

// with notes an option, and works out what follows from the settings.
func (l Limit) with(option options) Limit {
	l.given |= option
	s := &l.spec
	switch {
	case l.given&withBurst != 0:
		s.Capacity = l.size
	case l.given&withQueue != 0:
		s.Capacity = l.size + 1
	case s.Kind == algo.LeakyBucket && s.Count > 0 && s.Period > 0:
		s.Capacity = min(s.Drains(time.Second.Microseconds()), MaxUnits) + 1
	default:
		s.Capacity = s.Count
	}
	if l.given&withInitial != 0 {
		s.Withheld = s.Capacity - l.initial
	}
	// Buckets and logs keep their usage when the period changes. Windows
	// cannot, as their counts belong to particular boundaries.
	switch l.shape = uint64(s.Kind); {
	case s.Calendar != 0:
		l.shape = calendarShape(s)
	case s.Kind.IsAligned():
		l.shape |= uint64(s.Buckets)<<8 | uint64(s.Period)<<16
	}
	l.valid = l.fault().Problem == ""
	return l
}

// Algorithm returns how the limit counts.
func (l Limit) Algorithm() Algorithm { return Algorithm(l.spec.Kind.Name()) }

// Count returns the units per period.
func (l Limit) Count() int64 { return l.spec.Count }

// Period returns the time in which [Limit.Count] units are admitted.
func (l Limit) Period() time.Duration { return l.period }

// Capacity returns the largest cost that can be admitted: a token bucket's
// burst, a leaky bucket's queue plus one, or else the count.
func (l Limit) Capacity() int64 { return l.spec.Capacity }

// Buckets returns a sliding window's sub-windows per period, or else 0.
func (l Limit) Buckets() int { return int(l.spec.Buckets) }

// Initial returns what [Limit.WithInitial] set, and whether it was called.
func (l Limit) Initial() (int64, bool) { return l.initial, l.given&withInitial != 0 }

// Warmup returns what [Limit.WithWarmup] set, or else 0.
func (l Limit) Warmup() time.Duration { return micros(l.spec.Warmup) }

// Adaptive returns what [Limit.WithAdaptive] set, and whether it was called.
func (l Limit) Adaptive() (least int64, ok bool) {
	if l.given&withAdaptive == 0 {
		return 0, false
	}
	return l.size, true
}

// String describes the limit, as in "token-bucket 100/1m0s burst 20".
func (l Limit) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s %d", l.Algorithm(), l.spec.Count)
	if l.spec.Calendar != 0 {
		fmt.Fprintf(&b, "/%s", l.Calendar())
	} else if l.spec.Kind != algo.Concurrency {
		fmt.Fprintf(&b, "/%s", l.period)
	}
	show := func(o options, name string, value any) {
		if l.given&o != 0 {
			fmt.Fprintf(&b, " %s %v", name, value)
		}
	}
	show(withBurst, "burst", l.size)
	show(withInitial, "initial", l.initial)
	show(withQueue, "queue", l.size)
	show(withBuckets, "buckets", l.spec.Buckets)
	show(withWarmup, "warmup", l.Warmup())
	show(withAdaptive, "adaptive min", l.size)
	show(withZone, "timezone", l.spec.Zone)
	show(withResetDay, "reset_day", l.spec.ResetDay)
	return b.String()
}
