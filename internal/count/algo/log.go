package algo

// A sliding log remembers when each cost was admitted, and counts it for one
// Period. A sliding window is the same log with each time rounded up to the
// end of its sub-window, so that it has at most Buckets+1 entries.
//
// An entry holds the running total before it, and Used the total after the
// last, so any sum is a subtraction and any search a bisection. Totals may
// wrap; their differences do not. The entries that count are numbered from Aux
// up to High. Those numbers are in the State, not the Log, so that advancing a
// copy of the state changes nothing that is stored.
//
// Invariant: at most Count is admitted in any span of Period.

// Log is a ring of entries in time order.
type Log struct{ ring []entry }

// entry is a time and a number of units: here, the running total before it.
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
	n, size := int(s.High-s.Aux), len(s.Log.ring)
	switch {
	case n == size:
		return size * 2
	case n < size/8 && size > 64:
		return size / 4
	}
	return size
}

func (s *State) entry(i int64) *entry { return &s.Log.ring[i&int64(len(s.Log.ring)-1)] }

// since returns the cost recorded in entry i and after it.
func (s *State) since(i int64) int64 {
	if i == s.High {
		return 0
	}
	return s.Used - s.entry(i).units
}

func (s *State) logged() int64 { return s.since(s.Aux) }

// search returns the first entry for which found holds, or High. It gallops,
// as the answer is nearly always among the oldest few.
func (s *State) search(found func(i int64) bool) int64 {
	lo, hi := s.Aux, s.Aux
	for step := int64(1); hi < s.High && !found(hi); step *= 2 {
		lo, hi = hi+1, min(hi+step, s.High)
	}
	for lo < hi {
		if mid := lo + (hi-lo)/2; found(mid) {
			hi = mid
		} else {
			lo = mid + 1
		}
	}
	return lo
}

func (l *Limit) slideLog(s *State, now int64) {
	if s.Aux < s.High && s.entry(s.Aux).at+l.Period <= now {
		s.Aux = s.search(func(i int64) bool { return s.entry(i).at+l.Period > now })
	}
}

// logWait is for a cost that does not fit now.
func (l *Limit) logWait(s *State, cost int64) int64 {
	stays := s.High
	if cost < l.Count {
		stays = s.search(func(i int64) bool { return s.since(i) <= l.Count-cost })
	}
	return s.entry(stays-1).at + l.Period - s.At
}

// record returns, as the receipt, the first time after its entry's.
func (l *Limit) record(s *State, cost int64) int64 {
	cost = min(cost, MaxUsed-s.logged())
	at := s.At
	if l.Kind == SlidingWindow {
		at++ // a sub-window that ends now is over
	}
	if s.Aux < s.High && s.entry(s.High-1).at >= at {
		at = s.entry(s.High - 1).at
	} else {
		if l.Kind == SlidingWindow {
			at = l.subWindowEnd(s.At)
		}
		s.push(entry{at, s.Used})
	}
	s.Used += cost
	s.Expiry = at + l.Period
	return at + 1
}

func (l *Limit) subWindowEnd(now int64) int64 {
	into := now % l.Period
	next := into*l.Buckets/l.Period + 1
	return now - into + (next*l.Period+l.Buckets-1)/l.Buckets
}

func (s *State) push(e entry) {
	if s.Log == nil {
		s.Log = &Log{make([]entry, minRing)}
	}
	if size := s.ringSize(); size != len(s.Log.ring) {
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

// erase takes up to n units out of the entries before the receipt's time,
// newest first, and closes the gap from the nearer end.
func (l *Limit) erase(s *State, n, receipt int64) int64 {
	later := s.High
	if receipt != 0 {
		later = s.search(func(i int64) bool { return s.entry(i).at >= receipt })
	}
	kept := s.since(later)
	if n = min(n, s.logged()-kept); n == 0 {
		return 0
	}
	end := s.search(func(i int64) bool { return s.since(i) <= kept+n })
	if gap := later - end; end-s.Aux < s.High-later {
		for i := end - 1; i >= s.Aux; i-- {
			*s.entry(i + gap) = entry{s.entry(i).at, s.entry(i).units + n}
		}
		s.Aux += gap
	} else {
		for i := later; i < s.High; i++ {
			*s.entry(i - gap) = entry{s.entry(i).at, s.entry(i).units - n}
		}
		s.High, s.Used = s.High-gap, s.Used-n
	}
	if s.Expiry = s.At; s.Aux < s.High {
		s.Expiry = s.entry(s.High-1).at + l.Period
	}
	return n
}
