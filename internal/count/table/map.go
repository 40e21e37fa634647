package table

import "math/bits"

// Slot is one key's value.
type Slot[V any] struct {
	hash uint64
	// Expiry is the time from which the slot may be dropped.
	Expiry int64
	Value  V
}

// live is false for an empty slot too, whose expiry is 0.
func (s *Slot[V]) live(now int64) bool { return s.Expiry > max(now, 0) }

// Map is an open-addressed map with linear probing. Expired slots stay until
// their room is needed, or the map is swept.
//
// A third of each fingerprint stands apart, in tags, so that a long probe
// reads a cache line or two. That lets large maps run nine tenths full.
type Map[V any] struct {
	tags   []uint32 // 0 marks an empty slot
	slots  []Slot[V]
	owners []owner // nil until the table has rooms

	taken  int    // slots that are not empty
	room   int    // how many may be
	hand   uint64 // as a hash, where evict looked last
	budget *budget
	lock   *lock // its shard's
	weigh  func(*V) int64
}

// home is where a hash's probe starts. It scales the hash to the map, so homes rise with hashes.
func (m *Map[V]) home(hash uint64) int {
	i, _ := bits.Mul64(hash<<maxShardBits, uint64(len(m.tags)))
	return int(i)
}

func (m *Map[V]) after(i int) int {
	i++
	if i == len(m.tags) {
		return 0
	}
	return i
}

// Find returns the slot with the given hash, expired or not, or nil. The
// pointer holds until the next Reserve, Put or Delete.
func (m *Map[V]) Find(h Hash) *Slot[V] {
	_, slot := m.find(h)
	return slot
}

func (m *Map[V]) find(h Hash) (int, *Slot[V]) {
	tags, slots := m.tags, m.slots
	for i := m.home(h.hi); i < len(tags); {
		if tags[i] == h.lo && slots[i].hash == h.hi {
			return i, &slots[i]
		}
		if tags[i] == 0 {
			break
		}
		i++
		if i == len(tags) {
			i = 0
		}
	}
	return 0, nil
}

// Put returns the slot with the given hash, adding it if need be, even beyond
// the budget: a caller that has reserved several slots must get them all.
func (m *Map[V]) Put(h Hash, now int64) *Slot[V] { return m.PutIn(0, h, now) }

// PutIn is Put, and charges a new slot to the room.
func (m *Map[V]) PutIn(room Room, h Hash, now int64) *Slot[V] {
	if s := m.Find(h); s != nil {
		return s
	}
	// A few slots beyond the room spare a full table a whole step of growth.
	if m.taken >= m.room+len(m.slots)/32 {
		m.makeRoom(now)
	}
	i := m.add(h)
	if m.owners != nil {
		m.owners[i] = m.budget.rooms.plan.Load().account(room).owner
		m.budget.rooms.book(m.owners[i], m.slotBytes())
	}
	return &m.slots[i]
}

func (m *Map[V]) add(h Hash) int {
	i := m.home(h.hi)
	for m.tags[i] != 0 {
		i = m.after(i)
	}
	m.taken++
	m.tags[i], m.slots[i].hash = h.lo, h.hi
	return i
}

// Delete drops the slot with the given hash, if there is one.
func (m *Map[V]) Delete(h Hash) {
	if i, slot := m.find(h); slot != nil {
		m.remove(i)
	}
}

// remove empties a slot, and moves back into the gap those whose probes would cross it.
func (m *Map[V]) remove(gap int) {
	m.budget.spend(-m.weight(&m.slots[gap]))
	m.release(gap)
	// The differences wrap, which keeps their order round the end of the map.
	for i := m.after(gap); m.tags[i] != 0; i = m.after(i) {
		crossesGap := uint(i-m.home(m.slots[i].hash)) >= uint(i-gap)
		if crossesGap {
			m.tags[gap], m.slots[gap] = m.tags[i], m.slots[i]
			m.moveOwner(gap, i)
			gap = i
		}
	}
	m.tags[gap], m.slots[gap] = 0, Slot[V]{}
	m.taken--
}

func (m *Map[V]) moveOwner(to, from int) {
	if m.owners != nil {
		m.owners[to] = m.owners[from]
	}
}

// weight returns the bytes that a slot points to.
func (m *Map[V]) weight(s *Slot[V]) int64 {
	if m.weigh == nil {
		return 0
	}
	return m.weigh(&s.Value)
}
