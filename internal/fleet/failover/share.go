package failover

import (
	"time"

	"github.com/mete/mete"
)

// Share returns one node's part of the limit: at least one unit. It keeps the
// limit's state when the fleet changes size.
func Share(l mete.Limit, nodes int64) mete.Limit {
	if nodes == 1 || l.Count() == 0 {
		return l
	}
	if isBucket(l.Algorithm()) {
		return bucketShare(l, nodes)
	}
	if _, adaptive := l.Adaptive(); adaptive {
		l = l.WithAdaptive(1)
	}
	return l.WithCount(max(l.Count()/nodes, 1))
}

func bucketShare(l mete.Limit, nodes int64) mete.Limit {
	// A longer period divides the rate exactly, where it is not out of range.
	period := l.Period() * time.Duration(nodes)
	overflowed := period/time.Duration(nodes) != l.Period()
	if exact := smallerBucket(l, nodes, l.Count(), period); !overflowed && exact.Err() == nil {
		return exact
	}
	roundedUp := (l.Count() + nodes - 1) / nodes
	if rounded := smallerBucket(l, nodes, roundedUp, l.Period()); rounded.Err() == nil {
		return rounded
	}
	return l
}

// smallerBucket returns a bucket like l at the given rate, with one node's part
// of its capacity.
func smallerBucket(l mete.Limit, nodes, count int64, per time.Duration) mete.Limit {
	capacity := max(l.Capacity()/nodes, 1)
	if l.Algorithm() == mete.AlgLeakyBucket {
		return mete.LeakyBucket(count, per).WithQueue(capacity - 1)
	}
	bucket := mete.TokenBucket(count, per).WithBurst(capacity)
	if initial, ok := l.Initial(); ok {
		return bucket.WithInitial(initial / nodes)
	}
	if l.Warmup() > 0 {
		return bucket.WithWarmup(l.Warmup())
	}
	return bucket
}

// portion is a limit's share, worked out for a fleet of some size.
type portion struct {
	whole, share mete.Limit
	nodes        int64
}

// keptPortions is a prime, so that round counts and periods spread over it.
const keptPortions = 61

// shareOf is Share, remembered: making a limit takes longer than deciding by it.
func (s *Store) shareOf(l *mete.Limit) *mete.Limit {
	nodes := s.fleet.nodes.Load()
	hash := uint64(l.Count() + int64(l.Period()))
	slot := &s.portions[hash%keptPortions]
	p := slot.Load()
	if p == nil || p.nodes != nodes || p.whole != *l {
		p = &portion{whole: *l, share: Share(*l, nodes), nodes: nodes}
		slot.Store(p)
	}
	return &p.share
}
