package engine

import (
	"context"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

// A limit's count does not say how much of it is estimates. So under a rule with
// thresholds, an estimate also holds as many slots, on a key beside its own. They are
// freed when it is settled or lapses, and the count less the slots is settled usage.

var (
	openEstimates = mete.Concurrency(mete.MaxUnits)
	estimatesMark = mete.NewKey("open estimates")
)

func estimatesKey(key mete.Key) mete.Key { return key.Held(estimatesMark) }

// isEstimate reports whether a settlement could change the entry's cost.
func (e *entry) isEstimate() bool {
	return e.isHeld() && (e.costTerms.Source != policy.CostFixed || len(e.rule.Statuses) > 0)
}

// needsSlots is true under an unlimited plan too, which may change while the ticket is open.
func (e *entry) needsSlots() bool {
	mayNotifyLater := len(e.rule.Notify) > 0 && e.role == asRecord && !e.request.Peek && !e.request.engine.filesOnly
	return (e.notifies() || mayNotifyLater) && e.isEstimate()
}

// addEstimate adds the slots for the i-th entry's estimate. They are a shadow, so
// they can refuse nothing.
func (b *bill) addEstimate(i int) {
	slots := b.add()
	owner := &b.entries[i]
	slots.role = asEstimate
	slots.request = owner.request
	slots.rule = owner.rule
	slots.price = price{terms: &anchorRule.Terms, costTerms: &anchorRule.Cost, fullCost: owner.fullCost}
	slots.Entry = *backgroundEntry(owner.rule, estimatesKey(owner.Key), openEstimates)
	slots.Cost = owner.fullCost
	slots.Shadow = true
	slots.OnFailure = mete.FailAllow
}

// read returns the key's usage, and how much of it is open estimates, at one instant.
func (w *watch) read(ctx context.Context, at target) (now sighting, open int64, err error) {
	usage := backgroundEntry(at.rule, w.key, at.limit)
	usage.Peek = true
	slots := backgroundEntry(at.rule, estimatesKey(w.key), openEstimates)
	slots.Peek = true
	if err := w.engine.askStore(ctx, usage, slots); err != nil {
		return sighting{}, 0, err
	}
	d := &usage.Decision
	now = sighting{end: w.engine.periodEnd(&at.limit, d), total: totalOf(d), used: d.Used}
	return now, slots.Decision.Used, nil
}

// A raise is an estimate that a renewal is about to increase, by its slots' place in a ticket.
type raise struct {
	slots int
	cost  int64
}

// coverRaises is called before a renewal. Slots cannot grow, so they are replaced after
// it, and others stand in for them meanwhile.
func (t *Ticket) coverRaises(ctx context.Context, u *Usage) (raises []raise) {
	const meanwhile = 2 * time.Second
	for i := range t.holds {
		h := &t.holds[i]
		cost := h.costIn(u)
		if h.done || cost <= h.estimate || h.limit.Calendar() == 0 {
			continue
		}
		for j := range t.holds {
			if slots := &t.holds[j]; slots.key == estimatesKey(h.key) && slots.place == inStore {
				raises = append(raises, raise{slots: j, cost: cost})
				t.takeSlots(ctx, slots, cost, mete.NewHolder(), meanwhile)
			}
		}
	}
	return raises
}

// replaceSlots is called once the renewal has been made.
func (t *Ticket) replaceSlots(ctx context.Context, raises []raise) {
	for _, r := range raises {
		b := newBatch()
		s := b.addHold(t, r.slots)
		s.Forget = true
		if b.send(ctx, t.engine.stores) == nil && s.Decision.Allowed() {
			t.takeSlots(ctx, &t.holds[r.slots], r.cost, t.holder, t.length)
		}
		b.release()
	}
}

func (t *Ticket) takeSlots(ctx context.Context, h *hold, cost int64, holder mete.Key, length time.Duration) {
	slots := backgroundEntry(&policy.Rule{Room: mete.NewRoom(h.rule), OnNode: h.onNode}, h.key, h.limit)
	slots.Cost = cost
	slots.Holder = holder
	slots.Hold = length
	if err := t.engine.askStore(context.WithoutCancel(ctx), slots); err != nil {
		t.engine.warnings.Warn("a raised estimate may count towards a threshold before it is settled", err)
	}
}
