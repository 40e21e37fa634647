package engine

import (
	"context"

	"github.com/mete/mete/internal/engine/policy"
)

// entryOf returns the entry of a key that an operator names, as for [Engine.Key]. It has
// the limit that a request with the same attributes would get, and no cost.
func (r *Request) entryOf(ctx context.Context, name string, attributes map[string]string) (*entry, error) {
	rule, key, err := r.lookUp(name, attributes)
	if err != nil {
		return nil, err
	}
	// The plan and the calendar may be in the row of a value that was given.
	if err := r.askForNamed(ctx, rule.Needs); err != nil {
		return nil, err
	}
	r.Peek = true
	r.costless = true
	r.now = r.engine.now()
	r.labels = r.labels[:0]
	r.bill.restart(r.engine, r.policy)
	e := r.bill.add()
	if err := r.setPrice(e, rule); err != nil {
		return nil, err
	}
	if e.unlimited {
		if err := r.priceUnlimited(e, rule); err != nil {
			return nil, err
		}
	}
	e.ask(r, rule, key)
	if r.isRecorded(rule) { // or else a stand-in or a digest named it
		e.Label = r.label(rule)
	}
	return e, nil
}

// askForNamed consults verifiers about the attributes that an operator gave.
func (r *Request) askForNamed(ctx context.Context, needs policy.Verifiers) error {
	r.ask(ctx, needs)
	return r.verified.failureOf(needs)
}
