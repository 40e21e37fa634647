package storetest

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
)

func testFairShares(t *testing.T, open Open) {
	for name, test := range map[string]func(*bench){
		"the busiest tenant stops first":       busiestTenantStopsFirst,
		"a weight raises a share":              weightRaisesAShare,
		"usage fades":                          tenantUsageFades,
		"headroom is left for others":          headroomIsLeftForOthers,
		"slots":                                slotsAreShared,
		"only an admission is counted":         onlyAdmissionsCountForATenant,
		"corrections reach the tenant":         correctionsReachTheTenant,
		"another period starts tenants afresh": anotherPeriodStartsTenantsAfresh,
		"concurrent callers":                   concurrentTenants,
		"bad input":                            badFairInput,
	} {
		t.Run(name, func(t *testing.T) { test(newBench(t, open)) })
	}
}

// by is a charge for a tenant of weight 1.
func by(tenant string, limit mete.Limit, cost int64) mete.Charge {
	c := one(limit, "shared")
	c.Cost = cost
	c.Tenant = tenantKey(tenant)
	c.Weight = 1
	return c
}

// below is a charge with headroom, to the same budget.
func below(headroom int, limit mete.Limit, cost int64) mete.Charge {
	c := one(limit, "shared")
	c.Cost = cost
	c.Headroom = headroom
	return c
}

func heldFor(span time.Duration, c mete.Charge) mete.Charge {
	c.Holder = mete.NewHolder()
	c.Hold = span
	return c
}

func settling(c mete.Charge, cost int64) mete.Settlement {
	return mete.Settlement{Key: c.Key, Limit: c.Limit, Holder: c.Holder, Tenant: c.Tenant, Cost: cost}
}

// verdict is the part of a decision that these timelines work out.
type verdict struct {
	outcome   mete.Outcome
	reason    mete.Reason
	remaining int64
	retry     time.Duration
}

func (b *bench) expect(c mete.Charge, want verdict) {
	b.Helper()
	d := b.take(c)
	if got := (verdict{d.Outcome, d.Reason, d.Remaining, d.RetryAfter}); got != want {
		b.Errorf("got %+v, want %+v", got, want)
	}
}

func (b *bench) admits(c mete.Charge, remaining int64) {
	b.Helper()
	b.expect(c, verdict{outcome: mete.Allowed, remaining: remaining})
}

// offers checks the largest cost that the tenant would be admitted.
func (b *bench) offers(tenant string, limit mete.Limit, remaining int64) {
	b.Helper()
	c := by(tenant, limit, 0)
	c.Peek = true
	equal(b, "what remains for "+tenant, b.take(c).Remaining, remaining)
}

// The burst is the count, so a tenant must leave a quarter of its usage, rounded up.
// A token comes every 100 ms.
func busiestTenantStopsFirst(b *bench) {
	l := mete.TokenBucket(10, sec)
	equal(b, "admitted to a lone tenant", b.admitted(10, by("a", l, 1)), 8)
	b.expect(by("a", l, 1), verdict{mete.Limited, mete.ForFairness, 0, 100 * ms}) // it needs 1 + 2, and there are 2
	b.admits(by("b", l, 1), 0)
	b.expect(by("b", l, 1), verdict{mete.Limited, mete.ForFairness, 0, 100 * ms}) // 1 + 1, and there is 1
	b.admits(by("c", l, 1), 0)
	b.expect(by("c", l, 1), verdict{mete.Limited, mete.BudgetFull, 0, 200 * ms})
	b.at(300*ms-us).expect(by("a", l, 1), verdict{mete.Limited, mete.ForFairness, 0, us})
	b.at(300*ms).admits(by("a", l, 1), 0)
	b.admits(below(0, l, 2), 0) // a plain charge shares the budget, and may empty it
}

func weightRaisesAShare(b *bench) {
	c := by("a", mete.TokenBucket(100, sec), 1)
	c.Weight = 6
	equal(b, "admitted", b.admitted(100, c), 96) // 95 ≤ 24 × 4, but 96 > 24 × 3
}

