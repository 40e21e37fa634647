package engine

import (
	"context"
	"errors"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/split"
)

// A destination is a store that counts some of the rules.
type destination struct {
	store mete.Store
	// inProcess says that calls return at once, and heed no context.
	inProcess bool
}

// WithNodeMemory sets where rules that stay in this process are counted, unless the
// engine's store is itself there. The default is a new Memory on the real clock.
func WithNodeMemory(m *mete.Memory) Option {
	return func(e *Engine) {
		if m != nil {
			e.node = &destination{store: m, inProcess: true}
		}
	}
}

func (e *Engine) setDestinations(store mete.Store) error {
	_, inProcess := store.(*mete.Memory)
	e.shared = &destination{store, inProcess}
	if inProcess {
		e.node = e.shared
	}
	if e.node != nil {
		return nil
	}
	memory, err := mete.NewMemory()
	e.node = &destination{store: memory, inProcess: true}
	return err
}

func (e *Engine) destination(onNode bool) *destination {
	if onNode {
		return e.node
	}
	return e.shared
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
	b.decisions = resized(b.decisions, len(b.entries))
	for i := range b.entries {
		b.entries[i].writeCharge(&b.charges[i])
		b.charges[i].Refused = b.refused
		b.decisions[i] = mete.Decision{}
	}

	var err error
	if b.policy.AnyOnNode && b.engine.node != b.engine.shared {
		err = split.Take(ctx, b.charges, b.decisions, b.route)
	} else {
		err = b.engine.shared.store.Take(ctx, b.charges, b.decisions)
	}
	err = split.Complete(b.charges, b.decisions, err)
	if err != nil && errors.Is(err, mete.ErrInvalid) {
		return err
	}

	b.cause = err
	for i := range b.entries {
		b.entries[i].setDecision(&b.decisions[i])
	}
	return nil
}

// setDecision also marks a shadow's decision, which keeps it out of the verdict.
func (e *entry) setDecision(d *mete.Decision) {
	e.decision = *d
	e.decision.Shadow = e.rule.Shadow
}

// The groups of [split.Take]. The node comes first, as its refunds cost nothing.
const (
	nodeGroup = iota
	sharedGroup
)

func (b *bill) route(i int) (group int, store mete.Store) {
	if b.entries[i].rule.OnNode {
		return nodeGroup, b.engine.node.store
	}
	return sharedGroup, b.engine.shared.store
}

// peek asks for one entry's verdict as things now stand.
func (b *bill) peek(ctx context.Context, e *entry) *mete.Decision {
	charges, decisions := b.charges[:1], b.decisions[:1]
	e.writeCharge(&charges[0])
	charges[0].Peek = true
	decisions[0] = mete.Decision{}
	_ = b.engine.destination(e.rule.OnNode).store.Take(ctx, charges, decisions) // the decision tells
	return &decisions[0]
}
