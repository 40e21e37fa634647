package storetest

import (
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/mete/mete"
)

// testFairModel is testModel for a token bucket with headroom and tenants.
func testFairModel(t *testing.T, open Open) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := newHistory(t, 2*seed, open) // an even seed has one budget
			h.budgets[0].limit = h.vary(mete.TokenBucket(1, sec), true)
			usage := map[mete.Key]*model{{}: {}, tenantKey("a"): {}, tenantKey("b"): {}}
			for i := 0; i < 80 && !t.Failed(); i++ {
				tenant := oneOf(h, mete.Key{}, tenantKey("a"), tenantKey("a"), tenantKey("b"))
				h.fairRequest(tenant, usage[tenant])
			}
		})
	}
}

func tenantKey(name string) mete.Key { return mete.NewKey("tenant").With(name) }

// yield gives the charge the tenant, if that is one, and random terms.
func (h *history) yield(c *mete.Charge, tenant mete.Key) {
	c.Headroom = oneOf(h, 0, 0, h.IntN(30), h.IntN(101))
	c.Tenant = tenant
	if tenant != (mete.Key{}) {
		c.Weight = oneOf(h, 1, 1, 2, int(h.spread(mete.MaxWeight)))
	}
}

// claim is one caller's terms on a bucket, written straight from their definition.
type claim struct {
	charge mete.Charge
	bucket *model
	tenant *model
}

// counter is the limit under which the tenant's usage is counted.
func (c claim) counter() mete.Limit { return mete.SlidingCounter(1, c.charge.Limit.Period()) }

func (c claim) headroom() int64 {
	return ceil(scaled(rat(c.charge.Limit.Capacity()), int64(c.charge.Headroom), 100)).Int64()
}

func (c claim) verdict(now, cost int64) (mete.Outcome, mete.Reason) {
	l := c.charge.Limit
	free := l.Capacity() - ceil(c.bucket.usage(l, now)).Int64() - cost
	left := free - c.headroom()
	usage := new(big.Rat).SetInt(floor(c.tenant.usage(c.counter(), now)))
	mine := scaled(usage, l.Capacity(), l.Count())
	switch {
	case cost > l.Capacity():
		return mete.Never, mete.BudgetFull
	case cost+c.headroom() > l.Capacity():
		return mete.Never, mete.ForHeadroom
	case free < 0:
		return mete.Limited, mete.BudgetFull
	case left < 0:
		return mete.Limited, mete.ForHeadroom
	case mine.Cmp(scaled(rat(left), 4*int64(c.charge.Weight), 1)) > 0:
		return mete.Limited, mete.ForFairness
	}
	return mete.Allowed, mete.BudgetFull
}

func (c claim) fits(now, cost int64) bool {
	outcome, _ := c.verdict(now, cost)
	return outcome == mete.Allowed
}

// firstFits reports whether the cost fits after the wait, and not before.
func (c claim) firstFits(now int64, wait time.Duration, cost int64) bool {
	then := now + wait.Microseconds()
	return wait > 0 && c.fits(then, cost) && !c.fits(then-1, cost)
}

// agrees reports whether the decision's figures are true of the state that it left.
func (c claim) agrees(d mete.Decision, now int64) bool {
	l := c.charge.Limit
	remainingIsMost := (d.Remaining == 0 || c.fits(now, d.Remaining)) && !c.fits(now, d.Remaining+1)
	moreIsTrue := c.firstFits(now, d.MoreAfter, d.Remaining+1)
	if d.Remaining+c.headroom() == l.Capacity() {
		moreIsTrue = d.MoreAfter == 0
	}
	retryIsTrue := d.RetryAfter == 0
	if d.Outcome == mete.Limited {
		retryIsTrue = c.firstFits(now, d.RetryAfter, c.charge.Cost)
	}
	usedIsTrue := d.Used == ceil(c.bucket.usage(l, now)).Int64()
	return remainingIsMost && moreIsTrue && retryIsTrue && usedIsTrue && d.Delay == 0
}

func (h *history) fairRequest(tenant mete.Key, usage *model) {
	b := h.pause()
	now := h.now().UnixMicro()
	charge := h.charges(h.IntN(8) == 0)[0]
	h.yield(&charge, tenant)
	if charge.Yields() {
		charge.MaxDelay = oneOf(h, 0, day)
	}
	c := claim{charge: charge, bucket: &b.model, tenant: usage}
	outcome, reason := c.verdict(now, charge.Cost)
	made := outcome == mete.Allowed && !charge.Peek && charge.Cost > 0
	if made {
		b.charge(b.limit, now, charge.Cost)
	}
	if made && tenant != (mete.Key{}) {
		usage.charge(c.counter(), now, charge.Cost)
	}
	d := h.take(charge)
	resetIsTrue := b.firstFits(now, d.ResetAfter, b.limit.Capacity())
	if d.Outcome != outcome || d.Reason != reason || !c.agrees(d, now) || !resetIsTrue {
		h.Errorf("%+v at %d: got %+v, want %v for reason %d", charge, now, d, outcome, reason)
	}
	h.retry = d.RetryAfter
}
