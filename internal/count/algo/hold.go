package algo

// A hold is the record of one charge, kept beside the state until the charge is
// settled, so that it can be corrected from anywhere, and only once.
//
// Invariant: no more goes back to a state than the hold put there.

// Hold is that record.
type Hold struct {
	Expiry     int64
	Receipt    int64
	Cost       int64 // charged so far
	Refundable int64 // the part of it that Receipt covers, or Settled
}

// Settled marks a hold that is kept only to recognise a repeat. It stands in
// Refundable because a hold is stored in the four numbers of a [Head].
const Settled = -1

// costIsFinal stands in the Receipt of a settled hold whose Cost is the one that it was
// settled at. Earlier releases left the estimate there. It is far below any receipt,
// since a restore may shift it as it does a time.
const costIsFinal = -maxTime / 2

// Conflicts reports whether the hold is known to be settled at another cost.
func (l *Limit) Conflicts(h *Hold, cost int64) bool {
	isFinal := h.Refundable == Settled && h.Receipt < costIsFinal/2
	return isFinal && h.Cost != cost && l.Kind != Concurrency
}

// Keep charges the cost, which may be 0, and returns its hold for so long.
func (l *Limit) Keep(s *State, cost, span int64) Hold {
	h := Hold{Expiry: s.At + span, Cost: cost, Refundable: cost}
	switch {
	case cost == 0:
	case l.Kind == Concurrency:
		h.Receipt = h.Expiry
		s.occupy(cost, h.Expiry)
	default:
		h.Receipt = l.Charge(s, cost)
	}
	return h
}

// Excess returns what settling at the cost should give back. It is negative if more is due.
func (h *Hold) Excess(cost int64) int64 { return min(h.Cost-cost, h.Refundable) }

// Settle corrects the hold to the cost, and reports whether s changed. Slots are
// freed whatever the cost. newestOnly is as for [Limit.Refund].
func (l *Limit) Settle(s *State, h *Hold, cost int64, newestOnly bool) (changed bool) {
	excess := h.Excess(cost)
	held := *h
	*h = Hold{Expiry: h.Expiry, Receipt: costIsFinal, Cost: cost, Refundable: Settled}
	switch {
	case l.Kind == Concurrency:
		freed := s.vacate(held.Cost, held.Receipt)
		return freed > 0
	case excess > 0:
		refunded := l.Refund(s, excess, held.Receipt, newestOnly)
		return refunded > 0
	case excess < 0:
		l.Charge(s, -excess)
		return true
	}
	return false
}

// GiveUp ends a settled hold before its grace, unless that has begun: a caller who
// settles late may have to repeat it.
func (h *Hold) GiveUp(grace, now int64) {
	if h.Expiry-grace > now {
		h.Expiry -= grace
	}
}

// Renew makes the hold last for at least the span, raises it to the cost if that
// is more, and reports whether s changed.
func (l *Limit) Renew(s *State, h *Hold, cost, span int64) (changed bool) {
	h.Expiry = max(h.Expiry, s.At+span)
	if l.Kind == Concurrency {
		n := s.vacate(h.Cost, h.Receipt)
		h.Receipt = h.Expiry
		if n > 0 {
			s.occupy(n, h.Expiry)
		}
		return n > 0
	}
	more := cost - h.Cost
	if more <= 0 {
		return false
	}
	// The raise gets a new receipt, which must cover what can still go back.
	switch {
	case l.Kind == LeakyBucket && h.Receipt != s.Expiry: // only its newest charge can go back
		h.Refundable = 0
	case !l.IsBucket() && h.Refundable > 0: // the earlier part moves to the present
		more += l.Refund(s, h.Refundable, h.Receipt, false)
		h.Refundable = 0
	}
	h.Cost = cost
	h.Refundable += more
	h.Receipt = l.Charge(s, more)
	return true
}
