package fleetsim

import (
	"testing"
	"time"

	"github.com/mete/mete"
)

func TestFleetThatStartsWithoutTheRemoteUsesShares(t *testing.T) {
	for _, c := range []struct {
		limit       int64
		nodes, each int
	}{{100, 4, 25}, {2, 5, 1}} {
		simulate(t, func(f *fleet) {
			f.set(refusing)
			one := exact(mete.FixedWindow(c.limit, time.Minute))
			large := one
			large.Cost = int64(c.each) + 1
			for _, n := range f.join(c.nodes) {
				d := n.take(large)
				want(f, "a cost above the share", d, mete.Decision{Outcome: mete.Unavailable, Basis: mete.Uncounted, Degraded: true, Limit: c.limit})
				want(f, "allowed", n.admits(100, one), c.each)
			}
		})
	}
}

func TestExhaustedKeyGetsNoShare(t *testing.T) {
	for _, chargeTo := range []func(mete.Limit) charge{exact, leased} {
		simulate(t, func(f *fleet) {
			nodes, c := f.join(4), chargeTo(mete.FixedWindow(100, time.Minute))
			f.at(time.Second)
			want(f, "allowed before", nodes[0].admits(100, c)+nodes[1].admits(1, c), 100)
			f.set(refusing)
			f.at(2 * time.Second)
			for i, share := range []int{0, 0, 25, 25} {
				want(f, "allowed in the outage", nodes[i].admits(100, c), share)
			}
			want(f, "retry", nodes[0].take(c).RetryAfter, 58*time.Second)
			f.at(time.Minute)
			want(f, "allowed in the next window", nodes[0].admits(100, c), 25)
		})
	}
}

func TestLongOutageEndsAtTheNextProbeAndIsLoggedOnce(t *testing.T) {
	simulate(t, func(f *fleet) {
		f.set(hanging)
		n, c := f.join(2)[0], exact(mete.FixedWindow(10, time.Second))
		for f.at(2 * time.Second); f.now() < 600*time.Second; time.Sleep(time.Second) {
			start := f.now()
			want(f, "allowed", n.admits(10, c), 5)
			want(f, "time taken", f.now()-start, 0)
		}
		f.set(healthy)
		f.at(601 * time.Second)
		want(f, "degraded", n.take(c).Degraded, false)
		want(f, "allowed", n.admits(20, c), 9)
		f.at(610 * time.Second)
		want(f, "outages logged", n.log.count("is down"), 1)
		want(f, "recoveries logged", n.log.count("is back"), 1)
	})
}

func TestEachPolicyDecidesInAnOutage(t *testing.T) {
	for policy, allowed := range map[mete.FailurePolicy]int{mete.FailLocal: 5, mete.FailAllow: 20, mete.FailRefuse: 0} {
		for _, chargeTo := range []func(mete.Limit) charge{exact, leased} {
			simulate(t, func(f *fleet) {
				f.set(refusing)
				n, c := f.join(2)[0], chargeTo(mete.FixedWindow(10, time.Minute))
				c.OnFailure = policy
				want(f, "allowed", n.admits(20, c), allowed)
				want(f, "degraded", n.take(c).Degraded, true)
			})
		}
	}
}

func TestPastWindowsAreNotWrittenBack(t *testing.T) {
	simulate(t, func(f *fleet) {
		f.set(refusing)
		n, c := f.join(1)[0], exact(mete.FixedWindow(10, time.Second))
		for i := range 500 {
			f.at(time.Duration(i) * 60 * ms)
			n.take(c)
		}
		f.set(healthy)
		f.at(31 * time.Second)
		want(f, "written back", n.link.seen(c.Key).writtenBack, 0)
		want(f, "allowed", n.admits(20, c), 10)
	})
}

func TestUsageIsWrittenBackOnceWhileItCounts(t *testing.T) {
	window := mete.FixedWindow(5, 10*time.Second)
	for name, c := range map[string]struct {
		limit    mete.Limit
		recovery time.Duration
		left     int64
	}{
		"same window":     {window, 9 * time.Second, 1},
		"next window":     {window, 12 * time.Second, 5},
		"sliding log":     {mete.SlidingLog(5, 10*time.Second), 9 * time.Second, 1},
		"sliding window":  {mete.SlidingWindow(5, 10*time.Second), 9 * time.Second, 1},
		"sliding counter": {mete.SlidingCounter(5, 10*time.Second), 9 * time.Second, 1},
		"short bucket":    {mete.TokenBucket(5, 59*time.Minute), 9 * time.Second, 5},
		"long bucket":     {mete.TokenBucket(5, time.Hour), 9 * time.Second, 1},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fleet) {
				f.set(refusing)
				n, charge := f.join(1)[0], exact(c.limit)
				f.at(8 * time.Second)
				want(f, "allowed", n.admits(4, charge), 4)
				f.at(c.recovery - ms)
				f.set(healthy)
				f.at(c.recovery + 900*ms)
				want(f, "left", f.left(charge), c.left)
			})
		})
	}
}

func TestOnlyCallsWhoseRepliesAreLostAreCountedTwice(t *testing.T) {
	simulate(t, func(f *fleet) {
		n, c := f.join(1)[0], exact(mete.FixedWindow(100, time.Hour))
		f.set(deaf)
		want(f, "allowed", n.admits(10, c), 10)
		f.set(healthy)
		f.at(10 * time.Second)
		const beforeTheBreakerOpened = 3
		want(f, "left", f.left(c), 90-beforeTheBreakerOpened)
	})
}

