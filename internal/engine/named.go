package engine

import (
	"context"
	"slices"

	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/identity"
)

// entryOf returns the entry of a key that an operator names, as for [Engine.Key]. It has
// the limit that a request with the same attributes would get, and no cost.
func (r *Request) entryOf(ctx context.Context, name string, attributes map[string]string) (*entry, error) {
	rule, key, err := r.lookUp(name, attributes)
	if err != nil {
		return nil, err
	}
	// The plan and the calendar may be in the row of a value that was given.
	if err := r.askForNamed(ctx, rule, rule.Needs); err != nil {
		return nil, err
	}
	r.startReading()
	e := r.bill.add()
	if err := r.priceNamed(e, rule); err != nil {
		return nil, err
	}
	e.ask(r, rule, key)
	if r.isRecorded(rule) { // or else a stand-in or a digest named it
		e.Label = r.label(rule)
	}
	return e, nil
}

// startReading empties the bill, for entries that only peek and have no cost.
func (r *Request) startReading() {
	r.Peek = true
	r.costless = true
	r.now = r.engine.now()
	r.labels = r.labels[:0]
	r.bill.restart(r.engine, r.policy)
}

// priceNamed is [Request.setPrice], and gives an unlimited plan the window that counts it.
func (r *Request) priceNamed(e *entry, rule *policy.Rule) error {
	err := r.setPrice(e, rule)
	if err != nil || !e.unlimited {
		return err
	}
	return r.priceUnlimited(e, rule)
}

// askForNamed consults verifiers about the attributes that an operator gave.
func (r *Request) askForNamed(ctx context.Context, rule *policy.Rule, needs policy.Verifiers) error {
	for i := range r.policy.Verifiers {
		if needs&policy.Only(i) != 0 {
			r.searchRows(rule, i)
		}
	}
	r.ask(ctx, needs)
	return r.verified.failureOf(needs)
}

// searchRows finds a tenant's row in the i-th verifier's file, for an operator who has
// the tenant's name and none of its API keys.
func (r *Request) searchRows(rule *policy.Rule, i int) {
	v := &r.policy.Verifiers[i]
	file, searchable := v.Source.(identity.Searcher)
	isNamed := func(attr int) bool { return r.values[attr].Present && slices.Contains(rule.Key, attr) }
	if !searchable || r.values[v.By].Present || !slices.ContainsFunc(v.Fields, isNamed) {
		return
	}
	row, found := file.Search(func(row []string) bool {
		for column, attr := range v.Fields {
			if isNamed(attr) && row[column] != r.values[attr].Text {
				return false
			}
		}
		return true
	})
	if !found {
		return
	}
	r.verified.asked |= policy.Only(i)
	r.verified.knew |= policy.Only(i)
	for column, attr := range v.Fields {
		r.give(attr, row[column])
	}
}
