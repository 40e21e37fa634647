package storetest

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/mete/mete"
)

// Compare runs seeded random histories on the store and on a [mete.Memory], and
// fails unless they agree in every field. It goes where the model does not:
// waiters, initial tokens, warm-up, calendars, slots, holds, bans, shadows,
// headroom, tenants, and amendments of any kind.
func Compare(t *testing.T, open Open) {
	for seed := range uint64(192) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := newHistory(t, seed, besideMemory(open))
			switch b := h.budgets[0]; seed / 24 {
			case 5:
				b.limit = mete.Concurrency(h.spread(20))
			case 6:
				b.limit = h.vary(mete.TokenBucket(1, sec), true).WithWarmup(time.Duration(h.spread(20_000)) * ms)
			case 7:
				b.limit = mete.CalendarWindow(h.spread(50), mete.Day+mete.Calendar(seed%3))
			}
			for i := 0; i < 100 && !t.Failed(); i++ {
				h.wildStep()
			}
		})
	}
	t.Run("fair shares", func(t *testing.T) { compareFairShares(t, besideMemory(open)) })
}

func besideMemory(open Open) Open {
	return func(t *testing.T, now func() time.Time) mete.Store {
		memory, err := mete.NewMemory(mete.WithClock(now), mete.WithMaxMemory(1<<20))
		if err != nil {
			t.Fatal(err)
		}
		return pair{t, memory, open(t, now)}
	}
}

// compareFairShares puts tenants on a bucket or on slots, alone or beside another budget.
func compareFairShares(t *testing.T, open Open) {
	for seed := range uint64(48) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := newHistory(t, seed, open)
			b := h.budgets[0]
			b.tenants = []mete.Key{{}, tenantKey("a"), tenantKey("b")}
			b.limit = h.vary(mete.TokenBucket(1, sec), true)
			if seed%3 == 0 {
				b.limit = mete.Concurrency(h.spread(b.limit.Capacity()))
			}
			for i := 0; i < 100 && !t.Failed(); i++ {
				h.wildStep()
			}
		})
	}
}

// wildTenant returns one of the budget's tenants, if it has any.
func (h *history) wildTenant(b *budget) mete.Key {
	if b.tenants == nil {
		return mete.Key{}
	}
	return oneOf(h, b.tenants...)
}

// wildStep does one random thing, to a random budget or to all.
func (h *history) wildStep() {
	b := h.pause()
	amount := h.spread(min(b.limit.Capacity()+1, mete.MaxUnits))
	slots := b.limit.Algorithm() == mete.AlgConcurrency
	switch roll := h.IntN(26); {
	case roll >= 20 && len(b.holders) > 0:
		h.wildSettlement(b, amount)
	case roll < 7 && slots, roll < 1 && b.limit.Calendar() != 0:
		b.limit = b.limit.WithCount(h.spread(20))
	case roll < 1:
		h.wildLimit(b)
	case roll < 3:
		change := oneOf(h, amount, -amount, 0, mete.MaxUnits)
		h.amend(mete.Amendment{Key: b.key, Limit: b.limit, Change: change, Tenant: h.wildTenant(b)})
	case roll < 7 && len(b.receipts) > 0:
		r := recent(h, b.receipts, 9)
		h.amend(mete.Amendment{
			Key: b.key, Limit: b.limit, Change: -h.spread(r.cost), Receipt: r.token, Cancel: roll < 5,
			Tenant: h.wildTenant(b),
		})
	default:
		h.wildRequest(roll < 9)
	}
}

func oneOf[T any](h *history, choices ...T) T { return choices[h.IntN(len(choices))] }

// recent returns one of the last few of the list.
func recent[T any](h *history, list []T, few int64) T {
	return list[max(len(list)-int(h.spread(few)), 0)]
}