func TestRefundToAPastWindowLeavesTheNextOnesUsage(t *testing.T) {
	simulate(t, func(f *fleet) {
		f.set(refusing)
		n, c := f.join(1)[0], exact(mete.FixedWindow(5, 10*time.Second))
		early := n.take(c)
		f.at(11 * time.Second)
		n.admits(3, c)
		refund := mete.Amendment{Key: c.Key, Limit: c.Limit, Change: -1, Receipt: early.Receipt, Basis: early.Basis}
		want(f, "refund", n.amend(refund).Outcome, mete.Allowed)
		f.set(healthy)
		f.at(13 * time.Second)
		want(f, "left", f.left(c), 2)
	})
}

func TestSharesFollowScaling(t *testing.T) {
	simulate(t, func(f *fleet) {
		n, c := f.join(2)[0], exact(mete.FixedWindow(120, time.Second))
		shareAfter := func(wait time.Duration) int {
			f.at(f.now() + wait)
			defer n.link.set(healthy)
			n.link.set(refusing)
			return n.admits(200, c)
		}
		want(f, "share of two", shareAfter(time.Second), 60)
		logged := n.log.count("has changed")
		more := f.join(4)
		want(f, "share of six", shareAfter(time.Second), 20)
		more[0].close()
		more[1].close()
		want(f, "share after two left", shareAfter(time.Second), 30)
		more[2].link.set(refusing)
		want(f, "share after one crashed", shareAfter(4*time.Second), 40)
		want(f, "changes logged", n.log.count("has changed")-logged, 3)
	})
}

func TestFirstNodeBackDoesNotThinkItselfAlone(t *testing.T) {
	simulate(t, func(f *fleet) {
		n := f.join(4)[0]
		f.at(5 * time.Second)
		f.set(refusing)
		f.at(20 * time.Second)
		n.link.set(healthy)
		f.at(21 * time.Second)
		want(f, "nodes", n.failover.Nodes(), 4)
	})
}

func TestShareKeepsItsUsageBetweenOutages(t *testing.T) {
	simulate(t, func(f *fleet) {
		n, c := f.join(2)[0], exact(mete.FixedWindow(100, time.Hour))
		f.at(time.Second)
		for _, allowed := range []int{30, 20, 0} {
			f.set(refusing)
			want(f, "allowed", n.admits(30, c), allowed)
			f.set(healthy)
			f.at(f.now() + 2*time.Second)
		}
		want(f, "left", f.left(c), 50)
	})
}

func TestSharesReuseTheRoomOfExpiredKeys(t *testing.T) {
	simulate(t, func(f *fleet) {
		f.set(refusing)
		n, c := f.join(1)[0], exact(mete.TokenBucket(10, time.Second))
		for second := range 8 { // twice the keys that the node's memory holds
			want(f, "allowed", n.newKeys(c, second*12_000, 12_000), 24_000)
			time.Sleep(time.Second)
		}
	})
}

func held(c charge, cost int64) (charge, func(cost int64) mete.Settlement) {
	c.Cost, c.Holder, c.Hold = cost, mete.NewHolder(), time.Minute
	return c, func(cost int64) mete.Settlement {
		return mete.Settlement{Key: c.Key, Limit: c.Limit, Holder: c.Holder, Cost: cost}
	}
}

func TestTicketFromBeforeAnOutageSettlesAfterIt(t *testing.T) {
	simulate(t, func(f *fleet) {
		nodes := f.join(2)
		c, settle := held(exact(mete.FixedWindow(100, time.Hour)), 40)
		nodes[0].take(c)
		f.set(refusing)
		want(f, "settling in the outage", nodes[0].settle(settle(10)).Outcome, mete.Unavailable)
		f.set(healthy)
		f.at(2 * time.Second)
		want(f, "settling after it", nodes[1].settle(settle(10)).Outcome, mete.Allowed)
		want(f, "left", f.left(c), 90)
	})
}

func TestTicketFromAnOutageSettlesOnItsOwnNode(t *testing.T) {
	simulate(t, func(f *fleet) {
		f.set(refusing)
		nodes := f.join(2)
		c, settleEarly := held(exact(mete.FixedWindow(100, time.Hour)), 40)
		nodes[0].take(c)
		want(f, "settling in the outage", nodes[0].settle(settleEarly(10)).Remaining, 40)
		c, settleLate := held(c, 5)
		nodes[0].take(c)
		f.set(healthy)
		f.at(2 * time.Second)
		want(f, "left", f.left(c), 85)
		want(f, "settling elsewhere", nodes[1].settle(settleLate(25)).Outcome, mete.Never)
		for range 2 {
			want(f, "settling after it", nodes[0].settle(settleLate(25)).Outcome, mete.Allowed)
		}
		f.at(4 * time.Second)
		want(f, "left after the overrun", f.left(c), 65)
	})
}

func TestBanHoldsThroughAnOutage(t *testing.T) {
	c := exact(mete.FixedWindow(1, time.Second))
	c.Ban = time.Minute
	c.StartsBan = true
	for name, provoke := range map[string]func(*node){
		"by a refusal":  func(n *node) { n.admits(2, c) },
		"in the outage": func(n *node) { n.link.set(refusing); n.admits(2, c) },
		"by settling": func(n *node) {
			c, settle := held(c, 1)
			c.StartsBan = false
			n.take(c)
			counted := settle(1)
			counted.Ban = c.Ban
			n.settle(counted)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fleet) {
				n := f.join(1)[0]
				provoke(n)
				f.set(refusing)
				f.at(10 * time.Second)
				d := n.take(c)
				want(f, "banned", d.Banned && d.Degraded && d.Outcome == mete.Limited, true)
				want(f, "retry", d.RetryAfter, 50*time.Second)
				f.at(time.Minute)
				want(f, "after the ban", n.take(c).Outcome, mete.Allowed)
			})
		})
	}
}
