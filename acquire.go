package mete

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/mete/mete/internal/count/renewal"
)

const (
	slotHold  = 10 * time.Second // how long a dead process keeps its slots
	slotRenew = slotHold / 4     // so a slot outlives two lost renewals
	firstPoll = 2 * time.Millisecond
	lastPoll  = 100 * time.Millisecond
)

// Acquire blocks until the key has cost slots free under a [Concurrency] limit,
// and holds them until release is called, even after ctx ends. Waiters ask the
// store again at least every 100 ms, and are served in no particular order.
// The error is ctx's, [ErrNever] or the store's, or wraps [ErrInvalid].
//
// The slots are renewed in the background, and lapse within ten seconds if this
// process dies or cannot reach the store. Slots that lapsed are taken again
// as soon as there is room.
//
// release can be called more than once. If it returns an error, the slots lapse
// by themselves unless a later call succeeds.
func (s *Shared) Acquire(ctx context.Context, key string, cost int64) (release func() error, err error) {
	h := &hold{shared: s, ctx: context.WithoutCancel(ctx)}
	h.charge = Charge{Key: s.key(key), Cost: cost, Hold: slotHold}
	for pause := firstPoll; ; pause = min(2*pause, lastPoll) {
		limit := s.limit.Load()
		if err := cmp.Or(checkSlots(limit), ctx.Err()); err != nil {
			return nil, err
		}
		h.charge.Limit = *limit
		outcome, err := h.take(ctx)
		switch {
		case outcome == Unavailable:
			// The take may have reached the store all the same.
			go func() { s.warnOf("slots may stay held until they lapse", h.release()) }()
			return nil, cmp.Or(ctx.Err(), err)
		case err != nil:
			return nil, err
		case outcome == Never:
			return nil, ErrNever
		case outcome == Allowed:
			h.keep()
			return h.release, nil
		}
		if err := sleep(ctx, pause/2+rand.N(pause/2)); err != nil {
			return nil, err
		}
	}
}

// hold is one caller's slots in a store.
type hold struct {
	shared *Shared
	ctx    context.Context // has the caller's values, and never ends

	mu       sync.Mutex // keeps a renewal from overtaking the release
	renewals renewal.Loop
	released bool
	charge   Charge
	// These are here to save each call its allocations.
	settlement [1]Settlement
	decision   [1]Decision
}

func (h *hold) take(ctx context.Context) (Outcome, error) {
	h.charge.Holder = NewHolder()
	d, err := h.shared.decide(ctx, &h.charge)
	return d.Outcome, err
}

// settle sends s for this hold, at the cost that it has.
func (h *hold) settle(s Settlement) (Outcome, error) {
	s.Key = h.charge.Key
	s.Limit = h.charge.Limit
	s.Holder = h.charge.Holder
	s.Tenant = h.charge.Tenant
	s.Cost = KeepCost
	h.settlement[0] = s
	err := h.shared.store.Settle(h.ctx, h.settlement[:], h.decision[:])
	return h.decision[0].Outcome, err
}

// keep renews the slots until they are released.
func (h *hold) keep() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.renewals.Start(&h.mu, slotRenew, h)
}

// RenewHold leaves whatever fails to its next turn.
func (h *hold) RenewHold() (next time.Duration) {
	outcome, err := h.settle(Settlement{Renew: slotHold})
	if outcome == Never { // the slots have lapsed
		_, err = h.take(h.ctx)
	}
	h.shared.warnOf("slots could not be renewed, and may lapse while in use", err)
	return slotRenew
}

func (h *hold) release() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.renewals.Stop()
	if h.released {
		return nil
	}
	_, err := h.settle(Settlement{Forget: true})
	h.released = err == nil
	return err
}
