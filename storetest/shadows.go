package storetest

import (
	"testing"

	"github.com/mete/mete"
)

func testShadows(t *testing.T, open Open) {
	b := newBench(t, open)
	shadow := func(rule string, limit mete.Limit, subject string) mete.Charge {
		return mete.Charge{Key: mete.NewKey(rule).With(subject), Limit: limit, Cost: 1, Shadow: true}
	}
	for _, limit := range rates(5, mins) {
		name := limit.String()
		tight, loose := shadow("tight", limit.WithCount(2), name), shadow("loose", mete.FixedWindow(100, mins), name)
		enforced, other := one(limit, name), one(mete.FixedWindow(100, hour), name)
		tight.Cost = tight.Limit.Capacity()
		equal(b, name+": admitted past a shadow", b.admitted(2, tight, enforced, loose)+b.admitted(5, enforced, tight, other, loose), 5)
		d := b.takeAll(tight, enforced, loose)
		equal(b, name+": the tight shadow", [2]bool{d[0].Shadow, d[0].Outcome == mete.Limited}, [2]bool{true, true})
		equal(b, name+": the enforced limit", [2]bool{d[1].Shadow, d[1].Outcome == mete.Limited}, [2]bool{false, true})
		equal(b, name+": the loose shadow", d[2].Outcome, mete.Allowed)
		equal(b, name+": left of it, after the admitted requests", d[2].Remaining, 95)

		d = b.takeAll(tight, loose)
		equal(b, name+": a request of shadows", mete.Combine(d), mete.Decision{Outcome: mete.Allowed})
		equal(b, name+": left after it", d[1].Remaining, 94)
		tight.Shadow = false
		equal(b, name+": admitted once it is enforced", b.admitted(1, tight), 0)
	}

	queue := shadow("queue", mete.LeakyBucket(1, sec).WithQueue(5), "")
	b.take(queue)
	d := b.takeAll(queue)
	equal(b, "a shadow's delay, and the request's", [2]any{d[0].Delay, mete.Combine(d).Delay == 0}, [2]any{sec, true})

	banning, enforced := shadow("ban", mete.FixedWindow(1, sec), "x"), one(mete.FixedWindow(9, hour), "x")
	banning.Ban = hour
	banning.StartsBan = true
	equal(b, "admitted while a shadow bans", b.admitted(3, banning, enforced), 3)
	d = b.at(mins).takeAll(banning, enforced)
	equal(b, "the shadow's ban, and the request's", [2]bool{d[0].Banned, mete.Combine(d).Banned}, [2]bool{true, false})

	slot := shadow("slot", mete.Concurrency(1), "x")
	for _, want := range []mete.Outcome{mete.Allowed, mete.Never} {
		slot.Holder, slot.Hold = mete.NewHolder(), hour
		equal(b, "admitted with a shadow slot", b.admitted(1, enforced, slot), 1)
		renewal := mete.Settlement{Key: slot.Key, Limit: slot.Limit, Holder: slot.Holder, Cost: mete.KeepCost, Renew: hour}
		equal(b, "renewing its hold", b.settleAs(renewal).Outcome, want)
	}
}
