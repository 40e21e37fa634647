package mete_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
)

func ExampleCaller() {
	database, _ := mete.NewSemaphore(mete.Concurrency(10))
	grab := func(c mete.Caller) (slots int) {
		for {
			if _, ok := database.For(c).TryAcquire("", 1); !ok {
				return slots
			}
			slots++
		}
	}

	fmt.Println("acme's batch jobs:", grab(mete.Caller{Tenant: "acme", Headroom: 40}))
	fmt.Println("acme's checkouts:", grab(mete.Caller{Tenant: "acme"}))
	fmt.Println("left for another tenant:", grab(mete.Caller{Tenant: "zenith"}))
	// Output:
	// acme's batch jobs: 5
	// acme's checkouts: 3
	// left for another tenant: 1
}

func newSlots(t *testing.T, limit mete.Limit) *mete.Semaphore {
	t.Helper()
	s, err := mete.NewSemaphore(limit)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func newSharedInMemory(t *testing.T, limit mete.Limit, opts ...mete.SharedOption) *mete.Shared {
	t.Helper()
	store, err := mete.NewMemory()
	if err != nil {
		t.Fatal(err)
	}
	s, err := mete.NewShared(store, "database", limit, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestSemaphoreAndSharedAdmitCallersAlike(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		local, shared := newSlots(t, mete.Concurrency(23)), newSharedInMemory(t, mete.Concurrency(23))
		random := rand.New(rand.NewPCG(1, 2))
		var releases []func()
		reasons := map[mete.Reason]int{}
		for step := range 2000 {
			c := mete.Caller{
				Tenant:   []string{"", "a", "b"}[random.IntN(3)],
				Weight:   []int{0, 0, 1, 3, -1, 1001}[random.IntN(6)],
				Headroom: []int{0, 0, 15, 40, 100}[random.IntN(5)],
			}
			cost := 1 + random.Int64N(3)
			d, err := shared.For(c).Peek(t.Context(), "", cost)
			release, ok := local.For(c).TryAcquire("", cost)
			if err != nil || ok != d.Allowed() {
				t.Fatalf("step %d, %+v at %d: the semaphore says %v, and the store %+v, %v", step, c, cost, ok, d, err)
			}
			reasons[d.Reason]++
			if !ok {
				if len(releases) > 0 && random.IntN(2) == 0 {
					releases[0]()
					releases = releases[1:]
				}
				continue
			}
			releaseShared, err := shared.For(c).Acquire(t.Context(), "", cost)
			if err != nil {
				t.Fatal(err)
			}
			releases = append(releases, func() {
				release()
				if err := releaseShared(); err != nil {
					t.Error(err)
				}
			})
		}
		for _, release := range releases {
			release()
		}
		if reasons[mete.ForFairness] < 20 || reasons[mete.ForHeadroom] < 20 {
			t.Errorf("too few refusals to tell: %v", reasons)
		}
	})
}

func TestWaitersThatYieldHoldUpNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSlots(t, mete.Concurrency(4))
		batch := s.For(mete.Caller{Headroom: 50})
		var jobs, checkouts []*slotWaiter
		for range 4 {
			jobs = append(jobs, queueFor(t.Context(), batch, 1))
		}
		for range 3 {
			checkouts = append(checkouts, queueFor(t.Context(), s, 1))
		}
		want := func(text string) {
			t.Helper()
			synctest.Wait()
			got := ""
			for _, w := range append(jobs[:4:4], checkouts...) {
				got += map[bool]string{true: "x", false: "."}[w.done.Load() && w.err == nil]
			}
			if got != text {
				t.Fatalf("admitted %s, want %s", got, text)
			}
		}
		want("xx..xx.")
		jobs[0].release()
		want("xx..xxx")
		jobs[1].release()
		checkouts[0].release()
		want("xx..xxx")
		checkouts[1].release()
		want("xxx.xxx")
		checkouts[2].release()
		want("xxxxxxx")
	})
}

