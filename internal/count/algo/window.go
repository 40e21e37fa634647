package algo

// A fixed window counts the cost admitted since the last multiple of Period.
// Used is that count, and Expiry is the window's end, so a new window is
// simply a new key. Aux is what was granted on top of Count.
//
// Invariant: at most Count + Aux is admitted in each window. Twice that can pass
// in an instant, half on either side of a boundary.

// Grant adds units to a fixed window.
func (s *State) Grant(units int64) { s.Aux = min(s.Aux+units, MaxUsed) }

// Granted returns the units that were added to the state's window.
func (l *Limit) Granted(s *State) int64 {
	if l.Kind != FixedWindow {
		return 0
	}
	return s.Aux
}

// Most returns the largest cost that can fit, grants included.
func (l *Limit) Most(s *State) int64 { return l.Capacity + l.Granted(s) }

// AdmitsNothing reports whether the count is 0, and nothing was granted.
func (l *Limit) AdmitsNothing(s *State) bool { return l.Count == 0 && l.Granted(s) == 0 }

// WindowEnd returns the end of the window that holds now.
func (l *Limit) WindowEnd(now int64) int64 {
	if l.Calendar != 0 {
		return l.calendarEnd(now)
	}
	return now - now%l.Period + l.Period
}
