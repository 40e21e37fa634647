package engine

import (
	"slices"

	"github.com/mete/mete/internal/engine/policy"
)

// countSpend counts a call once under its price, and once under each rule that held an
// estimate of it. The ticket and the price may be nil.
func countSpend(t *Ticket, price *policy.Price, used policy.Tokens) {
	if price != nil {
		price.Spend.Add(used, price)
	}
	if t == nil {
		return
	}
	counted := make([]*policy.Spend, 0, 8) // a rule can have several holds
	for i := range t.holds {
		h := &t.holds[i]
		if h.spend == nil || h.place == refused || slices.Contains(counted, h.spend) {
			continue
		}
		h.spend.Add(used, price)
		counted = append(counted, h.spend)
	}
}
