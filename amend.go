package mete

import (
	"context"

	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/count/table"
)

// Amend implements [Store].
func (m *Memory) Amend(_ context.Context, amendments []Amendment, decisions []Decision) error {
	if err := CheckAmendments(amendments); err != nil {
		return err
	}
	var cause error
	for i := range amendments {
		decisions[i] = m.amendInRoom(&amendments[i])
		if decisions[i].Outcome == Unavailable {
			cause = ErrFull
		}
	}
	return cause
}

func (m *Memory) amend(a *Amendment, need table.Need) Decision {
	l := &a.Limit.spec
	d := Decision{Outcome: Allowed, Limit: l.Count}
	if l.Count == 0 && l.Kind != algo.FixedWindow { // which may have grants
		return d
	}
	var tenant cell
	cell := cell{room: table.Room(a.Room), need: need}
	shards := m.place(make([]int, 0, 2), &cell, a.Key, &a.Limit, Key{}, false)
	shards = m.placeTenant(shards, &tenant, a.Key, &a.Limit, a.Tenant)
	shards, now := m.lock(shards)
	defer m.unlock(shards)
	m.advance(&cell, l, now)

	switch {
	case a.isLateUsage(now):
		m.recordLateUsage(&cell, a, &d, now)
	case a.Change > 0 && !l.AdmitsNothing(&cell.State):
		if !cell.reserve(l, now) {
			return Decision{Outcome: Unavailable, Basis: Uncounted, Limit: l.Count}
		}
		d.Receipt = l.Charge(&cell.State, a.Change)
		cell.save(now)
		m.recordCorrection(&cell, &a.Limit, a.Label, &d, now)
	case a.Change < 0:
		refunded := l.Refund(&cell.State, -a.Change, a.Receipt, a.Cancel)
		if refunded > 0 {
			cell.save(now)
		}
		cell.refundRecord(l, -a.Change-refunded, a.Receipt, now)
	}
	if tenant.isPlaced() {
		hasRoom := tenant.amendTenant(a, now)
		d.Degraded = !hasRoom
	}
	d.report(l, &cell.State)
	return d
}

// Settle implements [Store]. It goes past the memory budget if it must, rather
// than lose usage. That is bounded by the holds, which are within it.
func (m *Memory) Settle(_ context.Context, settlements []Settlement, decisions []Decision) error {
	if err := CheckSettlements(settlements); err != nil {
		return err
	}
	for i := range settlements {
		decisions[i] = m.settleInRoom(&settlements[i])
	}
	return nil
}

func (m *Memory) settle(s *Settlement) Decision {
	l := &s.Limit.spec
	d := Decision{Outcome: Allowed, Limit: l.Count}
	if l.Count == 0 && l.Kind != algo.FixedWindow { // which may have grants
		return d
	}
	var cell, tenant cell
	shards := m.place(make([]int, 0, shardsPerCharge), &cell, s.Key, &s.Limit, s.Holder, s.Ban > 0)
	shards = m.placeTenant(shards, &tenant, s.Key, &s.Limit, s.Tenant)
	shards, now := m.lock(shards)
	defer m.unlock(shards)
	m.advance(&cell, l, now)

	cell.room = cell.hold.shard.Narrow.RoomOf(cell.hold.hash)
	hold, found := cell.loadHold(now)
	open := found && hold.Refundable != algo.Settled
	renews := s.Renew > 0
	if !found && l.AdmitsNothing(&cell.State) {
		return d
	}
	if !found || renews && !open {
		d.Outcome = Never
		return d
	}
	d.Conflict = s.Cost != KeepCost && l.Conflicts(&hold, s.Cost)
	if open {
		before := cell.Used
		m.updateHold(s, &cell, hold, now)
		if cell.Used > before {
			m.recordCorrection(&cell, &s.Limit, Label{}, &d, now)
		}
	}
	if open && tenant.isPlaced() {
		hasRoom := tenant.settleTenant(s, hold, cell.room, now)
		d.Degraded = !hasRoom
	}
	d.report(l, &cell.State)
	earnsBan := open && !renews && s.Ban > 0 && d.Remaining == 0
	if earnsBan && cell.banLeft(now) == 0 && cell.mayBan(now) {
		cell.startBan(s.Ban, now)
		d.Banned = true
	}
	return d
}

// updateHold renews or settles a hold that is still open.
func (m *Memory) updateHold(s *Settlement, cell *cell, hold algo.Hold, now int64) {
	l := &s.Limit.spec
	cost := s.costOf(hold)
	var changed bool
	if s.Renew > 0 {
		changed = l.Renew(&cell.State, &hold, cost, m.holdSpan(cell.room, s.Renew, s.HasGrace))
	} else {
		held, before := hold, cell.Used
		changed = l.Settle(&cell.State, &hold, cost, s.Cancel)
		refunded := max(before-cell.Used, 0)
		cell.refundRecord(l, held.Excess(cost)-refunded, held.Receipt, now)
		if s.HasGrace {
			hold.GiveUp(Grace.Microseconds(), now)
		}
	}
	if changed {
		cell.save(now)
	}
	if s.Forget && s.Renew == 0 {
		cell.hold.shard.Narrow.Delete(cell.hold.hash)
	} else {
		cell.saveHold(hold, now)
	}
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
	cell.load(&limit.spec)
	switch {
	case cell.Expiry <= now:
	case cell.recorded || limit.spec.Granted(&cell.State) > 0:
		cell.forgive(now)
	default:
		cell.Expiry = 0
		cell.save(now)
	}
}
