package stats

import (
	"strings"
	"sync/atomic"

	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
)

// A figure is one of the counters that a stat name has.
type figure int

const (
	totalHits figure = iota
	withinLimit
	nearLimit
	overLimit
	shadowMode
	negativeHits
	domainNotFound
	figures // how many there are
)

var figureNames = [figures]string{
	totalHits:      "total_hits",
	withinLimit:    "within_limit",
	nearLimit:      "near_limit",
	overLimit:      "over_limit",
	shadowMode:     "shadow_mode",
	negativeHits:   "total_negative_hits",
	domainNotFound: "domain_not_found",
}

// Counters are the figures of one stat name, such as "shop.path_/cart.user".
type Counters struct {
	name   string
	counts [figures]atomic.Uint64
	series [figures]*series // each is mapped at its first scrape
}

func (c *Counters) add(f figure, n uint64) {
	if n > 0 {
		c.counts[f].Add(n)
	}
}

// A Charge is what one descriptor did to its limit.
type Charge struct {
	Cost   uint64
	Before uint64 // the usage that it found
	Limit  uint32
	Over   bool // the limit was exceeded
	Shadow bool // the limit refuses nothing
	Refund bool // the cost was given back
}

// Count divides a charge's cost among the figures. A cost that crosses the limit
// is over it only in part, and one that crosses the near mark is near only in part.
func (s *Stats) Count(c *Counters, charge Charge) {
	if charge.Refund {
		c.add(negativeHits, charge.Cost)
		return
	}
	limit := uint64(charge.Limit)
	nearMark := uint64(float32(limit) * s.nearLimitRatio)
	fits := min(charge.Cost, excess(limit, charge.Before))
	c.add(totalHits, charge.Cost)
	c.add(nearLimit, excess(fits, excess(nearMark, charge.Before)))
	if !charge.Over {
		c.add(withinLimit, charge.Cost)
		return
	}
	c.add(overLimit, charge.Cost-fits)
	if charge.Shadow {
		c.add(shadowMode, charge.Cost-fits)
	}
}

// excess returns by how much a is above b, or 0.
func excess(a, b uint64) uint64 { return a - min(a, b) }

// statName returns a figure's whole name, as mappings match it. Labels must be UTF-8.
func (c *Counters) statName(f figure) string {
	name := strings.ToValidUTF8(tree.CleanStat(c.name), "\uFFFD")
	return "ratelimit.service.rate_limit." + name + "." + figureNames[f]
}
