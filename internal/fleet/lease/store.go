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
	"github.com/mete/mete/internal/fleet/entry"
	"github.com/mete/mete/internal/fleet/failover"
	"github.com/mete/mete/internal/fleet/refusal"
)

// Store holds a node's leases.
type Store struct {
	remote  *failover.Store
	changes *refusal.Changes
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

// New returns a store whose calls end within timeout, as the remote's do. The
// remote makes them through changes.
func New(remote *failover.Store, changes *refusal.Changes, timeout time.Duration) *Store {
	// The epoch is in the past, so that time 0 can mean never.
	s := &Store{remote: remote, changes: changes, timeout: timeout, epoch: time.Now().Add(-time.Nanosecond)}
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
	if s.closed.Err() != nil {
		return false
	}
	s.working.Go(f)
	return true
}

// Take decides an entry that is [entry.Entry.Leased], as a request of its own.
func (s *Store) Take(ctx context.Context, e *entry.Entry) error {
	badInput := e.Cost < 0 || e.Holder != mete.Key{} || e.Limit.Err() != nil
	if badInput {
		return entry.Check([]*entry.Entry{e})
	}
	now := s.now()
	l := s.lock(&e.Charge, now)
	if l == nil {
		return s.remote.Take(ctx, []*entry.Entry{e})
	}
	l.lastUse = now
	onlyLooks := e.Peek && !e.Refused
	if !onlyLooks {
		l.asked = min(l.asked+e.Cost, mete.MaxUnits)
	}
	answered := l.answer(&e.Charge, &e.Decision, now)
	if answered {
		s.refill(l, now)
		l.Unlock()
		return nil
	}
	if onlyLooks || e.Cost == 0 || now < l.directUntil {
		l.Unlock()
		return s.remote.Take(ctx, []*entry.Entry{e})
	}
	defer l.Unlock()
	return s.fetch(ctx, l, e, now)
}

// fetch decides an entry that the lease could not.
func (s *Store) fetch(ctx context.Context, l *lease, e *entry.Entry, now time.Duration) error {
	mayWaitTwice := l.flight != nil || l.held() > 0 || e.Refused
	if mayWaitTwice { // the waits share one timeout
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, s.timeout)
		defer cancel()
	}
	answered, now := s.awaitBlock(ctx, l, e, now)
	if answered {
		return nil
	}

	var extra int64
	if l.flight == nil && now >= l.directUntil {
		extra = l.nextSize(e.Cost, now)
	}
	// A request that is refused anyway buys its units for the block, so that a
	// flood of them does not ask each time.
	if e.Refused && extra >= e.Cost {
		purchase := *e
		purchase.Cost = 0
		purchase.Peek = false
		_ = s.ask(ctx, l, &purchase, extra) // if this fails, so does the call below
		answered = l.answer(&e.Charge, &e.Decision, s.now())
		if answered {
			return nil
		}
		extra = 0
	}
	err := s.ask(ctx, l, e, extra)

	d := &e.Decision
	refusedByRemote := d.Outcome == mete.Limited && !d.Degraded
	oddUnitsWouldDo := l.held() > 0 && d.Remaining+l.held() >= e.Cost
	if refusedByRemote && oddUnitsWouldDo {
		s.returnBlock(ctx, l)
		err = s.ask(ctx, l, e, 0)
	}
	if d.Allowed() && !d.Degraded {
		d.Remaining += l.units
	}
	if !d.Degraded {
		d.Used = max(d.Used-l.held(), 0)
	}
	return err
}

// awaitBlock waits for a block that is on its way and has room for the entry. It
// reports whether that decided the entry, and the time.
func (s *Store) awaitBlock(ctx context.Context, l *lease, e *entry.Entry, now time.Duration) (bool, time.Duration) {
	// Most of the time is kept for a call of its own, which must not fail for lack of it.
	until := now + patience(ctx)/8
	for l.flight != nil && l.promised+e.Cost <= l.size && now < until && ctx.Err() == nil {
		flight := l.flight
		l.promised += e.Cost
		l.Unlock()
		select {
		case <-flight:
		case <-time.After(until - now):
		case <-ctx.Done():
		}
		l.Lock()
		now = s.now()
		answered := l.answer(&e.Charge, &e.Decision, now)
		if answered {
			return true, now
		}
	}
	return false, now
}

