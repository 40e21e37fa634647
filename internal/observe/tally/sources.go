package tally

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/observe/series"
)

var (
	hits = series.New("mete_identity_hits_total",
		"Values that a lookup knew, or tokens that were verified.", "source", "kind")
	misses = series.New("mete_identity_misses_total",
		"Values that a lookup did not know, or tokens that were rejected.", "source", "kind")
	sourceErrors = series.New("mete_identity_errors_total",
		"A source's failures to read its file, or to get an answer.", "source", "kind")
	failing = series.New("mete_identity_failing",
		"1 if a source's latest attempt to do so failed.", "source", "kind")
	rows = series.New("mete_identity_rows", "Rows or tokens that a source holds in memory.", "source", "kind")
	age  = series.New("mete_identity_age_seconds",
		"Time since a source last read its file, or got an answer.", "source", "kind")
	rejected = series.New("mete_jwt_rejected_total", "Tokens that were rejected, by reason.", "reason")
)

// collectSources sends the counts of the lookups and of jwt.
func (c *Collector) collectSources(ch chan<- prometheus.Metric) {
	for _, s := range (*core.Engine)(c.engine).SourceStats() {
		ch <- hits.Counter(s.Hits, s.Name, s.Kind)
		ch <- misses.Counter(s.Misses, s.Name, s.Kind)
		ch <- sourceErrors.Counter(s.Errors, s.Name, s.Kind)
		ch <- failing.Flag(s.Err != nil, s.Name, s.Kind)
		ch <- rows.Gauge(float64(s.Rows), s.Name, s.Kind)
		if !s.Checked.IsZero() {
			ch <- age.Gauge(time.Since(s.Checked).Seconds(), s.Name, s.Kind)
		}
		for reason, n := range s.Rejected {
			ch <- rejected.Counter(n, reason)
		}
	}
}

// DescribeSources sends the families that a later reload may bring into use.
func DescribeSources(ch chan<- *prometheus.Desc) {
	for _, f := range []series.Family{hits, misses, sourceErrors, failing, rows, age, rejected} {
		ch <- f.Desc()
	}
}
