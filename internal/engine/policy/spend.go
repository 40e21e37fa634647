package policy

import "sync/atomic"

// Spend adds up what metered calls have used. No token is in two of its counts.
type Spend struct {
	UncachedInput, CachedInput, CacheWrite, Output atomic.Uint64
	Microdollars                                   atomic.Uint64
}

// Add counts one call. The price may be nil.
func (s *Spend) Add(used Tokens, price *Price) {
	used = used.inRange()
	s.UncachedInput.Add(uint64(used.uncachedInput()))
	s.CachedInput.Add(uint64(used.CachedInput))
	s.CacheWrite.Add(uint64(used.CacheWrite))
	s.Output.Add(uint64(used.Output))
	s.Microdollars.Add(uint64(price.Dollars(used)))
}

// succeed gives each price its spend, which carries on if old had the same pattern.
func (l *LLM) succeed(old *LLM) {
	spends := make(map[string]*Spend, len(old.Prices))
	for i := range old.Prices {
		spends[old.Prices[i].Model] = old.Prices[i].Spend
	}
	for i := range l.Prices {
		p := &l.Prices[i]
		p.Spend = spends[p.Model]
		if p.Spend == nil {
			p.Spend = new(Spend)
		}
	}
}
