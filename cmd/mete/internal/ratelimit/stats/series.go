package stats

import (
	"cmp"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/statsd_exporter/pkg/mapper"
)

// help is the same for every metric, since mappings may merge any two.
const help = "A figure of the rate limit service, named as in envoyproxy/ratelimit."

// A series is what a stat name is mapped to.
type series struct {
	prometheus.Opts
	mapping *mapper.MetricMapping
	desc    *prometheus.Desc
	id      string // equal for stat names that are added together
	scale   float64
}

// mapSeries names a stat as statsd_exporter does: by the mapping that matches
// it, or else by its own name with underscores.
func mapSeries(mappings *mapper.MetricMapper, stat string, kind mapper.MetricType) *series {
	mapping, labels, matched := mappings.GetMapping(stat, kind)
	if !matched {
		mapping = &mapper.MetricMapping{Name: stat}
	}
	// To Prometheus an empty label is an absent one.
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	s := &series{mapping: mapping, scale: 1}
	s.Name = mapper.EscapeMetricName(mapping.Name)
	s.Help = cmp.Or(mapping.HelpText, help)
	s.ConstLabels = labels
	s.desc = prometheus.NewDesc(s.Name, s.Help, nil, labels)
	s.id = s.desc.String()
	if mapping.Scale.Set {
		s.scale = mapping.Scale.Val
	}
	return s
}

func (s *series) dropped() bool { return s.mapping.Action == mapper.ActionTypeDrop || s.Name == "" }

// A timer is a histogram or a summary, as its mapping says.
type timer struct {
	*series
	metric prometheus.Histogram // a summary has the same methods
}

func newTimer(mappings *mapper.MetricMapper, stat string) timer {
	s := mapSeries(mappings, stat, mapper.MetricTypeObserver)
	defaults := mappings.Defaults
	if cmp.Or(s.mapping.ObserverType, defaults.ObserverType) == mapper.ObserverTypeHistogram {
		given := cmp.Or(s.mapping.HistogramOptions, &defaults.HistogramOptions)
		return timer{s, prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: s.Name, Help: s.Help, ConstLabels: s.ConstLabels, Buckets: given.Buckets,
		})}
	}
	given := cmp.Or(s.mapping.SummaryOptions, &defaults.SummaryOptions)
	objectives := map[float64]float64{}
	for _, q := range given.Quantiles {
		objectives[q.Quantile] = q.Error
	}
	return timer{s, prometheus.NewSummary(prometheus.SummaryOpts{
		Name: s.Name, Help: s.Help, ConstLabels: s.ConstLabels, Objectives: objectives,
		MaxAge: given.MaxAge, AgeBuckets: given.AgeBuckets, BufCap: given.BufCap,
	})}
}

// observe records milliseconds, which a mapping may scale.
func (t timer) observe(took time.Duration) {
	t.metric.Observe(float64(took) / float64(time.Millisecond) * t.scale)
}
