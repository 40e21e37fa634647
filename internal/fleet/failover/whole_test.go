package failover_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
	"github.com/mete/mete/internal/fleet/failover"
)

const day = 24 * time.Hour

var monthly = mete.CalendarWindow(1000, mete.Month)

func (r *rig) spend(node *failover.Store, cost int64) mete.Decision {
	time.Sleep(time.Millisecond)
	e := &entry.Entry{Charge: r.charge}
	e.Cost = cost
	if err := node.Take(r.Context(), []*entry.Entry{e}); err != nil {
		r.Log(err)
	}
	return e.Decision
}

func (r *rig) alone() {
	r.other.Close()
	time.Sleep(3 * time.Second)
}

func TestALongLimitsShareIsOfWhatWasLeft(t *testing.T) {
	for limit, share := range map[mete.Limit]int{
		monthly:                                5,
		mete.FixedWindow(1000, time.Hour):      5,
		mete.SlidingLog(1000, day):             5,
		mete.SlidingWindow(1000, day):          5,
		mete.SlidingCounter(1000, day):         5,
		mete.TokenBucket(1000, day):            5,
		mete.FixedWindow(1000, 59*time.Minute): 500,
	} {
		withRig(t, func(r *rig) {
			r.charge.Limit = limit
			r.spend(r.node, 990)
			r.remote.Down.Store(true)
			want(r, limit.String(), r.admits(1000), share)
		})
	}
}

func TestARemainderEndsWithItsWindow(t *testing.T) {
	for limit, share := range map[mete.Limit]int{
		mete.FixedWindow(100, time.Hour):   50,
		mete.TokenBucket(100, 2*time.Hour): 29, // of the 10 left, and almost 50 refilled
	} {
		withRig(t, func(r *rig) {
			r.charge.Limit = limit
			r.spend(r.node, 90)
			time.Sleep(time.Hour - time.Second)
			r.remote.Down.Store(true)
			want(r, limit.String(), r.admits(100), share)
		})
	}
}

func TestAnEarlierOutageIsNotTakenFromTheRemainderTwice(t *testing.T) {
	withRig(t, func(r *rig) {
		r.alone()
		r.charge.Limit = monthly
		r.spend(r.node, 100)
		r.remote.Down.Store(true)
		r.spend(r.node, 500)
		r.recover()
		r.spend(r.node, 100)
		r.remote.Down.Store(true)
		want(r, "more than is left", r.spend(r.node, 900).RetryAfter > 30*day, true)
		want(r, "admitted", r.admits(1000), 300)
		want(r, "the wait is the month's", r.spend(r.node, 1).RetryAfter > 30*day, true)
	})
}

func TestAFloodOfKeysLeavesRoomForARemainder(t *testing.T) {
	withRig(t, func(r *rig) {
		r.charge.Limit = monthly
		for i := range 20_000 {
			r.charge.Key = mete.NewKey("flood").With(strconv.Itoa(i))
			r.spend(r.node, 1)
		}
		r.charge.Key = mete.NewKey("tenant")
		r.spend(r.node, 990)
		r.remote.Down.Store(true)
		want(r, "admitted", r.admits(1000), 5)
	})
}

func TestAShareAloneAsksForAShortWaitAndStartsNoBan(t *testing.T) {
	withRig(t, func(r *rig) {
		r.charge.Limit = monthly
		r.charge.Ban = time.Hour
		r.charge.StartsBan = true
		r.remote.Down.Store(true)
		want(r, "more after the last of the share", r.spend(r.node, 500).MoreAfter, 5*time.Second)
		d := r.spend(r.node, 1)
		want(r, "outcome", d.Outcome, mete.Limited)
		want(r, "longest wait", max(d.RetryAfter, d.MoreAfter, d.ResetAfter), 5*time.Second)
		want(r, "banned", d.Banned, false)
		r.recover()
		want(r, "afterwards", r.spend(r.node, 1).Outcome, mete.Allowed)
	})
}

// failLogin is a request that is counted by its status.
func (r *rig) failLogin() (banned bool) {
	r.charge.Limit = mete.SlidingLog(3, 15*time.Minute)
	r.charge.Ban = time.Hour
	r.charge.Holder = mete.NewHolder()
	r.charge.Hold = time.Minute
	r.spend(r.node, 1)
	c := r.charge
	counted := mete.Settlement{Key: c.Key, Limit: c.Limit, Holder: c.Holder, Cost: 1, Ban: c.Ban}
	answer := make([]mete.Decision, 1)
	want(r, "error", r.node.Settle(r.Context(), []mete.Settlement{counted}, answer), nil)
	r.charge.Holder = mete.NewHolder()
	return answer[0].Banned
}

func TestAFailureThatUsesOnlyTheShareStartsNoBan(t *testing.T) {
	withRig(t, func(r *rig) {
		r.remote.Down.Store(true)
		want(r, "banned", r.failLogin(), false)
		want(r, "retry", r.spend(r.node, 1).RetryAfter, 5*time.Second)
	})
}

func TestABanForTheWholeLimitOutlastsTheOutage(t *testing.T) {
	refusals := func(r *rig) {
		r.charge.Limit = mete.FixedWindow(3, time.Minute)
		r.charge.Ban = time.Hour
		r.charge.StartsBan = true
		r.admits(3)
		r.remote.Down.Store(true)
		r.admits(1)
	}
	for name, earn := range map[string]func(*rig){
		"used before it": refusals,
		"used in it":     func(r *rig) { r.remote.Down.Store(true); refusals(r) },
		"by settling":    func(r *rig) { r.remote.Down.Store(true); r.failLogin(); r.failLogin(); r.failLogin() },
	} {
		withRig(t, func(r *rig) {
			r.alone()
			earn(r)
			time.Sleep(20 * time.Minute)
			r.recover()
			other := r.join()
			defer other.Close()
			d := r.spend(other, 1)
			want(r, name+": banned on another node", d.Banned && !d.Degraded, true)
			want(r, name+": retry", d.RetryAfter.Round(time.Minute), 40*time.Minute)
			r.remote.Down.Store(true)
			want(r, name+": banned in the next outage", r.spend(r.node, 1).Banned, true)
			r.recover()
			want(r, name+": reset", other.Reset(r.Context(), r.charge.Key, r.charge.Limit), nil)
			r.spend(r.node, 1)
			r.remote.Down.Store(true)
			want(r, name+": banned after a reset", r.spend(r.node, 1).Banned, false)
		})
	}
}

func TestAReportIsJudgedAsOneUnitInAnOutage(t *testing.T) {
	withRig(t, func(r *rig) {
		r.charge.Limit = monthly
		r.charge.Postpaid = true
		r.remote.Down.Store(true)
		r.spend(r.node, 500)
		want(r, "retry with 100 left", r.spend(r.node, 400).RetryAfter, 5*time.Second)
	})
}

func TestAReportOnAnExhaustedKeyIsWrittenBack(t *testing.T) {
	withRig(t, func(r *rig) {
		r.charge.Limit = monthly
		r.charge.Postpaid = true
		r.spend(r.node, 1000)
		r.remote.Down.Store(true)
		want(r, "outcome", r.spend(r.node, 300).Outcome, mete.Limited)
		r.recover()
		r.charge.Limit = monthly.WithCount(2000)
		want(r, "left of a raised limit", r.remote.Left(r.T, r.charge), 700)
	})
}
