package mete_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/storetest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// fakeClock is a time that a test sets, counted from a midnight.
type fakeClock struct{ elapsed time.Duration }

func (c *fakeClock) now() time.Time { return time.Unix(1_893_456_000, 0).Add(c.elapsed) }

// rates returns n per period under each algorithm that counts a rate.
func rates(n int64, per time.Duration) []mete.Limit {
	return []mete.Limit{
		mete.TokenBucket(n, per), mete.LeakyBucket(n, per), mete.FixedWindow(n, per),
		mete.SlidingLog(n, per), mete.SlidingWindow(n, per), mete.SlidingCounter(n, per),
	}
}

func takeOne(t *testing.T, s mete.Store, c mete.Charge) (mete.Decision, error) {
	var d [1]mete.Decision
	err := s.Take(t.Context(), []mete.Charge{c}, d[:])
	return d[0], err
}

func TestMemoryConforms(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, now func() time.Time) mete.Store {
		return must(mete.NewMemory(mete.WithClock(now)))
	})
}

func TestSweepingChangesNoDecision(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, now func() time.Time) mete.Store {
		return sweeping{must(mete.NewMemory(mete.WithClock(now), mete.WithMaxMemory(1<<20)))}
	})

	clock := &fakeClock{100 * time.Second}
	each := must(mete.NewKeyed(mete.TokenBucket(1, time.Hour), mete.WithClock(clock.now)))
	each.Allow("k")
	for _, clock.elapsed = range []time.Duration{99 * time.Second, 200 * time.Second} {
		each.Sweep()
	}
	clock.elapsed = 201 * time.Second
	equal(t, "retry", must(each.Take("k", 1)).RetryAfter, 3499*time.Second)
}

// sweeping sweeps before every take.
type sweeping struct{ *mete.Memory }

func (s sweeping) Take(ctx context.Context, c []mete.Charge, d []mete.Decision) error {
	s.Sweep()
	return s.Memory.Take(ctx, c, d)
}

func TestFullTableLiftsNoLimit(t *testing.T) {
	for _, limit := range rates(1, time.Hour) {
		t.Run(limit.String(), func(t *testing.T) {
			const budget = 8 << 10
			clock := new(fakeClock)
			m := must(mete.NewMemory(mete.WithClock(clock.now), mete.WithMaxMemory(budget)))
			charge := func(i int) mete.Charge {
				return mete.Charge{Key: mete.NewKey("k").With(fmt.Sprint(i)), Limit: limit, Cost: 1}
			}
			fill := func(from int) (admitted int) {
				for i := range 1000 {
					d, err := takeOne(t, m, charge(from+i))
					if d.Allowed() {
						admitted++
					} else if d.Outcome != mete.Unavailable || !errors.Is(err, mete.ErrFull) {
						t.Fatalf("key %d: %+v, %v", i, d, err)
					}
				}
				return admitted
			}
			first := fill(0)
			if first < 15 || first > 200 || m.Bytes() > budget {
				t.Errorf("%d keys in %d bytes", first, m.Bytes())
			}
			equal(t, "the first key", must(takeOne(t, m, charge(0))).Outcome, mete.Limited)

			lenient := must(mete.NewShared(m, "lenient", charge(0).Limit, mete.WithFailurePolicy(mete.FailAllow)))
			uncounted := mete.Decision{Outcome: mete.Allowed, Basis: mete.Uncounted, Degraded: true, Limit: 1}
			equal(t, "under FailAllow", must(lenient.Take(t.Context(), "k", 1)), uncounted)

			clock.elapsed = 3 * time.Hour
			if again := fill(1000); again < first {
				t.Errorf("room for %d keys once the first %d expired", again, first)
			}
		})
	}
	_, err := mete.NewMemory(mete.WithMaxMemory(40))
	equal(t, "a budget too small for a key is invalid", errors.Is(err, mete.ErrInvalid), true)
}

func TestLogsStayWithinTheBudget(t *testing.T) {
	clock := new(fakeClock)
	m := must(mete.NewMemory(mete.WithClock(clock.now), mete.WithMaxMemory(64<<10)))
	var d mete.Decision
	for range 10_000 {
		clock.elapsed += time.Microsecond
		d, _ = takeOne(t, m, mete.Charge{Limit: mete.SlidingLog(1e6, time.Hour), Cost: 1})
	}
	if d.Outcome != mete.Unavailable || m.Bytes() > 64<<10 {
		t.Errorf("%v with %d bytes in use", d.Outcome, m.Bytes())
	}
}

func TestMemoryLevelsOffAndComesBack(t *testing.T) {
	for _, limit := range []mete.Limit{mete.TokenBucket(10, time.Second), mete.SlidingLog(10, time.Second)} {
		synctest.Test(t, func(t *testing.T) {
			const perSecond = 5000
			m := must(mete.NewMemory(mete.WithMaxMemory(16 << 20)))
			for second := range 20 {
				for i := range perSecond {
					must(takeOne(t, m, mete.Charge{Key: mete.NewKey(fmt.Sprint(second, i)), Limit: limit, Cost: 1}))
				}
				if m.Bytes() > perSecond*500 {
					t.Fatalf("%v: %d bytes after %d s", limit, m.Bytes(), second)
				}
				time.Sleep(time.Second)
			}
			time.Sleep(10 * time.Second)
			equal(t, "bytes once idle", m.Bytes(), 0)
		})
	}
}

func TestKeyPartsCannotRunTogether(t *testing.T) {
	for _, newKey := range []func(string) mete.Key{mete.NewKey, mete.NewLocalKey} {
		a, b := newKey("a"), newKey("b")
		keys := []mete.Key{a, b, a.With(""), a.With("", ""), a.With("b"), b.With("a"), b.With("b"), a.With("x", "yz"),
			a.With("xy", "z"), a.With("yz", "x"), a.With("xyz"), a.With("x", "x"), a.With("y", "y")}
		for i, k := range keys {
			equal(t, "the first equal key", slices.Index(keys, k), i)
		}
		equal(t, "the same values again", a.With("x", "yz"), keys[7])
	}
}
