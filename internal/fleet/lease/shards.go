package lease

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/observe/loss"
)

// At most 65,536 keys are leased at once, in about 30 MB. The rest go exact.
// Shadows get no new lease past half of that.
const (
	shardCount     = 64
	leasesPerShard = 1024
)

type shard struct {
	sync.Mutex
	leases map[leaseID]*lease
	// The lease last used, since a hot key's callers queue for this lock.
	last   *lease
	lastID leaseID
	// A key gets a lease only when it comes again soon, so a cold one costs a
	// write here and nothing more.
	visits *[64]visit
}

// visit is a call that went to the remote for want of a lease.
type visit struct {
	hash uint64
	at   time.Duration
}

// leaseID includes the limit's figures, so that neither a block nor a refusal
// carries over to another limit.
type leaseID struct {
	state           mete.Key
	count, capacity int64
	period          time.Duration
}

var seed = maphash.MakeSeed()

func (s *Store) shardOf(key mete.Key, l *mete.Limit) (*shard, leaseID, uint64) {
	state := key.Under(*l)
	hash := maphash.Comparable(seed, state)
	id := leaseID{state: state, count: l.Count(), capacity: l.Capacity(), period: l.Period()}
	return &s.shards[hash%shardCount], id, hash
}

// lock returns the charge's lease, locked, or nil if it can have none.
func (s *Store) lock(c *mete.Charge, now time.Duration) *lease {
	shard, id, hash := s.shardOf(c.Key, &c.Limit)
	if c.Cost > id.capacity || id.count == 0 {
		return nil
	}
	shard.Lock()
	if shard.last == nil || shard.lastID != id {
		shard.last = shard.leases[id]
		shard.lastID = id
	}
	if shard.last != nil {
		return shard.last
	}
	before := shard.visit(hash, now)
	cold := before == 0
	crowded := c.Shadow && len(shard.leases) >= leasesPerShard/2
	if cold || crowded || s.closed.Err() != nil {
		shard.Unlock()
		return nil
	}
	shard.makeRoom()
	if len(shard.leases) >= leasesPerShard {
		shard.Unlock()
		return nil
	}
	s.tidying.Do(func() { s.background(s.keepTidy) })
	l := &lease{Mutex: &shard.Mutex, key: c.Key, limit: c.Limit, counter: s.changes.Of(c.Key), askedAt: before}
	shard.leases[id] = l
	return l
}

// visit notes a call, and returns the time of the key's last one if that was
// recent, or else 0.
func (sh *shard) visit(hash uint64, now time.Duration) (before time.Duration) {
	if sh.visits == nil {
		sh.visits = new([64]visit)
	}
	v := &sh.visits[hash/shardCount%uint64(len(sh.visits))]
	if v.hash == hash && now-v.at <= tidyEvery {
		before = v.at
	}
	*v = visit{hash, now}
	return before
}

// makeRoom drops a key that holds nothing if the shard is full, so that a stream
// of new keys cannot keep a hot one out.
func (sh *shard) makeRoom() {
	if sh.leases == nil {
		sh.leases = map[leaseID]*lease{}
	}
	tries := 8
	for id, l := range sh.leases {
		if len(sh.leases) < leasesPerShard || tries == 0 {
			return
		}
		tries--
		if l.held() == 0 && l.late == nil && l.size == 0 && l.flight == nil {
			delete(sh.leases, id)
		}
	}
}

func (s *Store) keepTidy() {
	ticker := time.NewTicker(tidyEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.tidy(false)
		case <-s.closed.Done():
			return
		}
	}
}

// tidy gives back the blocks that have expired, or all, and forgets idle keys.
func (s *Store) tidy(all bool) {
	var unused []mete.Amendment
	for i := range s.shards {
		unused = s.shards[i].tidy(unused, all, s.now())
	}
	var senders sync.WaitGroup
	for part := range slices.Chunk(unused, len(unused)/mostSenders+1) {
		senders.Go(func() { s.giveBack(context.Background(), part...) })
	}
	senders.Wait()
}

// mostSenders is how many calls give units back at once.
const mostSenders = 64

// tidy appends the amendments that give back the shard's lapsed units.
func (sh *shard) tidy(unused []mete.Amendment, all bool, now time.Duration) []mete.Amendment {
	sh.Lock()
	defer sh.Unlock()
	for id, l := range sh.leases {
		if all {
			l.abandon()
		}
		l.expire(now)
		if l.lapsed > 0 {
			unused = append(unused, l.surrender())
		}
		unused = append(unused, l.late...)
		l.late = nil
		empty := l.units == 0 && l.flight == nil
		idle := now-l.lastUse > tidyEvery
		if empty && (all || idle) {
			delete(sh.leases, id)
			sh.last = nil
		}
	}
	if len(sh.leases) == 0 {
		sh.leases = nil // a map never shrinks
	}
	return unused
}

// giveBack tries once. Units that neither arrive nor are kept for write-back stay
// charged, which errs on the strict side.
func (s *Store) giveBack(ctx context.Context, unused ...mete.Amendment) {
	answers := make([]mete.Decision, len(unused))
	err := s.remote.Amend(ctx, unused, answers)
	for i := range answers {
		if !answers[i].Allowed() {
			s.remote.Lost.Add(loss.NotRefunded, -unused[i].Change, err)
		}
	}
}
