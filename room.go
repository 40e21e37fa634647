package mete

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mete/mete/internal/count/table"
)

// A Room is the part of a [Memory]'s budget that one rule's keys take; see
// [Memory.SetRooms]. Keys with no room share the zero Room.
type Room uint64

// NewRoom returns the room with the given name, the same in every process.
func NewRoom(name string) Room { return Room(NewKey(name).hi | 1) }

// SetRooms says which rooms one user of the store needs, in place of those that
// it gave before. user is any key of its own. Each assured room has a share of the
// budget kept for it, and the others take only what is free.
//
// A room that no user needs any more keeps its usage until another runs short.
func (m *Memory) SetRooms(user Key, assured, others []Room) {
	m.table.SetRooms(user.id(), table.Rooms{Assured: tableRooms(assured), Others: tableRooms(others)})
}

func tableRooms(rooms []Room) []table.Room {
	converted := make([]table.Room, len(rooms))
	for i, room := range rooms {
		converted[i] = table.Room(room)
	}
	return converted
}

func (m *Memory) reclaim() bool { return m.table.Reclaim(m.clock.now()) }

// overflowBudgets is how many budgets a room's overflow shares. Saved state
// depends on it.
const overflowBudgets = 256

// overflowKey returns the shared budget that counts a key that found no room.
func (r Room) overflowKey(key Key) Key {
	budget := Key{hi: uint64(key.lo%overflowBudgets+1) * golden, lo: 1}
	return Key{hi: uint64(r)}.join(budget)
}

// overflowHolder keeps apart the holds of keys that share a holder and a budget.
func overflowHolder(key, holder Key) Key {
	if holder == (Key{}) {
		return holder
	}
	return key.Held(holder)
}

// roomSet is a set that is read far more often than it grows.
type roomSet struct {
	mu    sync.Mutex
	rooms atomic.Pointer[[]Room]
}

func (s *roomSet) all() []Room {
	if rooms := s.rooms.Load(); rooms != nil {
		return *rooms
	}
	return nil
}

func (s *roomSet) add(room Room) {
	if slices.Contains(s.all(), room) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.all(), room) {
		s.rooms.Store(new(append(slices.Clone(s.all()), room)))
	}
}

// takeWhenFull goes on with a request in which a charge found no room. It works on
// copies, since overflow changes a charge.
func (m *Memory) takeWhenFull(r *request) error {
	charges := make([]Charge, r.len())
	decisions := make([]Decision, r.len())
	for i := range charges {
		charges[i] = *r.charge(i)
		decisions[i] = *r.decision(i)
	}
	// Each turn empties a room or moves a charge, so there are few.
	for full := true; full; {
		again := stillToMake(charges, decisions)
		if len(again) == 0 {
			break
		}
		madeRoom := m.reclaim() || m.overflow(again)
		if !madeRoom {
			break
		}
		full = m.takeAll(&request{pairs: again}) != nil
	}
	for i, d := range decisions {
		if charges[i].overflowed && d.Counted() {
			d.Basis = FromOverflow
			d.Degraded = true
		}
		if charges[i].lostTenant && d.Counted() {
			d.Degraded = true
		}
		*r.decision(i) = d
	}
	return causeOf(Combine(decisions).Outcome)
}

// stillToMake returns the charges that room would let through. One that is owed is
// made once, whatever the request's outcome.
func stillToMake(charges []Charge, decisions []Decision) (pairs []Pair) {
	refused := Combine(decisions).Outcome > Unavailable
	for i := range charges {
		c, d := &charges[i], &decisions[i]
		if d.Receipt == 0 && (!refused || c.Owed()) {
			pairs = append(pairs, Pair{c, d})
		}
	}
	return pairs
}

// overflow moves the charges of new keys that found no room to their shared
// budgets, and reports whether there were any. A charge first tries without its tenant.
func (m *Memory) overflow(pairs []Pair) (moved bool) {
	for _, pair := range pairs {
		c := pair.Charge
		mayMove := c.Overflow && !c.overflowed && pair.Decision.Outcome == Unavailable
		if mayMove && c.Tenant != (Key{}) {
			c.dropTenant()
			moved = true
			continue
		}
		if !mayMove || m.has(c.Key, &c.Limit) {
			continue
		}
		if c.Hold > 0 {
			m.overflowHolds.add(c.Room)
		}
		c.Holder = overflowHolder(c.Key, c.Holder)
		c.Key = c.Room.overflowKey(c.Key)
		c.Ban = 0 // it would fall on every key of the budget
		c.StartsBan = false
		c.overflowed = true
		moved = true
	}
	return moved
}

// has reports whether the key has usage under the limit.
func (m *Memory) has(key Key, l *Limit) bool {
	var cell cell
	shards, now := m.lock(m.place(make([]int, 0, 1), &cell, key, l, Key{}, false))
	defer m.unlock(shards)
	cell.load(&l.spec)
	return cell.Expiry > now
}

// amendInRoom makes an amendment in the key's own budget, or else in its shared one.
func (m *Memory) amendInRoom(a *Amendment) Decision {
	if a.Basis != FromOverflow {
		d := m.amend(a, table.NewKey)
		for d.Outcome == Unavailable && m.reclaim() {
			d = m.amend(a, table.NewKey)
		}
		if d.Outcome != Unavailable || !a.Overflow || m.has(a.Key, &a.Limit) {
			return d
		}
	}
	shared := *a
	shared.Key = a.Room.overflowKey(a.Key)
	shared.Tenant = Key{}
	return overflowed(m.amend(&shared, table.Overflow))
}

// settleInRoom settles a hold wherever its charge was counted. A ticket does not
// say where, so the rooms that have overflowed are searched.
func (m *Memory) settleInRoom(s *Settlement) Decision {
	for _, room := range m.overflowHolds.all() {
		shared := *s
		shared.Key = room.overflowKey(s.Key)
		shared.Holder = overflowHolder(s.Key, s.Holder)
		shared.Ban = 0
		shared.Tenant = Key{}
		if m.holds(&shared) {
			return overflowed(m.settle(&shared))
		}
	}
	return m.settle(s)
}

func (m *Memory) holds(s *Settlement) bool {
	var cell cell
	shards, now := m.lock(m.place(make([]int, 0, 2), &cell, s.Key, &s.Limit, s.Holder, false))
	defer m.unlock(shards)
	_, found := cell.loadHold(now)
	return found
}

func overflowed(d Decision) Decision {
	if d.Allowed() {
		d.Basis = FromOverflow
		d.Degraded = true
	}
	return d
}
