package tally

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/observe/series"
)

var refusals = series.New("mete_rule_refusals_total",
	"Refusals of a rule with fair or headroom, in shadow too, by reason.", "rule", "reason")

var reasons = [...]mete.Reason{mete.BudgetFull, mete.ForHeadroom, mete.ForFairness}

type reasonCounts [len(reasons)]atomic.Uint64

func (c *reasonCounts) add(d *mete.Decision) {
	if d.Outcome == mete.Limited || d.Outcome == mete.Never {
		c[d.Reason].Add(1)
	}
}

// DescribeReasons sends the description of a metric that a reload may bring.
func DescribeReasons(ch chan<- *prometheus.Desc) { ch <- refusals.Desc() }

func (c *Collector) collectReasons(ch chan<- prometheus.Metric, byName map[string]*ruleCounts) {
	p := (*core.Engine)(c.engine).Policy()
	for i := range p.Rules {
		r := &p.Rules[i]
		counts := byName[r.Name] // nil if a reload has just added it
		if counts == nil || !hasReasons(r) {
			continue
		}
		for _, reason := range reasons {
			ch <- refusals.Counter(counts.refusals[reason].Load(), r.Name, reason.String())
		}
	}
}

// hasReasons reports whether the rule can refuse a request that fits its budget.
func hasReasons(r *policy.Rule) bool {
	for terms := range r.AllTerms {
		if terms.Headroom > 0 {
			return true
		}
	}
	return r.IsFair()
}
