package manual

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/mete/mete"
)

// These tests hold docs/from-x-time-rate.md to x/time/rate. Time is synctest's.

func TestRateGivesTheSameVerdicts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random, seen := rand.New(rand.NewPCG(1, 2)), map[mete.Outcome]int{}
		for range 100 {
			n, burst, period := 1+random.IntN(50), 1+random.IntN(20), time.Duration(1+random.IntN(5))*time.Second
			theirs := rate.NewLimiter(rate.Limit(float64(n)/period.Seconds()), burst)
			ours := must(mete.New(mete.TokenBucket(int64(n), period).WithBurst(int64(burst))))
			for range 200 {
				time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
				cost := 1 + random.IntN(burst+1)
				d := must(ours.Take(int64(cost)))
				seen[d.Outcome]++
				if d.Allowed() != theirs.AllowN(time.Now(), cost) || d.Remaining != int64(theirs.Tokens()+1e-9) || ours.Allow() != theirs.Allow() {
					t.Fatalf("%v, cost %d: got %+v, and x/time/rate has %v tokens", ours.Limit(), cost, d, theirs.Tokens())
				}
			}
		}
		if len(seen) != 3 {
			t.Errorf("the timelines had only %v", seen)
		}
	})
}

func TestRateWaitsAsLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		theirs := rate.NewLimiter(rate.Every(250*time.Millisecond), 3)
		ours := must(mete.New(mete.TokenBucket(1, 250*time.Millisecond).WithBurst(3)))
		for _, cost := range []int{2, 1, 1, 3, 2} {
			start := time.Now()
			want := theirs.ReserveN(start, cost).Delay()
			if err := ours.Wait(t.Context(), int64(cost)); err != nil || time.Since(start) != want {
				t.Errorf("cost %d: waited %v with %v, want %v", cost, time.Since(start), err, want)
			}
		}
	})
}

func TestRateReservesAsALeakyBucketDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		theirs, ours := rate.NewLimiter(4, 1), must(mete.New(mete.LeakyBucket(4, time.Second).WithQueue(10)))
		for range 11 {
			if d, want := must(ours.Take(1)), theirs.Reserve().Delay(); !d.Allowed() || d.Delay != want {
				t.Errorf("got %+v, want a delay of %v", d, want)
			}
		}
		if must(ours.Take(1)).Allowed() || !theirs.Reserve().OK() {
			t.Error("only mete's queue should have an end")
		}
	})
}

func TestRateDiffersAsTheGuideSays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		emptied := func() (*rate.Limiter, *mete.Limiter) {
			theirs, ours := rate.NewLimiter(1, 10), must(mete.New(mete.TokenBucket(1, time.Second).WithBurst(10)))
			theirs.AllowN(time.Now(), 10)
			must(ours.Take(10))
			return theirs, ours
		}
		want := func(change string, theirs *rate.Limiter, tokens float64, ours *mete.Limiter, limit mete.Limit, remaining int64) {
			if err := ours.SetLimit(limit); err != nil {
				t.Fatal(err)
			}
			if got := must(ours.Peek(1)).Remaining; got != remaining || theirs.Tokens() != tokens {
				t.Errorf("%s: mete has %d, and x/time/rate %v", change, got, theirs.Tokens())
			}
		}

		theirs, ours := emptied()
		theirs.SetBurst(15)
		want("a larger burst", theirs, 0, ours, ours.Limit().WithBurst(15), 5)

		theirs, ours = emptied()
		time.Sleep(2 * time.Second)
		theirs.SetLimit(3)
		want("a higher rate", theirs, 2, ours, ours.Limit().WithCount(3), 6)

		none := mete.TokenBucket(0, time.Second)
		if !rate.NewLimiter(0, 1).Allow() || must(mete.New(none)).Allow() || none.WithBurst(1).Err() == nil {
			t.Error("at a rate of 0, only x/time/rate should admit its burst")
		}
	})
}
