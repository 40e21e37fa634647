package mete

import (
	"time"

	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/count/sheet"
	"github.com/mete/mete/internal/count/table"
)

// Nearly every state is three numbers and an expiry, and is stored narrow.
// Logs, slots, warm-ups and bucket levels beyond 64 bits are stored wide.
type (
	narrow struct{ at, used, aux int64 }
	states = table.Table[narrow, wide]
	shard  = table.Shard[narrow, wide]
)

// wide is a state, or else a key's sheet of records and grants.
type wide struct {
	algo.State
	sheet *sheet.Sheet
}

// moved is the expiry of a narrow slot whose state has become wide.
const moved = -1

func newStates(maxBytes int64) *states {
	return table.New[narrow](maxBytes, func(w *wide) int64 { return w.Log.Bytes() + w.sheet.Bytes() })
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
	stored   bool       // the table has a slot for it
	wide     bool       // and that is a wide one
	recorded bool       // its window has a record; see record.go
	logBytes int64      // as loaded
	room     table.Room // pays for any new slot
	need     table.Need // what the key is to the room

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

// mayBan reports whether the key's room can hold a ban.
func (c *cell) mayBan(now int64) bool {
	return c.ban.shard.Narrow.Allows(c.room, table.KnownKey, true, 0, now)
}

// startBan goes past the memory budget if it must. That is bounded, since only
// a key that has state can be banned.
func (c *cell) startBan(span time.Duration, now int64) {
	slot := c.ban.shard.Narrow.PutIn(c.room, c.ban.hash, now)
	setHead(slot, algo.Head{Expiry: now + span.Microseconds(), At: now})
}

func (c *cell) loadHold(now int64) (h algo.Hold, ok bool) {
	s := c.hold.shard.Narrow.Find(c.hold.hash)
	if s == nil || s.Expiry <= now {
		return h, false
	}
	return algo.Hold{Expiry: s.Expiry, Receipt: s.Value.at, Cost: s.Value.used, Refundable: s.Value.aux}, true
}

func (c *cell) saveHold(h algo.Hold, now int64) {
	slot := c.hold.shard.Narrow.PutIn(c.room, c.hold.hash, now)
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
			if isMarkedRecorded(&c.Head) {
				c.Head = unmarkRecorded(c.Head)
				c.recorded = true
			}
			return
		}
	}
	if s := c.shard.Wide.Find(c.hash); s != nil {
		c.State = s.Value.State
		c.stored = true
		c.wide = true
		c.logBytes = s.Value.Log.Bytes()
	}
}

// payFrom makes the charge's room pay for any memory that the cell takes.
func (c *cell) payFrom(charge *Charge) {
	c.room = table.Room(charge.Room)
	if charge.overflowed {
		c.need = table.Overflow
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
		wide := &c.shard.Wide
		return wide.Allows(c.room, c.stateNeed(), !c.stored, extra, now) && wide.Reserve(!c.stored, extra, now)
	case l.Warmup > 0:
		return c.shard.Wide.Allows(c.room, c.stateNeed(), true, 0, now) && c.shard.Wide.Reserve(true, 0, now)
	}
	return c.reserveNarrow(now)
}

func (c *cell) reserveNarrow(now int64) bool {
	return c.shard.Narrow.Allows(c.room, c.stateNeed(), true, 0, now) && c.shard.Narrow.Reserve(true, 0, now)
}

// growthNeed is the need of a log's entries, and of a hold.
func (c *cell) growthNeed() table.Need {
	if c.need == table.NewKey && c.stored {
		return table.KnownKey
	}
	return c.need
}

// stateNeed is the need of the key's own state.
func (c *cell) stateNeed() table.Need {
	if c.need == table.Overflow && !c.stored {
		return table.Fixed
	}
	return c.growthNeed()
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
		holds := &c.hold.shard.Narrow
		return mayGrow && holds.Allows(c.room, c.growthNeed(), true, 0, now) && holds.Reserve(true, 0, now)
	}
	return true
}

func (c *cell) save(now int64) {
	if c.recorded {
		setHead(c.shard.Narrow.PutIn(c.room, c.hash, now), markRecorded(c.Head))
		return
	}
	if c.IsHead() {
		setHead(c.shard.Narrow.PutIn(c.room, c.hash, now), c.Head)
		if !c.wide {
			return
		}
		if stale := c.shard.Wide.Find(c.hash); stale != nil {
			stale.Expiry = 0
			stale.Value.Expiry = 0
		}
		return
	}
	s := c.shard.Wide.PutIn(c.room, c.hash, now)
	if s.Value.Log != c.Log { // the slot is new, or was swept to make room
		c.logBytes = s.Value.Log.Bytes()
	}
	s.Expiry = c.Expiry
	s.Value.State = c.State
	c.shard.Wide.Spend(c.room, c.hash, c.Log.Bytes()-c.logBytes)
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
