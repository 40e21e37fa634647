package algo

// A fixed window counts the cost admitted since the last multiple of Period.
// Used is that count, and Expiry is the window's end, so a new window is
// simply a new key.
//
// Invariant: at most Count is admitted in each window. Twice that can pass in
// an instant, half on either side of a boundary.

// WindowEnd returns the end of the window that holds now.
func (l *Limit) WindowEnd(now int64) int64 {
	if l.Calendar != 0 {
		return l.calendarEnd(now)
	}
	return now - now%l.Period + l.Period
}
