package redisstore

import (
	"sync/atomic"
	"time"

	"github.com/mete/mete/internal/observe/histogram"
)

// Stats describes a store's health, and its work since it was opened.
type Stats struct {
	// Nodes is the size of the fleet, as last seen through Redis.
	Nodes int
	// BreakerOpen reports that Redis, or a shard of it, counts as down.
	BreakerOpen bool
	// LeaseRequests counts the blocks asked for, and LeaseFailures those of them
	// that Redis did not answer.
	LeaseRequests, LeaseFailures uint64
	// LocalBytes is the memory that holds usage counted during outages.
	LocalBytes int64
	// BatchSize is the operations in each round trip, and BatchSeconds the time
	// that it took. Both include heartbeats and FailedBatches.
	BatchSize, BatchSeconds Histogram
	// FailedBatches counts the round trips that Redis did not wholly answer.
	FailedBatches uint64
}

// A Histogram describes some values.
type Histogram struct {
	Count uint64
	Sum   float64
	// AtMost has how many were at or below each of a fixed set of bounds.
	AtMost map[float64]uint64
}

// Stats makes no call to Redis.
func (s *Store) Stats() Stats {
	b := &s.remote.batches
	stats := Stats{
		Nodes: s.node.Failover().Nodes(), BreakerOpen: s.node.Failover().Down(), LocalBytes: s.node.Failover().LocalBytes(),
		FailedBatches: b.failed.Load(),
		BatchSize:     Histogram(b.size.Snapshot()),
		BatchSeconds:  Histogram(b.took.Snapshot()),
	}
	stats.LeaseRequests, stats.LeaseFailures = s.node.Leases().Stats()
	return stats
}

type batchStats struct {
	size, took *histogram.Histogram
	failed     atomic.Uint64
}

func newBatchStats() batchStats {
	return batchStats{
		size: histogram.New([]int64{1, 2, 4, 8, 16, 32, 64, batchOperations}, 1),
		took: histogram.New(histogram.Latencies, float64(time.Second)),
	}
}

func (b *batchStats) add(batch []*call, took time.Duration, failed bool) {
	size := 0
	for _, c := range batch {
		size += len(c.operations)
	}
	b.size.Add(int64(size))
	b.took.Add(int64(took))
	if failed {
		b.failed.Add(1)
	}
}
