package top

import (
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

// A sketch finds the most frequent keys by Space-Saving: a new key takes the
// place, and the weight, of the lightest.
type sketch struct {
	total     uint64
	forgotten uint64 // the part of total whose keys have been reset
	entries   []entry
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
	if e == nil {
		e = s.admit(key)
	}
	e.weight++
	e.count++
	return e
}

// admit gives a new key a free entry, or else the lightest.
func (s *sketch) admit(key mete.Key) *entry {
	if len(s.entries) < MaxKeys {
		s.entries = append(s.entries, entry{key: key})
		return &s.entries[len(s.entries)-1]
	}
	lightest := 0
	weight := s.entries[0].weight
	for i := range s.entries {
		if s.entries[i].weight < weight {
			lightest = i
			weight = s.entries[i].weight
		}
	}
	s.entries[lightest] = entry{key: key, weight: weight}
	return &s.entries[lightest]
}

func (s *sketch) find(key mete.Key) *entry {
	for i := range s.entries {
		if s.entries[i].key == key {
			return &s.entries[i]
		}
	}
	return nil
}