func TestEqualCallersKeepTheirOrderWhenOneLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSlots(t, mete.Concurrency(10))
		batch := s.For(mete.Caller{Headroom: 50})
		holder := queueFor(t.Context(), batch, 3)
		ctx, giveUp := context.WithCancel(t.Context())
		large, alsoLarge := queueFor(ctx, batch, 3), queueFor(ctx, batch, 3)
		small, tooLarge := queueFor(t.Context(), batch, 1), queueFor(t.Context(), batch, 5)
		if _, ok := batch.TryAcquire("", 1); ok || small.done.Load() {
			t.Fatal("a small cost passed a large one")
		}
		giveUp()
		synctest.Wait()
		if large.err == nil || alsoLarge.err == nil || !small.done.Load() || tooLarge.done.Load() {
			t.Fatalf("got %v, %v, %v", large.err, alsoLarge.err, small.done.Load())
		}
		behind := queueFor(t.Context(), batch, 5)
		if err := batch.SetLimit(mete.Concurrency(8)); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if !errors.Is(tooLarge.err, mete.ErrNever) || !errors.Is(behind.err, mete.ErrNever) || s.Current() != 8 {
			t.Errorf("under a lower limit: %v, %v", tooLarge.err, behind.err)
		}
		holder.release()
		small.release()
	})
}

func TestSharedBucketSaysWhyACallerMustWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSharedInMemory(t, mete.TokenBucket(10, time.Second))
		noisy := s.For(mete.Caller{Tenant: "noisy"})
		for range 8 {
			if d, err := noisy.Take(t.Context(), "", 1); !d.Allowed() {
				t.Fatalf("got %+v, %v", d, err)
			}
		}
		if d, _ := s.For(mete.Caller{Headroom: 20}).Take(t.Context(), "", 1); d.Reason != mete.ForHeadroom {
			t.Errorf("at a headroom: %+v", d)
		}
		d, _ := noisy.Take(t.Context(), "", 1)
		start := time.Now()
		err := noisy.Wait(t.Context(), "", 1)
		if waited := time.Since(start); err != nil || d.Reason != mete.ForFairness || waited != d.RetryAfter {
			t.Errorf("waited %v with %v, after %+v", waited, err, d)
		}
	})
}

func TestCallersThatCannotBeServedGetErrors(t *testing.T) {
	ctx, tenant := t.Context(), mete.Caller{Tenant: "a"}
	_, outOfRange := newSlots(t, mete.Concurrency(1)).For(mete.Caller{Headroom: 101}).Acquire(ctx, "", 1)
	_, negative := newSharedInMemory(t, mete.Concurrency(1)).For(mete.Caller{Headroom: -1}).Acquire(ctx, "", 1)
	_, window := newSharedInMemory(t, mete.FixedWindow(1, time.Second)).For(tenant).Take(ctx, "", 1)
	_, leased := newSharedInMemory(t, mete.TokenBucket(1, time.Second), mete.WithLease()).For(tenant).Take(ctx, "", 1)
	for i, err := range []error{outOfRange, negative, window, leased} {
		if !errors.Is(err, mete.ErrInvalid) {
			t.Errorf("case %d: got %v", i, err)
		}
	}
	_, err := newSlots(t, mete.Concurrency(10)).For(mete.Caller{Headroom: 41}).Acquire(ctx, "", 6)
	if !errors.Is(err, mete.ErrNever) {
		t.Errorf("beyond the headroom: got %v", err)
	}
}

// The backend serves 10 calls at once, and queues the rest.
func TestAdaptiveLimitFallsThoughCallersNeverFillIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSlots(t, mete.Concurrency(200).WithAdaptive(5))
		batch := s.For(mete.Caller{Tenant: "a", Headroom: 50})
		backend := make(chan struct{}, 10)
		ctx, stop := context.WithTimeout(t.Context(), 8*time.Second)
		defer stop()
		for range 100 {
			go func() {
				for ctx.Err() == nil {
					_ = batch.Do(ctx, "", 1, func() error {
						backend <- struct{}{}
						time.Sleep(10 * time.Millisecond)
						<-backend
						return nil
					})
				}
			}()
		}
		<-ctx.Done()
		if limit := s.Current(); limit > 60 {
			t.Errorf("the limit is %d, of which 25 would keep the backend busy", limit)
		}
		time.Sleep(time.Second)
	})
}
