package storetest

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	_ "time/tzdata" // the suite must run on a host with no zone files

	"github.com/mete/mete"
)

// held is a charge that is remembered for so long.
func held(limit mete.Limit, cost int64, hold time.Duration, subject ...string) mete.Charge {
	c := one(limit, subject...)
	c.Cost, c.Holder, c.Hold = cost, mete.NewHolder(), hold
	return c
}

func (b *bench) settle(c mete.Charge, cost int64) mete.Decision {
	b.Helper()
	return b.settleAs(mete.Settlement{Key: c.Key, Limit: c.Limit, Holder: c.Holder, Cost: cost, Ban: c.Ban})
}

func (b *bench) renew(c mete.Charge, cost int64, span time.Duration) mete.Decision {
	b.Helper()
	return b.settleAs(mete.Settlement{Key: c.Key, Limit: c.Limit, Holder: c.Holder, Cost: cost, Renew: span})
}

func testHolds(t *testing.T, open Open) {
	for _, limit := range append(rates(100, day), mete.CalendarWindow(100, mete.Month)) {
		t.Run(limit.String(), func(t *testing.T) {
			b := newBench(t, open)
			c := held(limit, 60, mins)
			equal(b, "left after the estimate", b.take(c).Remaining, 40)
			equal(b, "left after raising it", b.renew(c, 70, mins).Remaining, 30)
			equal(b, "left after a renewal for less", b.renew(c, 5, mins).Remaining, 30)
			equal(b, "left after settling", b.settle(c, 10).Remaining, 90)
			again := b.settle(c, 0)
			equal(b, "a repeat", [2]any{again.Outcome, again.Remaining}, [2]any{mete.Allowed, int64(90)})
			equal(b, "another cost conflicts", again.Conflict, true)
			equal(b, "the same cost conflicts", b.settle(c, 10).Conflict, false)
			equal(b, "no cost conflicts", b.settle(c, mete.KeepCost).Conflict, false)
			equal(b, "renewing what is settled", b.renew(c, 0, mins).Outcome, mete.Never)
			equal(b, "an unknown holder", b.settle(held(limit, 1, mins), 0).Outcome, mete.Never)

			c = held(limit, 0, mins)
			b.take(c)
			b.settle(c, 200)
			equal(b, "cost 0 after an overrun", b.take(held(limit, 0, mins)).Outcome, mete.Limited)

			c = held(limit, 60, sec, "expires")
			b.take(c)
			equal(b, "settling too late", b.at(sec).settle(c, 0).Outcome, mete.Never)
			equal(b, "left, as the estimate stays", b.take(one(limit, "expires")).Remaining, 39)

			c = held(limit, 60, sec, "late")
			c.HasGrace = true
			b.take(c)
			late := mete.Settlement{Key: c.Key, Limit: c.Limit, Holder: c.Holder, Cost: 10, HasGrace: true}
			equal(b, "left after settling within the grace", b.at(3*sec).settleAs(late).Remaining, 90)

			c = held(limit, 60, mins, "forgotten")
			b.take(c)
			undo := mete.Settlement{Key: c.Key, Limit: c.Limit, Holder: c.Holder, Forget: true}
			equal(b, "left after undoing", b.settleAs(undo).Remaining, 100)
			equal(b, "settling what is forgotten", b.settle(c, 50).Outcome, mete.Never)
			equal(b, "parallel holds admitted", b.crowd(100, func() mete.Charge { return held(limit, 10, mins, "crowd") }), 10)
		})
	}

	b, limit := newBench(t, open), mete.FixedWindow(100, 10*sec)
	c := held(limit, 60, mins)
	b.take(c)
	b.at(10 * sec).take(held(limit, 40, mins))
	equal(b, "left after a raise in the next window", b.renew(c, 90, mins).Remaining, 30)
	equal(b, "left when only the raise can go back", b.settle(c, 0).Remaining, 60)
}

// crowd makes n requests at once, and counts those admitted.
func (b *bench) crowd(n int, charge func() mete.Charge) int64 {
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() {
			var d [1]mete.Decision
			if err := b.store.Take(b.Context(), []mete.Charge{charge()}, d[:]); err != nil {
				b.Error(err)
			} else if d[0].Allowed() {
				admitted.Add(1)
			}
		})
	}
	wg.Wait()
	return admitted.Load()
}

