package service

import (
	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/stats"
)

// count adds a decided call to the stats.
func (c *call) count() {
	if !c.knownDomain {
		c.stats.UnknownDomain(c.domain, len(c.descriptors))
		return
	}
	if c.options.Shadow && c.sequence.Refused() {
		c.stats.Shadowed()
	}
	for i := range c.descriptors {
		d := &c.descriptors[i]
		if d.step == nil {
			continue
		}
		c.stats.Count(c.countersOf(d), stats.Charge{
			Cost: c.costOf(d), Before: uint64(d.step.Before), Limit: d.count,
			Over: d.step.Decision.Outcome >= mete.Limited, Shadow: d.step.Shadow, Refund: d.negative,
		})
	}
}

func (c *call) countersOf(d *descriptor) *stats.Counters {
	if d.hasLimit {
		return c.stats.Override(c.domain, d.entries)
	}
	return c.stats.Leaf(d.leaf, d.entries)
}
