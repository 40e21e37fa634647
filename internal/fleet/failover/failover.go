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
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
	"github.com/mete/mete/internal/observe/loss"
)

// A Remote is a store that other processes share. Its Take returns an error
// whenever it did not decide, except for a fault in a shadow's key.
type Remote interface {
	mete.Bookkeeper
	// TakeExtra is Take for one charge with no hold or ban. If the cost is admitted
	// it charges up to extra units more, at most half of what the cost leaves, and
	// returns how many.
	TakeExtra(ctx context.Context, c mete.Charge, extra int64) (d mete.Decision, granted int64, err error)
}

// These mark the errors of a [Remote] that say more.
var (
	// ErrNotRun marks a call that certainly changed nothing.
	ErrNotRun = errors.New("the call was not made")
	// ErrOneKey marks a fault in one key's state, on a store that is well.
	ErrOneKey = errors.New("a key cannot be decided")
	// ErrNoRoom is an ErrOneKey for keys that a full store does not have. Take still
	// gives the other keys their verdicts.
	ErrNoRoom = fmt.Errorf("%w for lack of room", ErrOneKey)
	// ErrRegroup marks a call that changed nothing, because its keys have turned out
	// to be in different groups. It is for the coordinator, which divides them anew.
	ErrRegroup = errors.New("the keys cannot be decided in one call")
)

// Config describes the remote store and this node.
type Config struct {
	Remote Remote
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
	// Clock is set if Remote goes by the caller's clock, so that a share's windows are its own.
	Clock func() time.Time
}

// MaxShards is the number of breakers.
const MaxShards = 32

// Store stands before a remote store, and decides when that cannot.
type Store struct {
	Config
	// Lost has the usage that this node could not get into the remote.
	Lost *loss.Log

	shares     *mete.Memory // the usage of this node's shares
	usedShare  atomic.Bool
	portions   [keptPortions]atomic.Pointer[portion]
	exhausted  *exhausted
	remainders *remainders
	bans       bans
	ledger     ledger
	releases   releases
	breakers   [MaxShards]breaker
	fleet      fleet

	stop    func()
	stopped sync.WaitGroup
}

