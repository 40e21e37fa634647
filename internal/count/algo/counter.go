package algo

// A sliding counter estimates the last Period from two fixed windows, as if
// the previous one's cost had come evenly. Used is the current window's count,
// Aux the previous one's, and Expiry the end of the next.
//
// Invariant: after an admission, Aux × (time left in the window)/Period + Used
// is at most Count, unrounded.

func (l *Limit) slideCounter(s *State, now int64) {
	if now >= s.Expiry-l.Period {
		s.Aux = s.Used
		s.Used = 0
		s.Expiry += l.Period
	}
}

func (l *Limit) counterRoom(s *State) int64 {
	left := s.Expiry - l.Period - s.At
	return l.Count - s.Used - mul(s.Aux, left).ceilDiv(l.Period)
}

// counterWait is for a cost that does not fit now.
func (l *Limit) counterWait(s *State, cost int64) int64 {
	end := s.Expiry - l.Period // by when the fading count is gone
	fading := s.Aux
	spare := l.Count - cost - s.Used // how much of it may remain
	if spare < 0 {                   // not in this window: its own count has to fade, in the next
		end = s.Expiry
		fading = s.Used
		spare = l.Count - cost
	}
	early, _ := mul(spare, l.Period).divMod(fading)
	return end - early - s.At
}
