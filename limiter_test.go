package mete_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
)

// Limiter and Keyed have short cuts of their own. Memory is held to the model,
// and they are held to Memory.
func TestLimiterAndKeyedAgreeWithMemory(t *testing.T) {
	for seed := range uint64(240) {
		r, clock := rand.New(rand.NewPCG(seed, 1)), new(fakeClock)
		period := []time.Duration{time.Millisecond, 1234567 * time.Microsecond, 400 * 24 * time.Hour}[seed/6%3]
		random := func() mete.Limit {
			n := []int64{r.Int64N(4), r.Int64N(30), 1e6}[r.IntN(3)]
			limit := rates(n, max(period/time.Duration(1+r.IntN(8)/7), time.Millisecond).Truncate(time.Microsecond))[seed%6]
			if seed%6 == 0 && r.IntN(3) == 0 {
				return limit.WithWarmup(period.Truncate(time.Millisecond))
			}
			return limit
		}
		limit, opts := random(), []mete.Option{mete.WithClock(clock.now), mete.WithMaxMemory(1 << 20)}
		one, each, m := must(mete.New(limit, opts...)), must(mete.NewKeyed(limit, opts...)), must(mete.NewMemory(opts...))
		for step := range 300 {
			clock.elapsed += time.Duration(r.Int64N(int64(period) >> (2 + r.IntN(3)*6)))
			what := fmt.Sprintf("seed %d, step %d, %v", seed, step, limit)
			switch cost := r.Int64N(limit.Capacity() + 2); r.IntN(20) {
			case 0:
				if next := random(); isBucket(next) || next.Period() == limit.Period() {
					limit = next
					equal(t, "SetLimit", errors.Join(one.SetLimit(limit), each.SetLimit(limit)), nil)
				}
			case 1:
				want := must(takeOne(t, m, mete.Charge{Limit: limit, Cost: cost, Peek: true}))
				equal(t, what+": Limiter.Peek", must(one.Peek(cost)), want)
				equal(t, what+": Keyed.Peek", must(each.Peek("k", cost)), want)
			case 2, 3, 4:
				want := must(takeOne(t, m, mete.Charge{Limit: limit, Cost: cost}))
				equal(t, what+": Limiter.Take", must(one.Take(cost)), want)
				equal(t, what+": Keyed.Take", must(each.Take("k", cost)), want)
			default:
				want := must(takeOne(t, m, mete.Charge{Limit: limit, Cost: 1, MaxDelay: mete.NoDelay}))
				equal(t, what+": delay", want.Delay, 0)
				equal(t, what+": Limiter.Allow", one.Allow(), want.Allowed())
				equal(t, what+": Keyed.Allow", each.Allow("k"), want.Allowed())
			}
			if t.Failed() {
				return
			}
		}
	}
}

func isBucket(l mete.Limit) bool { return strings.HasSuffix(string(l.Algorithm()), "bucket") }

func TestConcurrentCallersNeverExceedTheRate(t *testing.T) {
	// Every reading moves the clock, so callers lock in another order than they read it.
	var ticks atomic.Int64
	clock := mete.WithClock(func() time.Time { return time.UnixMicro(1e15 + ticks.Add(1)) })
	for _, limit := range rates(10, time.Millisecond) {
		one, each := must(mete.New(limit, clock)), must(mete.NewKeyed(limit, clock, mete.WithMaxMemory(1<<20)))
		for name, allow := range map[string]func() bool{"Limiter": one.Allow, "Keyed": func() bool { return each.Allow("k") }} {
			start := ticks.Load()
			var admitted atomic.Int64
			var wg sync.WaitGroup
			for range 8 {
				wg.Go(func() {
					for i := range 5000 {
						if i%100 == 0 {
							each.Sweep()
						}
						if allow() {
							admitted.Add(1)
						}
					}
				})
			}
			wg.Wait()
			if rate := (ticks.Load() - start) / 100; admitted.Load() > rate+20 || admitted.Load() < rate*8/10 {
				t.Errorf("%s, %v: admitted %d where the rate gives %d", name, limit, admitted.Load(), rate)
			}
		}
	}
}

