package table

import (
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

// Room names a set of slots that are accounted for together. Room 0 has the
// slots of nobody in particular, and of any room that the table was not told of.
type Room uint64

// owner is a room's number in one table. Each slot has one, once there are rooms.
type owner = uint16

// account is what one room holds.
type account struct {
	room  Room
	owner owner
	held  atomic.Int64 // bytes, with each slot's part of the empty ones
}

// plan says which rooms there are. It is replaced, and never changed.
type plan struct {
	accounts []*account // by owner
	byRoom   map[Room]*account
	assured  []*account // those that have a share kept for them
	retired  []*account // those that no user has
}

func (p *plan) account(room Room) *account {
	if a := p.byRoom[room]; a != nil {
		return a
	}
	return p.accounts[0]
}

// Rooms is what one user of a table needs.
type Rooms struct {
	// Assured rooms have a share kept for them, even while they are empty.
	Assured []Room
	// Others take what is free.
	Others []Room
}

// rooms is the table's accounts. A table that has none pays nothing for them.
type rooms struct {
	plan atomic.Pointer[plan] // nil until there is a room
	held atomic.Int64         // by all accounts

	mu    sync.Mutex // held to replace the plan or empty a room; taken before any shard
	users map[ID]Rooms
}

func (r *rooms) book(o owner, bytes int64) {
	r.plan.Load().accounts[o].held.Add(bytes)
	r.held.Add(bytes)
}

// SetRooms replaces the rooms that a user needs. A room that no user needs keeps
// its slots until [Table.Reclaim].
func (t *Table[N, W]) SetRooms(user ID, needs Rooms) {
	r := &t.budget.rooms
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.users == nil {
		r.users = map[ID]Rooms{}
	}
	r.users[user] = needs
	t.replan(slices.Concat(needs.Assured, needs.Others))
}

// AddRoom opens an account for a room that no user may have asked for yet.
func (t *Table[N, W]) AddRoom(room Room) {
	r := &t.budget.rooms
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.plan.Load(); p == nil || p.byRoom[room] == nil {
		t.replan([]Room{room})
	}
}

func (t *Table[N, W]) replan(added []Room) {
	r := &t.budget.rooms
	if r.plan.Load() == nil {
		if len(added) == 0 {
			return
		}
		t.startAccounts()
	}
	old := r.plan.Load()
	p := &plan{accounts: slices.Clone(old.accounts), byRoom: maps.Clone(old.byRoom)}
	for _, room := range added {
		if p.byRoom[room] == nil && len(p.accounts) <= math.MaxUint16 {
			p.byRoom[room] = &account{room: room, owner: owner(len(p.accounts))}
			p.accounts = append(p.accounts, p.byRoom[room])
		}
	}
	assured, needed := map[Room]bool{}, map[Room]bool{}
	for _, needs := range r.users {
		for _, room := range needs.Assured {
			assured[room] = true
		}
		for _, room := range needs.Others {
			needed[room] = true
		}
	}
	for _, a := range p.accounts[1:] {
		switch {
		case assured[a.room]:
			p.assured = append(p.assured, a)
		case !needed[a.room] && len(r.users) > 0:
			p.retired = append(p.retired, a)
		}
	}
	r.plan.Store(p)
}

// startAccounts gives the slots so far to room 0.
func (t *Table[N, W]) startAccounts() {
	nobody := new(account)
	t.budget.rooms.plan.Store(&plan{accounts: []*account{nobody}, byRoom: map[Room]*account{0: nobody}})
	for i := range t.shards {
		s := &t.shards[i]
		s.Lock()
		s.Narrow.startAccounts()
		s.Wide.startAccounts()
		s.Unlock()
	}
}

func (m *Map[V]) startAccounts() {
	m.budget.spend(-m.bytes(len(m.slots)))
	m.owners = make([]owner, len(m.slots))
	m.budget.spend(m.bytes(len(m.slots)))
	for i := range m.slots {
		if m.tags[i] != 0 {
			m.budget.rooms.book(0, m.footprint(i))
		}
	}
}

// slotBytes is what a room is charged for a slot, in a map that has just grown.
func (m *Map[V]) slotBytes() int64 { return m.bytes(m.denseSize(1000))/1000 + 1 }

func (m *Map[V]) footprint(i int) int64 { return m.slotBytes() + m.weight(&m.slots[i]) }

// release takes a slot that is about to be dropped off its room's account.
func (m *Map[V]) release(i int) {
	if m.owners != nil {
		m.budget.rooms.book(m.owners[i], -m.footprint(i))
	}
}

// RoomOf returns the room of the slot with the given hash.
func (m *Map[V]) RoomOf(h Hash) Room {
	if m.owners == nil {
		return 0
	}
	i, slot := m.find(h)
	if slot == nil {
		return 0
	}
	return m.roomAt(i)
}

func (m *Map[V]) roomAt(i int) Room {
	if m.owners == nil {
		return 0
	}
	return m.budget.rooms.plan.Load().accounts[m.owners[i]].room
}

// Spend notes a change, already made, in the bytes that a slot points to. A slot
// of room 0 moves to the given room, so that it cannot grow at nobody's cost.
func (m *Map[V]) Spend(room Room, h Hash, bytes int64) {
	m.budget.spend(bytes)
	if m.owners == nil || bytes == 0 {
		return
	}
	r := &m.budget.rooms
	i, _ := m.find(h)
	r.book(m.owners[i], bytes)
	if m.owners[i] == 0 {
		m.release(i)
		m.owners[i] = r.plan.Load().account(room).owner
		r.book(m.owners[i], m.footprint(i))
	}
}

// Reclaim drops the slots, even live ones, of the largest room that no user
// needs. It reports whether there was one. The caller must hold no shard.
func (t *Table[N, W]) Reclaim(now int64) bool {
	r := &t.budget.rooms
	largest := r.largestRetired()
	if largest == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.largestRetired() != largest { // another caller, or a new plan, came first
		return true
	}
	for i := range t.shards {
		s := &t.shards[i]
		s.Lock()
		at := s.Clamp(now)
		s.Narrow.dropOwner(largest.owner, at)
		s.Wide.dropOwner(largest.owner, at)
		s.Unlock()
	}
	return true
}

func (r *rooms) largestRetired() (largest *account) {
	p := r.plan.Load()
	if p == nil {
		return nil
	}
	var most int64
	for _, a := range p.retired {
		if held := a.held.Load(); held > most {
			largest, most = a, held
		}
	}
	return largest
}

func (m *Map[V]) dropOwner(o owner, now int64) {
	if !slices.Contains(m.owners, o) {
		return
	}
	for i := range m.owners {
		if m.owners[i] == o {
			m.slots[i].Expiry = 0
		}
	}
	live, _ := m.census(now)
	m.rebuild(min(m.snugSize(live), len(m.slots)), now)
}
