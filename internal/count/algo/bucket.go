package algo

// Token and leaky buckets are one model: a level that charges raise and that
// drains at Count/Period. A token bucket's tokens are Capacity minus the
// level. A leaky bucket also delays each request until the level ahead of it
// has drained.
//
// The level is kept in units of 1/Period, so that a microsecond drains exactly
// Count of them and nothing is ever rounded. It is the 128-bit number
// (High, Used), and Aux is the Period that it was written under. (Warm-up
// makes the units finer.)
//
// Invariant: over any span of time T, the cost let go is at most
// Capacity + T × Count/Period.

func (s *State) level() uint128 { return uint128{uint64(s.High), uint64(s.Used)} }

func (s *State) setLevel(v uint128) { s.High, s.Used = int64(v.hi), int64(v.lo) }

func (l *Limit) openBucket(s *State, start int64) {
	s.Aux = l.scale()
	if l.Withheld > 0 {
		now := s.At
		s.At = min(start, now)
		l.pour(s, l.Withheld)
		s.Expiry = max(s.Expiry, now)
	}
}

func (l *Limit) drain(s *State, now int64) {
	if s.Aux != l.scale() {
		l.rescale(s)
	}
	s.setLevel(s.level().minus(mul(l.Count, l.ticksIn(s, now-s.At))))
	s.Cold = max(min(s.Cold, l.Warmup)-(now-s.At), 0)
}

// rescale restates the level in new units. Rounding up changes no
// decision, since the level is only ever compared with whole numbers.
func (l *Limit) rescale(s *State) {
	whole, part := s.level().divMod(s.Aux)
	s.setLevel(mul(whole, l.scale()).plus(uint128{0, uint64(mul(part, l.scale()).ceilDiv(s.Aux))}))
	s.Aux = l.scale()
}

func (l *Limit) bucketRoom(s *State) int64 { return l.Capacity - s.level().ceilDiv(l.scale()) }

func (l *Limit) bucketPasses(level uint128, scale int64) bool {
	return l.Count > 0 && !mul(l.ahead(), scale).less(level)
}

// ahead is the highest level, in tokens, at which one unit goes with no delay.
func (l *Limit) ahead() int64 {
	if l.Kind == LeakyBucket {
		return 0
	}
	return l.Capacity - 1
}

// bucketWait is how long the level takes to leave room for cost.
func (l *Limit) bucketWait(s *State, cost int64) int64 {
	excess := s.level().minus(mul(l.Capacity-cost, l.scale()))
	if excess == (uint128{}) {
		return 0
	}
	return l.timeFor(s, excess.ceilDiv(l.Count))
}

// reserve judges a caller who sleeps for up to patience.
func (l *Limit) reserve(s *State, cost, patience int64) (Outcome, int64) {
	turn := cost
	if l.Kind == LeakyBucket {
		turn = l.Capacity
	}
	delay := l.bucketWait(s, turn)
	// After a cut in rate, the state may expire sooner than it would drain.
	// And debt that saturated would be lost, so none is taken on near there.
	retry := min(delay, s.Expiry-s.At)
	if delay > min(patience, retry, MaxWait/2) || l.Capacity-l.bucketRoom(s)+cost > MaxUsed {
		return Limited, retry
	}
	return Allowed, delay
}

func (l *Limit) pour(s *State, cost int64) {
	if l.isCold(s) {
		cost, s.Cold = max(cost, l.Capacity), l.Warmup
	}
	level := s.level().plus(mul(cost, l.scale()))
	if most := mul(MaxUsed, l.scale()); most.less(level) {
		level = most
	}
	l.fill(s, level)
}

func (l *Limit) bail(s *State, n int64) int64 {
	n = min(n, s.level().ceilDiv(l.scale()))
	l.fill(s, s.level().minus(mul(n, l.scale())))
	return n
}

func (l *Limit) fill(s *State, level uint128) {
	s.setLevel(level)
	s.Expiry = s.At + max(l.timeFor(s, level.ceilDiv(l.Count)), l.Warmup)
}
