package failover

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mete/mete"
)

// ledger is the local usage that the remote has not heard of. It is counted
// beside each share, by the same algorithm with room for anything, so that it
// ages, and is refunded, just as the usage itself. Buckets have none: their
// shares refilled as they went.
type ledger struct {
	memory  *mete.Memory
	writing atomic.Bool

	mu       sync.Mutex
	accounts map[mete.Key]account
}

// Usage under more keys than this, in one outage, is not written back.
const maxAccounts = 100_000

// account is a key with usage in the ledger.
type account struct {
	key   mete.Key
	limit mete.Limit
}

var ledgerName = mete.NewKey("\x00ledger")

func isBooked(a mete.Algorithm) bool {
	return a != mete.AlgTokenBucket && a != mete.AlgLeakyBucket && a != mete.AlgConcurrency
}

// book returns where the account's usage is counted, if it is.
func (a account) book() (mete.Key, mete.Limit, bool) {
	if !isBooked(a.limit.Algorithm()) {
		return mete.Key{}, mete.Limit{}, false
	}
	var room int64 = mete.MaxUnits
	if a.limit.Algorithm() == mete.AlgSlidingLog {
		room = 1_000_000 // the most that a log counts
	}
	return a.key.Held(ledgerName), a.limit.WithCount(room), true
}

// enter calls f on the account's book, with the ledger locked.
func (l *ledger) enter(a account, shadow bool, f func(mete.Key, mete.Limit)) {
	key, limit, ok := a.book()
	if !ok {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	id := key.Under(limit)
	if _, open := l.accounts[id]; !open {
		most := maxAccounts
		if shadow {
			most /= 2
		}
		if len(l.accounts) >= most {
			return
		}
		if l.accounts == nil {
			l.accounts = map[mete.Key]account{}
		}
		l.accounts[id] = a
	}
	f(key, limit)
}

// The ledger's own errors are all for want of memory, and lose only write-back.

func (l *ledger) charge(ctx context.Context, c *mete.Charge) {
	l.enter(account{c.Key, c.Limit}, c.Shadow, func(key mete.Key, limit mete.Limit) {
		booked := mete.Charge{Key: key, Limit: limit, Cost: c.Cost, Holder: c.Holder, Hold: c.Hold, Shadow: c.Shadow}
		_ = l.memory.Take(ctx, []mete.Charge{booked}, make([]mete.Decision, 1))
	})
}

func (l *ledger) amend(ctx context.Context, a mete.Amendment) {
	l.enter(account{a.Key, a.Limit}, false, func(key mete.Key, limit mete.Limit) {
		a.Key = key
		a.Limit = limit
		if limit.Algorithm() == mete.AlgSlidingLog { // its receipts name an instant, which the book's may not share
			a.Receipt = 0
		}
		_ = l.memory.Amend(ctx, []mete.Amendment{a}, make([]mete.Decision, 1))
	})
}

func (l *ledger) settle(ctx context.Context, s mete.Settlement) {
	l.enter(account{s.Key, s.Limit}, false, func(key mete.Key, limit mete.Limit) {
		s.Key = key
		s.Limit = limit
		s.Ban = 0
		_ = l.memory.Settle(ctx, []mete.Settlement{s}, make([]mete.Decision, 1))
	})
}

// accountsWhere returns the open accounts whose keys keep accepts.
func (l *ledger) accountsWhere(keep func(mete.Key) bool) (accounts []account) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.accounts {
		if keep(a.key) {
			accounts = append(accounts, a)
		}
	}
	return accounts
}

// withdraw closes the account, and returns what it held.
func (l *ledger) withdraw(ctx context.Context, a account) (d mete.Decision) {
	key, limit, ok := a.book()
	if !ok {
		return d
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	held := make([]mete.Decision, 1)
	_ = l.memory.Take(ctx, []mete.Charge{{Key: key, Limit: limit, Peek: true}}, held)
	_ = l.memory.Reset(ctx, key, limit)
	delete(l.accounts, key.Under(limit))
	if len(l.accounts) == 0 {
		l.accounts = nil // a map never shrinks
	}
	return held[0]
}

const (
	writers        = 8
	accountsAtOnce = 64
)

// writeBack starts to give the shards that are well their usage, unless that is
// under way, and returns a channel that is closed when it is done. Usage leaves
// the ledger before it is sent, so it is written at most once.
func (s *Store) writeBack(ctx context.Context, running *sync.WaitGroup, well [MaxShards]bool) <-chan struct{} {
	done := make(chan struct{})
	if !slices.Contains(well[:], true) {
		close(done)
		return done
	}
	underWay := s.ledger.writing.Swap(true)
	if underWay {
		close(done)
		return done
	}
	running.Go(func() {
		defer close(done)
		defer s.ledger.writing.Store(false)
		s.writeAll(ctx, s.ledger.accountsWhere(func(key mete.Key) bool { return well[s.Shard(key)] }))
	})
	return done
}

// writeAll stops at the first failure, and leaves the rest in the ledger.
func (s *Store) writeAll(ctx context.Context, accounts []account) {
	var failed atomic.Bool
	var all sync.WaitGroup
	for part := range slices.Chunk(accounts, len(accounts)/writers+1) {
		all.Go(func() {
			for some := range slices.Chunk(part, accountsAtOnce) {
				if failed.Load() {
					return
				}
				if err := s.write(ctx, some); err != nil {
					failed.Store(true)
				}
			}
		})
	}
	all.Wait()
}

func (s *Store) write(ctx context.Context, accounts []account) error {
	var usage []mete.Amendment
	for _, a := range accounts {
		d := s.ledger.withdraw(ctx, a)
		// Usage that is about to lapse could land in the next window.
		if units := d.Limit - d.Remaining; units > 0 && d.ResetAfter > s.Timeout {
			usage = append(usage, mete.Amendment{Key: a.key, Limit: a.limit, Change: units})
		}
	}
	return s.Remote.Amend(ctx, usage, make([]mete.Decision, len(usage)))
}
