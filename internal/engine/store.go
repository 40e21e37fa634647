package engine

import (
	"context"
	"errors"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet"
)

// WithNodeMemory sets where rules that stay in this process are counted, unless the
// engine's store is itself there. The default is a new Memory on the real clock.
func WithNodeMemory(m *mete.Memory) Option {
	return func(e *Engine) { e.nodeMemory = m }
}

func (e *Engine) setStore(store mete.Store) (err error) {
	e.stores, err = fleet.NewCoordinator(store, e.nodeMemory)
	if err != nil {
		return err
	}
	if e.stores.Remote() && e.newKey("").Local() {
		return fleet.ErrLocalKey
	}
	return nil
}

// decide puts the entries to the stores, and gives each its decision. An error
// means that they were invalid.
func (b *bill) decide(ctx context.Context) error {
	if len(b.entries) == 0 {
		return nil
	}
	if err := b.take(ctx); err != nil {
		return err
	}
	b.recordDebts(ctx)
	b.foldTallies()
	for i := range b.entries {
		e := &b.entries[i]
		e.counted = e.isCounted()
	}
	return nil
}

func (b *bill) take(ctx context.Context) error {
	b.charges = resized(b.charges, len(b.entries))
	b.pointers = resized(b.pointers, len(b.entries))
	for i := range b.entries {
		c := &b.charges[i]
		b.entries[i].writeCharge(c)
		if b.refused {
			c.Refuse()
		}
		b.pointers[i] = c
	}

	err := b.engine.stores.Take(ctx, b.pointers)
	if err != nil && errors.Is(err, mete.ErrInvalid) {
		return err
	}

	b.cause = err
	for i := range b.entries {
		b.entries[i].setDecision(&b.charges[i].Decision)
	}
	return nil
}

// setDecision also marks a shadow's decision, which keeps it out of the verdict.
func (e *entry) setDecision(d *mete.Decision) {
	e.decision = *d
	e.decision.Shadow = e.rule.Shadow
}

// peek asks for one entry's verdict as things now stand.
func (b *bill) peek(ctx context.Context, e *entry) *mete.Decision {
	c := &b.charges[0]
	e.writeCharge(c)
	c.Peek = true
	_ = b.engine.stores.Take(ctx, b.pointers[:1]) // the decision tells
	return &c.Decision
}
