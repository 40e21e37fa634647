package tally

import "github.com/mete/mete"

// Totals are the running counts behind the metrics.
type Totals struct {
	// Requests counts each request once, by its outcome.
	Requests Outcomes
	// Degraded requests are those of them that a failure policy had a part in.
	Degraded uint64
	// ShadowRefused requests are those that any rule in shadow found over its limit.
	ShadowRefused uint64
	// Rules has the rules in force, in the order of the set.
	Rules []RuleTotals
}

// Outcomes has a count for each [mete.Outcome].
type Outcomes struct{ Allowed, Limited, Never, Unavailable uint64 }

// Refused is the count of all but the allowed.
func (o Outcomes) Refused() uint64 { return o.Limited + o.Never + o.Unavailable }

// RuleTotals counts each of one rule's verdicts in at most one field.
type RuleTotals struct {
	Rule string
	// Outcomes has the verdicts that took effect: Allowed where the request was
	// admitted, and the others where this rule refused it.
	Outcomes
	// ShadowRefused counts the requests that this rule, in shadow, found over its limit.
	ShadowRefused uint64
}

// Totals reads the counts.
func (c *Collector) Totals() Totals {
	t := Totals{Degraded: c.degraded.Load(), ShadowRefused: c.shadowRefused.Load()}
	for i := range c.requests {
		t.Requests.add(&c.requests[i])
	}
	inForce, byName := c.follow()
	t.Rules = make([]RuleTotals, len(inForce))
	for i, s := range inForce {
		counts := byName[s.Rule]
		t.Rules[i] = RuleTotals{
			Rule:          s.Rule,
			ShadowRefused: counts.shadowRefused.Load(),
		}
		t.Rules[i].add(&counts.outcomes)
	}
	return t
}

func (o *Outcomes) add(counts *outcomeCounts) {
	o.Allowed += counts[mete.Allowed].Load()
	o.Limited += counts[mete.Limited].Load()
	o.Never += counts[mete.Never].Load()
	o.Unavailable += counts[mete.Unavailable].Load()
}
