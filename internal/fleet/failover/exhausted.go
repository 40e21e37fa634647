package failover

import (
	"encoding/binary"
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

func newExhausted(maxBytes int64) *exhausted {
	epoch := time.Now()
	e := &exhausted{table.New[exhaustion, struct{}](maxBytes, nil), func() int64 { return time.Since(epoch).Microseconds() }}
	e.table.SweepInBackground(e.now)
	return e
}

// with calls f on the state's map, locked.
func (e *exhausted) with(state mete.Key, f func(*table.Map[exhaustion], table.Hash)) {
	b, _ := state.AppendBinary(make([]byte, 0, 16))
	h := e.table.Hash(table.ID{Hi: binary.BigEndian.Uint64(b), Lo: binary.BigEndian.Uint32(b[8:])})
	shard := e.table.Shard(e.table.Index(h))
	shard.Lock()
	defer shard.Unlock()
	f(&shard.Narrow, h)
}

func (e *exhausted) note(charges []mete.Charge, decisions []mete.Decision) {
	for i := range charges {
		c, d := &charges[i], &decisions[i]
		state := c.Key.Under(c.Limit)
		if d.Outcome == mete.Unavailable {
			continue
		}
		if d.Remaining > 0 {
			e.forget(state)
			continue
		}
		retry := d.MoreAfter
		switch {
		case d.Banned || d.Outcome == mete.Limited && c.Cost <= 1:
			retry = d.RetryAfter
		case c.Limit.Algorithm() == mete.AlgConcurrency: // about when one slot is back
			retry = d.ResetAfter / time.Duration(max(c.Limit.Capacity(), 1))
		}
		e.remember(state, &c.Limit, retry, d.Banned, !c.Shadow || !e.table.HalfFull())
	}
}

func (e *exhausted) remember(state mete.Key, l *mete.Limit, retry time.Duration, banned, mayGrow bool) {
	now := e.now()
	e.with(state, func(m *table.Map[exhaustion], h table.Hash) {
		if m.Find(h) != nil || mayGrow && m.Reserve(true, 0, now) {
			slot := m.Put(h, now)
			slot.Expiry, slot.Value = now+retry.Microseconds(), exhaustion{l.Count(), l.Capacity(), banned}
		}
	})
}

func (e *exhausted) forget(state mete.Key) {
	if e.table.Bytes() > 0 {
		e.with(state, (*table.Map[exhaustion]).Delete)
	}
}

// until returns how long the charge's key is known to stay exhausted.
func (e *exhausted) until(c *mete.Charge) (retry time.Duration, banned bool) {
	if e.table.Bytes() == 0 {
		return 0, false
	}
	e.with(c.Key.Under(c.Limit), func(m *table.Map[exhaustion], h table.Hash) {
		slot := m.Find(h)
		if slot == nil {
			return
		}
		x := slot.Value
		if x.banned && c.Ban > 0 || !x.banned && c.Cost > 0 && c.Limit.Count() <= x.count && c.Limit.Capacity() <= x.capacity {
			retry, banned = time.Duration(slot.Expiry-e.now())*time.Microsecond, x.banned
		}
	})
	return retry, banned
}
