package lab

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mete/mete"
)

// BenchmarkAcquire sets an acquire and its release beside one plain take.
func BenchmarkAcquire(b *testing.B) {
	ctx := context.Background()
	for _, n := range []int{1, 1_000} {
		keys := shuffledKeys(n)
		for workers := 1; workers <= 2; workers++ {
			b.Run(fmt.Sprintf("semaphore/%d-keys/%dg", n, workers), func(b *testing.B) {
				each := must(mete.NewKeyed(deepBucket))
				acquire := func(name string, limit mete.Limit) contender {
					s := must(mete.NewSemaphore(limit))
					return contender{name, func(i int) bool {
						release, err := s.Acquire(ctx, keys[i], 1)
						if err == nil {
							release()
						}
						return err == nil
					}}
				}
				t := race(b, workers, 200_000, n, true,
					contender{"take", func(i int) bool { return must(each.Take(keys[i], 1)).Allowed() }},
					acquire("acquire", mete.Concurrency(100)),
					acquire("adaptive", mete.Concurrency(100).WithAdaptive(10)))
				b.ReportMetric(t[1]/t[0], "acquire/take")
				b.ReportMetric(t[2]/t[0], "adaptive/take")
			})
		}
		b.Run(fmt.Sprintf("memory/%d-keys", n), func(b *testing.B) {
			var all []contender
			for _, r := range holds(must(mete.NewMemory()), keys, true) {
				all = append(all, contender{r.name, func(i int) bool { return r.call(ctx, i) == nil }})
			}
			t := race(b, 1, 200_000, n, true, all...)
			b.ReportMetric(t[1]/t[0], "slot/take")
			b.ReportMetric(t[2]/t[0], "estimate/take")
		})
	}
}

// BenchmarkSettleOnRedis sets a held take and its settling beside one plain take.
func BenchmarkSettleOnRedis(b *testing.B) {
	const callers = 64
	s, keys := oneServer(b), shuffledKeys(10_000)
	all := holds(s.store, keys, false)
	rates := make([][]float64, len(all))
	for range 5 * b.N {
		for c, r := range all {
			rates[c] = append(rates[c], r.run(b, s.servers, callers, len(keys)).rate)
		}
	}
	median := func(c int) float64 { return slices.Sorted(slices.Values(rates[c]))[len(rates[c])/2] }
	for c, r := range all {
		b.ReportMetric(median(c), r.name+"/s")
	}
	b.ReportMetric(median(0)/median(1), "slot/take")
	b.ReportMetric(median(0)/median(2), "estimate/take")
	b.ReportMetric(0, "ns/op")
}

// holds returns three ways to use a store: a plain take, a slot that is taken
// and freed, and an estimate that is held and settled for less. Without forget,
// settling leaves a mark, as a ticket's does.
func holds(store mete.Store, names []string, forget bool) []remote {
	type scratch struct {
		charge     [1]mete.Charge
		settlement [1]mete.Settlement
		decision   [1]mete.Decision
	}
	pool := sync.Pool{New: func() any { return new(scratch) }}
	way := func(name string, limit mete.Limit, cost int64, hold time.Duration) remote {
		keys := make([]mete.Key, len(names))
		for i := range keys {
			keys[i] = mete.NewKey(name).With(names[i])
		}
		return remote{name, func(ctx context.Context, i int) error {
			s := pool.Get().(*scratch)
			defer pool.Put(s)
			c, a := &s.charge[0], &s.settlement[0]
			c.Key, c.Limit, c.Cost, c.Hold, c.Holder = keys[i], limit, cost, hold, mete.Key{}
			if hold > 0 {
				c.Holder = mete.NewHolder()
			}
			err := store.Take(ctx, s.charge[:], s.decision[:])
			if hold > 0 && s.decision[0].Allowed() {
				a.Key, a.Limit, a.Holder, a.Cost, a.Forget = c.Key, limit, c.Holder, 1, forget
				err = store.Settle(ctx, s.settlement[:], s.decision[:])
			}
			return admitted(s.decision[0].Allowed(), err)
		}}
	}
	return []remote{
		way("take", deepBucket, 1, 0),
		way("slot", mete.Concurrency(100), 1, time.Minute),
		way("estimate", deepBucket, 2, time.Minute),
	}
}