// New starts the heartbeat. It does not wait for the remote.
func New(c Config) (*Store, error) {
	shares, err := mete.NewMemory(mete.WithMaxMemory(c.MaxMemory), mete.WithClock(c.Clock))
	if err != nil {
		return nil, err
	}
	if c.Clock == nil {
		c.Clock = time.Now
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Store{
		Config:     c,
		Lost:       loss.New(c.Log),
		shares:     shares,
		exhausted:  newExhausted(c.MaxMemory / 8),
		remainders: newRemainders(c.MaxMemory/8, c.Clock),
		stop:       stop,
	}
	s.ledger = ledger{memory: shares, lost: s.Lost, now: c.Clock}
	s.fleet.nodes.Store(int64(c.Nodes))
	s.stopped.Go(func() { s.watch(ctx) })
	s.stopped.Go(func() { s.keepReleasing(ctx) })
	return s, nil
}

// Close stops the heartbeat and leaves the fleet. Usage that it cannot write back is lost.
func (s *Store) Close() {
	s.stop()
	s.stopped.Wait()
	s.abandon()
}

// Nodes returns the size of the fleet, as last seen.
func (s *Store) Nodes() int { return int(s.fleet.nodes.Load()) }

// LocalBytes returns the memory that holds this node's shares.
func (s *Store) LocalBytes() int64 { return s.shares.Bytes() }

// SetRooms is [mete.Memory.SetRooms] for this node's shares.
func (s *Store) SetRooms(user mete.Key, assured, others []mete.Room) {
	s.shares.SetRooms(user, assured, others)
}

// Down reports whether any breaker is open.
func (s *Store) Down() bool {
	for i := range s.breakers {
		if s.breakers[i].outage.Load() != nil {
			return true
		}
	}
	return false
}

// Take decides entries that are all on one shard, all or nothing. The error is
// as for [mete.Store.Take].
func (s *Store) Take(ctx context.Context, entries []*entry.Entry) error {
	err := s.call(ctx, entries[0].Key, func(ctx context.Context) error {
		return entry.Take(ctx, s.Remote, entries)
	})
	return s.conclude(ctx, entries, err)
}

// TakeExtra is Take for one entry, that also asks for a block; see [Remote].
func (s *Store) TakeExtra(ctx context.Context, e *entry.Entry, extra int64) (granted int64, err error) {
	entries := []*entry.Entry{e}
	if extra == 0 {
		return 0, s.Take(ctx, entries)
	}
	err = s.call(ctx, e.Key, func(ctx context.Context) (err error) {
		e.Decision, granted, err = s.Remote.TakeExtra(ctx, e.Charge, extra)
		return err
	})
	if err != nil {
		granted = 0
	}
	return granted, s.conclude(ctx, entries, err)
}

// conclude decides whatever the remote, which returned err, did not.
func (s *Store) conclude(ctx context.Context, entries []*entry.Entry, err error) error {
	if err == nil {
		s.accept(ctx, entries)
		return nil
	}
	if bad := entry.Check(entries); bad != nil {
		return bad
	}
	if errors.Is(err, ErrRegroup) {
		for _, e := range entries {
			if !e.Owed() { // a report's receipt shows that it was recorded all the same
				e.Decision = mete.Decision{}
			}
		}
		return err
	}
	if errors.Is(err, ErrNoRoom) {
		err = setApart(entries, err)
	}
	if errors.Is(err, ErrRegroup) { // the decisions show which reports were recorded
		return err
	}
	s.disown(entries, err)
	if !errors.Is(ctx.Err(), context.Canceled) {
		unavailable := s.takeLocally(ctx, entries, false, err)
		s.keepReports(ctx, entries, err)
		return unavailable
	}
	// Nobody is waiting for an answer.
	for _, e := range entries {
		e.Decision = unavailable(&e.Limit)
		e.Decision.Degraded = false
		e.Decision.Shadow = e.Shadow
	}
	return ctx.Err()
}

// setApart marks the entries that the remote had no room for, so that only they go
// to their policies. It returns [ErrRegroup], or cause if there are no others.
func setApart(entries []*entry.Entry, cause error) error {
	roomless := 0
	for _, e := range entries {
		if e.Decision.Outcome == mete.Unavailable {
			e.Apart = true
			roomless++
		}
	}
	if roomless == 0 || roomless == len(entries) {
		return cause
	}
	return ErrRegroup
}

// accept takes in the remote's decisions. A shadow whose key is at fault has none,
// and goes to its own policy.
func (s *Store) accept(ctx context.Context, entries []*entry.Entry) {
	for i, e := range entries {
		if e.Decision.Outcome != mete.Unavailable {
			budget := ofBudget(&e.Charge, &e.Decision)
			s.exhausted.note(&e.Charge, &budget)
			s.remainders.note(e.Key, &e.Limit, &budget, e.Shadow)
			continue
		}
		refused := entry.Outcome(entries) != mete.Allowed
		_ = s.takeLocally(ctx, entries[i:i+1], refused, ErrOneKey) // a shadow has no error
	}
}

// mostSpared is the most of a caller's time that is kept for deciding locally.
const mostSpared = 5 * time.Millisecond

// call runs f unless the key's breaker is open. It ends f a little before the
// caller's deadline, to leave time for an answer that is still of use.
func (s *Store) call(ctx context.Context, key mete.Key, f func(context.Context) error) error {
	b := &s.breakers[s.Shard(key)]
	if o := b.outage.Load(); o != nil {
		return o
	}
	start := time.Now()
	if deadline, ok := ctx.Deadline(); ok {
		left := deadline.Sub(start)
		allowed := left - min(left/10, mostSpared)
		if allowed < s.Timeout {
			var cancel func()
			ctx, cancel = context.WithDeadline(ctx, start.Add(allowed))
			defer cancel()
		}
	}
	err := f(ctx)
	switch {
	case err == nil || errors.Is(err, ErrOneKey) || errors.Is(err, ErrRegroup):
		b.succeeded()
	case errors.Is(err, mete.ErrInvalid): // the caller's fault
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

// Reset is [mete.Store.Reset]. It clears this node's share too.
func (s *Store) Reset(ctx context.Context, key mete.Key, limit mete.Limit) error {
	if err := s.shares.Reset(ctx, key, limit); err != nil {
		return err
	}
	s.exhausted.forget(key.Under(limit))
	s.exhausted.forget(key.Ban())
	s.remainders.forget(key.Under(limit))
	s.bans.lift(key)
	if err := s.clearLedger(ctx, key, limit); err != nil {
		return err
	}
	return s.call(ctx, key, func(ctx context.Context) error { return s.Remote.Reset(ctx, key, limit) })
}

// clearLedger keeps the key's unsent usage from undoing a reset. What a record needs
// is sent ahead of the reset, and the rest is dropped.
func (s *Store) clearLedger(ctx context.Context, key mete.Key, limit mete.Limit) error {
	current := account{key: key, limit: limit}
	if isWindow(&limit) {
		current.end = s.ledger.windowNow(&limit)
	}
	owed := s.ledger.withdraw(ctx, current)
	if !owed.mayBeRecorded() || owed.units == 0 {
		return nil
	}
	s.putBack(ctx, owed)
	return s.call(ctx, key, func(ctx context.Context) error { return s.write(ctx, []account{current}) })
}