func patience(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return 0
}

// returnBlock gives back all that the lease holds, with it unlocked meanwhile.
func (s *Store) returnBlock(ctx context.Context, l *lease) {
	l.abandon()
	back := l.surrender()
	l.Unlock()
	defer l.Lock()
	s.giveBack(ctx, back)
}

// ask sends the entry to the remote, with the lease unlocked meanwhile, and asks
// for a block of extra units.
func (s *Store) ask(ctx context.Context, l *lease, e *entry.Entry, extra int64) error {
	if extra > 0 {
		s.requests.Add(1)
		if l.flight == nil {
			l.takeOff()
		}
		defer l.land()
	}
	l.Unlock()
	x := exchange{extra: extra, sent: s.now(), corrections: l.counter.Corrections()}
	given, err := s.remote.TakeExtra(ctx, e, extra)
	l.Lock()
	if extra > 0 && e.Decision.Degraded {
		s.failures.Add(1)
	}
	x.given = given
	x.answered = s.now()
	l.learn(&e.Charge, &e.Decision, x)
	return err
}

// refill asks for a busy key's next block before this one runs out.
func (s *Store) refill(l *lease, now time.Duration) {
	if l.units >= l.refillAt || l.flight != nil {
		return
	}
	l.refillAt = 0
	extra := l.nextSize(0, now)
	if extra < busy {
		return
	}
	started := s.background(func() {
		l.Lock()
		defer l.Unlock()
		// Asking ahead is for nobody in particular, so no share is charged if it fails.
		ahead := entry.Entry{Key: l.key, Limit: l.limit, Label: l.label, OnFailure: mete.FailRefuse}
		_ = s.ask(context.Background(), l, &ahead, extra) // the lease has learnt of any failure
	})
	if started {
		l.takeOff()
	}
}

// Amend is [mete.Store.Amend]. A refund to a block that is still held stays in it.
func (s *Store) Amend(ctx context.Context, amendments []mete.Amendment, decisions []mete.Decision) error {
	if err := mete.CheckAmendments(amendments); err != nil {
		return err
	}
	if len(amendments) == 1 {
		kept := s.takeBack(&amendments[0], &decisions[0])
		if kept {
			return nil
		}
	}
	return s.remote.Amend(ctx, amendments, decisions)
}

// takeBack puts a refund in the block that it came from, if it can.
func (s *Store) takeBack(a *mete.Amendment, d *mete.Decision) bool {
	isRefund := a.Change < 0 && !a.Cancel
	namesACharge := a.Receipt != 0 && a.Basis == mete.FromStore
	if !isRefund || !namesACharge {
		return false
	}
	shard, id, _ := s.shardOf(a.Key, &a.Limit)
	shard.Lock()
	defer shard.Unlock()
	l := shard.leases[id]
	now := s.now()
	if l == nil || l.receipt != a.Receipt || now >= l.expires {
		return false
	}
	l.units -= a.Change
	return l.answer(&mete.Charge{Key: l.key, Limit: l.limit}, d, now)
}

// Reset is [mete.Store.Reset]. It ends this node's block and refusal too.
func (s *Store) Reset(ctx context.Context, key mete.Key, limit mete.Limit) error {
	s.recall(ctx, key, &limit)
	return s.remote.Reset(ctx, key, limit)
}

// Grant is [mete.Bookkeeper.Grant]. It ends this node's block and refusal too.
func (s *Store) Grant(ctx context.Context, g mete.Grant) (d mete.Decision, repeated bool, err error) {
	s.recall(ctx, g.Key, &g.Limit)
	return s.remote.Grant(ctx, g)
}

// recall gives back the key's blocks, under any count.
func (s *Store) recall(ctx context.Context, key mete.Key, limit *mete.Limit) {
	shard, recalled, _ := s.shardOf(key, limit)
	var unused []mete.Amendment
	shard.Lock()
	for id, l := range shard.leases {
		if id.state != recalled.state {
			continue
		}
		l.abandon()
		if l.lapsed > 0 {
			unused = append(unused, l.surrender())
		}
	}
	shard.Unlock()
	s.giveBack(ctx, unused...)
}
