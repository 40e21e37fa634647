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

func testSeveralLimits(t *testing.T, open Open) {
	b := newBench(t, open)
	for _, teamLimit := range rates(10, mins) {
		for _, memberLimit := range rates(4, mins) {
			name := fmt.Sprint(teamLimit, memberLimit)
			team, x, y := one(teamLimit, name), one(memberLimit, name, "x"), one(memberLimit, name, "y")
			equal(b, name+": admitted to the greedy member", b.admitted(6, team, x)+b.admitted(2, x, team), 4)
			equal(b, name+": admitted to the other", b.admitted(4, team, y), 4)
			d := b.takeAll(team, x)
			equal(b, name+": the team's verdict", d[0].Outcome, mete.Allowed)
			equal(b, name+": left to the team", d[0].Remaining, 2)
		}
	}

	fast, slow := one(mete.FixedWindow(10, sec), "fast"), one(mete.FixedWindow(30, hour), "slow")
	for i := range int64(10) {
		d := b.at(time.Duration(i)*300*ms).takeAll(fast, slow)
		equal(b, "left of the hour", d[1].Remaining, 29-i)
	}

	second, minute := one(mete.FixedWindow(1, sec), "both"), one(mete.FixedWindow(1, mins), "both")
	b.at(mins).takeAll(second, minute)
	equal(b, "the longest wait", mete.Combine(b.at(mins+500*ms).takeAll(second, minute)).RetryAfter, 59500*ms)

	for _, parts := range [][]string{{"a", "bc"}, {"ab", "c"}, {"abc"}, {"abc", ""}, {"ABC"}} {
		equal(b, fmt.Sprintf("admitted to %q", parts), b.admitted(2, one(mete.FixedWindow(1, hour), parts...)), 1)
	}
	equal(b, "a request with no charges", mete.Combine(b.takeAll()).Outcome, mete.Allowed)
}

func testAmendments(t *testing.T, open Open) {
	b := newBench(t, open)
	change := func(c mete.Charge, by int64, of mete.Decision) mete.Decision {
		return b.amend(mete.Amendment{Key: c.Key, Limit: c.Limit, Change: by, Receipt: of.Receipt})
	}
	for _, limit := range rates(5, mins) {
		c := one(limit, "refund")
		equal(b, limit.String()+": left after too large a refund", change(c, -9, b.take(c)).Remaining, 5)
		for range 5 {
			change(c, mete.MaxUnits, mete.Decision{})
		}
		c.Cost = 0
		equal(b, limit.String()+": cost 0 in debt", b.take(c).Outcome, mete.Limited)
		equal(b, "Reset", b.store.Reset(t.Context(), c.Key, c.Limit), nil)
		c.Cost = 5
		equal(b, limit.String()+": admitted after a reset", b.admitted(2, c), 1)
	}

	for refunded, delay := range map[int]time.Duration{1: 3 * sec, 2: 2 * sec} {
		c := one(mete.LeakyBucket(1, sec).WithQueue(5), fmt.Sprint(refunded))
		taken := []mete.Decision{b.take(c), b.take(c), b.take(c)}
		change(c, -1, taken[refunded])
		equal(b, fmt.Sprint("delay after refunding charge ", refunded), b.take(c).Delay, delay)
	}

	c := one(mete.FixedWindow(2, 10*sec), "late")
	old := b.at(9 * sec).take(c)
	b.at(10500 * ms).take(c)
	b.at(11 * sec)
	change(c, -1, old)
	equal(b, "admitted after a refund to a past window", b.at(12*sec).admitted(3, c), 1)
}

func testBadInput(t *testing.T, open Open) {
	b := newBench(t, open)
	good := one(mete.FixedWindow(3, mins))
	costing := func(cost int64) mete.Charge {
		c := one(good.Limit, "other")
		c.Cost = cost
		return c
	}
	for name, bad := range map[string]mete.Charge{
		"a negative cost": costing(-5), "a cost of 10^15": costing(1e15), "no limit": {Cost: 1},
		"no period": one(mete.TokenBucket(1, 0)), "the same charge again": good,
	} {
		if err := b.store.Take(t.Context(), []mete.Charge{good, bad}, make([]mete.Decision, 2)); !errors.Is(err, mete.ErrInvalid) {
			t.Errorf("%s: error %v, want ErrInvalid", name, err)
		}
	}
	err := b.store.Amend(t.Context(), []mete.Amendment{{Key: good.Key, Limit: good.Limit, Change: 1}, {}}, make([]mete.Decision, 2))
	equal(b, "a bad amendment is invalid", errors.Is(err, mete.ErrInvalid), true)
	unheld := []mete.Settlement{{Key: good.Key, Limit: good.Limit, Cost: 1}}
	err = b.store.Settle(t.Context(), unheld, make([]mete.Decision, 1))
	equal(b, "a settlement with no holder is invalid", errors.Is(err, mete.ErrInvalid), true)
	equal(b, "admitted afterwards", b.admitted(4, good), 3)

	for _, limit := range rates(0, mins) {
		for cost := range int64(2) {
			d := b.take(mete.Charge{Limit: limit, Cost: cost})
			equal(b, limit.String(), d, mete.Decision{Outcome: mete.Never})
		}
	}
}

func testConcurrentCallers(t *testing.T, open Open) {
	b := newBench(t, open)
	for _, limit := range rates(100, hour) {
		// Two budgets for one subject, named in either order, and the tighter binds.
		tight, loose := one(limit, "crowd"), one(mete.FixedWindow(1000, hour))
		loose.Key = mete.NewKey(limit.String()).With("crowd")
		var admitted atomic.Int64
		var wg sync.WaitGroup
		for caller := range 16 {
			charges := []mete.Charge{tight, loose}
			if caller%2 == 0 {
				charges = []mete.Charge{loose, tight}
			}
			wg.Go(func() {
				d := make([]mete.Decision, 2)
				for range 20 {
					if err := b.store.Take(t.Context(), charges, d); err != nil {
						t.Error(err)
					} else if mete.Combine(d).Allowed() {
						admitted.Add(1)
					}
				}
			})
		}
		wg.Wait()
		equal(b, limit.String()+": admitted", admitted.Load(), 100)
		equal(b, limit.String()+": left of the loose limit", b.take(loose).Remaining, 899)
	}
}
