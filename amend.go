package mete

import (
	"context"

	"github.com/mete/mete/internal/count/algo"
)

// Amend implements [Store].
func (m *Memory) Amend(_ context.Context, amendments []Amendment, decisions []Decision) (err error) {
	if err := CheckAmendments(amendments); err != nil {
		return err
	}
	for i := range amendments {
		if decisions[i] = m.amend(&amendments[i]); decisions[i].Outcome == Unavailable {
			err = ErrFull
		}
	}
	return err
}

func (m *Memory) amend(a *Amendment) Decision {
	var cell cell
	shards, now := m.lock(m.place(make([]int, 0, 3), &cell, a.Key, &a.Limit, a.Holder, a.Ban > 0))
	defer m.unlock(shards)

	l := &a.Limit.spec
	d := Decision{Outcome: Allowed, Limit: l.Count}
	m.advance(&cell, l, now)
	switch {
	case l.Count == 0:
	case a.Holder != Key{}:
		return m.amendHeld(a, &cell, now)
	case a.Change > 0 && !cell.reserve(l, now):
		return Decision{Outcome: Unavailable, Limit: l.Count}
	case a.Change > 0:
		d.Receipt = l.Charge(&cell.State, a.Change)
		cell.save(m.table, now)
	case a.Change < 0 && l.Refund(&cell.State, -a.Change, a.Receipt, a.Cancel) > 0:
		cell.save(m.table, now)
	}
	d.report(l, &cell.State)
	return d
}

// amendHeld goes past the memory budget if it must, rather than lose usage. That
// is bounded by the holds, which are within it.
func (m *Memory) amendHeld(a *Amendment, cell *cell, now int64) Decision {
	l := &a.Limit.spec
	h, found := cell.loadHold(now)
	open := h.Refundable != algo.Settled
	if !found || !open && a.Renew > 0 {
		return Decision{Outcome: Never, Limit: l.Count}
	}
	if open {
		cost := a.Cost
		var changed bool
		if cost == KeepCost {
			cost = h.Cost
		}
		if a.Renew > 0 {
			changed = l.Renew(&cell.State, &h, cost, a.Renew.Microseconds())
		} else {
			changed = l.Settle(&cell.State, &h, cost, a.Cancel)
		}
		if changed {
			cell.save(m.table, now)
		}
		if a.Forget && a.Renew == 0 {
			cell.hold.shard.Narrow.Delete(cell.hold.hash)
		} else {
			cell.saveHold(h, now)
		}
	}
	d := Decision{Outcome: Allowed, Limit: l.Count}
	d.report(l, &cell.State)
	if open && a.Ban > 0 && a.Renew == 0 && d.Remaining == 0 && cell.banLeft(now) == 0 {
		cell.startBan(a.Ban, now)
		d.Banned = true
	}
	return d
}

// Reset implements [Store].
func (m *Memory) Reset(_ context.Context, key Key, limit Limit) error {
	if err := limit.err(); err != nil {
		return err
	}
	m.reset(key, &limit)
	return nil
}

func (m *Memory) reset(key Key, limit *Limit) {
	var cell cell
	shards, now := m.lock(m.place(make([]int, 0, 2), &cell, key, limit, Key{}, true))
	defer m.unlock(shards)
	cell.ban.shard.Narrow.Delete(cell.ban.hash)
	if cell.load(&limit.spec); cell.Expiry > now {
		cell.Expiry = 0
		cell.save(m.table, now)
	}
}
