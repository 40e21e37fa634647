package failover

import (
	"context"
	"errors"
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

// IsHeartbeat reports whether the key is the one that counts the nodes, which a
// remote must serve even when it is full.
func IsHeartbeat(key mete.Key) bool { return key == nodesKey }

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
		var outages [MaxShards]*outage // one that begins later has not been probed
		for i := range s.breakers {
			outages[i] = s.breakers[i].outage.Load()
		}
		well := s.checkShards(ctx, &outages)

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

// checkShards beats, probes the shards that are down, and reports which are well.
func (s *Store) checkShards(ctx context.Context, outages *[MaxShards]*outage) (well [MaxShards]bool) {
	home := s.Shard(nodesKey)
	var probes sync.WaitGroup
	for i, o := range outages {
		b := &s.breakers[i]
		switch {
		case i == home: // the beat is its probe
		case o == nil:
			well[i] = b.used.Load() && b.failures.Load() == 0
		case s.Shard(o.key) != i: // the key has moved, so callers must try for themselves
			well[i] = true
		default:
			probes.Go(func() { well[i] = s.probe(ctx, o.key) })
		}
	}
	alive := s.beat(ctx)
	probes.Wait()
	well[s.Shard(nodesKey)] = alive
	return well
}

// probe is a real write on the key's shard. A server that has become a replica
// still answers PING. One that only has no room for the probe serves other keys.
func (s *Store) probe(ctx context.Context, beside mete.Key) bool {
	charge := mete.Charge{Key: beside.Held(probeName), Limit: probeLimit, Cost: 1}
	err := s.Remote.Take(ctx, []mete.Charge{charge}, make([]mete.Decision, 1))
	return err == nil || errors.Is(err, ErrOneKey)
}

// beat counts the nodes, and reports whether the remote answered.
func (s *Store) beat(ctx context.Context) bool {
	f := &s.fleet
	start := time.Now()
	held, err := s.holdSlot(ctx)
	b := &s.breakers[s.Shard(nodesKey)]
	if err != nil {
		f.settling = settlingBeats
		if ctx.Err() == nil {
			s.failed(b, nodesKey, start, err)
		}
		return false
	}
	b.succeeded()

	nodes := max(held, 1)
	if f.settling > 0 && f.seen {
		nodes = max(nodes, f.nodes.Load())
	}
	f.seen = true
	f.settling = max(f.settling-1, 0)
	before := f.nodes.Swap(nodes)
	if nodes != before {
		s.Log.Info("the fleet has changed", "nodes", nodes)
	}
	return true
}

// holdSlot renews this node's slot, or takes one, and returns how many are held.
func (s *Store) holdSlot(ctx context.Context) (held int64, err error) {
	f := &s.fleet
	answer := make([]mete.Decision, 1)
	if f.holder != (mete.Key{}) {
		renewal := mete.Settlement{Key: nodesKey, Limit: nodesLimit, Holder: f.holder, Renew: nodeLapse}
		if err := s.Remote.Settle(ctx, []mete.Settlement{renewal}, answer); err != nil {
			return 0, err
		}
		held = nodesLimit.Count() - answer[0].Remaining
		lapsed := answer[0].Outcome == mete.Never || held == 0
		if !lapsed {
			return held, nil
		}
	}
	f.holder = mete.NewHolder()
	f.settling = settlingBeats
	slot := mete.Charge{Key: nodesKey, Limit: nodesLimit, Cost: 1, Holder: f.holder, Hold: nodeLapse}
	err = s.Remote.Take(ctx, []mete.Charge{slot}, answer)
	return nodesLimit.Count() - answer[0].Remaining, err
}

// leave frees the node's slot, so that the others' shares grow at once.
func (s *Store) leave() {
	if s.fleet.holder == (mete.Key{}) {
		return
	}
	leaving := []mete.Settlement{{Key: nodesKey, Limit: nodesLimit, Holder: s.fleet.holder, Forget: true}}
	// If this fails, the slot lapses.
	_ = s.call(context.Background(), nodesKey, func(ctx context.Context) error {
		return s.Remote.Settle(ctx, leaving, make([]mete.Decision, 1))
	})
}
