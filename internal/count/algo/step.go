package algo

// The commonest call asks for one unit with no delay, and wants a yes or no.
// These are Advance, Passes and Charge in one for it, without the copy of the
// state. They return Undecided for a case that has to go the long way.

// Step decides on a state that is a Head alone. If the outcome is Allowed, the
// caller stores the new head.
func (l *Limit) Step(h Head, now int64) (Head, Outcome) {
	if !l.isPlainBucket() || h.Aux != l.Period {
		return l.stepWindow(h, now)
	}
	level := uint128{0, uint64(h.Used)}.minus(mul(l.Count, now-h.At))
	if h.Expiry <= now {
		level = uint128{}
	}
	if !l.bucketPasses(level, l.Period) {
		return h, Limited
	}
	level = level.plus(uint128{lo: uint64(l.Period)})
	if level.hi > 0 { // too much for a Head
		return h, Undecided
	}
	return l.bucketHead(now, level), Allowed
}

func (l *Limit) isPlainBucket() bool { return l.IsBucket() && l.Withheld == 0 && l.Warmup == 0 }

func (l *Limit) bucketHead(at int64, level uint128) Head {
	return Head{Expiry: at + level.ceilDiv(l.Count), At: at, Used: int64(level.lo), Aux: l.Period}
}

// stepWindow is for the algorithms whose whole state is a Head.
func (l *Limit) stepWindow(h Head, now int64) (Head, Outcome) {
	if l.IsBucket() || l.HasLog() {
		return h, Undecided
	}
	s := State{Head: h}
	l.Advance(&s, now, 0)
	if l.Room(&s) < 1 {
		return h, Limited
	}
	l.Charge(&s, 1)
	return s.Head, Allowed
}

// StepLog decides on a log in place, unless the log would change size.
func (l *Limit) StepLog(s *State, now int64) Outcome {
	h, high := s.Head, s.High
	l.Advance(s, now, 0)
	outcome := Undecided
	if s.logged() >= l.Count {
		outcome = Limited
	} else if s.ringSize() == len(s.Log.ring) {
		l.record(s, 1)
		return Allowed
	}
	s.Head, s.High = h, high // only a charge may leave a trace
	return outcome
}
