package mete

import (
	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/count/table"
)

// This file is how a [Memory] takes a charge that yields: one with a headroom or a
// tenant. The arithmetic is in package algo.

// stake is what such a charge has beside its budget's cell.
type stake struct {
	algo.Standing
	tenant cell // placed nowhere if there is none
}

// takeOneFairly is takeOne for a charge that yields.
func (m *Memory) takeOneFairly(c *Charge, d *Decision) error {
	now := m.clock.now()
	var budget cell
	var stake stake
	first := m.locate(&budget.spot, c.Key.under(&c.Limit))
	second := first
	if c.Tenant != (Key{}) {
		second = m.locate(&stake.tenant.spot, c.Key.tenant(&c.Limit, c.Tenant))
	}
	// This is m.lock for two shards, without its sorting.
	low, high := m.table.Shard(min(first, second)), m.table.Shard(max(first, second))
	low.Lock()
	if high != low {
		high.Lock()
	}
	now = high.Clamp(low.Clamp(now))
	low.Clamp(now)
	m.judgeFairly(c, &budget, &stake, d, now)
	m.concludeFairly(c, &budget, &stake, d, d.Outcome, now)
	if high != low {
		high.Unlock()
	}
	low.Unlock()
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

// judgeFairly is judge for a charge that yields. It leaves the retry time to concludeFairly.
func (m *Memory) judgeFairly(c *Charge, budget *cell, stake *stake, d *Decision, now int64) {
	l, tenant := &c.Limit.spec, &stake.tenant
	budget.payFrom(c)
	m.advance(budget, l, now)
	if tenant.isPlaced() {
		tenant.advanceTenant(l, budget.room, now)
	}
	stake.Headroom = l.Headroom(c.Headroom)
	stake.Weight = int64(c.Weight)
	l.Assess(&stake.Standing, &budget.State, &tenant.State)
	outcome, reason := l.JudgeFairly(&stake.Standing, c.Cost)
	*d = Decision{}
	d.Outcome = Outcome(outcome)
	d.Reason = Reason(reason)
	d.Shadow = c.Shadow
	d.Limit = l.Count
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
func (m *Memory) concludeFairly(c *Charge, budget *cell, stake *stake, d *Decision, outcome Outcome, now int64) {
	l, tenant := &c.Limit.spec, &stake.tenant
	if d.Outcome == Unavailable {
		return
	}
	admitted := outcome == Allowed && d.Outcome == Allowed && !c.Peek
	if admitted {
		m.charge(c, budget, d, now)
		if tenant.isPlaced() && c.Cost > 0 {
			l.ChargeTenant(&tenant.State, c.Cost, d.Receipt)
			tenant.save(now)
		}
		l.Assess(&stake.Standing, &budget.State, &tenant.State)
	}
	d.Used = l.Capacity - stake.Room
	if l.Count == 0 {
		return
	}
	d.Remaining = stake.Remaining()
	d.MoreAfter = micros(l.FairMoreIn(&stake.Standing, &budget.State, &tenant.State))
	d.ResetAfter = micros(l.ResetIn(&budget.State))
	switch {
	case d.Outcome != Limited:
	case c.Cost == d.Remaining+1 && l.IsBucket(): // the commonest refusal needs no second search
		d.RetryAfter = d.MoreAfter
	default:
		d.RetryAfter = micros(l.FairWait(&stake.Standing, &budget.State, &tenant.State, c.Cost))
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
