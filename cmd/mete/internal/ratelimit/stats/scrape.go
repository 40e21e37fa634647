package stats

import (
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/statsd_exporter/pkg/mapper"
)

// Handler serves the stats, and whatever the others gather. A series that a
// mapping makes invalid is logged, and the rest are still served.
func (s *Stats) Handler(others ...prometheus.Gatherer) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s)
	return promhttp.HandlerFor(append(prometheus.Gatherers{registry}, others...), promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError,
		ErrorLog:      slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	})
}

// Describe sends nothing, since the names depend on configs and requests.
func (s *Stats) Describe(chan<- *prometheus.Desc) {}

// Collect sends the service's figures, and those of limits that are above 0.
func (s *Stats) Collect(out chan<- prometheus.Metric) {
	ended := s.ended.Load() // first, so that it is not above begun
	begun := s.begun.Load()
	counters := sums{}
	for stat, count := range map[string]uint64{
		"ratelimit.service.config_load_success":                  s.configLoads.Load(),
		"ratelimit.service.config_load_error":                    s.configErrors.Load(),
		"ratelimit.service.global_shadow_mode":                   s.globalShadow.Load(),
		"ratelimit.service.call.should_rate_limit.redis_error":   s.storeErrors.Load(),
		"ratelimit.service.call.should_rate_limit.service_error": s.callErrors.Load(),
		"ratelimit_server.ShouldRateLimit.total_requests":        begun,
	} {
		counters.add(mapSeries(s.mappings, stat, mapper.MetricTypeCounter), count)
	}
	s.addLimits(counters)
	counters.send(out, prometheus.CounterValue)

	gauges := sums{}
	inflight := mapSeries(s.mappings, "ratelimit.service.call.should_rate_limit.inflight", mapper.MetricTypeGauge)
	gauges.add(inflight, begun-ended)
	gauges.send(out, prometheus.GaugeValue)

	if !s.responseTime.dropped() {
		out <- s.responseTime.metric
	}
}

func (s *Stats) addLimits(to sums) {
	s.scraping.Lock()
	defer s.scraping.Unlock()
	for _, c := range s.limits.all() {
		for f := range figures {
			count := c.counts[f].Load()
			if count == 0 {
				continue
			}
			if c.series[f] == nil {
				c.series[f] = mapSeries(s.mappings, c.statName(f), mapper.MetricTypeCounter)
			}
			to.add(c.series[f], count)
		}
	}
}

// sums adds together the stats that are mapped to one series.
type sums map[string]sum

type sum struct {
	desc  *prometheus.Desc
	value float64
}

func (all sums) add(s *series, count uint64) {
	if !s.dropped() {
		all[s.id] = sum{s.desc, all[s.id].value + float64(count)*s.scale}
	}
}

func (all sums) send(out chan<- prometheus.Metric, kind prometheus.ValueType) {
	for _, s := range all {
		metric, err := prometheus.NewConstMetric(s.desc, kind, s.value)
		if err != nil {
			metric = prometheus.NewInvalidMetric(s.desc, err)
		}
		out <- metric
	}
}
