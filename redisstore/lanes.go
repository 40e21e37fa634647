package redisstore

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/failover"
)

const maxLanes = failover.MaxShards

// lanes are the queues. A Cluster has one per shard, so that a shard that hangs
// holds up only its own keys. They affect nothing but batching: the client still
// routes each script.
type lanes struct {
	store   *remote
	cluster *redis.ClusterClient // nil on a single server

	all   [maxLanes]*lane
	byTag [tags]atomic.Uint32

	learning sync.Mutex
	learned  time.Time
}

// of returns the lane for a hash tag.
func (l *lanes) of(tag int) *lane { return l.all[l.byTag[tag].Load()] }

// number returns that of the key's lane.
func (l *lanes) number(key mete.Key) int { return int(l.byTag[tagOf(key)].Load()) }

// open makes a lane, and starts its senders.
func (l *lanes) open(number int) {
	lane := &lane{queue: queue{wake: make(chan struct{}, sendersPerLane)}, spare: l.store.newSender()}
	l.all[number] = lane
	for range sendersPerLane {
		l.store.senders.Go(func() { l.store.newSender().serve(lane) })
	}
}

// lane is one queue, with its senders.
type lane struct {
	queue queue
	clock redisClock
	// quiet is set while calls come one at a time, and are answered.
	quiet atomic.Bool
	// additions counts those that were made since Redis last had room; see full.go.
	additions atomic.Int64

	borrowing sync.Mutex // held by the caller who uses spare
	spare     *sender
}

// sendAlone lets a lone caller send for itself, which spares waking a sender
// and being woken. It reports false if the call must queue. Only a plain client
// that Open made is known to keep to a deadline; a cancellation waits for that.
func (l *lane) sendAlone(ctx context.Context, c *call) bool {
	spare := l.spare
	if !spare.store.punctual || !l.quiet.Load() {
		return false
	}
	borrowed := l.borrowing.TryLock()
	if !borrowed {
		return false
	}
	defer l.borrowing.Unlock()

	deadline := time.Now().Add(spare.store.timeout)
	if callers, ok := ctx.Deadline(); ok && callers.Before(deadline) {
		deadline = callers
	}
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	spare.batch = append(spare.batch[:0], c)
	spare.send(ctx)
	if c.err != nil {
		l.quiet.Store(false)
	}
	return true
}

// learn asks the client which shard has each tag, at most once a second. Other
// senders wait for it, or their callers would go on queuing in the wrong lanes.
func (l *lanes) learn(ctx context.Context) {
	if l.cluster == nil {
		return
	}
	l.learning.Lock()
	defer l.learning.Unlock()
	if time.Since(l.learned) < time.Second {
		return
	}
	shards := map[*redis.Client]int{}
	for tag := range tags {
		shard, err := l.cluster.MasterForKey(ctx, string(appendTag(nil, tag)))
		if err != nil {
			return // the lanes stay as they are, and the next batch tries again
		}
		lane, known := shards[shard]
		if !known {
			lane = len(shards) % maxLanes
			shards[shard] = lane
		}
		if l.all[lane] == nil {
			l.open(lane)
		}
		l.byTag[tag].Store(uint32(lane))
	}
	l.learned = time.Now()
}
