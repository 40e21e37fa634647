package adaptive_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mete/mete/internal/count/adaptive"
)

const ms = time.Millisecond

// phase is a stretch of time in which the backend and its traffic stay the same.
type phase struct {
	workers int
	service time.Duration // the mean unloaded latency
	demand  float64       // arrivals, as a multiple of capacity
}

// noise draws a service time with a mean of 1.
type noise func(*rand.Rand) float64

var noises = map[string]noise{
	"steady":      func(*rand.Rand) float64 { return 1 },
	"jittery":     func(r *rand.Rand) float64 { return 0.5 + r.Float64() },
	"exponential": (*rand.Rand).ExpFloat64,
	"long-tailed": func(r *rand.Rand) float64 { return math.Exp(r.NormFloat64() - 0.5) },
}

type job struct{ arrived, ends time.Duration }

// backend is workers behind one queue, with random arrivals that the limit
// admits or refuses.
type backend struct {
	limit   *adaptive.Controller
	rand    *rand.Rand
	noise   noise
	now     time.Duration
	queue   []time.Duration
	running []job // by end
}

// figures are mean latency over the unloaded one, and throughput over capacity.
type figures struct {
	latency, throughput float64
	refused             int
}

// run simulates the phase until n requests have finished.
func (b *backend) run(p phase, n int) (f figures) {
	gap := func() time.Duration {
		return time.Duration(b.rand.ExpFloat64() * float64(p.service) / float64(p.workers) / p.demand)
	}
	start, arrival := b.now, b.now+gap()
	var total time.Duration
	for done := 0; done < n; {
		inFlight := int64(len(b.queue) + len(b.running))
		if len(b.running) > 0 && b.running[0].ends <= arrival {
			j := b.running[0]
			b.now, b.running = j.ends, b.running[1:]
			b.limit.Observe(j.ends-j.arrived, false, inFlight)
			total += j.ends - j.arrived
			done++
		} else {
			b.now, arrival = arrival, arrival+gap()
			if inFlight < b.limit.Limit() {
				b.queue = append(b.queue, b.now)
			} else {
				f.refused++
			}
		}
		for ; len(b.queue) > 0 && len(b.running) < p.workers; b.queue = b.queue[1:] {
			j := job{b.queue[0], b.now + time.Duration(b.noise(b.rand)*float64(p.service))}
			i, _ := slices.BinarySearchFunc(b.running, j, func(x, y job) int { return int(x.ends - y.ends) })
			b.running = slices.Insert(b.running, i, j)
		}
	}
	f.latency = float64(total) / float64(n) / float64(p.service)
	f.throughput = float64(n) * float64(p.service) / float64(p.workers) / float64(b.now-start)
	return f
}

func newBackend(seed uint64, n noise) *backend {
	return &backend{limit: adaptive.New(1, 1000), rand: rand.New(rand.NewPCG(seed, 1)), noise: n}
}

func TestLatencyAndThroughputSettle(t *testing.T) {
	const settling, measured = 30_000, 30_000 // requests
	for story, phases := range map[string]func(w int) []phase{
		"capacity halves and recovers": func(w int) []phase {
			return []phase{{w, 20 * ms, 0.5}, {w, 20 * ms, 2}, {w / 2, 20 * ms, 4}, {w, 20 * ms, 2}}
		},
		"overloaded from the start": func(w int) []phase { return []phase{{w, 20 * ms, 5}} },
		"unloaded latency rises and falls": func(w int) []phase {
			return []phase{{w, 20 * ms, 2}, {w, 60 * ms, 2}, {w, 20 * ms, 2}}
		},
	} {
		for name, noise := range noises {
			t.Run(story+"/"+name, func(t *testing.T) {
				t.Parallel()
				worst := figures{throughput: 1}
				for _, workers := range []int{4, 20, 200} {
					b := newBackend(uint64(workers), noise)
					for _, p := range phases(workers) {
						b.run(p, settling)
						f := b.run(p, measured)
						if p.demand < 1 {
							continue
						}
						if f.latency > 2 || f.throughput < 0.85 {
							t.Errorf("%+v: %+v", p, f)
						}
						worst.latency, worst.throughput = max(worst.latency, f.latency), min(worst.throughput, f.throughput)
					}
				}
				t.Logf("at worst: latency %.2fx, throughput %.0f%%", worst.latency, 100*worst.throughput)
			})
		}
	}
}

func TestLightTrafficIsNeverRefused(t *testing.T) {
	for name, noise := range noises {
		for _, demand := range []float64{0.001, 0.5} {
			b := newBackend(1, noise)
			if f := b.run(phase{20, 20 * ms, demand}, 30_000); f.refused > 0 || b.limit.Limit() < 500 {
				t.Errorf("%s at %v of capacity: %d refused, limit %d", name, demand, f.refused, b.limit.Limit())
			}
		}
	}
}

func TestLightTrafficRecoversFromASlowerBackend(t *testing.T) {
	for name, noise := range noises {
		b := newBackend(1, noise)
		b.run(phase{100, 20 * ms, 0.1}, 10_000)
		slower := phase{100, 60 * ms, 0.3}
		during := b.run(slower, 50_000)
		if f := b.run(slower, 20_000); f.refused > 0 {
			t.Errorf("%s: still refused %d, at limit %d", name, f.refused, b.limit.Limit())
		}
		t.Logf("%s: refused %d on the way", name, during.refused)
	}
}

func TestFailuresLowerTheLimitAndSuccessRestoresIt(t *testing.T) {
	for _, tc := range []struct{ least, most, floor int64 }{{5, 100, 5}, {0, 100, 1}, {7, 7, 7}, {0, 0, 0}, {1, 1e15 - 1, 1}} {
		t.Run(fmt.Sprint(tc.least, "-", tc.most), func(t *testing.T) {
			c := adaptive.New(tc.least, tc.most)
			for range 20_000 {
				c.Observe(ms, true, 1)
			}
			if c.Limit() != tc.floor {
				t.Errorf("after failures the limit is %d, want %d", c.Limit(), tc.floor)
			}
			for range 20_000 {
				c.Observe(0, false, 1)
			}
			if c.Limit() != tc.most {
				t.Errorf("after successes the limit is %d, want %d", c.Limit(), tc.most)
			}
		})
	}
}

func TestLimitStaysInRangeUnderConcurrentUse(t *testing.T) {
	c := adaptive.New(3, 50)
	var wg sync.WaitGroup
	for seed := range uint64(4) {
		wg.Go(func() {
			r := rand.New(rand.NewPCG(seed, 1))
			for range 20_000 {
				c.Observe(time.Duration(r.Int64()>>r.IntN(64))-5, r.IntN(10) == 0, r.Int64N(60)-2)
				if l := c.Limit(); l < 3 || l > 50 {
					t.Errorf("the limit is %d", l)
					return
				}
			}
		})
	}
	wg.Wait()
}
