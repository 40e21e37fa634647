package table

// This file decides how much of the budget a room may hold.
//
// A sixteenth of the budget is spare, for rooms that come later. Half of the
// rest is kept in equal shares for the assured rooms, used or not. The other
// half goes to whoever needs it.

// A Need says what memory is wanted for. The less urgent must leave a margin,
// in proportion to what the room holds. So a flood of new keys stops while the
// room's known keys, and smaller rooms, can still grow.
type Need uint8

const (
	// NewKey is a key that the room does not have.
	NewKey Need = iota
	// Overflow is for keys that were refused as a NewKey.
	Overflow
	// KnownKey is more memory for a key that the room has.
	KnownKey
	// Fixed is one of a small fixed set of slots, which may use the spare.
	Fixed
)

func (n Need) margin(held int64) int64 {
	switch n {
	case NewKey:
		return held / 24
	case Overflow:
		return held / 48
	}
	return 0
}

const (
	spareParts = 16
	// A room that finds its share taken may hold this many times what it leaves free.
	lateRatio = 4
)

// Roomy reports whether the table, or else the room's own share, is under half full.
func (t *Table[N, W]) Roomy(room Room) bool {
	if !t.HalfFull() {
		return true
	}
	p := t.budget.rooms.plan.Load()
	if p == nil || len(p.assured) == 0 {
		return false
	}
	return p.account(room).held.Load() < t.budget.share(p)/2
}

func (b *budget) usable() int64 { return b.max - b.max/spareParts }

func (b *budget) share(p *plan) int64 { return b.usable() / 2 / int64(len(p.assured)) }

// allows reports whether the room may hold so many more bytes.
func (b *budget) allows(room Room, need Need, bytes int64) bool {
	p := b.rooms.plan.Load()
	if len(p.assured) == 0 || need == Fixed {
		return true
	}
	own := p.account(room)
	held, total := own.held.Load(), b.rooms.held.Load()
	more := bytes + need.margin(held)
	usable := b.usable()
	if total+more <= usable/2 { // every share fits beside it
		return true
	}
	share := b.share(p)
	var kept int64
	for _, other := range p.assured {
		if other != own {
			kept += max(share-other.held.Load(), 0)
		}
	}
	if total+kept+more <= usable {
		return true
	}
	// Others filled the table before this room was assured, and live slots stay.
	return held+more <= min(share, lateRatio*(b.max-total-more))
}

// Allows reports whether the room may have one more slot, if newSlot is set, and
// extra bytes beside it. It may drop expired slots, whose bytes count until then.
func (m *Map[V]) Allows(room Room, need Need, newSlot bool, extra, now int64) bool {
	if m.owners == nil {
		return true
	}
	if newSlot {
		extra += m.slotBytes()
	}
	for range mostEvictions {
		if m.budget.allows(room, need, extra) {
			return true
		}
		evicted := m.evict(now)
		if !evicted {
			break
		}
	}
	return false
}
