package algo

// Warm-up is a token bucket on a slowed clock. A key is cold when it is new, or
// full and idle for Warmup; it then admits one request and is empty. In the
// k-th tenth of Warmup its clock runs at (5+k)/15 of real time, whatever the
// traffic. Cold is how much of Warmup was still to go at the time At.
//
// To stay exact, such a bucket counts time in ticks, 15 to the microsecond at
// full speed, and its level in units of 1/(15 × Period).
//
// Invariant: the bucket's own, with T read off the slowed clock.

const fullSpeed = 15

// scale is the number of units in which a bucket's level counts one token.
func (l *Limit) scale() int64 {
	if l.Warmup > 0 {
		return l.Period * fullSpeed
	}
	return l.Period
}

// isCold holds for a state that Advance has just opened.
func (l *Limit) isCold(s *State) bool { return l.Warmup > 0 && s.Expiry == s.At }

// ticks returns how many there are in the first t microseconds of a warm-up.
func (l *Limit) ticks(t int64) int64 {
	tenth := l.Warmup / 10
	k := min(t/tenth, 10)
	inWholeTenths := tenth * (5*k + k*(k-1)/2)
	return inWholeTenths + (t-k*tenth)*(5+k)
}

// ticksIn returns how many ticks s sees in its next span of microseconds.
func (l *Limit) ticksIn(s *State, span int64) int64 {
	if l.Warmup == 0 {
		return span
	}
	warmed := max(l.Warmup-s.Cold, 0)
	return l.ticks(warmed+min(span, MaxWait)) - l.ticks(warmed)
}

// timeFor returns how long s takes to see so many ticks, up to MaxWait.
func (l *Limit) timeFor(s *State, ticks int64) int64 {
	if l.Warmup == 0 {
		return min(ticks, MaxWait)
	}
	tenth := l.Warmup / 10
	warmed := max(l.Warmup-s.Cold, 0)
	ticks += l.ticks(warmed) // since the warm-up began
	k := warmed / tenth
	for k < 10 && l.ticks((k+1)*tenth) < ticks {
		k++
	}
	speed := 5 + k // ticks in a microsecond of the k-th tenth
	ticksLeft := ticks - l.ticks(k*tenth)
	end := k*tenth + (ticksLeft+speed-1)/speed
	return min(end-warmed, MaxWait)
}
