package algo

// A concurrency limit counts slots that are held. Each is freed by its holder,
// or else lapses at its own time, so a holder that dies leaks nothing.
//
// Used is the number held. The Log's entries, from Aux up to High, say how many
// of them lapse when, in time order; that time is also the holder's receipt.
// Nobody knows when a slot will be freed, so the retry time is only a hint.
//
// Invariant: at most Count slots are held.

func (s *State) lapse(now int64) {
	for ; s.Aux < s.High && s.entry(s.Aux).at <= now; s.Aux++ {
		s.Used -= s.entry(s.Aux).units
	}
}

func (s *State) lapsing(until int64) (i int64, found bool) {
	if s.Aux == s.High || s.entry(s.High-1).at < until {
		return s.High, false
	}
	i = s.search(func(i int64) bool { return s.entry(i).at >= until })
	return i, s.entry(i).at == until
}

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
	s.Used, s.Expiry = s.Used+n, s.entry(s.High-1).at
}

func (s *State) vacate(n, until int64) int64 {
	i, found := s.lapsing(until)
	if !found {
		return 0
	}
	n = min(n, s.entry(i).units)
	s.Used -= n
	if s.entry(i).units -= n; s.entry(i).units > 0 {
		return n
	}
	if i-s.Aux < s.High-i { // close the gap from the nearer end
		for ; i > s.Aux; i-- {
			*s.entry(i) = *s.entry(i - 1)
		}
		s.Aux++
	} else {
		for s.High--; i < s.High; i++ {
			*s.entry(i) = *s.entry(i + 1)
		}
	}
	if s.Expiry = s.At; s.Aux < s.High {
		s.Expiry = s.entry(s.High - 1).at
	}
	return n
}
