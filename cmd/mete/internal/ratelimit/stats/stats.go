// Package stats gives Prometheus the metrics of envoyproxy/ratelimit, under its
// names and labels.
//
// That service names each figure as StatsD does, with dots, and then maps the
// name to a metric and labels. Here a call only adds to atomic counters, and
// their names are mapped when they are first scraped.
package stats

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/statsd_exporter/pkg/mapper"
)

const responseTimeStat = "ratelimit_server.ShouldRateLimit.response_time"

// Options are the settings that shape the metrics.
type Options struct {
	MapperFile     string  // statsd_exporter mappings, in place of the default ones
	Milliseconds   bool    // the default mappings give response times in milliseconds
	NearLimitRatio float32 // usage above this part of a limit is near it
	FlatDots       bool    // dots in keys and values become _
	Log            *slog.Logger
}

// Stats counts what a rate limit service does. It is a prometheus.Collector.
type Stats struct {
	nearLimitRatio float32
	log            *slog.Logger
	flatDots       bool
	limits         *table
	leaves         atomic.Pointer[[]leafCounters] // by Leaf.Index

	configLoads  atomic.Uint64
	configErrors atomic.Uint64
	globalShadow atomic.Uint64
	storeErrors  atomic.Uint64
	callErrors   atomic.Uint64
	begun        atomic.Uint64
	ended        atomic.Uint64
	responseTime timer

	scraping sync.Mutex // guards each limit's series
	mappings *mapper.MetricMapper
}

// New returns empty stats. A mapper file that cannot be used changes no
// decision, so it is logged and the default mappings apply.
func New(o Options) *Stats {
	mappings := defaultMappings(o.Milliseconds)
	if o.MapperFile != "" {
		custom, err := readMappings(o.MapperFile)
		if err != nil {
			o.Log.Warn("PROMETHEUS_MAPPER_YAML not used; metrics have their default names", "cause", err)
		} else {
			mappings = custom
		}
	}
	s := &Stats{
		flatDots:       o.FlatDots,
		nearLimitRatio: o.NearLimitRatio,
		log:            o.Log,
		limits:         newTable(o.Log),
		responseTime:   newTimer(mappings, responseTimeStat),
		mappings:       mappings,
	}
	s.leaves.Store(new([]leafCounters))
	return s
}

// Loaded counts a config that was accepted, or refused with err.
func (s *Stats) Loaded(err error) {
	if err != nil {
		s.configErrors.Add(1)
		return
	}
	s.configLoads.Add(1)
}

// Begin counts a gRPC call. Give its result to [Stats.End].
func (s *Stats) Begin() time.Time {
	s.begun.Add(1)
	return time.Now()
}

// End records how long a gRPC call took.
func (s *Stats) End(begun time.Time) {
	s.responseTime.observe(time.Since(begun))
	s.ended.Add(1)
}

// Failed counts a call that was malformed, or came before any config.
func (s *Stats) Failed() { s.callErrors.Add(1) }

// StoreFailed counts a call that the store did not decide.
func (s *Stats) StoreFailed() { s.storeErrors.Add(1) }

// Shadowed counts a call that passed only because the whole service is in shadow mode.
func (s *Stats) Shadowed() { s.globalShadow.Add(1) }