func TestStaleReadingsMintNothing(t *testing.T) {
	clock := &fakeClock{100 * time.Second}
	one := must(mete.New(mete.TokenBucket(1, time.Second).WithBurst(5), mete.WithClock(clock.now)))
	must(one.Take(5))
	for i := range 1000 {
		clock.elapsed = time.Duration(90+i%2*10) * time.Second
		equal(t, "Allow", one.Allow(), false)
	}
	clock.elapsed = 101 * time.Second
	equal(t, "a second later", [2]bool{one.Allow(), one.Allow()}, [2]bool{true, false})
}

func TestWhatBurstAdmits(t *testing.T) {
	for _, c := range []struct {
		limit       mete.Limit
		every, span time.Duration
		want        int
	}{
		{mete.TokenBucket(10, time.Minute), 10 * time.Millisecond, time.Minute, 19},
		{mete.SlidingLog(10, time.Minute), 10 * time.Millisecond, time.Minute, 10},
		{mete.TokenBucket(6, time.Minute), 1, 5, 5},
		{mete.TokenBucket(20, time.Second), time.Second / 2, 10 * time.Minute, 1200},
		{mete.TokenBucket(1, time.Second).WithBurst(9).WithInitial(2), time.Millisecond, 3 * time.Second, 4},
	} {
		clock, admitted := new(fakeClock), 0
		for one := must(mete.New(c.limit, mete.WithClock(clock.now))); clock.elapsed < c.span; clock.elapsed += c.every {
			if one.Allow() {
				admitted++
			}
		}
		equal(t, c.limit.String(), admitted, c.want)
	}
}

func TestKeyedKeepsKeysApart(t *testing.T) {
	each := must(mete.NewKeyed(mete.TokenBucket(1, time.Hour), mete.WithMaxMemory(4<<20)))
	for _, want := range []bool{true, false} {
		for i := range 50_000 {
			if each.Allow(fmt.Sprint(i)) != want {
				t.Fatalf("key %d: Allow is not %v", i, want)
			}
		}
	}
	each.Reset("7")
	equal(t, "after Reset", [2]bool{each.Allow("7"), each.Allow("8")}, [2]bool{true, false})
	equal(t, "left under a larger plan", must(each.TakeUnder(mete.TokenBucket(10, time.Hour), "8", 1)).Remaining, 8)
}