func testSlots(t *testing.T, open Open) {
	b := newBench(t, open)
	slot := func(n int64, subject string) mete.Charge { return held(mete.Concurrency(n), 1, 10*sec, subject) }
	equal(b, "simultaneous takes admitted", b.crowd(200, func() mete.Charge { return slot(3, "crowd") }), 3)

	b.take(slot(2, "dies"))
	renewing, lapsing := slot(1, "renews"), slot(1, "lapses")
	b.takeAll(renewing, lapsing)
	for i := range 10 {
		short := slot(2, "dies")
		equal(b, "beside a dead holder", b.at(time.Duration(i)*sec).take(short).Remaining, 0)
		equal(b, "the retry hint", b.take(slot(2, "dies")).RetryAfter, sec)
		b.settle(short, mete.KeepCost)
		b.renew(renewing, mete.KeepCost, 10*sec)
	}
	equal(b, "left once its slot lapses", b.at(10*sec).take(slot(2, "dies")).Remaining, 1)

	equal(b, "after a lapse", b.at(11*sec).take(slot(1, "lapses")).Outcome, mete.Allowed)
	equal(b, "a late release", b.at(12*sec).settle(lapsing, 0).Outcome, mete.Never)
	equal(b, "after a late release", b.take(slot(1, "lapses")).Outcome, mete.Limited)
	equal(b, "against a holder who renews", b.at(15*sec).take(slot(1, "renews")).Outcome, mete.Limited)

	spent := one(mete.FixedWindow(1, hour), "both")
	b.take(spent)
	b.takeAll(slot(1, "both"), spent)
	equal(b, "after a request that another limit refused", b.take(slot(1, "both")).Outcome, mete.Allowed)
}

func testBans(t *testing.T, open Open) {
	for _, limit := range rates(1, sec) {
		b, c := newBench(t, open), one(limit)
		c.Ban = hour
		c.StartsBan = true
		peek := c
		peek.Peek = true
		peek.StartsBan = false
		b.take(c)
		equal(b, "banned by a peek", b.take(peek).Banned, false)
		d := b.takeAll(one(limit, "other"), c)[1]
		equal(b, "the first refusal", d, mete.Decision{
			Outcome: mete.Limited, Banned: true, Limit: 1, Used: 1, RetryAfter: hour, MoreAfter: hour, ResetAfter: hour,
		})
		c.Limit = limit.WithCount(50)
		d = b.at(hour - us).take(c)
		equal(b, "under a raised limit", d, mete.Decision{Outcome: mete.Limited, Banned: true, Limit: 50, RetryAfter: us, MoreAfter: us, ResetAfter: us})
		c.Limit = limit
		equal(b, "admitted when the ban ends", b.at(hour).admitted(2, c), 1)
		equal(b, "Reset", b.store.Reset(t.Context(), c.Key, c.Limit), nil)
		equal(b, "admitted after a reset", b.admitted(1, c), 1)
	}

	b := newBench(t, open)
	guess := func() mete.Charge {
		c := held(mete.SlidingLog(2, day), 1, mins)
		c.Ban = hour
		return c
	}
	first, second := guess(), guess()
	b.take(first)
	equal(b, "banned with room left", b.settle(first, mete.KeepCost).Banned, false)
	b.take(second)
	equal(b, "banned by a refusal", b.take(guess()).Banned, false)
	equal(b, "banned by the last guess", b.settle(second, mete.KeepCost).Banned, true)
	equal(b, "the longer wait", b.take(guess()).RetryAfter, day)
}