// The burst is a tenth of the count, so a tenant must leave a fortieth of its usage.
func tenantUsageFades(b *bench) {
	l := mete.TokenBucket(100, 10*sec).WithBurst(10)
	b.admits(by("a", l, 10), 0)
	// The bucket is full again. The 10 fade from 10 s to 20 s, and are under 1 after 19 s.
	b.at(sec).expect(by("a", l, 10), verdict{mete.Limited, mete.ForFairness, 9, 18*sec + us})
	b.offers("b", l, 10)
	b.at(19*sec).expect(by("a", l, 10), verdict{mete.Limited, mete.ForFairness, 9, us})
	b.at(19*sec+us).admits(by("a", l, 10), 0)
}

// A quarter of 10 is 3, rounded up.
func headroomIsLeftForOthers(b *bench) {
	l := mete.TokenBucket(10, sec)
	b.expect(below(25, l, 11), verdict{mete.Never, mete.BudgetFull, 7, 0})
	b.expect(below(25, l, 8), verdict{mete.Never, mete.ForHeadroom, 7, 0})
	b.expect(below(100, l, 1), verdict{mete.Never, mete.ForHeadroom, 0, 0})
	b.admits(below(25, l, 7), 0)
	patient := below(25, l, 1)
	patient.MaxDelay = hour
	b.expect(patient, verdict{mete.Limited, mete.ForHeadroom, 0, 100 * ms})
	b.admits(below(0, l, 3), 0)
	b.expect(patient, verdict{mete.Limited, mete.BudgetFull, 0, 400 * ms})

	both := by("a", l, 4)
	both.Headroom = 25
	b.at(sec).admits(both, 2) // 6 are free, less 3 of headroom, and 1 for its usage
	both.Cost = 3
	b.expect(both, verdict{mete.Limited, mete.ForFairness, 2, 100 * ms})
}

func slotsAreShared(b *bench) {
	l := mete.Concurrency(10)
	first, second := heldFor(mins, by("a", l, 4)), heldFor(mins, by("a", l, 4))
	b.admits(first, 5)
	b.admits(second, 0)
	b.expect(heldFor(mins, by("a", l, 1)), verdict{mete.Limited, mete.ForFairness, 0, sec})
	b.expect(heldFor(mins, below(20, l, 1)), verdict{mete.Limited, mete.ForHeadroom, 0, sec})
	b.admits(heldFor(mins, by("b", l, 1)), 0)

	for range 2 { // a repeat frees nothing
		b.settleAs(settling(first, mete.KeepCost))
		b.offers("a", l, 4) // 5 are free, and it holds 4
	}
	renewal := settling(second, mete.KeepCost)
	renewal.Renew = 2 * mins
	b.settleAs(renewal)
	b.at(mins).offers("a", l, 5) // only b's slot has lapsed
	b.offers("b", l, 6)
	b.at(2*mins).offers("a", l, 10)
}

func onlyAdmissionsCountForATenant(b *bench) {
	l := mete.TokenBucket(100, hour)
	peek := by("a", l, 40)
	peek.Peek = true
	b.admits(peek, 100)
	b.takeAll(by("a", l, 40), one(mete.FixedWindow(0, sec), "shared"))
	b.offers("a", l, 100)

	other := one(mete.FixedWindow(5, hour), "shared")
	equal(b, "admitted beside another limit", b.admitted(3, other, by("a", l, 50)), 1)
	b.admits(other, 3)
	b.offers("a", l, 37) // 50 are free, less 13
}

