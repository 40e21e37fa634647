// Package lease decides hot keys in this process, from blocks of units that a
// remote store has been paid for first.
//
// Blocks start at nothing beyond a request's own cost, follow demand, and are at
// most half of what the remote has left. They expire within a second and at a
// window's end, and what is unused goes back.
//
// Invariant: every unit admitted was charged to the remote beforehand, so total
// admissions never exceed total quota. Only their timing shifts, by the blocks
// outstanding.
package lease

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/split"
)

// Store is a [mete.Store] that leases the charges that ask for it, and passes on
// the rest.
type Store struct {
	remote  mete.Store
	timeout time.Duration
	epoch   time.Time
	shards  [shardCount]shard

	requests, failures atomic.Uint64

	closing sync.RWMutex // held to start work in the background
	closed  context.Context
	close   func()
	tidying sync.Once
	working sync.WaitGroup
}

// New returns a store whose calls end within timeout, as the remote's do.
func New(remote mete.Store, timeout time.Duration) *Store {
	s := &Store{remote: remote, timeout: timeout, epoch: time.Now().Add(-1)}
	s.closed, s.close = context.WithCancel(context.Background())
	return s
}

// Close gives back every block.
func (s *Store) Close() {
	s.closing.Lock()
	s.close()
	s.closing.Unlock()
	s.working.Wait()
	s.tidy(true)
}

// Stats returns how often a block was asked for, and how often the remote then
// gave no answer.
func (s *Store) Stats() (requests, failures uint64) { return s.requests.Load(), s.failures.Load() }

func (s *Store) now() time.Duration { return time.Since(s.epoch) }

// background runs f unless the store is closed, and reports whether it will.
func (s *Store) background(f func()) bool {
	s.closing.RLock()
	defer s.closing.RUnlock()
	if s.closed.Err() == nil {
		s.working.Go(f)
	}
	return s.closed.Err() == nil
}

// Take implements [mete.Store].
func (s *Store) Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	first := 0
	for first < len(charges) && !charges[first].Leased() {
		first++
	}
	switch {
	case first == len(charges):
		return s.remote.Take(ctx, charges, decisions)
	case len(charges) == 1:
		return leased{s}.Take(ctx, charges, decisions)
	}
	// Leases go first, each alone: giving a unit back to one costs no round trip.
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	return split.Take(ctx, charges, decisions, func(i int) (int, mete.Store) {
		if charges[i].Leased() {
			return i, leased{s}
		}
		return len(charges), s.remote
	})
}

// leased is the store, for a request that is one leased charge.
type leased struct{ *Store }

func (s leased) Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	if err := mete.CheckCharges(charges); err != nil {
		return err
	}
	c, d, now := &charges[0], &decisions[0], s.now()
	l := s.lock(c, now)
	if l == nil {
		return s.remote.Take(ctx, charges, decisions)
	}
	if l.lastUse = now; !c.Peek {
		l.asked = min(l.asked+c.Cost, mete.MaxUnits)
	}
	if l.answer(c, d, now) {
		s.refill(l, now)
		l.Unlock()
		return nil
	}
	if c.Peek || c.Cost == 0 || now < l.directUntil {
		l.Unlock()
		return s.remote.Take(ctx, charges, decisions)
	}
	return s.fetch(ctx, l, c, d, now)
}

