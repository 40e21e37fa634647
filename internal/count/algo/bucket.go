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

// openBucket starts a bucket full, or less the tokens that were withheld at start.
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
	elapsed := now - s.At
	drained := mul(l.Count, l.ticksIn(s, elapsed))
	s.setLevel(s.level().minus(drained))
	s.Cold = max(min(s.Cold, l.Warmup)-elapsed, 0)
}

// rescale restates the level in new units. Rounding up changes no
// decision, since the level is only ever compared with whole numbers.
func (l *Limit) rescale(s *State) {
	whole, part := s.level().divMod(s.Aux)
	restated := mul(part, l.scale()).ceilDiv(s.Aux)
	s.setLevel(mul(whole, l.scale()).plus(uint128{lo: uint64(restated)}))
	s.Aux = l.scale()
}

func (l *Limit) bucketRoom(s *State) int64 { return l.Capacity - s.level().ceilDiv(l.scale()) }

// bucketPasses reports whether one unit may go with no delay at this level.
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
	retry := min(delay, s.Expiry-s.At)
	tooLong := delay > min(patience, retry)
	// Debt that saturated would be lost, so none is taken on near there.
	level := l.Capacity - l.bucketRoom(s)
	nearSaturation := delay > MaxWait/2 || level+cost > MaxUsed
	if tooLong || nearSaturation {
		return Limited, retry
	}
	return Allowed, delay
}

// pour raises the level by the cost.
func (l *Limit) pour(s *State, cost int64) {
	if l.isCold(s) { // it admits one request, and is empty
		cost = max(cost, l.Capacity)
		s.Cold = l.Warmup
	}
	level := s.level().plus(mul(cost, l.scale()))
	if most := mul(MaxUsed, l.scale()); most.less(level) {
		level = most
	}
	l.storeLevel(s, level)
}

// bail lowers the level by up to n, and returns by how much.
func (l *Limit) bail(s *State, n int64) int64 {
	n = min(n, s.level().ceilDiv(l.scale()))
	l.storeLevel(s, s.level().minus(mul(n, l.scale())))
	return n
}

// storeLevel sets the level, and the expiry to when it will have drained.
func (l *Limit) storeLevel(s *State, level uint128) {
	s.setLevel(level)
	s.Expiry = s.At + max(l.timeFor(s, level.ceilDiv(l.Count)), l.Warmup)
}
