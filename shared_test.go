package mete_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
)

func TestSharedBudgetsGoByNameAndKey(t *testing.T) {
	ctx, store, limit := t.Context(), must(mete.NewMemory()), mete.TokenBucket(3, time.Hour)
	a, b := must(mete.NewShared(store, "api", limit)), must(mete.NewShared(store, "api", limit))
	equal(t, "taken", must(a.Take(ctx, "k", 2)).Remaining, 1)
	equal(t, "peeked", must(b.Peek(ctx, "k", 1)).Remaining, 1)
	equal(t, "too much", must(b.Take(ctx, "k", 2)).Outcome, mete.Limited)
	equal(t, "the single budget", must(b.Take(ctx, "", 1)).Remaining, 2)
	equal(t, "another name", must(must(mete.NewShared(store, "web", limit)).Peek(ctx, "k", 1)).Remaining, 3)
	equal(t, "SetLimit", b.SetLimit(mete.TokenBucket(5, time.Hour)), nil)
	equal(t, "raised", must(b.Peek(ctx, "k", 1)).Remaining, 3)
	equal(t, "the other's limit", a.Limit(), limit)
	equal(t, "Reset", b.Reset(ctx, "k"), nil)
	equal(t, "after Reset", must(a.Peek(ctx, "k", 1)).Remaining, 3)
	equal(t, "the single budget after Reset", must(a.Peek(ctx, "", 1)).Remaining, 2)
}

func TestSharedRefusesBadInput(t *testing.T) {
	store, limit := must(mete.NewMemory()), mete.TokenBucket(3, time.Hour).WithInitial(1)
	shared := must(mete.NewShared(store, "api", limit))
	failed := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"no store":        failed(mete.NewShared(nil, "api", limit)),
		"no name":         failed(mete.NewShared(store, "", limit)),
		"no limit":        failed(mete.NewShared(store, "api", mete.Limit{})),
		"negative cost":   failed(shared.Take(t.Context(), "", -1)),
		"initial per key": failed(shared.Take(t.Context(), "k", 1)),
	} {
		equal(t, name, errors.Is(err, mete.ErrInvalid), true)
	}
	equal(t, "initial", must(shared.Peek(t.Context(), "", 1)).Remaining, 1)
}

func TestSharedTakesUnderALimitChosenForTheCall(t *testing.T) {
	ctx, free := t.Context(), mete.TokenBucket(3, time.Hour)
	pro, logged := mete.TokenBucket(10, time.Hour), mete.SlidingLog(5, time.Hour)
	shared := must(mete.NewShared(must(mete.NewMemory()), "api", free))
	equal(t, "on the free plan", must(shared.Take(ctx, "k", 3)).Remaining, 0)
	equal(t, "usage carries over", must(shared.TakeUnder(ctx, pro, "k", 1)).Remaining, 6)
	equal(t, "back on the free plan", must(shared.Take(ctx, "k", 1)).Outcome, mete.Limited)
	equal(t, "another algorithm", must(shared.TakeUnder(ctx, logged, "k", 5)).Remaining, 0)
	equal(t, "the limit in force", shared.Limit(), free)
	equal(t, "Reset", shared.Reset(ctx, "k"), nil)
	equal(t, "the bucket after Reset", must(shared.TakeUnder(ctx, pro, "k", 1)).Remaining, 9)
	equal(t, "the log after Reset", must(shared.TakeUnder(ctx, logged, "k", 1)).Remaining, 4)
	equal(t, "allocations", testing.AllocsPerRun(100, func() { must(shared.TakeUnder(ctx, pro, "k", 1)) }), 0)
}

func TestSharedRefusesALimitThatItCannotTakeUnder(t *testing.T) {
	ctx, limit := t.Context(), mete.TokenBucket(3, time.Hour)
	shared := must(mete.NewShared(must(mete.NewMemory()), "api", limit, mete.WithLease()))
	for name, bad := range map[string]mete.Limit{
		"no limit":        {},
		"concurrency":     mete.Concurrency(2),
		"initial per key": limit.WithInitial(1),
		"not leasable":    mete.SlidingLog(5, time.Hour),
	} {
		_, err := shared.TakeUnder(ctx, bad, "k", 1)
		equal(t, name, errors.Is(err, mete.ErrInvalid), true)
	}
	equal(t, "nothing is charged", must(shared.Peek(ctx, "k", 1)).Remaining, 3)
}

