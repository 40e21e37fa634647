// Package refusal keeps a flood of refused requests from a remote store, by
// repeating the remote's refusal in this process.
//
// Invariant: a request is answered here only if the remote has just refused the very
// same one, and this node has since changed no limit that refused it. Nothing is ever
// admitted here, and a cost that is owed always goes to the remote.
package refusal

import (
	"context"
	"hash/maphash"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
	"github.com/mete/mete/internal/fleet/failover"
)

// Horizon is the longest that a node repeats a refusal, under a lease or not.
const Horizon = 100 * time.Millisecond

// Store stands before the remote for requests that have no lease.
type Store struct {
	remote  *failover.Store
	changes *Changes
	epoch   time.Time
	clock   func() time.Time
	shards  [shardCount]shard
}

// New returns a store whose remote makes its calls through changes. clock is nil
// unless the remote goes by the caller's.
func New(remote *failover.Store, changes *Changes, clock func() time.Time) *Store {
	return &Store{remote: remote, changes: changes, epoch: time.Now(), clock: clock}
}

// Take is [failover.Store.Take].
func (s *Store) Take(ctx context.Context, entries []*entry.Entry) error {
	if len(entries) > chargesPerShard {
		return s.remote.Take(ctx, entries)
	}
	id := idOf(entries)
	shard := &s.shards[id%shardCount]
	known := shard.find(id)
	if known.last != nil {
		now := s.now()
		if known.last.answers(entries, now) {
			known.last.repeat(entries, now)
			return nil
		}
	}

	var next *refusal
	if known.isFlood() {
		next = s.begin(entries)
	}
	err := s.remote.Take(ctx, entries)
	if err != nil || !isRepeatable(entries) {
		return err
	}
	if next != nil {
		next.finish(entries, s.now())
	}
	shard.note(id, len(entries), next)
	return nil
}

// begin starts the refusal of a request that is about to be sent.
func (s *Store) begin(entries []*entry.Entry) *refusal {
	r := &refusal{verdicts: make([]verdict, len(entries)), sent: s.now()}
	for i, e := range entries {
		v := &r.verdicts[i]
		v.charge = e.Charge
		v.charge.Label = entry.KeepLabel(e.Label)
		v.counter = s.changes.Of(e.Key)
		v.changes = v.counter.all()
	}
	return r
}

func (s *Store) now() instant {
	elapsed := time.Since(s.epoch)
	if s.clock == nil {
		return instant{real: elapsed, deciding: elapsed}
	}
	return instant{real: elapsed, deciding: time.Duration(s.clock().UnixMicro()) * time.Microsecond}
}

// idOf hashes what mostly tells requests apart. A refusal compares the rest.
func idOf(entries []*entry.Entry) (id uint64) {
	for _, e := range entries {
		part := requestPart{key: e.Key, tenant: e.Tenant, before: id, cost: e.Cost, count: e.Limit.Count()}
		id = maphash.Comparable(seed, part)
	}
	return id
}

type requestPart struct {
	key, tenant mete.Key
	before      uint64
	cost, count int64
}
