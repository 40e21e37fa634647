package engine

import (
	"context"
	"errors"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/fleet"
	"github.com/mete/mete/internal/observe/loss"
)

// WithNodeMemory sets where rules that stay in this process are counted, unless the
// engine's store is itself there. The default is a new Memory on the real clock.
func WithNodeMemory(m *mete.Memory) Option { return func(e *Engine) { e.nodeMemory = m } }

func (e *Engine) connect(store mete.Store) (err error) {
	e.stores, err = fleet.NewCoordinator(store, e.nodeMemory)
	if err != nil {
		return err
	}
	e.stores.LogTo(e.log)
	if e.stores.Remote() && e.newKey("").Local() {
		return fleet.ErrLocalKey
	}
	return nil
}

// Lost returns the log of the usage that did not reach the store.
func (e *Engine) Lost() *loss.Log { return e.stores.Lost() }

// setRooms tells the stores which rules need memory.
func (e *Engine) setRooms(p *policy.Policy) {
	claims := make([]fleet.Claim, len(p.Rules))
	for i := range p.Rules {
		r := &p.Rules[i]
		claims[i] = fleet.Claim{Room: r.Room, OnNode: r.OnNode, Shadow: r.Shadow}
	}
	e.stores.SetRooms(claims)
}

// decide puts the entries to the stores, and gives each its decision. An error
// means that they were invalid.
func (b *bill) decide(ctx context.Context) error {
	if !b.hasReports() {
		return b.take(ctx)
	}
	if err := b.takeReports(ctx); err != nil {
		return err
	}
	b.waitForUsedUp()
	return nil
}

func (b *bill) take(ctx context.Context) error {
	err := b.engine.stores.Take(ctx, b.all())
	if err != nil && errors.Is(err, mete.ErrInvalid) {
		for i := range b.entries {
			b.entries[i].Decision = mete.Decision{}
		}
		return err
	}
	b.cause = err
	b.foldTallies()
	return nil
}