// fetch decides a charge that the lease could not, and unlocks it.
func (s *Store) fetch(ctx context.Context, l *lease, c *mete.Charge, d *mete.Decision, now time.Duration) error {
	if l.flight != nil || l.held() > 0 || c.Refused { // there may be several waits, and they share one timeout
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, s.timeout)
		defer cancel()
	}
	// Most of the time is kept for a call of its own, which must not fail for lack of it.
	for until := now + patience(ctx)/8; l.flight != nil && l.promised+c.Cost <= l.size && now < until && ctx.Err() == nil; {
		flight := l.flight
		l.promised += c.Cost
		l.Unlock()
		timer := time.NewTimer(until - now)
		select {
		case <-flight:
		case <-timer.C:
		case <-ctx.Done():
		}
		timer.Stop()
		l.Lock()
		if now = s.now(); l.answer(c, d, now) {
			l.Unlock()
			return nil
		}
	}

	// A request that is refused anyway buys its units for the block, so that a
	// flood of them does not ask each time.
	ask := *c
	if l.flight == nil && now >= l.directUntil {
		ask.Extra = l.nextSize(c.Cost, now)
	}
	if c.Refused && ask.Extra >= c.Cost {
		ask.Refused, ask.Cost = false, 0
		_ = s.ask(ctx, l, &ask, d) // if this fails, so does the call below
		if l.answer(c, d, s.now()) {
			l.Unlock()
			return nil
		}
		ask = *c
	}
	err := s.ask(ctx, l, &ask, d)
	if d.Outcome == mete.Limited && !d.Degraded && l.held() > 0 && d.Remaining+l.held() >= c.Cost {
		// The block's odd units are what is missing.
		l.abandon()
		back := l.surrender()
		l.refuseUntil, ask.Extra = 0, 0
		l.Unlock()
		s.giveBack(ctx, back)
		l.Lock()
		err = s.ask(ctx, l, &ask, d)
	}
	if d.Extra = 0; d.Allowed() && !d.Degraded {
		d.Remaining += l.units
	}
	l.Unlock()
	return err
}

func patience(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return 0
}

// ask sends the charge to the remote, with the lease unlocked meanwhile.
func (s *Store) ask(ctx context.Context, l *lease, c *mete.Charge, d *mete.Decision) error {
	if c.Extra > 0 {
		s.requests.Add(1)
		if l.flight == nil {
			l.flight, l.promised = make(chan struct{}), 0
		}
		defer func() {
			close(l.flight)
			l.flight = nil
		}()
	}
	l.Unlock()
	sent, answers := s.now(), make([]mete.Decision, 1)
	err := s.remote.Take(ctx, []mete.Charge{*c}, answers)
	l.Lock()
	if *d = answers[0]; d.Degraded && c.Extra > 0 {
		s.failures.Add(1)
	}
	l.learn(c, d, sent, s.now())
	return err
}

// refill asks for a busy key's next block before this one runs out.
func (s *Store) refill(l *lease, now time.Duration) {
	if l.units >= l.refillAt || l.flight != nil {
		return
	}
	ahead := l.charge
	if l.refillAt, ahead.Extra = 0, l.nextSize(0, now); ahead.Extra < busy {
		return
	}
	if s.background(func() {
		l.Lock()
		defer l.Unlock()
		_ = s.ask(context.Background(), l, &ahead, new(mete.Decision)) // the lease has learnt of any failure
	}) {
		l.flight, l.promised = make(chan struct{}), 0
	}
}

// Amend implements [mete.Store]. A refund to a block that is still held stays in it.
func (s *Store) Amend(ctx context.Context, amendments []mete.Amendment, decisions []mete.Decision) error {
	if len(amendments) == 1 && mete.CheckAmendments(amendments) == nil && s.takeBack(&amendments[0], &decisions[0]) {
		return nil
	}
	return s.remote.Amend(ctx, amendments, decisions)
}

func (s *Store) takeBack(a *mete.Amendment, d *mete.Decision) bool {
	if a.Change >= 0 || a.Receipt <= 0 || a.Cancel {
		return false
	}
	shard, id, _ := s.shardOf(a.Key, &a.Limit)
	shard.Lock()
	defer shard.Unlock()
	l, now := shard.leases[id], s.now()
	if l == nil || l.receipt != a.Receipt || now >= l.expires {
		return false
	}
	l.units -= a.Change
	return l.answer(&l.charge, d, now)
}

// Reset implements [mete.Store]. It forgets this node's block and refusal too.
func (s *Store) Reset(ctx context.Context, key mete.Key, limit mete.Limit) error {
	shard, reset, _ := s.shardOf(key, &limit)
	shard.Lock()
	for id, l := range shard.leases {
		if id.state == reset.state {
			l.units, l.lapsed, l.refuseUntil = 0, 0, 0
		}
	}
	shard.Unlock()
	return s.remote.Reset(ctx, key, limit)
}
