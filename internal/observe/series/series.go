// Package series turns counts that are kept elsewhere into Prometheus metrics.
package series

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mete/mete/internal/observe/histogram"
)

// A Family is the series of one name. Its methods take a value for each label.
type Family struct{ desc *prometheus.Desc }

// New describes a family.
func New(name, help string, labels ...string) Family {
	return Family{prometheus.NewDesc(name, help, labels, nil)}
}

// Desc returns its description.
func (f Family) Desc() *prometheus.Desc { return f.desc }

// Counter returns a running total.
func (f Family) Counter(n uint64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(f.desc, prometheus.CounterValue, float64(n), labels...)
}

// Millionths returns a running total that is kept in millionths of its unit.
func (f Family) Millionths(n uint64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(f.desc, prometheus.CounterValue, float64(n)/1e6, labels...)
}

// Gauge returns a present value.
func (f Family) Gauge(value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(f.desc, prometheus.GaugeValue, value, labels...)
}

// Flag returns a gauge of 1 or 0.
func (f Family) Flag(set bool, labels ...string) prometheus.Metric {
	if set {
		return f.Gauge(1, labels...)
	}
	return f.Gauge(0, labels...)
}

// Histogram returns a distribution.
func (f Family) Histogram(s histogram.Snapshot, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstHistogram(f.desc, s.Count, s.Sum, s.AtMost, labels...)
}