func correctionsReachTheTenant(b *bench) {
	l := mete.TokenBucket(100, hour)
	c := by("a", l, 40)
	receipt := b.take(c).Receipt
	b.amend(mete.Amendment{Key: c.Key, Limit: l, Tenant: c.Tenant, Change: -20, Receipt: receipt})
	b.offers("a", l, 80-5)
	b.amend(mete.Amendment{Key: c.Key, Limit: l, Tenant: c.Tenant, Change: 4})
	b.offers("a", l, 76-6)

	c = heldFor(mins, by("a", l, 16))
	b.admits(c, 60-10)
	raise := settling(c, 36)
	raise.Renew = mins
	b.settleAs(raise)
	b.offers("a", l, 40-15)
	for range 2 { // a repeat gives nothing back
		b.settleAs(settling(c, 8))
		b.offers("a", l, 68-8)
	}
	c = heldFor(mins, by("a", l, 0))
	b.take(c)
	b.settleAs(settling(c, 8))
	b.offers("a", l, 60-10)
	b.offers("b", l, 60)

	// In the next window the bucket is full, and a refund comes off the usage that is fading.
	b.at(hour).offers("a", l, 100-10)
	b.amend(mete.Amendment{Key: c.Key, Limit: l, Tenant: c.Tenant, Change: -20})
	b.offers("a", l, 100-5)
}

func anotherPeriodStartsTenantsAfresh(b *bench) {
	b.admits(by("a", mete.TokenBucket(100, day), 40), 50)
	b.offers("a", mete.TokenBucket(200, day), 150)
	b.offers("a", mete.TokenBucket(100, sec), 60)
}

func concurrentTenants(b *bench) {
	for _, l := range []mete.Limit{mete.TokenBucket(100, hour), mete.Concurrency(100)} {
		var admitted atomic.Int64
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				d := make([]mete.Decision, 1)
				for range 15 {
					c := by("a", l, 1)
					if !isBucket(l) {
						c = heldFor(mins, c)
					}
					if err := b.store.Take(b.Context(), []mete.Charge{c}, d); err != nil {
						b.Error(err)
					} else if d[0].Allowed() {
						admitted.Add(1)
					}
				}
			})
		}
		wg.Wait()
		equal(b, fmt.Sprint(l, ": admitted"), admitted.Load(), 80)
	}
}

func badFairInput(b *bench) {
	l, window := mete.TokenBucket(10, hour), mete.FixedWindow(10, hour)
	for name, spoil := range map[string]func(*mete.Charge){
		"negative headroom":       func(c *mete.Charge) { c.Headroom = -1 },
		"headroom above 100":      func(c *mete.Charge) { c.Headroom = 101 },
		"no weight":               func(c *mete.Charge) { c.Weight = 0 },
		"too great a weight":      func(c *mete.Charge) { c.Weight = mete.MaxWeight + 1 },
		"a weight with no tenant": func(c *mete.Charge) { c.Tenant = mete.Key{} },
		"postpaid":                func(c *mete.Charge) { c.Postpaid = true },
		"a ban":                   func(c *mete.Charge) { c.Ban = mins },
		"a window":                func(c *mete.Charge) { c.Limit = window },
		"a leaky bucket":          func(c *mete.Charge) { *c = below(10, mete.LeakyBucket(10, hour), 1) },
	} {
		c := by("a", l, 1)
		spoil(&c)
		err := b.store.Take(b.Context(), []mete.Charge{c}, make([]mete.Decision, 1))
		equal(b, name+" is invalid", errors.Is(err, mete.ErrInvalid), true)
	}
	c := heldFor(mins, by("a", window, 1))
	amendment := mete.Amendment{Key: c.Key, Limit: window, Tenant: c.Tenant, Change: 1}
	err := b.store.Amend(b.Context(), []mete.Amendment{amendment}, make([]mete.Decision, 1))
	equal(b, "amending a window's tenant is invalid", errors.Is(err, mete.ErrInvalid), true)
	err = b.store.Settle(b.Context(), []mete.Settlement{settling(c, 1)}, make([]mete.Decision, 1))
	equal(b, "settling a window's tenant is invalid", errors.Is(err, mete.ErrInvalid), true)
	b.offers("a", l, 10)
}
