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
	form string // how the rule's keys are made and shown

	mu             sync.Mutex
	shadow         bool
	minute         time.Duration // the start of the current one
	current, prior sketch
	limit          *mete.Limit   // the last seen, which entries share
	second         time.Duration // in which named counts
	named          int           // new keys that were given their text at once
}

// A sketch finds the most frequent keys by Space-Saving: a new key takes the
// place, and the weight, of the lightest.
type sketch struct {
	total   uint64
	entries []entry
}

type entry struct {
	key    mete.Key
	weight uint64
	count  uint64 // the part of weight that is surely this key's
	last   time.Duration
	banned bool
	limit  *mete.Limit
	parts  []rules.KeyPart // nil until the key is worth its text
}

// add counts a refusal. Scanning so few entries is quicker than keeping a
// map and a heap.
func (s *sketch) add(key mete.Key) *entry {
	s.total++
	e := s.find(key)
	if e == nil && len(s.entries) < MaxKeys {
		s.entries = append(s.entries, entry{key: key})
		e = &s.entries[len(s.entries)-1]
	} else if e == nil {
		lightest, weight := 0, s.entries[0].weight
		for i := range s.entries {
			if w := s.entries[i].weight; w < weight {
				lightest, weight = i, w
			}
		}
		e = &s.entries[lightest]
		*e = entry{key: key, weight: weight}
	}
	e.weight++
	e.count++
	return e
}

func (s *sketch) find(key mete.Key) *entry {
	for i := range s.entries {
		if s.entries[i].key == key {
			return &s.entries[i]
		}
	}
	return nil
}

func (s *summary) advance(now time.Duration) {
	if now < s.minute+time.Minute {
		return
	}
	if s.prior = s.current; now >= s.minute+2*time.Minute {
		s.prior = sketch{}
	}
	s.current, s.minute = sketch{}, now.Truncate(time.Minute)
}

func (s *summary) add(a *rules.Applied, now time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(now)
	if s.shadow != a.Shadow { // refusals that never happened must not pass for real ones
		s.shadow, s.current, s.prior = a.Shadow, sketch{}, sketch{}
	}
	if s.limit == nil || *s.limit != a.Limit {
		s.limit = new(a.Limit)
	}
	e := s.current.add(a.Key)
	e.last, e.banned, e.limit = now, a.Decision.Banned, s.limit
	if e.parts == nil && (e.count > 1 || s.mayName(now)) {
		e.parts = a.ShownKey()
	}
}

// mayName rations text for keys seen once, most of which a flood evicts at once.
func (s *summary) mayName(now time.Duration) bool {
	if now >= s.second+time.Second {
		s.second, s.named = now, 0
	}
	s.named++
	return s.named <= MaxKeys
}

// each calls f, under the lock, with the key's entries.
func (s *summary) each(key mete.Key, f func(*entry)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range []*entry{s.prior.find(key), s.current.find(key)} {
		if e != nil {
			f(e)
		}
	}
}

// report returns the rule's refusals, but not its name or key.
func (s *summary) report(now time.Duration) Rule {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(now)
	rule := Rule{Shadow: s.shadow, Refused: s.prior.total + s.current.total, Keys: []Key{}}
	list := func(e entry) {
		if e.parts == nil {
			return
		}
		k := Key{map[string]string{}, e.count, e.banned, max(now-e.last, 0).Milliseconds()}
		for _, part := range e.parts {
			k.Attributes[part.Name] = part.Value
		}
		rule.Keys = append(rule.Keys, k)
	}
	for _, e := range s.current.entries {
		if earlier := s.prior.find(e.key); earlier != nil {
			if e.count += earlier.count; e.parts == nil {
				e.parts = earlier.parts
			}
		}
		list(e)
	}
	for _, e := range s.prior.entries {
		if s.current.find(e.key) == nil {
			list(e)
		}
	}
	return rule
}
