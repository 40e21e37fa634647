package failover

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete"
)

const (
	beatEvery = 500 * time.Millisecond
	// A node that has missed this much is no longer counted.
	nodeLapse = 3 * time.Second
	// After an outage the nodes come back one by one, and the first would think
	// itself alone. For this many beats the count may only rise.
	settlingBeats = 4
)

// Each live node holds one slot of this limit. No rule can have the name.
var (
	nodesKey   = mete.NewKey("\x00nodes")
	nodesLimit = mete.Concurrency(1_000_000)
	probeName  = mete.NewKey("\x00probe")
	probeLimit = mete.FixedWindow(mete.MaxUnits, time.Second)
)

// fleet is this node's view of the others. All but nodes is the heartbeat's own.
type fleet struct {
	nodes    atomic.Int64
	holder   mete.Key // zero until a slot has been asked for
	seen     bool
	settling int
}

// watch beats and probes until ctx ends.
func (s *Store) watch(ctx context.Context) {
	ticker := time.NewTicker(beatEvery)
	defer ticker.Stop()
	var writing sync.WaitGroup
	defer s.leave()
	defer writing.Wait()
	for ctx.Err() == nil {
		var well [MaxShards]bool
		var outages [MaxShards]*outage // only these have been probed
		var probes sync.WaitGroup
		for i := range s.breakers {
			o := s.breakers[i].outage.Load()
			if outages[i] = o; o == nil {
				well[i] = s.breakers[i].failures.Load() == 0 && s.breakers[i].used.Load()
			} else if i != s.Shard(nodesKey) {
				probes.Go(func() { well[i] = s.Shard(o.key) != i || s.probe(ctx, o.key) })
			}
		}
		home, alive := s.Shard(nodesKey), s.beat(ctx)
		probes.Wait()
		well[home] = alive

		// Usage goes back before callers do, unless there is a great deal of it.
		select {
		case <-s.writeBack(ctx, &writing, well):
		case <-time.After(beatEvery):
		}
		for i, o := range outages {
			if o != nil && well[i] {
				s.recovered(&s.breakers[i])
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// probe is a real write on the key's shard. A server that is full, or has become
// a replica, still answers PING.
func (s *Store) probe(ctx context.Context, beside mete.Key) bool {
	charge := mete.Charge{Key: beside.Held(probeName), Limit: probeLimit, Cost: 1}
	return s.Remote.Take(ctx, []mete.Charge{charge}, make([]mete.Decision, 1)) == nil
}

// beat renews this node's slot, or takes one, and counts those that are held.
func (s *Store) beat(ctx context.Context) bool {
	f, start := &s.fleet, time.Now()
	d := []mete.Decision{{Outcome: mete.Never}}
	var err error
	if f.holder != (mete.Key{}) {
		err = s.Remote.Amend(ctx, []mete.Amendment{{Key: nodesKey, Limit: nodesLimit, Holder: f.holder, Renew: nodeLapse}}, d)
	}
	if err == nil && (d[0].Outcome == mete.Never || d[0].Remaining == nodesLimit.Count()) {
		f.holder, f.settling = mete.NewHolder(), settlingBeats
		err = s.Remote.Take(ctx, []mete.Charge{{Key: nodesKey, Limit: nodesLimit, Cost: 1, Holder: f.holder, Hold: nodeLapse}}, d)
	}
	if err != nil {
		if f.settling = settlingBeats; ctx.Err() == nil {
			s.failed(&s.breakers[s.Shard(nodesKey)], nodesKey, start, err)
		}
		return false
	}
	s.breakers[s.Shard(nodesKey)].succeeded()

	nodes := max(nodesLimit.Count()-d[0].Remaining, 1)
	if f.settling > 0 && f.seen {
		nodes = max(nodes, f.nodes.Load())
	}
	f.seen, f.settling = true, max(f.settling-1, 0)
	if f.nodes.Swap(nodes) != nodes {
		s.Log.Info("the fleet has changed", "nodes", nodes)
	}
	return true
}

// leave frees the node's slot, so that the others' shares grow at once.
func (s *Store) leave() {
	if s.fleet.holder == (mete.Key{}) {
		return
	}
	leaving := []mete.Amendment{{Key: nodesKey, Limit: nodesLimit, Holder: s.fleet.holder, Forget: true}}
	// If this fails, the slot lapses.
	_ = s.call(context.Background(), nodesKey, func(ctx context.Context) error {
		return s.Remote.Amend(ctx, leaving, make([]mete.Decision, 1))
	})
}
