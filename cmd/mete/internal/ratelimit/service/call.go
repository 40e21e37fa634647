package service

import (
	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/engine/policy"
)

// A call is one request on its way through the service.
type call struct {
	*Service
	request
	sequence    *core.Sequence
	knownDomain bool

	replaced map[string]bool // the names of limits
	choices  map[string]int  // see [call.choiceOf]
}

func (c *call) release() {
	c.sequence.Release()
	c.forget()
	clear(c.replaced)
	clear(c.choices)
	c.calls.Put(c)
}

// match finds each descriptor's leaf, and the limits that those replace.
func (c *call) match(t *tree.Tree) {
	root := t.Domain(c.domain)
	c.knownDomain = root != nil
	for i := range c.descriptors {
		d := &c.descriptors[i]
		branch := root
		for _, e := range d.entries {
			branch = branch.Step(e.Key, e.Value)
		}
		d.leaf = branch.Leaf()
		if !d.followsLeaf() {
			continue
		}
		d.count = d.leaf.Limit.Count
		d.unit = d.leaf.Limit.Unit
		for _, name := range d.leaf.Limit.Replaces {
			c.replaced[name] = true
		}
	}
}

// followsLeaf reports whether the descriptor's limit and flags are those of the tree.
func (d *descriptor) followsLeaf() bool { return d.leaf != nil && !d.hasLimit }

func (d *descriptor) isUnlimited() bool { return d.followsLeaf() && d.leaf.Limit.Unlimited }

// sharesCounter reports whether a descriptor with its own limit names its leaf's counter.
func (d *descriptor) sharesCounter() bool {
	if d.leaf == nil || d.leaf.Limit.Unit != d.unit {
		return false
	}
	for i, level := range d.leaf.Levels {
		if level.Shared && d.entries[i].Value != level.Value { // that counter is the pattern's
			return false
		}
	}
	return true
}

func (c *call) isCounted(d *descriptor) bool {
	if d.hasLimit {
		return c.knownDomain
	}
	return d.leaf != nil && !d.isUnlimited() && !c.replaced[d.leaf.Limit.Name]
}

// addSteps gives a step to each descriptor that is counted. overrides is the number
// of [overrideRule].
func (c *call) addSteps(overrides int) {
	// Without a window's end to clear them, refused costs would lock out a client that keeps trying.
	c.sequence.CountsRefused = c.options.hasFixedWindows() && !c.options.AllOrNothing
	c.sequence.Shadow = c.options.Shadow
	for i := range c.descriptors {
		d := &c.descriptors[i]
		if c.isCounted(d) {
			c.addStep(d, overrides)
		}
	}
}

func (c *call) addStep(d *descriptor, overrides int) {
	values := make([]string, 0, policy.MaxKeyParts)
	if d.followsLeaf() || d.sharesCounter() {
		d.step = c.sequence.Add(d.leaf.Index, keyOfLeaf(values, d.leaf, d.entries))
	} else {
		d.step = c.sequence.Add(overrides, keyOfOverride(values, c.domain, d))
	}
	if d.hasLimit {
		d.step.Limit = c.options.limit(d.count, d.unit)
		d.step.Shadow = c.core().AllShadows()
	}
	d.step.Cost = int64(min(c.costOf(d), core.MaxStepCost))
	d.step.Refund = d.negative
	if c.mayBeReport(d) {
		d.step.Overdraws = true
		d.step.Cost = min(d.step.Cost, mostOverdrawn*int64(d.count))
	}
	if c.options.Quota || d.leaf != nil && d.leaf.Quota {
		d.step.Choice = c.choiceOf(d)
	}
}

// mostOverdrawn is how many limits one report can use up. A fixed window would forget
// the excess at its end, where a bucket would take as long as it needs to refill.
const mostOverdrawn = 2

// mayBeReport reports whether a cost may be usage that has happened, in a sequence that
// would drop it if it did not fit. Envoy reports usage in a descriptor's own hits_addend.
func (c *call) mayBeReport(d *descriptor) bool {
	dropsRefusedUnasked := !c.options.hasFixedWindows() && !c.options.AllOrNothing
	return dropsRefusedUnasked && d.hits > 1 && !d.negative && d.count > 0
}

// The keys by which Envoy AI Gateway names the model that a quota is for.
const (
	keyBackend = "backend_name"
	keyModel   = "model_name_override"
)

// model returns the backend and the model that the descriptor names, if it does.
func (d *descriptor) model() (backend, model string) {
	for _, e := range d.entries {
		switch e.Key {
		case keyBackend:
			backend = e.Value
		case keyModel:
			model = e.Value
		}
	}
	return backend, model
}

// choiceName is equal for quotas on one model. Any other quota is a choice of its own.
func (d *descriptor) choiceName() string {
	backend, model := d.model()
	if backend == "" && model == "" {
		return spell(d.entries)
	}
	return spell([]tree.Entry{{Key: keyBackend, Value: backend}, {Key: keyModel, Value: model}})
}

// choiceOf returns the number of a quota's choice.
func (c *call) choiceOf(d *descriptor) int {
	name := d.choiceName()
	if c.choices[name] == 0 {
		c.choices[name] = len(c.choices) + 1
	}
	return c.choices[name]
}
