package table

import "iter"

// Part is a range of hashes in one shard. Wherever its slots move, each belongs
// to one part.
type Part struct {
	shard int
	first uint64 // its lowest hash, less the shard's bits
}

// partBits cuts a shard into parts that take tens of microseconds to copy.
const (
	partBits = 4
	partSpan = 1 << (64 - maxShardBits - partBits)
)

// Parts yields the whole table. It goes from shard to shard, because a lock
// that is taken again at once shuts out those who wait for it.
func (t *Table[N, W]) Parts() iter.Seq[Part] {
	return func(yield func(Part) bool) {
		for i := range len(t.shards) << partBits {
			part := Part{shard: i % len(t.shards), first: uint64(i/len(t.shards)) * partSpan}
			if !yield(part) {
				return
			}
		}
	}
}

// Each locks the part's shard, and visits the part's slots that are live at
// now. The visitors should only copy, since the shard's keys wait for them.
// narrow may be nil. It returns the latest time that the shard has seen.
func (t *Table[N, W]) Each(
	p Part, now int64, narrow func(ID, Room, *Slot[N]), wide func(ID, Room, *Slot[W]),
) int64 {
	s := &t.shards[p.shard]
	unseed := inverse(t.seed) // turns a hash back into its ID
	s.Lock()
	defer s.Unlock()
	s.beginChore()
	defer s.endChore()
	if narrow != nil {
		s.Narrow.each(p.first, now, unseed, narrow)
	}
	s.Wide.each(p.first, now, unseed, wide)
	return s.now
}

// each relies on homes rising with hashes: the part's slots lie between its
// first home and the first empty slot from its last home on.
func (m *Map[V]) each(first uint64, now int64, unseed uint64, visit func(ID, Room, *Slot[V])) {
	i := m.home(first)
	homes := m.home(first+partSpan-1) - i
	for seen := range len(m.tags) {
		if seen >= homes && m.tags[i] == 0 {
			return
		}
		slot := &m.slots[i]
		inPart := (slot.hash-first)<<maxShardBits < partSpan<<maxShardBits // the shifts drop the shard's bits
		if inPart && slot.live(now) {
			visit(ID{slot.hash * unseed, m.tags[i]}, m.roomAt(i), slot)
		}
		i = m.after(i)
	}
}

// inverse returns the number that gives 1 when multiplied by odd, modulo 2^64.
// An odd number is its own inverse in the low three bits, and each of Newton's
// steps doubles the bits that are right.
func inverse(odd uint64) uint64 {
	x := odd
	for range 5 {
		x *= 2 - odd*x
	}
	return x
}
