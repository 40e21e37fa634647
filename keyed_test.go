package mete_test

import (
	"testing"
	"time"

	"github.com/mete/mete"
)

func TestKeyedResetClearsEveryLimitThatAKeyHad(t *testing.T) {
	first := mete.FixedWindow(1, time.Minute)
	now := time.Now()
	keyed, err := mete.NewKeyed(first, mete.WithClock(func() time.Time { return now }))
	if err != nil {
		t.Fatal(err)
	}
	takeAll := func(key string, want mete.Outcome) {
		t.Helper()
		for _, limit := range []mete.Limit{
			first, mete.FixedWindow(1, time.Hour), mete.CalendarWindow(1, mete.Month), mete.SlidingLog(1, time.Hour),
		} {
			if d, err := keyed.TakeUnder(limit, key, 1); err != nil || d.Outcome != want {
				t.Errorf("%s under %v: got %v, %v; want %v", key, limit, d.Outcome, err, want)
			}
		}
	}
	takeAll("ann", mete.Allowed)
	takeAll("bob", mete.Allowed)
	if err := keyed.SetLimit(mete.TokenBucket(1, time.Hour)); err != nil {
		t.Fatal(err)
	}
	keyed.Reset("ann")
	takeAll("ann", mete.Allowed)
	takeAll("bob", mete.Limited)
}