func (h *history) wildSettlement(b *budget, amount int64) {
	span := h.span(b)
	held := recent(h, b.holders, 6)
	s := mete.Settlement{
		Key: b.key, Limit: b.limit, Holder: held.holder, Tenant: held.tenant,
		Cost:     oneOf(h, amount, 0, mete.KeepCost),
		Renew:    oneOf(h, 0, span),
		Ban:      oneOf(h, 0, span),
		Forget:   h.IntN(3) == 0,
		HasGrace: h.wildGrace(b),
		Cancel:   h.IntN(5) == 0,
	}
	if b.tenants != nil {
		s.Ban = 0
	}
	h.settleAs(s)
}

func (h *history) wildGrace(b *budget) bool {
	return b.limit.Algorithm() != mete.AlgConcurrency && h.IntN(2) == 0
}

func (h *history) wildLimit(b *budget) {
	b.limit = h.vary(b.limit, false)
	if b.limit.Algorithm() != mete.AlgTokenBucket {
		return
	}
	initial := h.Int64N(b.limit.Capacity() + 1)
	warmup := h.span(b).Truncate(ms)
	b.limit = oneOf(h, b.limit, b.limit.WithInitial(initial), b.limit.WithWarmup(warmup))
}

func (h *history) wildRequest(peek bool) {
	charges := h.charges(peek)
	for i, b := range h.budgets {
		c := &charges[i]
		if b.tenants != nil {
			h.yield(c, h.wildTenant(b))
		}
		if h.IntN(3) == 0 || b.limit.Algorithm() == mete.AlgConcurrency {
			c.Holder = mete.NewHolder()
			c.Hold = h.span(b)
			c.HasGrace = h.wildGrace(b)
			b.holders = append(b.holders, holding{c.Holder, c.Tenant})
		}
		if h.IntN(6) == 0 && b.tenants == nil {
			c.Ban = h.span(b)
			c.StartsBan = h.IntN(3) > 0
		}
		c.Shadow = h.IntN(4) == 0
		c.MaxDelay = oneOf(h, 0, 0, mete.NoDelay, time.Duration(h.spread(1<<62)))
	}
	decisions := h.takeAll(charges...)
	for i, d := range decisions {
		if b := h.budgets[i]; d.Receipt != 0 {
			b.receipts = append(b.receipts, receipt{token: d.Receipt, cost: charges[i].Cost})
		}
	}
	h.retry = mete.Combine(decisions).RetryAfter
}

// span returns a hold, ban or warm-up on the scale of the budget's period.
func (h *history) span(b *budget) time.Duration {
	return min(ms+time.Duration(h.Int64N(4*b.limit.Period().Microseconds()))*us, 400*day)
}

// pair is a store that does everything on two, and compares.
type pair struct {
	t           *testing.T
	want, other mete.Store
}

func (p pair) both(what any, decisions []mete.Decision, call func(mete.Store, []mete.Decision) error) error {
	want := make([]mete.Decision, len(decisions))
	if err := call(p.want, want); err != nil {
		return err
	}
	err := call(p.other, decisions)
	if !slices.Equal(decisions, want) {
		p.t.Errorf("%+v:\n   got %+v\nmemory %+v", what, decisions, want)
	}
	return err
}

func (p pair) Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	return p.both(charges, decisions, func(s mete.Store, d []mete.Decision) error { return s.Take(ctx, charges, d) })
}

func (p pair) Amend(ctx context.Context, amendments []mete.Amendment, decisions []mete.Decision) error {
	return p.both(amendments, decisions, func(s mete.Store, d []mete.Decision) error {
		return s.Amend(ctx, amendments, d)
	})
}

func (p pair) Settle(ctx context.Context, settlements []mete.Settlement, decisions []mete.Decision) error {
	return p.both(settlements, decisions, func(s mete.Store, d []mete.Decision) error {
		return s.Settle(ctx, settlements, d)
	})
}

func (p pair) Reset(ctx context.Context, key mete.Key, limit mete.Limit) error {
	return p.both(limit, nil, func(s mete.Store, _ []mete.Decision) error { return s.Reset(ctx, key, limit) })
}