func TestLimitsOutOfRange(t *testing.T) {
	for limit, cause := range map[mete.Limit]string{
		{}:                                                                      "algorithm",
		mete.NewLimit("gcra", 1, time.Second):                                   "algorithm",
		mete.TokenBucket(100, 0):                                                "period",
		mete.LeakyBucket(100, -time.Second):                                     "period",
		mete.SlidingLog(5, 401*24*time.Hour):                                    "period",
		mete.FixedWindow(5, time.Millisecond+1):                                 "whole microseconds",
		mete.FixedWindow(-1, time.Second):                                       "count",
		mete.LeakyBucket(1<<63-1, time.Millisecond):                             "count",
		mete.SlidingLog(1e6+1, time.Second):                                     "1,000,000",
		mete.TokenBucket(0, time.Second).WithBurst(2):                           "ten years",
		mete.TokenBucket(1, time.Hour).WithBurst(100_000):                       "ten years",
		mete.TokenBucket(1, time.Second).WithBurst(0):                           "burst",
		mete.TokenBucket(1, time.Second).WithInitial(2):                         "initial",
		mete.TokenBucket(1, time.Second).WithQueue(2):                           "only for leaky-bucket",
		mete.FixedWindow(1, time.Second).WithBurst(2):                           "only for token-bucket",
		mete.LeakyBucket(1, time.Second).WithQueue(-1):                          "queue",
		mete.SlidingWindow(1, time.Second).WithBuckets(101):                     "buckets",
		mete.SlidingCounter(1, time.Second).WithBuckets(5):                      "only for sliding-window",
		mete.TokenBucket(2, time.Second).WithWarmup(0):                          "warmup",
		mete.TokenBucket(2, time.Second).WithWarmup(500):                        "warmup",
		mete.TokenBucket(2, time.Second).WithWarmup(time.Second).WithInitial(1): "use one",
		mete.FixedWindow(2, 24*time.Hour).WithTimezone(time.UTC):                "calendar",
		mete.CalendarWindow(2, mete.Day).WithTimezone(nil):                      "zone",
		mete.CalendarWindow(2, mete.Day).WithResetDay(3):                        "calendar month",
		mete.CalendarWindow(2, mete.Month).WithResetDay(257):                    "1 to 31",
		mete.Concurrency(2):                                                     "Semaphore",
	} {
		_, err := mete.New(limit)
		_, keyedErr := mete.NewKeyed(limit)
		if !errors.Is(err, mete.ErrInvalid) || !strings.Contains(err.Error(), cause) || !errors.Is(keyedErr, mete.ErrInvalid) {
			t.Errorf("%v: errors %v and %v, want one about %q", limit, err, keyedErr, cause)
		}
	}
	_, err := mete.NewKeyed(mete.TokenBucket(5, time.Second).WithInitial(1))
	equal(t, "initial per key is invalid", errors.Is(err, mete.ErrInvalid), true)
	_, err = must(mete.New(mete.TokenBucket(5, time.Second))).Take(-5)
	equal(t, "a negative cost is invalid", errors.Is(err, mete.ErrInvalid), true)
}

func TestDecisionsAllocateNothing(t *testing.T) {
	for _, limit := range rates(50, time.Millisecond) {
		clock := new(fakeClock)
		opt, ctx := mete.WithClock(clock.now), t.Context()
		one, each, m := must(mete.New(limit, opt)), must(mete.NewKeyed(limit, opt)), must(mete.NewMemory(opt))
		name, d := mete.NewKey("n"), make([]mete.Decision, 2)
		calls := func() {
			for range 500 {
				clock.elapsed += 10 * time.Microsecond
				one.Allow()
				each.Allow("k")
				must(one.Take(1))
				must(each.Take("k", 1))
				must(each.TakeUnder(limit.WithCount(50), "k", 1))
				charges := []mete.Charge{{Key: name, Limit: limit, Cost: 1}, {Key: name.With("k"), Limit: limit, Cost: 1}}
				must(0, m.Take(ctx, charges, d))
			}
		}
		equal(t, limit.String()+": allocations", testing.AllocsPerRun(3, calls), 0)
	}
}

func TestAllowAndTakeShareOneBudget(t *testing.T) {
	const budget = 100_000
	one := must(mete.New(mete.TokenBucket(budget, time.Hour), mete.WithClock(new(fakeClock).now)))
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for i := range budget / 2 {
				if i%100 == 0 {
					must(0, one.SetLimit(one.Limit()))
				}
				if i%7 == 0 && must(one.Take(1)).Allowed() || i%7 != 0 && one.Allow() {
					admitted.Add(1)
				}
			}
		})
	}
	wg.Wait()
	equal(t, "admitted", admitted.Load(), budget)
}

func TestALimitsErrorNamesItsOption(t *testing.T) {
	for limit, want := range map[mete.Limit]mete.LimitError{
		mete.SlidingLog(1, time.Second).WithBurst(2):      {Option: "burst", Needs: mete.AlgTokenBucket},
		mete.SlidingWindow(1, time.Second).WithBuckets(0): {Option: "buckets"},
		mete.TokenBucket(-1, time.Second):                 {},
	} {
		got, ok := errors.AsType[*mete.LimitError](limit.Err())
		if !ok || got.Option != want.Option || got.Needs != want.Needs || !errors.Is(got, mete.ErrInvalid) {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
}
