// Package failover keeps limiting while a remote store cannot.
//
// A charge that the remote fails to decide goes to its own failure policy. The
// default, local, counts it in this process against the node's share of the
// limit. A heartbeat counts the nodes, and is the probe that ends an outage.
//
// Invariant: in an outage a node admits at most its share, so the fleet adds at
// most one limit to what the remote admitted.
package failover

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete"
)

// A remote store's Take returns an error whenever it did not decide, whatever the
// charges' policies, except for a fault in a shadow's key. These mark the errors
// that say more.
var (
	// ErrNotRun marks a call that certainly changed nothing.
	ErrNotRun = errors.New("the call was not made")
	// ErrOneKey marks a fault in one key's state, on a store that is well.
	ErrOneKey = errors.New("a key cannot be decided")
)

// Config describes the remote store and this node.
type Config struct {
	Remote mete.Store
	// Timeout is the longest that a call to Remote takes.
	Timeout time.Duration
	// Shard numbers, below MaxShards, the parts of Remote that fail apart. All
	// the charges of one Take must be on one.
	Shard func(mete.Key) int
	// Nodes is the size of the fleet until Remote has told it.
	Nodes int
	// MaxMemory bounds the usage that is kept in this process.
	MaxMemory int64
	Log       *slog.Logger
}

// MaxShards is the number of breakers.
const MaxShards = 32

// Store is a [mete.Store] around a remote one.
type Store struct {
	Config
	local     *mete.Memory
	usedLocal atomic.Bool
	exhausted *exhausted
	ledger    ledger
	breakers  [MaxShards]breaker
	fleet     fleet
	portions  [61]atomic.Pointer[portion]

	stop    func()
	stopped sync.WaitGroup
}

// New starts the heartbeat. It does not wait for the remote.
func New(c Config) (*Store, error) {
	local, err := mete.NewMemory(mete.WithMaxMemory(c.MaxMemory))
	if err != nil {
		return nil, err
	}
	s := &Store{Config: c, local: local, exhausted: newExhausted(c.MaxMemory / 8), ledger: ledger{memory: local}}
	s.fleet.nodes.Store(int64(c.Nodes))
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	s.stopped.Go(func() { s.watch(ctx) })
	return s, nil
}

// Close stops the heartbeat and leaves the fleet.
func (s *Store) Close() {
	s.stop()
	s.stopped.Wait()
}

// Nodes returns the size of the fleet, as last seen.
func (s *Store) Nodes() int { return int(s.fleet.nodes.Load()) }

// LocalBytes returns the memory that holds this node's shares.
func (s *Store) LocalBytes() int64 { return s.local.Bytes() }

// Down reports whether any breaker is open.
func (s *Store) Down() bool {
	for i := range s.breakers {
		if s.breakers[i].outage.Load() != nil {
			return true
		}
	}
	return false
}

// Take implements [mete.Store].
func (s *Store) Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	if len(charges) == 0 {
		return nil
	}
	err := s.call(ctx, charges[0].Key, func(ctx context.Context) error { return s.Remote.Take(ctx, charges, decisions) })
	if err == nil {
		s.exhausted.note(charges, decisions)
		s.takeUndecided(ctx, charges, decisions)
		return nil
	}
	if bad := mete.CheckCharges(charges); bad != nil {
		return bad
	}
	if errors.Is(ctx.Err(), context.Canceled) { // nobody is waiting for an answer
		for i := range charges {
			decisions[i] = mete.Decision{Outcome: mete.Unavailable, Shadow: charges[i].Shadow, Limit: charges[i].Limit.Count()}
		}
		return ctx.Err()
	}
	return s.takeLocally(ctx, charges, decisions, err)
}

// call runs f unless the key's breaker is open. It ends f a little before the
// caller's deadline, to leave time for an answer that is still of use.
func (s *Store) call(ctx context.Context, key mete.Key, f func(context.Context) error) error {
	b := &s.breakers[s.Shard(key)]
	if o := b.outage.Load(); o != nil {
		return o
	}
	start := time.Now()
	if deadline, ok := ctx.Deadline(); ok {
		if early := deadline.Add(-min(deadline.Sub(start)/10, 5*time.Millisecond)); early.Sub(start) < s.Timeout {
			var cancel func()
			ctx, cancel = context.WithDeadline(ctx, early)
			defer cancel()
		}
	}
	err := f(ctx)
	switch {
	case err == nil || errors.Is(err, ErrOneKey):
		b.succeeded()
	case errors.Is(err, mete.ErrInvalid):
	case hurried(ctx) && time.Since(start) < s.Timeout/2: // says little about the remote
	default:
		s.failed(b, key, start, err)
	}
	return err
}

// hurried reports whether ctx has ended. A socket can notice a deadline before
// the context does.
func hurried(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && time.Until(deadline) <= 0
}

// Amend implements [mete.Store]. Each amendment goes to where its charge was made.
func (s *Store) Amend(ctx context.Context, amendments []mete.Amendment, decisions []mete.Decision) (cause error) {
	if err := mete.CheckAmendments(amendments); err != nil {
		return err
	}
	clear(decisions[:len(amendments)])
	for i := 0; i < len(amendments) && s.usedLocal.Load(); i++ {
		if a := &amendments[i]; a.Receipt < 0 || a.Holder != (mete.Key{}) {
			if d := s.amendLocally(ctx, *a); d.Outcome != mete.Never { // else the hold is the remote's
				decisions[i] = d
			}
		}
	}
	var to int
	for from := 0; from < len(amendments); from = to {
		if to = from + 1; decisions[from].Outcome != 0 {
			continue
		}
		for to < len(amendments) && decisions[to].Outcome == 0 && s.Shard(amendments[to].Key) == s.Shard(amendments[from].Key) {
			to++
		}
		if err := s.amendRemotely(ctx, amendments[from:to], decisions[from:to]); cause == nil {
			cause = err
		}
	}
	return cause
}

func (s *Store) amendRemotely(ctx context.Context, amendments []mete.Amendment, decisions []mete.Decision) (cause error) {
	err := s.call(ctx, amendments[0].Key, func(ctx context.Context) error { return s.Remote.Amend(ctx, amendments, decisions) })
	for i := range amendments {
		a, d := &amendments[i], &decisions[i]
		switch {
		case d.Banned:
			s.exhausted.remember(a.Key.Under(a.Limit), &a.Limit, a.Ban, true, true)
		case d.Outcome == mete.Allowed && d.Remaining > 0:
			s.exhausted.forget(a.Key.Under(a.Limit))
		case d.Outcome == mete.Allowed || d.Outcome == mete.Never:
		case a.Change > 0 && errors.Is(err, ErrNotRun): // usage that has happened must not be lost
			*d = s.amendLocally(ctx, *a)
		default:
			*d = mete.Decision{Outcome: mete.Unavailable, Degraded: true, Limit: a.Limit.Count()}
		}
		if d.Outcome == mete.Unavailable {
			cause = err
		}
	}
	return cause
}

// Reset implements [mete.Store]. It clears this node's share too.
func (s *Store) Reset(ctx context.Context, key mete.Key, limit mete.Limit) error {
	if err := s.local.Reset(ctx, key, limit); err != nil {
		return err
	}
	s.exhausted.forget(key.Under(limit))
	s.ledger.withdraw(ctx, account{key, limit})
	return s.call(ctx, key, func(ctx context.Context) error { return s.Remote.Reset(ctx, key, limit) })
}
