package algo

// Log is a ring of entries in time order, whose size is a power of two. The entries
// that count are numbered from the state's Aux up to its High.
type Log struct{ ring []entry }

// entry is a time and a number of units: in a sliding log the running total before
// it, and under a concurrency limit the slots that lapse then.
type entry struct{ at, units int64 }

const (
	logBytes   = 24
	entryBytes = 16
	minRing    = 2
)

// Bytes returns the memory that the log takes.
func (g *Log) Bytes() int64 {
	if g == nil {
		return 0
	}
	return logBytes + entryBytes*int64(len(g.ring))
}

// Growth returns the most memory that the next charge may add to s.
func (l *Limit) Growth(s *State) int64 {
	if !l.HasLog() {
		return 0
	}
	return max(logBytes+entryBytes*int64(s.ringSize())-s.Log.Bytes(), 0)
}

// ringSize returns the size that the ring should have for one more entry.
func (s *State) ringSize() int {
	if s.Log == nil {
		return minRing
	}
	entries := int(s.High - s.Aux)
	size := len(s.Log.ring)
	switch {
	case entries == size:
		return size * 2
	case entries < size/8 && size > 64:
		return size / 4
	}
	return size
}

func (s *State) entry(i int64) *entry { return &s.Log.ring[i&int64(len(s.Log.ring)-1)] }

func (s *State) isEmpty() bool { return s.Aux == s.High }

func (s *State) last() *entry { return s.entry(s.High - 1) }

// search returns the first entry for which found holds, or High. It gallops,
// as the answer is nearly always among the oldest few.
func (s *State) search(found func(i int64) bool) int64 {
	lo, hi := s.Aux, s.Aux
	for step := int64(1); hi < s.High && !found(hi); step *= 2 {
		lo, hi = hi+1, min(hi+step, s.High)
	}
	for lo < hi {
		mid := lo + (hi-lo)/2
		if found(mid) {
			hi = mid
		} else {
			lo = mid + 1
		}
	}
	return lo
}

func (s *State) push(e entry) {
	if s.Log == nil {
		s.Log = &Log{make([]entry, minRing)}
	}
	size := s.ringSize()
	if size != len(s.Log.ring) {
		s.resize(int64(size))
	}
	*s.entry(s.High) = e
	s.High++
}

func (s *State) resize(size int64) {
	ring := make([]entry, size)
	for i := s.Aux; i < s.High; i++ {
		ring[i&(size-1)] = *s.entry(i)
	}
	s.Log.ring = ring
}

// expireAfterLast makes the state last for so long after its last entry. With no
// entries it has expired.
func (s *State) expireAfterLast(span int64) {
	if s.isEmpty() {
		s.Expiry = s.At
		return
	}
	s.Expiry = s.last().at + span
}
