package engine

import (
	"context"
	"errors"

	"github.com/mete/mete/internal/engine/policy"
)

// Limiters can be nested, and a handler sees one ticket. So the ticket of a limiter
// with WithHold leads to that of the next one around it, and passes costs on.

type ticketKey struct{}

// TicketIn returns the ticket that a handler with the context is to settle, or nil.
func TicketIn(ctx context.Context) *Ticket {
	t, _ := ctx.Value(ticketKey{}).(*Ticket)
	return t
}

// WithTicket returns the context for the handler of a request that has just been
// admitted. withHold says whether the door lets handlers correct costs.
func WithTicket(ctx context.Context, t *Ticket, withHold bool) context.Context {
	outer := TicketIn(ctx)
	t.withHold = withHold
	switch {
	case outer == nil:
	case withHold && outer.withHold:
		t.outer = outer
	case !withHold || t.isEmpty(): // the outer limiter's costs stay within reach
		return ctx
	}
	return context.WithValue(ctx, ticketKey{}, t)
}

// applyToNest settles or renews t, and the tickets around it. Bad input changes none.
func (t *Ticket) applyToNest(ctx context.Context, u Usage, apply func(*Ticket, context.Context, Usage) error) error {
	parts := t.divide(&u)
	for _, p := range parts {
		p.ticket.mu.Lock()
		err := p.ticket.check(ctx, &p.usage)
		p.ticket.mu.Unlock()
		if err != nil {
			return err
		}
	}
	var all error
	for _, p := range parts {
		all = errors.Join(all, apply(p.ticket, ctx, p.usage))
	}
	return all
}

// A ticketPart is as much of a report as concerns one ticket.
type ticketPart struct {
	ticket *Ticket
	usage  Usage
}

// divide leaves out a ticket if all the costs are for others, so that its own can follow.
func (t *Ticket) divide(u *Usage) (parts []ticketPart) {
	for each := t; each != nil; each = each.outer {
		own := Usage{Status: u.Status, Hold: u.Hold, Attributes: map[string]int64{}}
		if t.passesTo(each, requestCost) {
			own.Cost = u.Cost
		}
		for name, n := range u.Attributes {
			if t.passesTo(each, name) {
				own.Attributes[name] = n
			}
		}
		if own.namesCost() || !u.namesCost() {
			parts = append(parts, ticketPart{each, own})
		}
	}
	return parts
}

// passesTo reports whether the cost of that name goes to a ticket of t's nest. It goes
// to all that read it. Failing that, one whose rules know it, or else t, judges it.
func (t *Ticket) passesTo(to *Ticket, name string) bool {
	judge := t
	for each := t; each != nil; each = each.outer {
		if each.reads(name) {
			return to.reads(name)
		}
		if !judge.knows(name) && each.knows(name) {
			judge = each
		}
	}
	return to == judge
}

func (t *Ticket) reads(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.readerOf(name) != nil
}

func (t *Ticket) knows(name string) bool {
	p := t.engine.Policy()
	if name == requestCost {
		return p.ChargesBy(policy.CostOfRequest, policy.NoAttr)
	}
	_, err := p.Settable(name)
	return err == nil
}
