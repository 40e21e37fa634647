package table

import (
	"math"
	"math/bits"
	"slices"
	"unsafe"
)

const (
	// Maps with fewer keys than this cost little, and are kept sparse for speed.
	sparse = 128
	// While there is budget, a map that fills keeps keys that expired within
	// this many microseconds. Busy keys under a fast limit expire between calls,
	// and would be dropped and added again without end.
	grace = 1_000_000
	// With no budget left, a new key looks for an expired slot in this many
	// places, and at this many slots in each.
	glances, glance = 16, 4
	// One call drops no more than this, however much room it needs.
	mostEvictions = 64
)

// Reserve reports whether the budget has room for one more slot, if newSlot is
// set, and for extra bytes beside it. It may drop expired slots or grow the map.
func (m *Map[V]) Reserve(newSlot bool, extra, now int64) bool {
	needsSlot := func() bool { return newSlot && m.taken >= m.room }
	needsBytes := func() bool { return extra > 0 && !m.budget.has(extra) }
	if needsSlot() {
		growth := m.bytes(m.sizeFor(m.taken) - len(m.slots))
		if m.budget.has(growth + extra) {
			m.makeRoom(now - grace)
		}
	}
	for evictions := 0; needsSlot() || needsBytes(); evictions++ {
		if evictions == mostEvictions {
			return false
		}
		evicted := m.evict(now)
		if !evicted {
			return false
		}
	}
	return true
}

// makeRoom rebuilds a map that has filled, for the slots that are live at now.
func (m *Map[V]) makeRoom(now int64) {
	m.lock.beginChore()
	defer m.lock.endChore()
	live, _ := m.census(now)
	m.rebuild(m.sizeFor(live), now)
}

// evict drops an expired slot, if it finds one in a few glances. They are short
// and scattered, because eviction itself leaves long runs of live slots.
func (m *Map[V]) evict(now int64) bool {
	for range glances {
		m.hand += 0x9e3779b97f4a7c15 >> maxShardBits // by the golden ratio
		i := m.home(m.hand)
		for range min(glance, len(m.slots)) {
			if m.tags[i] != 0 && m.slots[i].Expiry <= now {
				m.remove(i)
				return true
			}
			i = m.after(i)
		}
	}
	return false
}

// sizeFor returns the size for a map that has filled. Growth is by small steps
// to keep the bytes per key low; where keys come and go, the map keeps up to
// twice what it needs, so that it fills less often.
func (m *Map[V]) sizeFor(live int) int {
	if live < sparse {
		return max(4, 3*live)
	}
	return max(m.denseSize(live), min(2*live, len(m.slots)))
}

// denseSize is the size at which a large map has room for a tenth more keys.
// Owners make slots larger, which a smaller step makes up for.
func (m *Map[V]) denseSize(keys int) int {
	if m.owners != nil {
		return keys + keys/5
	}
	return keys + keys*2/9
}

func (m *Map[V]) bytes(slots int) int64 {
	each := unsafe.Sizeof(Slot[V]{}) + unsafe.Sizeof(m.tags[0])
	if m.owners != nil {
		each += unsafe.Sizeof(m.owners[0])
	}
	return int64(slots) * int64(each)
}

// census returns how many slots are live, and when the first of them expires.
func (m *Map[V]) census(now int64) (live int, soonest int64) {
	// Counted from just after now, an expired time wraps to a huge one. That
	// needs no branch, which the empty slots would make unpredictable.
	from := max(now, 0) + 1
	leastLeft := uint64(math.MaxUint64)
	for i := range m.slots {
		left := uint64(m.slots[i].Expiry - from)
		live += int(^left >> 63) // 1 unless it wrapped
		leastLeft = min(leastLeft, left)
	}
	if live == 0 {
		return 0, math.MaxInt64
	}
	return live, from + int64(leastLeft)
}

// rebuild keeps the slots that are live at now. At the same size it works in
// place, so keys that come and go leave no garbage.
func (m *Map[V]) rebuild(size int, now int64) {
	if size == len(m.slots) {
		m.purge(now)
		return
	}
	tags, slots, owners := m.tags, m.slots, m.owners
	if owners != nil {
		m.owners = make([]owner, size)
	}
	m.tags = make([]uint32, size)
	m.slots = make([]Slot[V], size)
	m.taken = 0
	m.room = size * 9 / 10
	if size < sparse {
		m.room = size / 2
	}
	change := m.bytes(size - len(slots))
	free := newVacancies(size)
	for i := range slots {
		s := &slots[i]
		if s.live(now) {
			to := free.take(m.home(s.hash))
			m.tags[to], m.slots[to] = tags[i], *s
			m.taken++
			if owners != nil {
				m.owners[to] = owners[i]
			}
			continue
		}
		change -= m.weight(s)
		if owners != nil && tags[i] != 0 {
			m.budget.rooms.book(owners[i], -m.slotBytes()-m.weight(s))
		}
	}
	m.budget.spend(change)
}

// vacancies has a bit set for each empty slot. It finds where a probe ends
// without the loop whose mispredicted exits would be most of a rebuild's time.
type vacancies []uint64

func newVacancies(size int) vacancies {
	v := slices.Repeat([]uint64{math.MaxUint64}, size/64+1)
	v[size/64] = 1<<(size%64) - 1
	return v
}

// take fills the first empty slot from i on.
func (v vacancies) take(i int) int {
	word := uint(i) / 64
	free := v[word] & (math.MaxUint64 << (uint(i) % 64))
	for free == 0 {
		word = (word + 1) % uint(len(v))
		free = v[word]
	}
	lowestBit := free & -free
	v[word] ^= lowestBit
	return int(word)*64 + bits.TrailingZeros64(free)
}

// purge adds each live slot again. It starts from an empty one, so that every
// probe runs over slots that it has dealt with.
func (m *Map[V]) purge(now int64) {
	var freed int64
	i := slices.Index(m.tags, 0)
	for range m.tags {
		i = m.after(i)
		if m.tags[i] == 0 {
			continue
		}
		s, tag := m.slots[i], m.tags[i]
		live := s.live(now)
		if !live {
			freed += m.weight(&m.slots[i])
			m.release(i)
		}
		m.tags[i], m.slots[i] = 0, Slot[V]{}
		m.taken--
		if live {
			to := m.add(Hash{s.hash, tag})
			m.slots[to] = s
			m.moveOwner(to, i)
		}
	}
	m.budget.spend(-freed)
}

// sweep gives memory back if a quarter of the keys have expired, and returns
// when it may next find something to do.
func (m *Map[V]) sweep(now int64) int64 {
	live, soonest := m.census(now)
	switch {
	case live == 0:
		m.rebuild(0, now)
	case live <= m.taken*3/4:
		m.rebuild(min(m.sizeFor(live), len(m.slots)), now)
	}
	return soonest
}
