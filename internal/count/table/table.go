// Package table is a sharded table of expiring values, found by fingerprint
// and held to a memory budget. It knows no algorithm, and drops a value before
// its expiry only if nobody needs its [Room] any more.
package table

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"unsafe"
)

// ID is a key's 96-bit fingerprint.
type ID struct {
	Hi uint64
	Lo uint32
}

// Hash is an [ID] as one table places it.
type Hash struct {
	hi uint64
	lo uint32 // the tag: never 0, which marks an empty slot
}

// Twin returns the hash of a second slot for the same key, in the same shard and
// [Part]. A twin's twin is the hash itself.
func (h Hash) Twin() Hash {
	const topBit = 1 << 31
	if h.lo != topBit { // which would become the mark of an empty slot
		h.lo ^= topBit
	}
	return h
}

const (
	// A shard is locked while it is rebuilt. At this size, the most, that
	// takes a few hundred microseconds.
	bytesPerShard = 512 << 10
	maxShardBits  = 14
)

// Table holds values of two types: narrow ones, which should be small and free
// of pointers so that the garbage collector skips them, and wide ones.
type Table[N, W any] struct {
	shards []Shard[N, W]
	seed   uint64 // odd, so that multiplying by it can be undone
	budget budget
}

// Shard is the part of a table that one lock guards.
type Shard[N, W any] struct {
	lock
	Narrow Map[N]
	Wide   Map[W]
	_      [8]byte // fills the last cache line
}

// New returns a table that takes at most maxBytes. weigh returns the bytes that
// a wide value points to; the caller reports changes in them to [Map.Spend].
func New[N, W any](maxBytes int64, weigh func(*W) int64) *Table[N, W] {
	shardBits := min(bits.Len64(uint64(max(maxBytes-1, 0)/bytesPerShard)), maxShardBits)
	t := &Table[N, W]{shards: make([]Shard[N, W], 1<<shardBits), seed: rand.Uint64() | 1}
	t.budget.max = maxBytes - int64(len(t.shards))*int64(unsafe.Sizeof(t.shards[0]))
	for i := range t.shards {
		s := &t.shards[i]
		s.Narrow.budget = &t.budget
		s.Narrow.lock = &s.lock
		s.Wide.lock = &s.lock
		s.Wide.budget = &t.budget
		s.Wide.weigh = weigh
	}
	return t
}

// Hash scrambles id with the table's own seed, so that nobody can choose keys
// that crowd one place.
func (t *Table[N, W]) Hash(id ID) Hash { return Hash{id.Hi * t.seed, max(id.Lo, 1)} }

// Index returns the number of the shard that holds h. Whoever locks several
// shards locks them in this order.
func (t *Table[N, W]) Index(h Hash) int {
	return int(h.hi>>(64-maxShardBits)) & (len(t.shards) - 1)
}

// Shard returns the shard with the given number.
func (t *Table[N, W]) Shard(index int) *Shard[N, W] { return &t.shards[index] }

// Clamp returns the latest time that the locked shard has seen. Clocks are
// read before locking, so readings arrive out of order; one that went back
// could find a key swept that was live at its time.
func (s *Shard[N, W]) Clamp(now int64) int64 {
	s.now = max(s.now, now)
	return s.now
}

// Bytes returns the memory that values take.
func (t *Table[N, W]) Bytes() int64 { return t.budget.used.Load() }

// HalfFull reports whether half of the budget, or more, is in use.
func (t *Table[N, W]) HalfFull() bool { return t.Bytes() >= t.budget.max/2 }

// Sweep gives back the memory of expired values, a shard at a time. It returns
// when the next value expires, or math.MaxInt64 if there is none.
func (t *Table[N, W]) Sweep(now int64) int64 {
	next := int64(math.MaxInt64)
	for i := range t.shards {
		s := &t.shards[i]
		s.Lock()
		at := s.Clamp(now)
		s.beginChore()
		next = min(next, s.Narrow.sweep(at), s.Wide.sweep(at))
		s.endChore()
		s.Unlock()
	}
	return next
}
