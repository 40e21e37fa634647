package engine

import (
	"context"

	"github.com/mete/mete"
)

// owes reports whether the entry's cost is recorded whatever the verdict.
func (e *entry) owes() bool { return e.rule.Postpaid && e.cost > 0 && !e.request.Peek }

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
		deniedRoom := e.rule.Shadow && !e.isCounted()
		if e.owes() && !deniedRoom {
			debts.addDebt(b, i)
		}
	}
	_ = debts.send(ctx, b.engine) // each answer tells
	for i := range debts.corrections {
		c := &debts.corrections[i]
		e := &b.entries[c.of]
		sameCounter := c.answer.Degraded == e.decision.Degraded
		if c.answer.Allowed() && sameCounter && e.isCounted() {
			copyFigures(&e.decision, &c.answer)
		}
	}
	b.renewWaits(ctx)
}

func (b *batch) addDebt(bill *bill, i int) {
	e := &bill.entries[i]
	receipt := e.decision.Receipt
	e.decision.Receipt = 0 // not even a cancelled sleep gives it back
	switch {
	case receipt == 0: // nothing was charged
		b.addEntry(bill, i).Change = e.cost
	case e.cost == 1: // all of it was
	case e.ticket != nil:
		a := b.addSettlement(i, e.rule.OnNode, e.key, &e.limit)
		a.Holder = e.ticket.holder
		a.Renew = e.ticket.length
		a.Cost = e.cost
	default:
		a := b.addEntry(bill, i)
		a.Change = e.cost - 1
		a.Receipt = receipt
		a.Source = e.decision.Source
	}
}

// renewWaits keeps a refusal's retry time true, now that its cost is recorded.
func (b *bill) renewWaits(ctx context.Context) {
	requestLimited := b.verdict().Outcome == mete.Limited
	for i := range b.entries {
		e := &b.entries[i]
		showsWait := requestLimited || e.rule.Shadow && e.decision.Outcome == mete.Limited
		exhausted := e.isCounted() && e.decision.Remaining <= 0
		if !e.owes() || !showsWait || !exhausted {
			continue
		}
		if d := b.peek(ctx, e); d.Outcome == mete.Limited {
			e.setDecision(d)
		}
	}
}
