package lab

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/ratelimiter"
	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	ulule "github.com/ulule/limiter/v3"
	ululememory "github.com/ulule/limiter/v3/drivers/store/memory"
	"golang.org/x/time/rate"

	"github.com/mete/mete"
)

// month is so long that no key's state expires during a run.
const month = 30 * 24 * time.Hour

func BenchmarkLimiter(b *testing.B) {
	everyWay(b, func(b *testing.B, workers int, admit bool) {
		n := 1
		if admit {
			n = 1_000_000_000
		}
		ours := must(mete.New(mete.TokenBucket(int64(n), time.Hour)))
		x := rate.NewLimiter(rate.Limit(n)/3600, n)
		failsafe := ratelimiter.NewBursty[any](uint(n), time.Hour)
		t := race(b, workers, 1_000_000, 1, admit,
			contender{"mete", func(int) bool { return ours.Allow() }},
			contender{"xrate", func(int) bool { return x.Allow() }},
			contender{"failsafe", func(int) bool { return failsafe.TryAcquirePermit() }})
		b.ReportMetric(t[1]/t[0], "x-xrate")
		b.ReportMetric(t[2]/t[0], "x-failsafe")
	})
}

// keyedLimiters makes mete, then each peer, giving every key n a month.
var keyedLimiters = []func(b *testing.B, n int, keys []string) contender{
	func(_ *testing.B, n int, keys []string) contender {
		each := must(mete.NewKeyed(mete.TokenBucket(int64(n), month)))
		return contender{"mete", func(i int) bool { return each.Allow(keys[i]) }}
	},
	func(_ *testing.B, n int, keys []string) contender {
		var each sync.Map
		return contender{"xrate", func(i int) bool {
			l, ok := each.Load(keys[i])
			if !ok {
				l, _ = each.LoadOrStore(keys[i], rate.NewLimiter(rate.Every(month/time.Duration(n)), n))
			}
			return l.(*rate.Limiter).Allow()
		}}
	},
	func(b *testing.B, n int, keys []string) contender {
		ctx := b.Context()
		store := must(memorystore.New(&memorystore.Config{Tokens: uint64(n), Interval: month}))
		b.Cleanup(func() { _ = store.Close(context.Background()) })
		return contender{"sethvargo", func(i int) bool {
			_, _, _, ok, _ := store.Take(ctx, keys[i])
			return ok
		}}
	},
	func(b *testing.B, n int, keys []string) contender {
		ctx := b.Context()
		gcra := must(throttled.NewGCRARateLimiterCtx(must(memstore.NewCtx(0)),
			throttled.RateQuota{MaxRate: throttled.PerDuration(n, month), MaxBurst: n - 1}))
		return contender{"throttled", func(i int) bool {
			limited, _, _ := gcra.RateLimitCtx(ctx, keys[i], 1)
			return !limited
		}}
	},
	func(b *testing.B, n int, keys []string) contender {
		ctx := b.Context()
		l := ulule.New(ululememory.NewStore(), ulule.Rate{Period: month, Limit: int64(n)})
		return contender{"ulule", func(i int) bool {
			state, _ := l.Get(ctx, keys[i])
			return !state.Reached
		}}
	},
	// httprate decides only inside its middleware. These are its steps there,
	// without the headers.
	func(_ *testing.B, n int, keys []string) contender {
		counter, mu := httprate.NewLocalLimitCounter(month), new(sync.Mutex)
		return contender{"httprate", func(i int) bool {
			window := time.Now().UTC().Truncate(month)
			mu.Lock()
			defer mu.Unlock()
			used, _, _ := counter.Get(keys[i], window, window.Add(-month))
			return used < n && counter.IncrementBy(keys[i], window, 1) == nil
		}}
	},
}

// BenchmarkKeyed races one peer at a time, so that no peer pays for collecting
// another's heap, and reports the smallest lead.
func BenchmarkKeyed(b *testing.B) {
	for _, count := range []int{1_000, 1_000_000} {
		keys := shuffledKeys(count)
		b.Run(fmt.Sprint(count, "keys"), func(b *testing.B) {
			everyWay(b, func(b *testing.B, workers int, admit bool) {
				n := 1
				if admit {
					n = 100_000_000 / count
				}
				filled := func(which int) contender {
					c := keyedLimiters[which](b, n, keys)
					for i := range count {
						c.call(i * 7919 % count) // the order of use would favour those that allocate per key
					}
					return c
				}
				ours, lead := filled(0), math.Inf(1)
				for peer := 1; peer < len(keyedLimiters); peer++ {
					t := race(b, workers, 200_000, count, admit, ours, filled(peer))
					lead = min(lead, t[1]/t[0])
				}
				b.ReportMetric(lead, "x-fastest")
			})
		})
	}
}

func BenchmarkAlgorithms(b *testing.B) {
	keys := shuffledKeys(1_000)
	everyWay(b, func(b *testing.B, workers int, admit bool) {
		var all []contender
		for _, a := range mete.Algorithms() {
			if a == mete.AlgConcurrency {
				continue // see BenchmarkAcquire
			}
			// Admitted, a key's log holds the 60 or so calls of its last 4 ms.
			limit := mete.NewLimit(a, 4_000, 4*time.Millisecond)
			if !admit {
				limit = mete.NewLimit(a, 1, month)
			}
			each := must(mete.NewKeyed(limit))
			all = append(all, contender{string(a), func(i int) bool { return each.Allow(keys[i]) }})
		}
		t := race(b, workers, 1_000_000, len(keys), admit, all...)
		b.ReportMetric(slices.Max(t)/t[0], "slowest/token-bucket")
	})
}

func BenchmarkKeyMemory(b *testing.B) {
	keys := shuffledKeys(1_000_000)
	for _, a := range []mete.Algorithm{mete.AlgTokenBucket, mete.AlgFixedWindow} {
		b.Run(string(a), func(b *testing.B) {
			for range b.N {
				const period = 2 * time.Second
				before := liveHeap()
				each := must(mete.NewKeyed(mete.NewLimit(a, 1, period)))
				time.Sleep(time.Until(time.Now().Truncate(period).Add(period)))
				start := time.Now()
				for _, key := range keys {
					each.Allow(key)
				}
				b.ReportMetric(float64(time.Since(start))/1e6, "ns/new-key")
				b.ReportMetric((liveHeap()-before)/1e6, "B/key")
				time.Sleep(7 * time.Second)
				b.ReportMetric((liveHeap()-before)/1e6, "B/key-when-idle")
				runtime.KeepAlive(each)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
	runtime.KeepAlive(keys)
}

func liveHeap() float64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}
