package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/observe/loss"
)

var errNotCharged = errors.New("the store is failing or full")

// postpone makes the entry of a postpaid rule ask whether one unit is left.
func (e *entry) postpone() {
	e.MaxDelay = mete.NoDelay
	if e.fullCost > 0 && !e.Peek {
		e.Postpaid = true
		return
	}
	// With nothing to record it only asks, unless a ticket needs its hold.
	e.Cost = 1
	e.Peek = e.Peek || !e.isHeld()
}

func (b *bill) hasReports() bool {
	for i := range b.entries {
		if b.entries[i].Owed() {
			return true
		}
	}
	return false
}

// takeReports is [bill.take] for a bill that reports usage, which has happened
// even if the caller has gone.
func (b *bill) takeReports(ctx context.Context) error {
	if !b.engine.stores.InProcess() { // memory ignores ctx, so save an allocation
		ctx = context.WithoutCancel(ctx)
	}
	if err := b.take(ctx); err != nil {
		return err
	}
	for i := range b.entries {
		if b.entries[i].Owed() {
			b.noteLoss(&b.entries[i])
		}
	}
	return nil
}

// waitForUsedUp has the retry of a limited request wait also for each rule whose
// report used up what was left.
func (b *bill) waitForUsedUp() {
	if b.verdict().Outcome != mete.Limited {
		return
	}
	for i := range b.entries {
		e := &b.entries[i]
		d := &e.Decision
		if e.Owed() && d.Allowed() && d.Counted() && d.Remaining == 0 {
			d.Outcome = mete.Limited
			d.RetryAfter = d.MoreAfter
		}
	}
}

// noteLoss counts and logs a report that is not known to be recorded. A shadow's
// is no loss, and a limit of 0 keeps no count.
func (b *bill) noteLoss(e *entry) {
	switch {
	case e.Shadow || e.Limit.Count() == 0:
		return
	case e.Unconfirmed != nil:
		b.engine.Lost().Add(loss.Unconfirmed, e.Cost, e.Unconfirmed)
	case !e.Charged():
		b.engine.Lost().Add(loss.Unrecorded, e.Cost, cmp.Or(b.cause, errNotCharged))
	default:
		return
	}
	b.unrecorded = true
}
