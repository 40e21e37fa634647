package failover

import (
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
)

// This file is the ledger's part for fixed windows. Their receipt, the window's end,
// means the same on the remote, so each window's usage is a plain sum that can go
// back to its own window, even after that has closed. A sum below zero is a refund
// that the remote owes: of a lease, or of an estimate that was written back.

func isWindow(l *mete.Limit) bool { return l.Algorithm() == mete.AlgFixedWindow }

// windowNow returns the receipt of a charge that is made now.
func (l *ledger) windowNow(limit *mete.Limit) int64 { return limit.WindowEnd(l.now()).UnixMicro() }

// addToWindow adds units, which may be negative, to the window that ends at a.end.
func (l *ledger) addToWindow(a account, shadow bool, units int64) {
	if units == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	open := l.open(a, shadow, units)
	if open == nil || a.end < open.end {
		return
	}
	if a.end > open.end { // only a calendar's closed windows are kept
		open.end = a.end
		open.sum = 0
	}
	open.limit = a.limit
	open.sum = min(max(open.sum+units, -mete.MaxUnits), mete.MaxUnits)
	if a.label.Book != "" && a.label != open.label {
		open.label = entry.KeepLabel(a.label)
	}
}

func (l *ledger) withdrawWindow(id accountID) debt {
	l.mu.Lock()
	defer l.mu.Unlock()
	open := l.accounts[id]
	if open == nil {
		return debt{}
	}
	l.close(id)
	return debt{account: *open, units: open.sum, until: time.UnixMicro(open.end)}
}

// An estimate is what a share's hold has put in a window. There is one for each such
// hold that is open, so the shares' budget bounds them.
type estimate struct {
	units   int64
	end     int64
	label   mete.Label
	room    mete.Room
	expires time.Time
}

// fewEstimates is how many are kept before any is looked at for expiry.
const fewEstimates = 1024

func (l *ledger) keepEstimate(hold mete.Key, e estimate) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.estimates == nil {
		l.estimates = map[mete.Key]estimate{}
	}
	l.estimates[hold] = e
	if len(l.estimates) < l.sweepAt {
		return
	}
	now := l.now()
	for hold, e := range l.estimates {
		if e.expires.Before(now) {
			delete(l.estimates, hold)
		}
	}
	l.sweepAt = max(2*len(l.estimates), fewEstimates)
}

func (l *ledger) takeEstimate(hold mete.Key) (estimate, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e, found := l.estimates[hold]
	delete(l.estimates, hold)
	if len(l.estimates) == 0 {
		l.estimates = nil // a map never shrinks
	}
	return e, found
}

// holdEnd returns a time by which a hold that lasts so long from now is gone.
func (l *ledger) holdEnd(span time.Duration, hasGrace bool) time.Time {
	if hasGrace {
		span += mete.Grace
	}
	return l.now().Add(span)
}

// chargeWindow enters a share's charge, which has the receipt.
func (l *ledger) chargeWindow(c *mete.Charge, receipt int64) {
	a := account{key: c.Key, limit: c.Limit, room: c.Room, label: c.Label, end: receipt}
	l.addToWindow(a, c.Shadow, c.Cost)
	if c.Hold > 0 {
		held := estimate{
			units: c.Cost, end: receipt, label: entry.KeepLabel(c.Label), room: c.Room,
			expires: l.holdEnd(c.Hold, c.HasGrace),
		}
		l.keepEstimate(c.Key.Held(c.Holder), held)
	}
}

// settleWindow follows a share's settlement, as a store counts it: less goes back to
// the window that was charged, and more is charged now.
func (l *ledger) settleWindow(s *mete.Settlement) {
	hold := s.Key.Held(s.Holder)
	held, found := l.takeEstimate(hold)
	if !found { // it was settled before
		return
	}
	cost := s.Cost
	if cost == mete.KeepCost {
		cost = held.units
	}
	then := account{key: s.Key, limit: s.Limit, room: held.room, label: held.label, end: held.end}
	now := then
	now.end = max(l.windowNow(&s.Limit), held.end)

	switch {
	case cost > held.units:
		l.addToWindow(now, false, cost-held.units)
		held.units = cost
		held.end = now.end
	case s.Renew == 0:
		l.addToWindow(then, false, cost-held.units)
	}
	if s.Renew > 0 {
		renewed := l.holdEnd(s.Renew, s.HasGrace)
		if renewed.After(held.expires) {
			held.expires = renewed
		}
		l.keepEstimate(hold, held)
	}
}
