package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

// Invariant: a cost that a caller reports is recorded, or the caller is told that it
// was not. One that no rule has a claim on, as under an unlimited plan, needs no record.

// requestCost stands for Usage.Cost where a cost is known by its attribute's name.
const requestCost = ""

const howToHold = "take with hold_ms (in Go, WithHold or Request.Hold)"

// An unheldCost was charged to an enforced rule for good, so a ticket cannot correct it.
type unheldCost struct {
	name    string // an attribute, or requestCost
	charged int64
}

// cost returns what u reports under the name of an attribute, or as requestCost.
func (u *Usage) cost(name string) (n int64, named bool) {
	if name != requestCost {
		n, named = u.Attributes[name]
		return n, named
	}
	if u.Cost == nil {
		return 0, false
	}
	return *u.Cost, true
}

func (u *Usage) namesCost() bool { return u.Cost != nil || len(u.Attributes) > 0 }

// costIn returns the cost that u gives the hold, or KeepCost.
func (h *hold) costIn(u *Usage) int64 {
	if !h.takesCost() {
		return mete.KeepCost
	}
	if n, named := u.cost(h.byAttribute); named && isCost(n) {
		return n
	}
	return mete.KeepCost
}

// checkWithoutTicket is [Ticket.check] for a request that holds nothing.
func (u *Usage) checkWithoutTicket() error {
	if u.namesCost() {
		return policy.Invalid("the request has no ticket, so its cost cannot be corrected; " + howToHold)
	}
	return nil
}

// check refuses usage that is out of range, or that would not be recorded.
func (t *Ticket) check(ctx context.Context, u *Usage) error {
	if err := t.checkValues(u); err != nil {
		return err
	}
	err := t.checkNames(u)
	if err != nil && t.isPortable() && !t.mayBeOpen(ctx) { // the names in an altered ticket mean nothing
		return ErrNoTicket
	}
	return err
}

func (t *Ticket) checkValues(u *Usage) error {
	switch {
	case u.Cost != nil && !isCost(*u.Cost):
		return badCost(*u.Cost)
	case u.Status != 0 && !policy.IsStatus(u.Status):
		return policy.Invalidf("the status must be from 100 to 599, not %d", u.Status)
	case !isHold(u.Hold):
		return badHold(u.Hold)
	}
	for name, n := range u.Attributes {
		if err := t.checkAttribute(name, n); err != nil {
			return err
		}
	}
	return nil
}

func (t *Ticket) checkAttribute(name string, n int64) error {
	h := t.readerOf(name)
	if h == nil || name == requestCost { // one that a hold reads will do, even if the rules have dropped it
		_, err := t.engine.Policy().Settable(name)
		return err
	}
	if !isCost(n) && !h.shadow {
		const format = "the attribute %.64q is a cost, but it is not a whole number from 0 to below 10^15"
		return policy.Invalidf(format, name)
	}
	return nil
}

// mayBeOpen asks the store with the shortest renewal, which changes nothing.
func (t *Ticket) mayBeOpen(ctx context.Context) bool {
	probes := newBatch()
	defer probes.release()
	for i := range t.holds {
		probe := probes.addHold(t, i)
		probe.Renew = time.Millisecond
		probe.HasGrace = false
	}
	known, err := t.send(ctx, probes)
	return known || err != nil
}

// checkNames refuses a cost that was not held, or that is under the wrong name.
func (t *Ticket) checkNames(u *Usage) error {
	for _, c := range t.unheld {
		// Callers may send the take's attributes again, and that cost is on record.
		if n, named := u.cost(c.name); named && n != c.charged {
			const format = "%s was charged as %d and not held, so it cannot be corrected; " + howToHold
			return policy.Invalidf(format, describeCost(c.name), c.charged)
		}
	}
	if h := t.passedOver(u); h != nil {
		if name, found := t.strayCost(u, h); found {
			const format = "no rule that the ticket holds reads %s; rule %q takes its cost from %s"
			return policy.Invalidf(format, describeCost(name), h.rule, describeCost(h.byAttribute))
		}
	}
	isUnread := u.Cost != nil && t.readerOf(requestCost) == nil
	if isUnread && !t.engine.Policy().ChargesBy(policy.CostOfRequest, policy.NoAttr) {
		return policy.Invalid(`no rule reads "cost", since each has a cost of its own; leave it out`)
	}
	return nil
}

// strayCost returns the name of a number in u that was likely meant for h.
func (t *Ticket) strayCost(u *Usage, h *hold) (name string, found bool) {
	if u.Cost != nil {
		return requestCost, true
	}
	p := t.engine.Policy()
	for name, n := range u.Attributes {
		attr, declared := p.Numbers[name]
		if !declared || !isCost(n) {
			continue
		}
		// A key's part may be a number too, and "cost" is often meant to stay 1.
		isOthersCost := !h.byRequest && p.ChargesBy(policy.CostOfAttribute, attr)
		if isOthersCost || !p.Attributes[attr].Used {
			return name, true
		}
	}
	return "", false
}

// readerOf returns a hold that takes the cost of that name, if possible an enforced
// one, or nil.
func (t *Ticket) readerOf(name string) (reader *hold) {
	for i := range t.holds {
		h := &t.holds[i]
		if h.takesCost() && h.byAttribute == name && (reader == nil || reader.shadow) {
			reader = h
		}
	}
	return reader
}

// passedOver returns, if u gives no hold a cost, an enforced one that takes a cost: if
// possible, from an attribute. Otherwise it returns nil.
func (t *Ticket) passedOver(u *Usage) (waiting *hold) {
	for i := range t.holds {
		h := &t.holds[i]
		if h.costIn(u) != mete.KeepCost {
			return nil
		}
		if h.takesCost() && !h.shadow && (waiting == nil || waiting.byRequest) {
			waiting = h
		}
	}
	return waiting
}

func describeCost(name string) string {
	if name == requestCost {
		return `"cost"`
	}
	return fmt.Sprintf("the attribute %.64q", name)
}
