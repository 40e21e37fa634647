package storetest

import (
	"testing"
	"time"

	"github.com/mete/mete"
)

const (
	us   = time.Microsecond
	ms   = time.Millisecond
	sec  = time.Second
	mins = time.Minute
	hour = time.Hour
	day  = 24 * hour
)

// step is a call in a timeline, and its expected answer.
type step struct {
	at        time.Duration
	cost      int64
	outcome   mete.Outcome
	remaining int64
	wait      time.Duration // the retry time, or the delay
	limit     mete.Limit    // if set, the limit from this step on
}

func allowed(at time.Duration, cost, remaining int64) step {
	return step{at: at, cost: cost, outcome: mete.Allowed, remaining: remaining}
}

func limited(at time.Duration, cost, remaining int64, retry time.Duration) step {
	return step{at: at, cost: cost, outcome: mete.Limited, remaining: remaining, wait: retry}
}

func never(cost, remaining int64) step {
	return step{cost: cost, outcome: mete.Never, remaining: remaining}
}

func (s step) delayed(d time.Duration) step { s.wait = d; return s }
func (s step) under(l mete.Limit) step      { s.limit = l; return s }

var timelines = map[string][]step{
	"a bucket is full after any idle time": {
		allowed(0, 1e6, 0).under(mete.TokenBucket(1e6, sec)), allowed(12*hour, 1, 999_999), allowed(36500*day, 1, 999_999)},
	"a bucket refills within a millisecond": {
		allowed(0, 2000, 0).under(mete.TokenBucket(2000, sec)), allowed(ms, 1, 1), allowed(ms, 1, 0), limited(ms, 1, 0, 500*us)},
	"a rate finer than the clock still waits": {
		allowed(0, 1, 0).under(mete.TokenBucket(2e9, sec).WithBurst(1)), limited(0, 1, 0, us)},
	"a refusal keeps the fraction of a token": {
		allowed(0, 6, 0).under(mete.TokenBucket(6, mins)), limited(5100*ms, 1, 0, 4900*ms), allowed(10*sec, 1, 0)},
	"a bucket refills to its burst": {
		allowed(0, 1, 9).under(mete.TokenBucket(2, sec).WithBurst(10)), allowed(600*ms, 10, 0)},
	"a slow bucket's wait": {
		allowed(0, 5, 0).under(mete.TokenBucket(5, mins)), limited(0, 1, 0, 12*sec)},
	"a daily bucket's wait": {
		allowed(0, 1e5, 0).under(mete.TokenBucket(1e5, day)), limited(0, 1, 0, 864*ms)},
	"refusals do not push the wait back": {
		allowed(0, 1, 0).under(mete.TokenBucket(1, sec)), limited(200*ms, 1, 0, 800*ms), limited(700*ms, 1, 0, 300*ms)},
	"an interval that is not whole microseconds": {
		allowed(0, 1, 0).under(mete.TokenBucket(3, sec).WithBurst(1)), limited(100*ms, 1, 0, 233_334*us), allowed(334*ms, 1, 0)},
	"a bucket's state outlasts its period": {
		allowed(0, 100, 0).under(mete.TokenBucket(1, sec).WithBurst(100)), limited(5*sec, 6, 5, sec), allowed(5*sec, 5, 0),
		limited(105*sec-us, 100, 99, us)},
	"single microseconds count": {
		allowed(13*us, 1, 0).under(mete.TokenBucket(1e5, sec).WithBurst(1)), limited(22*us, 1, 0, us), allowed(23*us, 1, 0)},
	"a bucket starts with its initial tokens": {
		limited(0, 3, 2, sec).under(mete.TokenBucket(1, sec).WithBurst(10).WithInitial(2)), allowed(3*sec, 1, 4), allowed(hour, 10, 0)},
	"a cost above the burst": {never(6, 5).under(mete.TokenBucket(1, sec).WithBurst(5)), allowed(0, 5, 0)},
	"a token bucket below one a second": {
		allowed(0, 1, 0).under(mete.TokenBucket(1, 2*sec)), limited(0, 1, 0, 2*sec)},
	"a leaky bucket below one a second": {
		allowed(0, 1, 0).under(mete.LeakyBucket(1, 2*sec)), limited(0, 1, 0, 2*sec)},
	"delays do not drift": {
		allowed(0, 3000, 7001).under(mete.LeakyBucket(1500, sec).WithQueue(1e4)), allowed(0, 1, 7000).delayed(2 * sec)},
	"the last place in a queue": {
		allowed(0, 1e4, 1).under(mete.LeakyBucket(5000, sec).WithQueue(1e4)), allowed(0, 1, 0).delayed(2 * sec), limited(0, 1, 0, 200*us)},
	"a small window":  {allowed(0, 1, 9).under(mete.FixedWindow(10, sec)), allowed(sec, 1, 9)},
	"a 16-bit window": {allowed(0, 1, 65534).under(mete.FixedWindow(65535, sec)), allowed(sec, 1, 65534)},
	"a large window":  {allowed(0, 1, 1e9-1).under(mete.FixedWindow(1e9, sec)), allowed(sec, 1, 1e9-1), allowed(2*sec, 1e8, 9e8)},
	"a window ends on time": {
		allowed(0, 2, 0).under(mete.FixedWindow(2, sec)), limited(999_900*us, 1, 0, 100*us), allowed(sec, 1, 1)},
	"a window of a second and a half": {
		allowed(0, 1, 0).under(mete.FixedWindow(1, 1500*ms)), limited(1400*ms, 1, 0, 100*ms), allowed(1500*ms, 1, 0)},
	"a log of a year": {
		allowed(0, 5, 0).under(mete.SlidingLog(5, 365*day)), limited(sec, 1, 0, 365*day-sec), limited(30*day, 1, 0, 335*day),
		allowed(365*day, 1, 4)},
	"large costs in a log": {
		allowed(0, 5e4, 5e4).under(mete.SlidingLog(1e5, mins)), allowed(0, 5e4, 0), limited(0, 1, 0, mins)},
	"a sub-window counts until all of it is a period old": {
		allowed(500*ms, 2, 0).under(mete.SlidingWindow(2, 10*sec)), limited(10500*ms, 1, 0, 500*ms), allowed(11*sec, 2, 0)},
	"the previous window fades evenly": {
		allowed(0, 10, 0).under(mete.SlidingCounter(10, 10*sec)), limited(12500*ms, 3, 2, 500*ms), allowed(13*sec, 3, 0)},
	"a raise helps at once, with no fresh burst": {
		allowed(0, 10, 0).under(mete.TokenBucket(1, hour).WithBurst(10)), allowed(0, 1, 89).under(mete.TokenBucket(100, hour))},
	"a raised window keeps its count": {
		allowed(0, 5, 0).under(mete.FixedWindow(5, hour)), limited(0, 1, 0, hour), allowed(0, 7, 0).under(mete.FixedWindow(12, hour))},
	"a cut log waits for enough entries": {
		allowed(0, 1, 4).under(mete.SlidingLog(5, mins)), allowed(10*sec, 1, 3), allowed(20*sec, 1, 2), allowed(30*sec, 1, 1),
		allowed(40*sec, 1, 0), limited(45*sec, 1, 0, 45*sec).under(mete.SlidingLog(2, mins))},
	"a cut blocks no longer than the old state lasts": {
		allowed(0, 100, 0).under(mete.TokenBucket(100, sec)), limited(0, 1, 0, sec).under(mete.TokenBucket(1, hour)), allowed(sec, 1, 0)},
	"a window of another length starts afresh": {
		allowed(0, 1, 0).under(mete.FixedWindow(1, 10*mins)), allowed(3*sec, 1, 0).under(mete.FixedWindow(1, sec))},
	"another algorithm has its own state": {
		allowed(0, 1, 0).under(mete.FixedWindow(1, mins)), allowed(0, 1, 0).under(mete.SlidingLog(1, mins)),
		limited(0, 1, 0, mins).under(mete.FixedWindow(1, mins))},
	"limit 0 leaves nothing behind": {
		never(1, 0).under(mete.TokenBucket(0, sec)), allowed(0, 5, 0).under(mete.TokenBucket(1, sec).WithBurst(5))},
	"a clock that goes back mints nothing": {
		allowed(100*sec, 5, 0).under(mete.TokenBucket(1, sec).WithBurst(5)), limited(90*sec, 1, 0, sec), limited(100*sec, 1, 0, sec),
		limited(90*sec, 1, 0, sec), allowed(101*sec, 1, 0), limited(101*sec, 1, 0, sec)},
}

func testTimelines(t *testing.T, open Open) {
	for name, steps := range timelines {
		t.Run(name, func(t *testing.T) {
			b, c := newBench(t, open), one(steps[0].limit)
			for i, want := range steps {
				c.Cost = want.cost
				if want.limit.Err() == nil {
					c.Limit = want.limit
				}
				d := b.at(want.at).take(c)
				if d.Outcome != want.outcome || d.Remaining != want.remaining || d.RetryAfter+d.Delay != want.wait {
					t.Fatalf("step %d: got %+v, want %v with %d remaining and a wait of %v", i, d, want.outcome, want.remaining, want.wait)
				}
			}
		})
	}
}
