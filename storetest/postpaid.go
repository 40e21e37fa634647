package storetest

import (
	"fmt"
	"testing"
	"time"

	"github.com/mete/mete"
)

// testPostpaid puts a postpaid charge before, after and in the shadow of a plain one.
func testPostpaid(t *testing.T, open Open) {
	limits := []mete.Limit{
		mete.TokenBucket(100, day), mete.FixedWindow(100, day), mete.SlidingWindow(100, day), mete.SlidingCounter(100, day),
	}
	for _, limit := range limits {
		for _, place := range []string{"first", "last", "shadow"} {
			t.Run(fmt.Sprint(limit.Algorithm(), " ", place), func(t *testing.T) {
				checkPostpaid(newBench(t, open), limit, place)
			})
		}
		t.Run(fmt.Sprint(limit.Algorithm(), " if admitted"), func(t *testing.T) {
			checkIfAdmitted(newBench(t, open), limit)
		})
	}
}

func checkIfAdmitted(b *bench, limit mete.Limit) {
	used := one(limit, "used")
	used.Postpaid = true
	used.IfAdmitted = true
	used.Cost = 60
	shut := one(mete.FixedWindow(0, day), "shut")
	equal(b, "used by a refused request", b.takeAll(used, shut)[0].Used, 0)
	equal(b, "used by a cost that fits", b.take(used).Used, 60)
	equal(b, "a cost above what is left", b.take(used).Outcome, mete.Allowed)
	inDebt := b.take(used)
	equal(b, "a cost in debt", inDebt.Outcome, mete.Limited)
	equal(b, "used after that", inDebt.Used, 120)
}

func checkPostpaid(b *bench, limit mete.Limit, place string) {
	used := one(limit, "used")
	used.Postpaid = true
	used.Shadow = place == "shadow"
	calls := one(mete.FixedWindow(2, day), "calls")
	take := func(cost int64, hold time.Duration) mete.Decision {
		c := used
		c.Cost = cost
		if hold > 0 {
			c.Hold = hold
			c.Holder = mete.NewHolder()
		}
		if place == "first" {
			return b.takeAll(c, calls)[0]
		}
		return b.takeAll(calls, c)[1]
	}
	equal(b, "left by a report", take(10, 0).Remaining, 90)
	equal(b, "left by an estimate", take(20, time.Hour).Remaining, 70)
	equal(b, "left by a refused estimate", take(30, time.Hour).Remaining, 70)
	equal(b, "left by a refused report", take(40, 0).Remaining, 30)
	equal(b, "a report above the limit", take(150, 0).Outcome, mete.Allowed)

	calls.Limit = mete.FixedWindow(1000, day)
	equal(b, "an estimate's receipt, in debt", take(5, time.Hour).Receipt, 0)
	inDebt := take(30, 0)
	equal(b, "a report in debt", inDebt.Outcome, mete.Limited)
	equal(b, "it has a receipt", inDebt.Receipt != 0, true)

	// One plain charge of the sum must leave the same state.
	b.amend(mete.Amendment{Key: one(limit, "twin").Key, Limit: limit, Change: 250})
	equal(b, "the wait", inDebt.RetryAfter, b.take(one(limit, "twin")).RetryAfter)
	used.Limit = limit.WithCount(1000)
	if !isBucket(limit) {
		equal(b, "left under a higher limit", take(0, 0).Remaining, 750)
	}
	used.Limit = limit
	b.at(inDebt.RetryAfter - us)
	equal(b, "just before the wait ends", take(0, 0).Outcome, mete.Limited)
	b.at(inDebt.RetryAfter)
	equal(b, "after the wait", take(0, 0).Outcome, mete.Allowed)
}
