package refusal

import (
	"sync"
	"time"
)

const (
	// At most 32,768 charges are remembered, in about 20 MB and their labels.
	shardCount      = 64
	chargesPerShard = 512
	// A request is a flood once it has been refused so many times without a lull.
	// Any slower caller gets the remote's own answer, which sees every node's changes.
	floodRefusals = 8
	lull          = 2 * Horizon
	sweepEvery    = time.Second
)

// shard has the streaks of some requests, by their IDs.
type shard struct {
	mu      sync.Mutex
	streaks map[uint64]streak
	charges int // in all the streaks' requests
}

// A streak is the remote's refusals of one request.
type streak struct {
	refusals int
	charges  int
	at       time.Time // of the latest
	last     *refusal  // kept only in a flood
}

func (s *streak) isFlood() bool { return s.refusals >= floodRefusals }

func (s *streak) isOver(now time.Time) bool { return now.Sub(s.at) > lull }

func (sh *shard) find(id uint64) streak {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	return sh.streaks[id]
}

// note counts a refusal of a request of so many charges, and keeps r, which may be nil.
func (sh *shard) note(id uint64, charges int, r *refusal) {
	now := time.Now()
	sh.mu.Lock()
	defer sh.mu.Unlock()
	s, known := sh.streaks[id]
	if !known {
		sh.makeRoom(charges)
	}
	if s.isOver(now) {
		s = streak{charges: charges}
		r = nil
	}
	s.refusals = min(s.refusals+1, floodRefusals)
	s.at = now
	if r != nil {
		s.last = r
	}
	sh.streaks[id] = s
}

// makeRoom empties a full shard. A flood is back after a few calls, so a stream of
// new keys cannot keep it out.
func (sh *shard) makeRoom(charges int) {
	if sh.streaks == nil {
		sh.streaks = map[uint64]streak{}
		time.AfterFunc(sweepEvery, sh.sweep)
	}
	if sh.charges+charges > chargesPerShard {
		clear(sh.streaks)
		sh.charges = 0
	}
	sh.charges += charges
}

// sweep forgets the streaks that are over, and comes again while any are left.
func (sh *shard) sweep() {
	now := time.Now()
	sh.mu.Lock()
	defer sh.mu.Unlock()
	for id, s := range sh.streaks {
		if s.isOver(now) {
			delete(sh.streaks, id)
			sh.charges -= s.charges
		}
	}
	if len(sh.streaks) == 0 {
		sh.streaks = nil // a map never shrinks
		return
	}
	time.AfterFunc(sweepEvery, sh.sweep)
}
