package main

import (
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/observe/series"
	"github.com/mete/mete/metrics"
	"github.com/mete/mete/metrics/redismetrics"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rules"
)

// observeFlags say what a node tells of its decisions.
type observeFlags struct {
	LogDecisions string `default:"refused" enum:"refused,all,none" help:"Which decisions to log: refused, all or none. Floods are sampled."`
}

// observe counts and logs the engine's decisions. The result flushes the log.
func (f *nodeFlags) observe(n *node, store mete.Store, memory *mete.Memory) (flush func()) {
	n.redis, _ = store.(*redisstore.Store)
	n.memory, n.metrics = memory, metrics.New(n.engine, metrics.WithMemory(memory))

	var options rules.LogOptions
	switch f.LogDecisions {
	case "none":
		return func() {}
	case "all":
		options = rules.LogOptions{All: true, PerSecond: 50}
	}
	log := rules.NewDecisionLog(n.log, options)
	n.engine.Observe(log.Observe)
	return log.Close
}

var (
	rulesInfo      = series.New("mete_rules_info", "Always 1, with the version of the rules in force.", "version")
	rulesLoaded    = series.New("mete_rules_loaded_timestamp_seconds", "When the rules came into force.")
	reloadFailed   = series.New("mete_rules_reload_failed", "1 if the last reload failed, which left the old rules in force.")
	reloadFailures = series.New("mete_rules_reload_failures_total", "Reloads that failed.")
)

func (n *node) collectRules(ch chan<- prometheus.Metric) {
	s := n.rulesStatus()
	ch <- rulesInfo.Gauge(1, s.Version)
	ch <- rulesLoaded.Gauge(float64(s.Loaded.Unix()))
	ch <- reloadFailed.Flag(s.Err != nil)
	ch <- reloadFailures.Counter(s.Failures)
}

func (n *node) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(n.metrics, prometheus.CollectorFunc(n.collectRules),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if n.redis != nil {
		registry.MustRegister(redismetrics.New(n.redis))
	}
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorLog: slog.NewLogLogger(n.log.Handler(), slog.LevelError)})
}
