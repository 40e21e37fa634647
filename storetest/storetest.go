// Package storetest holds a [mete.Store] to the behaviour that mete promises.
//
//	func TestConformance(t *testing.T) {
//		storetest.Run(t, func(t *testing.T, now func() time.Time) mete.Store { ... })
//	}
package storetest

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
)

// Open returns an empty store that takes its time from now.
type Open func(t *testing.T, now func() time.Time) mete.Store

// Run runs the whole suite, opening a store for each test.
func Run(t *testing.T, open Open) {
	for _, test := range []struct {
		name string
		run  func(*testing.T, Open)
	}{
		{"timelines", testTimelines},
		{"several limits", testSeveralLimits},
		{"amendments", testAmendments},
		{"bad input", testBadInput},
		{"concurrent callers", testConcurrentCallers},
		{"holds", testHolds},
		{"slots", testSlots},
		{"bans", testBans},
		{"shadows", testShadows},
		{"postpaid", testPostpaid},
		{"warm-up", testWarmup},
		{"calendars", testCalendars},
		{"fair shares", testFairShares},
		{"model", testModel},
		{"model of fair shares", testFairModel},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, open) })
	}
}

// origin is time 0 of every test: a midnight that starts a window of any
// period that divides a day.
var origin = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// bench is a store under test, with its clock.
type bench struct {
	*testing.T
	store   mete.Store
	elapsed atomic.Int64
}

func newBench(t *testing.T, open Open) *bench {
	b := &bench{T: t}
	b.store = open(t, b.now)
	return b
}

func (b *bench) now() time.Time { return origin.Add(time.Duration(b.elapsed.Load())) }

func (b *bench) at(d time.Duration) *bench {
	b.elapsed.Store(int64(d))
	return b
}

func (b *bench) takeAll(charges ...mete.Charge) []mete.Decision {
	b.Helper()
	decisions := make([]mete.Decision, len(charges))
	if err := b.store.Take(b.Context(), charges, decisions); err != nil {
		b.Fatalf("Take: %v", err)
	}
	return decisions
}

func (b *bench) take(c mete.Charge) mete.Decision {
	b.Helper()
	return b.takeAll(c)[0]
}

func (b *bench) amend(a mete.Amendment) mete.Decision {
	b.Helper()
	var d [1]mete.Decision
	if err := b.store.Amend(b.Context(), []mete.Amendment{a}, d[:]); err != nil {
		b.Fatalf("Amend: %v", err)
	}
	return d[0]
}

func (b *bench) settleAs(s mete.Settlement) mete.Decision {
	b.Helper()
	var d [1]mete.Decision
	if err := b.store.Settle(b.Context(), []mete.Settlement{s}, d[:]); err != nil {
		b.Fatalf("Settle: %v", err)
	}
	return d[0]
}

// admitted makes the request n times, and counts how often it was admitted.
func (b *bench) admitted(n int, charges ...mete.Charge) (count int) {
	b.Helper()
	for range n {
		if mete.Combine(b.takeAll(charges...)).Allowed() {
			count++
		}
	}
	return count
}

func equal[T comparable](b *bench, what string, got, want T) {
	b.Helper()
	if got != want {
		b.Errorf("%s = %v, want %v", what, got, want)
	}
}

// one is a charge of one unit to the subject's budget.
func one(limit mete.Limit, subject ...string) mete.Charge {
	return mete.Charge{Key: mete.NewKey("test").With(subject...), Limit: limit, Cost: 1}
}

// rates returns n per period under every algorithm that counts a rate, with
// room for n at once.
func rates(n int64, per time.Duration) []mete.Limit {
	return []mete.Limit{
		mete.TokenBucket(n, per), mete.LeakyBucket(n, per).WithQueue(max(n-1, 0)), mete.FixedWindow(n, per),
		mete.SlidingLog(n, per), mete.SlidingWindow(n, per), mete.SlidingCounter(n, per),
	}
}
