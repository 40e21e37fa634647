package top

import (
	"sync"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

// MaxKeys is how many keys a rule keeps for each minute. A key's count is never
// too high, and is too low by at most 1/MaxKeys of the rule's refusals.
const MaxKeys = 64

// A summary holds one rule's refusals in this minute and the last.
type summary struct {
	form keyForm

	mu             sync.Mutex
	shadow         bool
	minute         time.Duration // the start of the current one
	current, prior sketch
	limit          *mete.Limit   // the last seen, which entries share
	second         time.Duration // the start of the one that named is for
	named          int           // new keys that were given their text at once
}

func (s *summary) advance(now time.Duration) {
	if now < s.minute+time.Minute {
		return
	}
	s.prior = s.current
	if now >= s.minute+2*time.Minute {
		s.prior = sketch{}
	}
	s.current = sketch{}
	s.minute = now.Truncate(time.Minute)
}

func (s *summary) add(a *rules.Applied, now time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(now)
	if s.shadow != a.Shadow { // refusals that never happened must not pass for real ones
		s.shadow = a.Shadow
		s.current = sketch{}
		s.prior = sketch{}
	}
	if s.limit == nil || *s.limit != a.Limit {
		s.limit = new(a.Limit)
	}
	e := s.current.add(a.Key)
	e.last = now
	e.banned = a.Decision.Banned
	e.limit = s.limit
	if e.parts != nil {
		return
	}
	if e.count == 1 {
		rationed := s.ration(now)
		if !rationed {
			return
		}
	}
	e.parts = a.ShownKey()
}

// ration takes one of this second's turns to make a key's text, if any is left.
// They are for keys seen once, most of which a flood evicts at once.
func (s *summary) ration(now time.Duration) bool {
	if now >= s.second+time.Second {
		s.second = now
		s.named = 0
	}
	s.named++
	return s.named <= MaxKeys
}

// each calls f, under the lock, with the key's entries.
func (s *summary) each(key mete.Key, f func(*sketch, *entry)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, minute := range []*sketch{&s.prior, &s.current} {
		if e := minute.find(key); e != nil {
			f(minute, e)
		}
	}
}
