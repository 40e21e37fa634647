package mete

import (
	"time"

	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/count/table"
)

// Nearly every state is three numbers and an expiry, and is stored narrow.
// Logs, slots, warm-ups and bucket levels beyond 64 bits are stored wide.
type (
	narrow struct{ at, used, aux int64 }
	states = table.Table[narrow, algo.State]
	shard  = table.Shard[narrow, algo.State]
)

// moved is the expiry of a narrow slot whose state has become wide.
const moved = -1

func newStates(maxBytes int64) *states {
	return table.New[narrow](maxBytes, func(s *algo.State) int64 { return s.Log.Bytes() })
}

// spot is where a key belongs in the table.
type spot struct {
	shard *shard
	hash  table.Hash
}

// cell is a working copy of one key's state, while its shard is locked.
type cell struct {
	algo.State
	spot
	stored   bool  // the table has a slot for it
	wide     bool  // and that is a wide one
	logBytes int64 // as loaded

	// The key's ban and a charge's hold, where there are any, are narrow slots.
	ban, hold spot
}

// banLeft returns how long the key's ban has to run.
func (c *cell) banLeft(now int64) time.Duration {
	if s := c.ban.shard.Narrow.Find(c.ban.hash); s != nil {
		return micros(max(s.Expiry-now, 0))
	}
	return 0
}

// startBan goes past the memory budget if it must. That is bounded, since only
// a key that has state can be banned.
func (c *cell) startBan(span time.Duration, now int64) {
	setHead(c.ban.shard.Narrow.Put(c.ban.hash, now), algo.Head{Expiry: now + span.Microseconds(), At: now})
}

func (c *cell) loadHold(now int64) (h algo.Hold, ok bool) {
	s := c.hold.shard.Narrow.Find(c.hold.hash)
	if s == nil || s.Expiry <= now {
		return h, false
	}
	return algo.Hold{Expiry: s.Expiry, Receipt: s.Value.at, Cost: s.Value.used, Refundable: s.Value.aux}, true
}

func (c *cell) saveHold(h algo.Hold, now int64) {
	slot := c.hold.shard.Narrow.Put(c.hold.hash, now)
	setHead(slot, algo.Head{Expiry: h.Expiry, At: h.Receipt, Used: h.Cost, Aux: h.Refundable})
}

// load fills a new cell.
func (c *cell) load(l *algo.Limit) {
	if !l.HasLog() {
		if s := c.shard.Narrow.Find(c.hash); s != nil && s.Expiry != moved {
			c.Expiry = s.Expiry
			c.At = s.Value.at
			c.Used = s.Value.used
			c.Aux = s.Value.aux
			c.stored = true
			return
		}
	}
	if s := c.shard.Wide.Find(c.hash); s != nil {
		c.State = s.Value
		c.stored = true
		c.wide = true
		c.logBytes = s.Value.Log.Bytes()
	}
}

// grows reports whether charging the cell takes more memory.
func (c *cell) grows(l *algo.Limit) bool { return !c.stored || l.Growth(&c.State) > 0 }

// reserve reports whether the memory budget lets the cell be charged.
func (c *cell) reserve(l *algo.Limit, now int64) bool {
	extra := l.Growth(&c.State)
	switch {
	case c.stored && extra == 0:
		return true
	case l.HasLog():
		return c.shard.Wide.Reserve(!c.stored, extra, now)
	}
	return c.shard.Narrow.Reserve(true, 0, now)
}

// reserveFor reports whether the memory budget has room for the charge and its
// hold. Unless mayGrow, only the room that the key has already will do.
func (c *cell) reserveFor(charge *Charge, mayGrow bool, now int64) bool {
	l := &charge.Limit.spec
	if charge.Cost > 0 {
		if !mayGrow && c.grows(l) {
			return false
		}
		if !c.reserve(l, now) {
			return false
		}
	}
	if charge.Hold > 0 {
		return mayGrow && c.hold.shard.Narrow.Reserve(true, 0, now)
	}
	return true
}

func (c *cell) save(t *states, now int64) {
	if c.IsHead() {
		setHead(c.shard.Narrow.Put(c.hash, now), c.Head)
		if !c.wide {
			return
		}
		if stale := c.shard.Wide.Find(c.hash); stale != nil {
			stale.Expiry = 0
			stale.Value.Expiry = 0
		}
		return
	}
	s := c.shard.Wide.Put(c.hash, now)
	if s.Value.Log != c.Log { // the slot is new, or was swept to make room
		c.logBytes = s.Value.Log.Bytes()
	}
	s.Expiry = c.Expiry
	s.Value = c.State
	t.Spend(c.Log.Bytes() - c.logBytes)
	if stale := c.shard.Narrow.Find(c.hash); stale != nil {
		stale.Expiry = moved
	}
}

func head(s *table.Slot[narrow]) algo.Head {
	return algo.Head{Expiry: s.Expiry, At: s.Value.at, Used: s.Value.used, Aux: s.Value.aux}
}

func setHead(s *table.Slot[narrow], h algo.Head) {
	s.Expiry = h.Expiry
	s.Value = narrow{at: h.At, used: h.Used, aux: h.Aux}
}
