package fleetsim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
)

// tally counts a node's requests.
type tally struct{ asked, allowed atomic.Int64 }

// offer sends each node its weight of so many requests a second, at random
// times, and returns what became of them.
func (f *fleet) offer(c charge, rate float64, weights []float64, length time.Duration) (each []tally, asked, allowed float64) {
	each = make([]tally, len(weights))
	random := rand.New(rand.NewPCG(f.seed, 1))
	var calls sync.WaitGroup
	for end := f.now() + length; f.now() < end; time.Sleep(time.Duration(random.ExpFloat64() / rate * 1e9)) {
		i := 0
		for x := random.Float64() - weights[0]; x > 0 && i < len(weights)-1; x -= weights[i] {
			i++
		}
		each[i].asked.Add(1)
		calls.Go(func() { each[i].allowed.Add(int64(f.nodes[i].admits(1, c))) })
	}
	calls.Wait()
	for i := range each {
		asked, allowed = asked+float64(each[i].asked.Load()), allowed+float64(each[i].allowed.Load())
	}
	return each, asked, allowed
}

var skewed = []float64{0.70, 0.20, 0.09, 0.01}

// eachLeasedLimit runs four nodes that are up to 2 ms from the remote, there and back.
func eachLeasedLimit(t *testing.T, scenario func(f *fleet, c charge, rate float64, length time.Duration)) {
	for rate, length := range map[int64]time.Duration{100: 40 * time.Second, 10_000: 2 * time.Second} {
		for _, limit := range []mete.Limit{mete.TokenBucket(rate, time.Second), mete.FixedWindow(rate, time.Second)} {
			t.Run(fmt.Sprint(limit.Algorithm(), rate), func(t *testing.T) {
				t.Parallel()
				simulate(t, func(f *fleet) {
					f.delay = ms
					f.join(4)
					scenario(f, leased(limit), float64(rate), length)
				})
			})
		}
	}
}

func TestOverloadUsesTheQuotaAndStarvesNoNode(t *testing.T) {
	eachLeasedLimit(t, func(f *fleet, c charge, rate float64, length time.Duration) {
		if c.Limit.Algorithm() == mete.AlgTokenBucket { // it ends with some tokens unspent
			length = max(length, 6*time.Second)
		}
		length -= 5 * ms // the last calls must not reach another window
		each, asked, allowed := f.offer(c, 2*rate, skewed, length)
		quota := rate * (length + 5*ms).Seconds()
		if c.Limit.Algorithm() == mete.AlgTokenBucket {
			quota += rate
		}
		if allowed > quota || allowed < 0.98*quota {
			f.Errorf("admitted %v of a quota of %v", allowed, quota)
		}
		var calls int64
		for i := range each {
			part := float64(each[i].allowed.Load()) / float64(each[i].asked.Load())
			if f.Logf("node %d: %.1f%% admitted", i, 100*part); part < allowed/asked/2 {
				f.Errorf("node %d is starved", i)
			}
			calls += f.nodes[i].link.seen(c.Key).calls
		}
		f.Logf("%.2f%% of the quota used; remote calls for %.2f%% of requests", 100*allowed/quota, 100*float64(calls)/asked)
	})
}

func TestDemandBelowTheLimitIsAdmitted(t *testing.T) {
	eachLeasedLimit(t, func(f *fleet, c charge, rate float64, length time.Duration) {
		_, asked, allowed := f.offer(c, 0.8*rate, skewed, length)
		if f.Logf("%v of %v refused", asked-allowed, asked); asked-allowed >= asked/1000 {
			f.Error("0.1% or more was refused")
		}
	})
}

func TestOutageKeepsTheRateAndEndsPromptly(t *testing.T) {
	for _, size := range []int{4, 50} {
		for name, outage := range map[string]fault{"refusing": refusing, "hanging": hanging} {
			t.Run(fmt.Sprint(size, name), func(t *testing.T) {
				t.Parallel()
				simulate(t, func(f *fleet) {
					f.delay = ms
					f.join(size)
					c, even := leased(mete.TokenBucket(100, time.Second)), slices.Repeat([]float64{1 / float64(size)}, size)
					f.offer(c, 200, even, 3*time.Second)
					f.set(outage)
					_, _, allowed := f.offer(c, 200, even, 30*time.Second)
					if allowed < 2700 || allowed > 3300 {
						f.Errorf("admitted %v in 30 s at 100/s", allowed)
					}
					f.set(healthy)
					back := f.now()
					for _, n := range f.nodes {
						for n.failover.Down() && f.now() < back+2*time.Second {
							time.Sleep(ms)
						}
					}
					f.Logf("%.1f%% of the rate; recovered in %v", allowed/30, f.now()-back)
					for _, n := range f.nodes {
						want(f, "degraded", n.take(c).Degraded, false)
					}
				})
			})
		}
	}
}
