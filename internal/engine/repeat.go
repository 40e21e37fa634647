package engine

import "github.com/mete/mete"

// A ticket settles once. This file tells a true repeat from one with another cost.

// countsCost reports whether a cost that misses the hold is lost.
func (h *hold) countsCost() bool { return h.place != nowhere && !h.shadow && !h.isSlot() }

// finalCost returns the cost that the hold is settled at, or is to be.
func (h *hold) finalCost() int64 {
	if h.real == mete.KeepCost {
		return h.estimate
	}
	return h.real
}

// noteCosts gives the open holds the costs that u names.
func (t *Ticket) noteCosts(u *Usage) {
	for i := range t.holds {
		h := &t.holds[i]
		cost := h.costIn(u)
		if cost == mete.KeepCost {
			continue
		}
		// Others may have renewed or settled a portable ticket, so only the store knows.
		if t.isPortable() && h.countsCost() && cost != h.real {
			h.done = false
		}
		if h.done {
			continue
		}
		h.revised = h.revised || h.unanswered && cost != h.finalCost()
		h.real = cost
	}
}

// conflict returns an error if u names a cost that a settled hold does not have.
func (t *Ticket) conflict(u *Usage) error {
	for i := range t.holds {
		h := &t.holds[i]
		cost := h.costIn(u)
		if cost == mete.KeepCost || !h.done || !h.countsCost() {
			continue
		}
		if h.conflicts || cost != h.finalCost() {
			return &UnrecordedError{Rule: h.rule, Settled: true}
		}
	}
	return nil
}
