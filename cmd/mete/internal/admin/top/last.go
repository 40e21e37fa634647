package top

import (
	"time"

	"github.com/mete/mete"
)

// LastRefusal returns the limit under which the rule last refused a key that is on its list.
func (t *Tracker) LastRefusal(rule string, key mete.Key) (limit mete.Limit, listed bool) {
	s := t.current().summaries[rule]
	if s == nil {
		return limit, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(time.Since(t.epoch))
	for _, minute := range []*sketch{&s.current, &s.prior} {
		if e := minute.find(key); e != nil && e.count > 0 {
			return *e.limit, true
		}
	}
	return limit, false
}
