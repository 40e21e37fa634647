// Package redismetrics reports a Redis store's health to Prometheus. It stands
// apart so that package metrics brings no Redis client into a build.
package redismetrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mete/mete/internal/observe/histogram"
	"github.com/mete/mete/internal/observe/series"
	"github.com/mete/mete/redisstore"
)

var (
	nodes         = series.New("mete_redis_nodes", "Live nodes, as last seen through Redis.")
	breakerOpen   = series.New("mete_redis_breaker_open", "1 while Redis, or a shard of it, counts as down.")
	batchSize     = series.New("mete_redis_batch_size", "Operations in each round trip to Redis.")
	batchTook     = series.New("mete_redis_batch_duration_seconds", "Time taken by each round trip to Redis.")
	batchFailures = series.New("mete_redis_batch_failures_total", "Round trips that Redis did not wholly answer.")
	leaseRequests = series.New("mete_redis_lease_requests_total", "Blocks of units asked of Redis.")
	leaseFailures = series.New("mete_redis_lease_failures_total", "Blocks of units asked of Redis that it did not answer.")
	localBytes    = series.New("mete_redis_local_memory_bytes", "Memory that holds the usage counted during outages.")
)

// New returns a collector of [redisstore.Store.Stats].
func New(store *redisstore.Store) prometheus.Collector {
	return prometheus.CollectorFunc(func(ch chan<- prometheus.Metric) {
		s := store.Stats()
		ch <- nodes.Gauge(float64(s.Nodes))
		ch <- breakerOpen.Flag(s.BreakerOpen)
		ch <- batchSize.Histogram(histogram.Snapshot(s.BatchSize))
		ch <- batchTook.Histogram(histogram.Snapshot(s.BatchSeconds))
		ch <- batchFailures.Counter(s.FailedBatches)
		ch <- leaseRequests.Counter(s.LeaseRequests)
		ch <- leaseFailures.Counter(s.LeaseFailures)
		ch <- localBytes.Gauge(float64(s.LocalBytes))
	})
}