func TestSharedAllocatesNothing(t *testing.T) {
	ctx, shared := t.Context(), must(mete.NewShared(must(mete.NewMemory()), "api", mete.TokenBucket(50, time.Hour)))
	equal(t, "allocations", testing.AllocsPerRun(1000, func() { must(shared.Take(ctx, "k", 1)) }), 0)
}

// slowRefunds takes a second to amend, and heeds its context.
type slowRefunds struct{ mete.Store }

func (s slowRefunds) Amend(ctx context.Context, a []mete.Amendment, d []mete.Decision) error {
	time.Sleep(second)
	if err := ctx.Err(); err != nil {
		return err
	}
	return s.Store.Amend(ctx, a, d)
}

func TestARefundOutlivesItsWaiterAndKeepsToTheDeadline(t *testing.T) {
	for cancelAt, returnsAt := range map[time.Duration]time.Duration{second: 2 * second, 59900 * time.Millisecond: 60100 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			start, shared := time.Now(), must(mete.NewShared(slowRefunds{must(mete.NewMemory())}, "api", mete.TokenBucket(10, time.Minute)))
			must(shared.Take(t.Context(), "k", 10))
			ctx, cancel := context.WithTimeout(t.Context(), 60100*time.Millisecond)
			time.AfterFunc(cancelAt, cancel)
			equal(t, "Wait", shared.Wait(ctx, "k", 10), context.Canceled)
			equal(t, "returned at", time.Since(start), returnsAt)
			time.Sleep(61*second - time.Since(start))
			equal(t, "remaining", must(shared.Peek(t.Context(), "k", 1)).Remaining, 10)
		})
	}
}

// mute is a store that returns its error, and fills no decision.
type mute struct {
	mete.Store
	err error
}

func (m mute) Take(context.Context, []mete.Charge, []mete.Decision) error { return m.err }

func TestAStoreThatFillsNoDecisionIsUnavailable(t *testing.T) {
	ctx, limit, down := t.Context(), mete.TokenBucket(3, time.Hour), errors.New("down")
	memory := must(mete.NewMemory())
	for _, store := range []mute{{memory, down}, {memory, nil}} {
		isCause := func(err error) bool { return err != nil && (store.err == nil || errors.Is(err, down)) }
		shared := must(mete.NewShared(store, "api", limit))
		d, err := shared.Take(ctx, "k", 1)
		equal(t, "outcome", d.Outcome, mete.Unavailable)
		equal(t, "Take gives the cause", isCause(err), true)
		equal(t, "Wait gives the cause", isCause(shared.Wait(ctx, "k", 1)), true)
		_, err = must(mete.NewShared(store, "api", mete.Concurrency(1))).Acquire(ctx, "k", 1)
		equal(t, "Acquire gives the cause", isCause(err), true)

		lenient := must(mete.NewShared(store, "api", limit, mete.WithFailurePolicy(mete.FailAllow)))
		equal(t, "under FailAllow", must(lenient.Take(ctx, "k", 1)), mete.Decision{Outcome: mete.Allowed, Basis: mete.Uncounted, Degraded: true, Limit: 3})
	}
}

func (m mute) Settle(context.Context, []mete.Settlement, []mete.Decision) error { return m.err }

func TestCombineHasTheFiguresOfTheTightestCountedLimit(t *testing.T) {
	uncounted := mete.Decision{Outcome: mete.Allowed, Basis: mete.Uncounted, Degraded: true, Limit: 1}
	brief := mete.Decision{Outcome: mete.Limited, Limit: 5, Remaining: 1, RetryAfter: time.Second}
	long := mete.Decision{Outcome: mete.Limited, Limit: 9, Remaining: 2, RetryAfter: time.Hour, ResetAfter: time.Hour}
	want := long
	want.Remaining = 1
	want.Degraded = true
	equal(t, "combined", mete.Combine([]mete.Decision{uncounted, brief, long}), want)
	equal(t, "with nothing counted", mete.Combine([]mete.Decision{uncounted}).Counted(), false)
}

func TestCombineAdmitsNoZeroDecision(t *testing.T) {
	allowed, limited := mete.Decision{Outcome: mete.Allowed, Remaining: 2}, mete.Decision{Outcome: mete.Limited}
	equal(t, "alone", mete.Combine([]mete.Decision{{}}).Outcome, mete.Unavailable)
	equal(t, "beside an admission", mete.Combine([]mete.Decision{allowed, {}}), mete.Decision{Outcome: mete.Unavailable, Remaining: 2})
	equal(t, "beside a refusal", mete.Combine([]mete.Decision{limited, {}}).Outcome, mete.Limited)
}
