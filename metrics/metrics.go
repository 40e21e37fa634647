// Package metrics counts an engine's decisions for Prometheus.
//
// Labels are the names of rules and lookups, the prices' patterns, and fixed sets such
// as outcomes and doors, so no request can add a series. Counting takes no lock and
// allocates nothing. Peeks are not counted.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/observe/tally"
	"github.com/mete/mete/rules"
)

// A Collector is a Prometheus collector of one engine's metrics. A rule's series
// begin at zero when it is loaded, outlast changes to the rules, and end with it.
type Collector tally.Collector

// An Option configures a [Collector].
type Option func(*Collector)

// WithMemory adds the bytes that memory holds, and the budget that it was given.
func WithMemory(memory *mete.Memory) Option {
	return func(c *Collector) { (*tally.Collector)(c).Report(memory) }
}

// New counts the engine's decisions from now on.
func New(engine *rules.Engine, opts ...Option) *Collector {
	c := (*Collector)(tally.New(engine))
	for _, opt := range opts {
		opt(c)
	}
	return c
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(ch chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(c, ch)
	tally.DescribeReasons(ch)
	tally.DescribeSources(ch)
	tally.DescribeSpend(ch)
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(ch chan<- prometheus.Metric) { (*tally.Collector)(c).Collect(ch) }
