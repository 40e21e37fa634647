package engine

import (
	"context"
	"errors"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/detach"
	"github.com/mete/mete/internal/fleet/split"
)

// A Scope says where a rule's usage is kept.
type Scope uint8

const (
	// ScopeShared counts in the engine's store.
	ScopeShared Scope = iota
	// ScopeNode counts in this process, whatever the store.
	ScopeNode
)

// WithNodeMemory sets where rules of [ScopeNode] are counted, unless the
// engine's store is itself a Memory. The default is a new one on the real clock.
func WithNodeMemory(m *mete.Memory) Option { return func(e *Engine) { e.node = m } }

// setNode leaves e.node nil if the store is in this process already.
func (e *Engine) setNode() (err error) {
	if _, inProcess := e.store.(*mete.Memory); inProcess {
		e.node = nil
	} else if e.node == nil {
		e.node, err = mete.NewMemory()
	}
	return err
}

// route is for [split.Take]. The node comes first, as its refunds cost nothing.
func (r *Request) route(i int) (group int, store mete.Store) {
	listed := r.result.Limits
	if i >= len(listed) && i-len(listed) < len(r.tallies) {
		i = r.tallies[i-len(listed)]
	}
	if e := r.engine; e.node != nil && i < len(listed) && r.policy.rules[listed[i].Index].scope == ScopeNode {
		return 0, e.node
	}
	return 1, r.engine.store
}

func (e *Engine) storeOf(node bool) mete.Store {
	if node && e.node != nil {
		return e.node
	}
	return e.store
}

func (r *Request) take(ctx context.Context) error {
	if r.engine.node == nil || !r.policy.onNode {
		return r.engine.store.Take(ctx, r.charges, r.decisions)
	}
	return split.Take(ctx, r.charges, r.decisions, r.route)
}

// cancel gives back the request's turns.
func (r *Request) cancel(ctx context.Context) (err error) {
	var refunds [2][]mete.Amendment
	var stores [2]mete.Store
	r.result.Ticket.abandon()
	for i := range r.charges {
		if c, d := &r.charges[i], &r.decisions[i]; d.Receipt != 0 {
			group, store := r.route(i)
			stores[group] = store
			undo := c.Undo(*d)
			undo.Cancel, d.Receipt = true, 0
			refunds[group] = append(refunds[group], undo)
		}
	}
	for group, store := range stores {
		amend := func(ctx context.Context) error {
			return store.Amend(ctx, refunds[group], make([]mete.Decision, len(refunds[group])))
		}
		if _, inProcess := store.(*mete.Memory); inProcess {
			err = errors.Join(err, amend(ctx))
		} else if store != nil {
			err = errors.Join(err, detach.Run(ctx, amend))
		}
	}
	return err
}
