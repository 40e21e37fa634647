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

// since returns the cost recorded in entry i and after it.
func (s *State) since(i int64) int64 {
	if i == s.High {
		return 0
	}
	return s.Used - s.entry(i).units
}

func (s *State) logged() int64 { return s.since(s.Aux) }

func (l *Limit) slideLog(s *State, now int64) {
	if !s.isEmpty() && s.entry(s.Aux).at+l.Period <= now {
		s.Aux = s.search(func(i int64) bool { return s.entry(i).at+l.Period > now })
	}
}

// logWait is for a cost that does not fit now.
func (l *Limit) logWait(s *State, cost int64) int64 {
	stays := s.High // the oldest entry that need not leave first
	if cost < l.Count {
		stays = s.search(func(i int64) bool { return s.since(i) <= l.Count-cost })
	}
	return s.entry(stays-1).at + l.Period - s.At
}

// record logs the cost. Its receipt is the first time after its entry's.
func (l *Limit) record(s *State, cost int64) int64 {
	cost = min(cost, MaxUsed-s.logged())
	rounded := l.Kind == SlidingWindow
	earliest := s.At // of an entry that the cost may join
	if rounded {
		earliest++ // a sub-window that ends now is over
	}
	var at int64
	switch {
	case !s.isEmpty() && s.last().at >= earliest:
		at = s.last().at
	case rounded:
		at = l.subWindowEnd(s.At)
		s.push(entry{at, s.Used})
	default:
		at = s.At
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

// erase takes up to n units out of the entries before the receipt's time,
// newest first, and closes the gap from the nearer end.
func (l *Limit) erase(s *State, n, receipt int64) int64 {
	later := s.High
	if receipt != 0 {
		later = s.search(func(i int64) bool { return s.entry(i).at >= receipt })
	}
	kept := s.since(later)
	n = min(n, s.logged()-kept)
	if n == 0 {
		return 0
	}
	end := s.search(func(i int64) bool { return s.since(i) <= kept+n })
	gap := later - end // the entries that are left with nothing
	olderAreFewer := end-s.Aux < s.High-later
	if olderAreFewer {
		for i := end - 1; i >= s.Aux; i-- {
			*s.entry(i + gap) = entry{s.entry(i).at, s.entry(i).units + n}
		}
		s.Aux += gap
	} else {
		for i := later; i < s.High; i++ {
			*s.entry(i - gap) = entry{s.entry(i).at, s.entry(i).units - n}
		}
		s.High -= gap
		s.Used -= n
	}
	s.expireAfterLast(l.Period)
	return n
}
