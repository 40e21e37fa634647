package tally

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/observe/loss"
	"github.com/mete/mete/internal/observe/series"
)

var (
	requests = series.New("mete_requests_total", "Requests decided, by door and outcome.", "via", "outcome")
	degraded = series.New("mete_degraded_requests_total", "Requests that a failure policy had a part in deciding.")
	took     = series.New("mete_decision_duration_seconds", "Time taken to decide a request.")
	lost     = series.New("mete_usage_lost_total", "Units of cost that did not reach the store, by cause.", "cause")

	decisions = series.New("mete_rule_decisions_total",
		"Each rule's verdicts. Overruled means that it had room, but the request was refused.", "rule", "outcome")
	shadowed = series.New("mete_rule_shadow_refusals_total",
		"Requests that a rule in shadow found over its limit.", "rule")
	skipped = series.New("mete_rule_skipped_total",
		"Requests that a rule matched, but that lacked an attribute of its key.", "rule")
	undecided = series.New("mete_rule_undecided_total",
		"Requests that a rule counted nowhere, because the store failed or was full.", "rule")
	local = series.New("mete_rule_local_total",
		"Requests that a rule decided by this node's share while the store failed.", "rule")
	used = series.New("mete_rule_budget_used_ratio",
		"The share of its key's budget that was in use after each request.", "rule")

	memoryBytes = series.New("mete_memory_bytes", "Memory that holds the usage kept in this process.")
	memoryMax   = series.New("mete_memory_max_bytes", "The budget for mete_memory_bytes.")
)

var outcomes = [...]mete.Outcome{mete.Allowed, mete.Limited, mete.Never, mete.Unavailable}

// Collect sends the counts to Prometheus.
func (c *Collector) Collect(ch chan<- prometheus.Metric) {
	for i, via := range doors {
		for _, o := range outcomes {
			ch <- requests.Counter(c.requests[i][o].Load(), string(via), o.String())
		}
	}
	ch <- degraded.Counter(c.degraded.Load())
	ch <- took.Histogram(c.took.Snapshot())
	losses := (*core.Engine)(c.engine).Lost()
	for _, cause := range loss.Causes {
		ch <- lost.Counter(losses.Units(cause), cause.String())
	}

	inForce, byName := c.follow()
	for _, s := range inForce {
		rule := s.Rule
		counts := byName[rule]
		for _, o := range outcomes {
			ch <- decisions.Counter(counts.outcomes[o].Load(), rule, o.String())
		}
		ch <- decisions.Counter(counts.overruled.Load(), rule, "overruled")
		ch <- shadowed.Counter(counts.shadowRefused.Load(), rule)
		ch <- skipped.Counter(s.Skipped, rule)
		ch <- undecided.Counter(s.Undecided, rule)
		ch <- local.Counter(s.Local, rule)
		ch <- used.Histogram(counts.used.Snapshot(), rule)
	}

	c.collectReasons(ch, byName)
	c.collectSources(ch)
	c.collectSpend(ch)

	if c.memory != nil {
		ch <- memoryBytes.Gauge(float64(c.memory.Bytes()))
		ch <- memoryMax.Gauge(float64(c.memory.MaxBytes()))
	}
}
