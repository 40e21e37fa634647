package top

import (
	"iter"
	"slices"
	"time"

	"github.com/mete/mete/rules"
)

// A reading is a copy of one rule's summary, with both minutes added up.
type reading struct {
	shadow    bool
	refused   uint64
	forgotten uint64  // the refusals of keys that have been reset
	entries   []entry // those that have their text
}

// covered is the time that a reading covers: the last minute, and this one so far.
func covered(now time.Duration) time.Duration { return min(now, time.Minute+now%time.Minute) }

// readings yields the rules that have refused of late. A reading's entries are
// overwritten by the next.
func (t *Tracker) readings(now time.Duration) iter.Seq2[*rules.Rule, reading] {
	return func(yield func(*rules.Rule, reading) bool) {
		v := t.current()
		room := make([]entry, 0, 2*MaxKeys)
		for i := range v.rules {
			rule := &v.rules[i]
			r := v.summaries[rule.Name].read(now, room)
			if r.refused > 0 && !yield(rule, r) {
				return
			}
		}
	}
}

func (s *summary) read(now time.Duration, room []entry) reading {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(now)
	entries := append(room, s.current.entries...)
	current := sketch{entries: entries} // room is large enough that entries never moves
	for _, earlier := range s.prior.entries {
		e := current.find(earlier.key)
		if e == nil {
			entries = append(entries, earlier)
			continue
		}
		e.count += earlier.count
		if e.parts == nil {
			e.parts = earlier.parts
		}
	}
	return reading{
		shadow:    s.shadow,
		refused:   s.prior.total + s.current.total,
		forgotten: s.prior.forgotten + s.current.forgotten,
		entries:   slices.DeleteFunc(entries, func(e entry) bool { return e.parts == nil }),
	}
}

// unlisted counts the refusals that no entry accounts for, and no reset.
func (r reading) unlisted() uint64 {
	n := r.refused - r.forgotten
	for i := range r.entries {
		n -= r.entries[i].count
	}
	return n
}

func (e *entry) describe(now time.Duration) Key {
	attributes := make(map[string]string, len(e.parts))
	for _, part := range e.parts {
		attributes[part.Name] = part.Value
	}
	return Key{
		Attributes:    attributes,
		Refused:       e.count,
		Banned:        e.banned,
		LastRefusedMS: max(now-e.last, 0).Milliseconds(),
	}
}
