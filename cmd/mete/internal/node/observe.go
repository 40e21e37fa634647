package node

import (
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mete/mete/internal/observe/series"
	"github.com/mete/mete/metrics"
	"github.com/mete/mete/metrics/redismetrics"
	"github.com/mete/mete/rules"
)

// observe counts and logs the engine's decisions. The result flushes the log.
func (n *node) observe() (flush func()) {
	n.metrics = metrics.New(n.engine, metrics.WithMemory(n.memory))

	var options rules.LogOptions
	switch n.config.LogDecisions {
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
	reloadFailures = series.New("mete_rules_reload_failures_total", "Reloads that failed.")
	reloadFailed   = series.New("mete_rules_reload_failed",
		"1 if the last reload failed, which left the old rules in force.")
	saveFailed = series.New("mete_state_save_failed", "1 if the last save of the state file failed.")
)

func (n *node) collectRules(ch chan<- prometheus.Metric) {
	status := n.rulesStatus()
	ch <- rulesInfo.Gauge(1, status.Version)
	ch <- rulesLoaded.Gauge(float64(status.Loaded.Unix()))
	ch <- reloadFailed.Flag(status.Err != nil)
	ch <- reloadFailures.Counter(status.Failures)
}

func (n *node) collectState(ch chan<- prometheus.Metric) {
	ch <- saveFailed.Flag(n.saveErr() != nil)
}

func (n *node) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		n.metrics,
		prometheus.CollectorFunc(n.collectRules),
		prometheus.CollectorFunc(n.collectState),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	if n.webhook != nil {
		registry.MustRegister(prometheus.CollectorFunc(n.collectWebhook))
	}
	if n.redis != nil {
		registry.MustRegister(redismetrics.New(n.redis))
	}
	errorLog := slog.NewLogLogger(n.log.Handler(), slog.LevelError)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorLog: errorLog})
}
