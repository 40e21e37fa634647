package fleetsim

import (
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mete/mete"
)

func TestRememberedRefusalDoesNotOutliveARaise(t *testing.T) {
	simulate(t, func(f *fleet) {
		n, c := f.join(1)[0], leased(mete.FixedWindow(2, time.Minute))
		want(f, "allowed", n.admits(2, c), 2)
		want(f, "the third", n.take(c).Outcome, mete.Limited)
		want(f, "under a higher limit", n.take(leased(mete.FixedWindow(10, time.Minute))).Outcome, mete.Allowed)
	})
}

func TestRefusalIsRememberedForATenthOfASecond(t *testing.T) {
	simulate(t, func(f *fleet) {
		n, c := f.join(1)[0], leased(mete.FixedWindow(2, time.Minute))
		n.admits(3, c)
		calls := n.link.seen(c.Key).calls
		want(f, "allowed of a flood", n.admits(1000, c), 0)
		want(f, "remote calls", n.link.seen(c.Key).calls, calls)
		want(f, "reset", f.remote.Reset(f.Context(), c.Key, c.Limit), nil)
		f.at(100 * ms)
		want(f, "allowed after a reset elsewhere", n.admits(3, c), 2)
	})
}

func TestQuietNodesKeepNothingFromABusyOne(t *testing.T) {
	simulate(t, func(f *fleet) {
		nodes, c := f.join(4), leased(mete.FixedWindow(20, time.Minute))
		for _, n := range nodes[:3] {
			want(f, "an early call", n.admits(1, c), 1)
		}
		f.at(5 * time.Second)
		want(f, "the rest", nodes[3].admits(30, c), 17)
	})
}

func TestSlowCallerGetsTheWholeWindow(t *testing.T) {
	simulate(t, func(f *fleet) {
		n, c := f.join(1)[0], leased(mete.FixedWindow(10, time.Minute))
		for i := range 11 {
			f.at(time.Duration(2*i) * time.Second)
			want(f, "allowed", n.take(c).Allowed(), i < 10)
		}
	})
}

// hold makes so many calls, and fails unless that leaves the node with a block.
func (f *fleet) hold(n *node, c charge, calls int) {
	f.Helper()
	before := n.link.seen(c.Key).paid
	want(f, "allowed", n.admits(calls, c), calls)
	if f.at(f.now()); n.link.seen(c.Key).paid-before <= int64(calls) {
		f.Fatal("the node holds no block")
	}
}

func TestBlocksEndWithTheirWindow(t *testing.T) {
	simulate(t, func(f *fleet) {
		nodes, c := f.join(5), leased(mete.FixedWindow(100, time.Minute))
		f.at(59900 * ms)
		for _, n := range nodes {
			f.hold(n, c, 4)
		}
		allowed := 0
		for f.at(time.Minute); f.now() < 63*time.Second; time.Sleep(50 * ms) {
			for _, n := range nodes {
				allowed += n.admits(30, c)
			}
		}
		want(f, "allowed in the next window", allowed, 100)
	})
}

func TestUnusedUnitsGoBack(t *testing.T) {
	for _, limit := range []mete.Limit{mete.FixedWindow(100_000, time.Hour), mete.TokenBucket(1, time.Hour).WithBurst(10_000)} {
		c := leased(limit)
		simulate(t, func(f *fleet) {
			f.hold(f.join(1)[0], c, 500)
			f.at(time.Second)
			want(f, "left after expiry", f.left(c), limit.Capacity()-500)
		})
		simulate(t, func(f *fleet) {
			n := f.join(1)[0]
			f.hold(n, c, 500)
			n.Close()
			want(f, "left after closing", f.left(c), limit.Capacity()-500)
		})
	}
}

func TestTrickleDoesNotProlongABurstsBlock(t *testing.T) {
	for start := time.Duration(0); start < 250*ms; start += 50 * ms {
		simulate(t, func(f *fleet) {
			n, c := f.join(1)[0], leased(mete.FixedWindow(100_000, time.Hour))
			f.at(start)
			f.hold(n, c, 500)
			for range 300 {
				time.Sleep(10 * ms)
				n.take(c)
			}
			if held := 100_000 - 800 - f.left(c); held > 20 {
				f.Errorf("the node holds %d units for 100 calls a second", held)
			}
		})
	}
}

func TestColdKeyCostsOneCallAndItsOwnUnit(t *testing.T) {
	simulate(t, func(f *fleet) {
		n, c := f.join(1)[0], leased(mete.TokenBucket(100, time.Second))
		n.take(c)
		f.at(2 * time.Second)
		want(f, "traffic", n.link.seen(c.Key), traffic{calls: 1, paid: 1})
	})
}

func TestMixedRequestIsAllOrNothing(t *testing.T) {
	simulate(t, func(f *fleet) {
		n, wide, narrow := f.join(1)[0], leased(mete.FixedWindow(1000, time.Hour)), exact(mete.FixedWindow(10, time.Hour))
		want(f, "allowed", n.admits(100, narrow, wide), 10)
		f.at(time.Second)
		want(f, "left of the leased limit", f.left(wide), 990)

		narrow.Limit = mete.FixedWindow(5000, time.Hour)
		want(f, "allowed", n.admits(2000, narrow, wide), 990)
		want(f, "left of the exact limit", f.left(narrow), 4000)
	})
}

func TestDistantRemoteIsNoOutage(t *testing.T) {
	simulate(t, func(f *fleet) {
		f.delay = 80 * ms
		n, c := f.join(1)[0], leased(mete.TokenBucket(100, time.Second).WithBurst(25))
		var calls sync.WaitGroup
		for range 2000 {
			time.Sleep(2 * ms)
			calls.Go(func() { want(f, "degraded", n.take(c).Degraded, false) })
		}
		calls.Wait()
	})
}

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// newKeys calls twice, which earns a lease, under each of the keys numbered from first.
func (n *node) newKeys(c charge, first, count int) (allowed int) {
	for i := range count {
		c.Key = mete.NewKey(strconv.Itoa(first + i))
		allowed += n.admits(2, c)
	}
	return allowed
}

func TestNewKeysDoNotGrowLeasesWithoutBound(t *testing.T) {
	simulate(t, func(f *fleet) {
		n, c := f.join(1)[0], leased(mete.TokenBucket(10, time.Second))
		n.link.traffic = nil
		before := heap()
		allowed := n.newKeys(c, 0, 70_000)
		full := heap() - before
		allowed += n.newKeys(c, 70_000, 40_000)
		want(f, "allowed", allowed, 220_000)
		if more := heap() - before; more > full*5/4 {
			f.Errorf("memory grew from %d to %d", full, more)
		}
		f.at(time.Minute)
		if idle := heap() - before; idle > full/10 {
			f.Errorf("%d bytes of %d are kept when idle", idle, full)
		}
	})
}
