package fleettest

import (
	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
)

// Combine is [mete.Combine] for the entries' decisions.
func Combine(entries []*entry.Entry) mete.Decision {
	decisions := make([]mete.Decision, len(entries))
	for i, e := range entries {
		decisions[i] = e.Decision
	}
	return mete.Combine(decisions)
}
