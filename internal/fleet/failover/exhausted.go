package failover

import (
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/table"
)

// exhausted remembers the keys that the remote last showed with nothing left, so
// that an outage does not hand them a fresh share. Past its memory budget it
// takes no new ones, and past half of it no shadows.
type exhausted struct {
	table *table.Table[exhaustion, struct{}]
	now   func() int64
}

// exhaustion holds under the limit that caused it. A ban holds under any.
type exhaustion struct {
	count, capacity int64
	banned          bool
}

func (x *exhaustion) refuses(c *mete.Charge) bool {
	if x.banned {
		return c.Ban > 0
	}
	raised := c.Limit.Count() > x.count || c.Limit.Capacity() > x.capacity
	return c.Cost > 0 && !raised
}

// A refusal says how long a key stays exhausted. None is known unless retry is positive.
type refusal struct {
	retry  time.Duration
	banned bool
}

func newExhausted(maxBytes int64) *exhausted {
	epoch := time.Now()
	e := &exhausted{
		table: table.New[exhaustion, struct{}](maxBytes, nil),
		now:   func() int64 { return time.Since(epoch).Microseconds() },
	}
	e.table.SweepInBackground(e.now)
	return e
}

// note takes in the remote's decision on a charge.
func (e *exhausted) note(c *mete.Charge, d *mete.Decision) {
	state := c.Key.Under(c.Limit)
	if c.Ban > 0 && !d.Banned {
		e.forget(c.Key.Ban())
	}
	if d.Remaining > 0 {
		e.forget(state)
		return
	}
	r := refusal{retry: d.MoreAfter, banned: d.Banned}
	refusedOneUnit := d.Outcome == mete.Limited && c.Cost <= 1
	switch {
	case d.Banned || refusedOneUnit:
		r.retry = d.RetryAfter
	case c.Limit.Algorithm() == mete.AlgConcurrency: // about when one slot is back
		r.retry = d.ResetAfter / time.Duration(max(c.Limit.Capacity(), 1))
	}
	mayGrow := !c.Shadow || !e.table.HalfFull()
	e.remember(state, &c.Limit, r, mayGrow)
}

// noteCorrection takes in the remote's answer to an amendment or a settlement,
// which may have started a ban that lasts so long.
func (e *exhausted) noteCorrection(key mete.Key, l *mete.Limit, ban time.Duration, d *mete.Decision) {
	switch {
	case d.Banned:
		e.remember(key.Under(*l), l, refusal{retry: ban, banned: true}, true)
	case d.Allowed() && d.Remaining > 0:
		e.forget(key.Under(*l))
	}
}

// noteBan takes in a ban that the remote has confirmed. It is filed under the key
// alone, since the limit that earned it is no longer known.
func (e *exhausted) noteBan(key mete.Key, left time.Duration) {
	e.remember(key.Ban(), &tripwire, refusal{retry: left, banned: true}, true)
}

func (e *exhausted) remember(state mete.Key, l *mete.Limit, r refusal, mayGrow bool) {
	now := e.now()
	withSlots(e.table, state, func(m *table.Map[exhaustion], h table.Hash) {
		hasRoom := m.Find(h) != nil
		if !hasRoom && mayGrow {
			hasRoom = m.Reserve(true, 0, now)
		}
		if !hasRoom {
			return
		}
		slot := m.Put(h, now)
		slot.Expiry = now + r.retry.Microseconds()
		slot.Value = exhaustion{count: l.Count(), capacity: l.Capacity(), banned: r.banned}
	})
}

func (e *exhausted) forget(state mete.Key) {
	if e.table.Bytes() > 0 {
		withSlots(e.table, state, (*table.Map[exhaustion]).Delete)
	}
}

// refusalOf returns what is known to stand in the charge's way.
func (e *exhausted) refusalOf(c *mete.Charge) (r refusal) {
	if e.table.Bytes() == 0 {
		return r
	}
	r = e.refusalAt(c.Key.Under(c.Limit), c)
	if c.Ban <= 0 {
		return r
	}
	ban := e.refusalAt(c.Key.Ban(), c)
	if ban.retry <= 0 {
		return r
	}
	return refusal{retry: max(r.retry, ban.retry), banned: true}
}

func (e *exhausted) refusalAt(state mete.Key, c *mete.Charge) (r refusal) {
	withSlots(e.table, state, func(m *table.Map[exhaustion], h table.Hash) {
		slot := m.Find(h)
		if slot != nil && slot.Value.refuses(c) {
			r.retry = time.Duration(slot.Expiry-e.now()) * time.Microsecond
			r.banned = slot.Value.banned
		}
	})
	return r
}
