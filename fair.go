package mete

import (
	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/count/table"
)

// This file is how a [Memory] takes a charge that yields: one with a headroom or a
// tenant. Such a charge has a second cell, for its tenant, which is placed nowhere
// if it has none. The arithmetic is in package algo.

// takeOneFairly is takeOne for a charge that yields.
func (m *Memory) takeOneFairly(c *Charge, d *Decision) error {
	var budget, tenant cell
	shards := append(make([]int, 0, 2), m.locate(&budget.spot, c.Key.under(&c.Limit)))
	shards, now := m.lock(m.placeTenant(shards, &tenant, c.Key, &c.Limit, c.Tenant))
	m.judgeFairly(c, &budget, &tenant, d, now)
	m.concludeFairly(c, &budget, &tenant, d, d.Outcome, now)
	m.unlock(shards)
	if c.Shadow {
		return nil
	}
	return causeOf(d.Outcome)
}

// yields reports whether any of the charges does.
func (r *request) yields() bool {
	for i := range r.len() {
		if r.charge(i).Yields() {
			return true
		}
	}
	return false
}

// placeTenant points the cell at the tenant's state, if there is a tenant, and
// appends its shard's number.
func (m *Memory) placeTenant(shards []int, c *cell, key Key, l *Limit, tenant Key) []int {
	if tenant == (Key{}) {
		return shards
	}
	return append(shards, m.locate(&c.spot, key.tenant(l, tenant)))
}

func (c *cell) isPlaced() bool { return c.shard != nil }

func (c *cell) advanceTenant(l *algo.Limit, room table.Room, now int64) {
	c.room = room
	c.load(l)
	l.AdvanceTenant(&c.State, now)
}

// reserveTenant reports whether the memory budget lets a tenant's cell be charged.
func (c *cell) reserveTenant(l *algo.Limit, now int64) bool {
	if l.HasLog() {
		return c.reserve(l, now)
	}
	return c.stored || c.reserveNarrow(now)
}

func (c *Charge) terms() algo.Terms {
	return algo.Terms{Headroom: c.Limit.spec.Headroom(c.Headroom), Weight: int64(c.Weight)}
}

// judgeFairly is judge for a charge that yields. It leaves the retry time to concludeFairly.
func (m *Memory) judgeFairly(c *Charge, budget, tenant *cell, d *Decision, now int64) {
	l := &c.Limit.spec
	budget.payFrom(c)
	m.advance(budget, l, now)
	if tenant.isPlaced() {
		tenant.advanceTenant(l, budget.room, now)
	}
	standing := l.Standing(&budget.State, &tenant.State, c.terms())
	outcome, reason := l.JudgeFairly(&standing, c.Cost)
	*d = Decision{Outcome: Outcome(outcome), Reason: Reason(reason), Shadow: c.Shadow, Limit: l.Count}
	if d.Outcome != Allowed {
		return
	}
	mayGrow := m.mayGrow(c)
	hasRoom := budget.reserveFor(c, mayGrow, now)
	if hasRoom && tenant.isPlaced() && c.Cost > 0 {
		hasRoom = (mayGrow || !tenant.grows(l)) && tenant.reserveTenant(l, now)
	}
	if !hasRoom {
		*d = FailRefuse.Decide(c)
	}
}

// concludeFairly is conclude for a charge that yields.
func (m *Memory) concludeFairly(c *Charge, budget, tenant *cell, d *Decision, outcome Outcome, now int64) {
	l := &c.Limit.spec
	if d.Outcome == Unavailable {
		return
	}
	admitted := outcome == Allowed && d.Outcome == Allowed && !c.Peek
	if admitted {
		m.charge(c, budget, d, now)
	}
	if admitted && tenant.isPlaced() && c.Cost > 0 {
		l.ChargeTenant(&tenant.State, c.Cost, d.Receipt)
		tenant.save(now)
	}
	standing := l.Standing(&budget.State, &tenant.State, c.terms())
	d.Used = l.Capacity - standing.Room
	if l.Count == 0 {
		return
	}
	d.Remaining = standing.Remaining()
	d.MoreAfter = micros(l.FairMoreIn(&standing))
	d.ResetAfter = micros(l.ResetIn(&budget.State))
	switch {
	case d.Outcome != Limited:
	case c.Cost == d.Remaining+1 && l.IsBucket(): // the commonest refusal needs no second search
		d.RetryAfter = d.MoreAfter
	default:
		d.RetryAfter = micros(l.FairWait(&standing, c.Cost))
	}
}

// dropTenant leaves a charge that found no room to its budget and headroom alone.
// That gives away nothing, as a tenant with no state has used nothing.
func (c *Charge) dropTenant() {
	c.Tenant = Key{}
	c.Weight = 0
	c.MaxDelay = NoDelay
	c.lostTenant = true
}

// amendTenant corrects the usage of a bucket's tenant, and reports whether there was room to.
func (c *cell) amendTenant(a *Amendment, now int64) (hasRoom bool) {
	l := &a.Limit.spec
	c.advanceTenant(l, table.Room(a.Room), now)
	changed := c.AmendTenant(a.Change)
	return !changed || c.saveTenant(l, now)
}

// settleTenant does to the tenant what updateHold does to the budget, given the hold
// as it was before. It reports whether there was room to.
func (c *cell) settleTenant(s *Settlement, hold algo.Hold, room table.Room, now int64) (hasRoom bool) {
	l := &s.Limit.spec
	c.advanceTenant(l, room, now)
	var changed bool
	if s.Renew > 0 {
		changed = l.RenewTenant(&c.State, hold, s.costOf(hold), s.Renew.Microseconds())
	} else {
		changed = l.SettleTenant(&c.State, hold, s.costOf(hold))
	}
	return !changed || c.saveTenant(l, now)
}

// saveTenant saves a correction, unless that takes a new slot and there is no room.
func (c *cell) saveTenant(l *algo.Limit, now int64) (hasRoom bool) {
	hasRoom = c.stored || c.reserveTenant(l, now)
	if hasRoom {
		c.save(now)
	}
	return hasRoom
}
