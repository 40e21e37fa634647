package mete

import "sync"

// shapes has a Limit of each shape that keys may have usage under, for Reset.
type shapes struct{ limits sync.Map }

func (s *shapes) note(limit *Limit) {
	if _, known := s.limits.Load(limit.shape); !known {
		s.limits.Store(limit.shape, new(*limit))
	}
}

func (s *shapes) all(yield func(*Limit) bool) {
	s.limits.Range(func(_, limit any) bool { return yield(limit.(*Limit)) })
}
