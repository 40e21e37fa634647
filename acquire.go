package mete

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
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
	h := &hold{store: s.store, ctx: context.WithoutCancel(ctx)}
	h.charge[0] = Charge{Key: s.key(key), Cost: cost, Hold: slotHold, OnFailure: s.onFailure}
	for pause := firstPoll; ; pause = min(2*pause, lastPoll) {
		limit := s.limit.Load()
		if err := checkSlots(limit); err != nil {
			return nil, err
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		h.charge[0].Limit = *limit
		switch outcome, err := h.take(ctx); {
		case outcome == Unavailable:
			// The take may have reached the store all the same.
			go func() { _ = h.release() }()
			if ctx.Err() != nil {
				err = ctx.Err()
			}
			return nil, err
		case err != nil:
			return nil, err
		case outcome == Never:
			return nil, ErrNever
		case outcome == Allowed:
			h.mu.Lock()
			defer h.mu.Unlock()
			h.timer = time.AfterFunc(slotRenew, h.renew)
			return h.release, nil
		}
		if err := sleep(ctx, pause/2+rand.N(pause/2)); err != nil {
			return nil, err
		}
	}
}

// hold is one caller's slots in a store.
type hold struct {
	store Store
	ctx   context.Context // has the caller's values, and never ends

	mu        sync.Mutex  // keeps a renewal from overtaking the release
	timer     *time.Timer // nil once release was called
	released  bool
	charge    [1]Charge
	amendment [1]Amendment
	decision  [1]Decision
}

func (h *hold) take(ctx context.Context) (Outcome, error) {
	h.charge[0].Holder, h.decision[0] = NewHolder(), Decision{}
	err := h.store.Take(ctx, h.charge[:], h.decision[:])
	err = h.decision[0].complete(&h.charge[0], err)
	return h.decision[0].Outcome, err
}

// amend renews the hold for so long, or with 0 ends it.
func (h *hold) amend(renew time.Duration) (Outcome, error) {
	c := &h.charge[0]
	h.amendment[0] = Amendment{Key: c.Key, Limit: c.Limit, Holder: c.Holder, Cost: KeepCost, Renew: renew, Forget: renew == 0}
	err := h.store.Amend(h.ctx, h.amendment[:], h.decision[:])
	return h.decision[0].Outcome, err
}

// renew leaves whatever fails to its next turn.
func (h *hold) renew() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.timer == nil {
		return
	}
	h.timer.Reset(slotRenew)
	if outcome, _ := h.amend(slotHold); outcome == Never {
		_, _ = h.take(h.ctx)
	}
}

func (h *hold) release() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.timer != nil {
		h.timer.Stop()
		h.timer = nil
	}
	if h.released {
		return nil
	}
	_, err := h.amend(0)
	h.released = err == nil
	return err
}
