package algo

// A concurrency limit counts slots that are held. Each is freed by its holder,
// or else lapses at its own time, so a holder that dies leaks nothing.
//
// Used is the number held. The Log's entries, from Aux up to High, say how many
// of them lapse when, in time order; that time is also the holder's receipt.
// Nobody knows when a slot will be freed, so the retry time is only a hint.
//
// Invariant: at most Count slots are held.

// lapse frees the slots whose time has come.
func (s *State) lapse(now int64) {
	for !s.isEmpty() && s.entry(s.Aux).at <= now {
		s.Used -= s.entry(s.Aux).units
		s.Aux++
	}
}

// lapsing returns the number of the entry for that time, or where it would go.
func (s *State) lapsing(until int64) (i int64, found bool) {
	if s.isEmpty() || s.last().at < until {
		return s.High, false
	}
	i = s.search(func(i int64) bool { return s.entry(i).at >= until })
	return i, s.entry(i).at == until
}

// occupy takes n slots until the time.
func (s *State) occupy(n, until int64) {
	i, found := s.lapsing(until)
	if !found {
		s.push(entry{})
		for j := s.High - 1; j > i; j-- {
			*s.entry(j) = *s.entry(j - 1)
		}
		*s.entry(i) = entry{at: until}
	}
	s.entry(i).units += n
	s.Used += n
	s.Expiry = s.last().at
}

// vacate frees up to n of the slots that lapse at the time, and returns how many.
func (s *State) vacate(n, until int64) int64 {
	i, found := s.lapsing(until)
	if !found {
		return 0
	}
	e := s.entry(i)
	n = min(n, e.units)
	s.Used -= n
	e.units -= n
	if e.units == 0 {
		s.remove(i)
		s.expireAfterLast(0)
	}
	return n
}

// remove drops entry i, and closes the gap from the nearer end.
func (s *State) remove(i int64) {
	if i-s.Aux < s.High-i {
		for ; i > s.Aux; i-- {
			*s.entry(i) = *s.entry(i - 1)
		}
		s.Aux++
		return
	}
	s.High--
	for ; i < s.High; i++ {
		*s.entry(i) = *s.entry(i + 1)
	}
}
