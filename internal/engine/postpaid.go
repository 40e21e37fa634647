package engine

import (
	"context"

	"github.com/mete/mete"
)

// postpone makes a postpaid charge ask for one unit, to learn whether anything is
// left. recordDebts charges the rest.
func (e *entry) postpone() {
	e.Cost = 1
	e.MaxDelay = mete.NoDelay
	// With nothing to record it only asks, unless a ticket needs its hold.
	if e.fullCost == 0 && e.request.Hold == 0 {
		e.Peek = true
	}
}

// owes reports whether the entry's cost is recorded whatever the verdict.
func (e *entry) owes() bool { return e.rule.Postpaid && e.fullCost > 0 && !e.request.Peek }

func (b *bill) anyOwes() bool {
	for i := range b.entries {
		if b.entries[i].owes() {
			return true
		}
	}
	return false
}

// recordDebts charges what the take left of the postpaid costs. That asked for one
// unit of each, and got it only if the request was admitted.
func (b *bill) recordDebts(ctx context.Context) {
	if !b.anyOwes() {
		return
	}
	debts := newBatch()
	defer debts.release()
	for i := range b.entries {
		e := &b.entries[i]
		// A shadow that was denied room in the store must not take it by a debt.
		deniedRoom := e.Shadow && !e.Decision.Counted()
		if e.owes() && !deniedRoom {
			debts.addDebt(i, e)
		}
	}
	_ = debts.send(ctx, b.engine.stores) // each answer tells
	for i, after := range debts.answers {
		d := &b.entries[i].Decision
		sameCounter := after.Degraded == d.Degraded
		if after.Allowed() && sameCounter && d.Counted() {
			d.Remaining = after.Remaining
			d.MoreAfter = after.MoreAfter
			d.ResetAfter = after.ResetAfter
		}
	}
	b.renewWaits(ctx)
}

func (b *batch) addDebt(i int, e *entry) {
	receipt := e.Decision.Receipt
	e.Decision.Receipt = 0 // not even a cancelled sleep gives it back
	switch {
	case receipt == 0: // nothing was charged
		b.amend(i, e).Change = e.fullCost
	case e.fullCost == 1: // all of it was
	case e.Hold > 0:
		s := b.settle(i, e.Key, &e.Limit, e.Holder, e.OnNode)
		s.Renew = e.Hold
		s.Cost = e.fullCost
	default:
		a := b.amend(i, e)
		a.Change = e.fullCost - 1
		a.Receipt = receipt
		a.Source = e.Decision.Source
	}
}

// renewWaits keeps a refusal's retry time true, now that its cost is recorded.
func (b *bill) renewWaits(ctx context.Context) {
	requestLimited := b.verdict().Outcome == mete.Limited
	for i := range b.entries {
		e := &b.entries[i]
		showsWait := requestLimited || e.Shadow && e.Decision.Outcome == mete.Limited
		exhausted := e.Decision.Counted() && e.Decision.Remaining <= 0
		if !e.owes() || !showsWait || !exhausted {
			continue
		}
		before := e.Decision
		e.Peek = true
		_ = b.engine.stores.Take(ctx, b.only(e)) // the decision tells
		if e.Decision.Outcome != mete.Limited {
			e.Decision = before
		}
	}
}