func testWarmup(t *testing.T, open Open) {
	b, c := newBench(t, open), one(mete.TokenBucket(10, sec).WithWarmup(500*ms))
	var refused []time.Duration
	for at := time.Duration(0); at < 12*sec; at += 120 * ms {
		if b.at(at).admitted(1, c) == 0 {
			refused = append(refused, at)
		}
	}
	equal(b, "refused at", fmt.Sprint(refused), "[120ms 360ms]")
	equal(b, "admitted when cold again", b.at(mins).admitted(5, c), 1)

	// 1,500 a second is 500 in the first tenth, 600 in the second, and so on.
	c = one(mete.TokenBucket(1500, sec).WithBurst(20_000).WithWarmup(10*sec), "steps")
	b.take(c)
	c.Peek = true
	for k, want := range []int64{500, 1100, 1800, 2600, 3500, 4500, 5600, 6800, 8100, 9500, 11_000, 12_500} {
		c.Cost = want
		equal(b, "the wait", b.at(mins+time.Duration(k)*sec).take(c).RetryAfter, sec)
		equal(b, "refilled", b.at(mins+time.Duration(k+1)*sec).take(c).Remaining, want)
	}
}

func testCalendars(t *testing.T, open Open) {
	for _, c := range []struct {
		per            mete.Calendar
		zone           string
		resetDay       int
		now, windowEnd string
	}{
		{mete.Day, "UTC", 0, "2030-03-05T00:00:00Z", "2030-03-06T00:00:00Z"},
		{mete.Day, "Europe/Paris", 0, "2030-10-27T01:30:00Z", "2030-10-27T23:00:00Z"},   // 25 hours
		{mete.Day, "Europe/Paris", 0, "2030-03-30T23:00:00Z", "2030-03-31T22:00:00Z"},   // 23 hours
		{mete.Day, "America/Havana", 0, "2030-03-09T12:00:00Z", "2030-03-10T05:00:00Z"}, // midnight is skipped
		{mete.Day, "America/Havana", 0, "2030-11-02T12:00:00Z", "2030-11-03T04:00:00Z"}, // midnight is repeated
		{mete.Day, "America/Havana", 0, "2030-11-03T04:30:00Z", "2030-11-04T05:00:00Z"},
		{mete.Day, "America/Santiago", 0, "2030-04-06T12:00:00Z", "2030-04-07T04:00:00Z"}, // 24:00 becomes 23:00
		{mete.Day, "Asia/Kathmandu", 0, "2030-06-01T18:14:59Z", "2030-06-01T18:15:00Z"},
		{mete.Day, "Europe/Paris", 0, "2040-12-31T12:00:00Z", "2040-12-31T23:00:00Z"},
		{mete.Week, "UTC", 0, "2030-01-06T23:00:00Z", "2030-01-07T00:00:00Z"},
		{mete.Week, "Pacific/Kiritimati", 0, "2030-01-06T10:00:00Z", "2030-01-13T10:00:00Z"},
		{mete.Month, "UTC", 0, "2030-12-31T12:00:00Z", "2031-01-01T00:00:00Z"},
		{mete.Month, "UTC", 31, "2030-01-31T00:00:00Z", "2030-02-28T00:00:00Z"},
		{mete.Month, "UTC", 31, "2030-02-28T00:00:00Z", "2030-03-31T00:00:00Z"},
		{mete.Month, "UTC", 30, "2032-02-01T00:00:00Z", "2032-02-29T00:00:00Z"},
		{mete.Month, "America/New_York", 15, "2030-02-20T00:00:00Z", "2030-03-15T04:00:00Z"},
	} {
		b := newBench(t, open)
		zone, err := time.LoadLocation(c.zone)
		equal(b, "LoadLocation", err, nil)
		charge := one(mete.CalendarWindow(1, c.per).WithTimezone(zone))
		if c.resetDay != 0 {
			charge.Limit = charge.Limit.WithResetDay(c.resetDay)
		}
		now, _ := time.Parse(time.RFC3339, c.now)
		end, _ := time.Parse(time.RFC3339, c.windowEnd)
		what := fmt.Sprint(charge.Limit, " at ", c.now)
		equal(b, what+": reset", b.at(now.Sub(origin)).take(charge).ResetAfter, end.Sub(now))
		equal(b, what+": last retry", b.at(end.Sub(origin)-us).take(charge).RetryAfter, us)
		equal(b, what+": admitted in the next", b.at(end.Sub(origin)).admitted(2, charge), 1)
	}
}
