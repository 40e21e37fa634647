package failover

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/observe/loss"
)

// ledger is the local usage that the remote has not heard of. It is counted
// beside each share, by the same algorithm with room for anything, so that it
// ages, and is refunded, just as the usage itself. Queues and short buckets
// have none: their shares refilled as they went.
type ledger struct {
	memory  *mete.Memory
	lost    *loss.Log
	writing sync.Mutex // held while usage is on its way out

	mu       sync.Mutex
	accounts map[mete.Key]account
	inRoom   map[mete.Room]int // how many accounts each rule has, if any
	credits  []mete.Amendment  // see credits.go
}

// Past this many keys in one outage, usage is written back only for the rules that
// have less than an equal part of them.
const maxAccounts = 100_000

var errLedgerFull = errors.New("there is no room for more usage to write back")

// mostKeys keeps half of the room for the limits that are enforced.
func mostKeys(shadow bool) int {
	if shadow {
		return maxAccounts / 2
	}
	return maxAccounts
}

// account is a key with usage in the ledger.
type account struct {
	key   mete.Key
	limit mete.Limit
	room  mete.Room
}

var ledgerName = mete.NewKey("\x00ledger")

func isBucket(a mete.Algorithm) bool { return a == mete.AlgTokenBucket || a == mete.AlgLeakyBucket }

func isBooked(l *mete.Limit) bool {
	switch l.Algorithm() {
	case mete.AlgTokenBucket:
		return IsLong(l) && l.Count() > 0
	case mete.AlgLeakyBucket, mete.AlgConcurrency:
		return false
	}
	return true
}

// deepBucket drains as l does, and holds as much as a bucket can.
func deepBucket(l mete.Limit) mete.Limit {
	const longestRefill = 9 * 365 * 24 * time.Hour
	periods := min(int64(longestRefill/l.Period()), mete.MaxUnits/l.Count())
	return mete.TokenBucket(l.Count(), l.Period()).WithBurst(max(periods*l.Count(), l.Capacity()))
}

// book returns where the account's usage is counted, if it is.
func (a account) book() (mete.Key, mete.Limit, bool) {
	if !isBooked(&a.limit) {
		return mete.Key{}, mete.Limit{}, false
	}
	if a.limit.Algorithm() == mete.AlgTokenBucket {
		return a.key.Held(ledgerName), deepBucket(a.limit), true
	}
	var room int64 = mete.MaxUnits
	if a.limit.Algorithm() == mete.AlgSlidingLog {
		room = 1_000_000 // the most that a log counts
	}
	return a.key.Held(ledgerName), a.limit.WithCount(room), true
}

// enter calls f on the account's book, with the ledger locked. If there is no
// room, or f fails, so many units are lost.
func (l *ledger) enter(a account, shadow bool, units int64, f func(mete.Key, mete.Limit) error) {
	key, limit, ok := a.book()
	if !ok {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	id := key.Under(limit)
	if _, open := l.accounts[id]; !open {
		if !l.hasRoom(a.room, shadow) {
			l.lost.Add(loss.NotWrittenBack, units, errLedgerFull)
			return
		}
		if l.accounts == nil {
			l.accounts = map[mete.Key]account{}
			l.inRoom = map[mete.Room]int{}
		}
		l.accounts[id] = a
		l.inRoom[a.room]++
	}
	if err := f(key, limit); err != nil {
		l.lost.Add(loss.NotWrittenBack, units, err)
	}
}

// hasRoom reports whether a rule may open an account. An enforced rule can always
// have its equal part, so another's flood costs it nothing. It needs the ledger locked.
func (l *ledger) hasRoom(room mete.Room, shadow bool) bool {
	if len(l.accounts) < mostKeys(shadow) {
		return true
	}
	return !shadow && l.inRoom[room] < maxAccounts/len(l.inRoom)
}

// close needs the ledger locked.
func (l *ledger) close(id mete.Key) {
	a, open := l.accounts[id]
	if !open {
		return
	}
	delete(l.accounts, id)
	l.inRoom[a.room]--
	if l.inRoom[a.room] == 0 {
		delete(l.inRoom, a.room)
	}
	if len(l.accounts) == 0 {
		l.accounts = nil // a map never shrinks
	}
}

func (l *ledger) charge(ctx context.Context, c *mete.Charge) {
	l.enter(account{c.Key, c.Limit, c.Room}, c.Shadow, c.Cost, func(key mete.Key, limit mete.Limit) error {
		booked := mete.Charge{Key: key, Limit: limit, Cost: c.Cost, Holder: c.Holder, Hold: c.Hold, Shadow: c.Shadow}
		booked.Room = c.Room
		booked.HasGrace = c.HasGrace
		answer := make([]mete.Decision, 1)
		err := l.memory.Take(ctx, []mete.Charge{booked}, answer)
		if err == nil && !answer[0].Allowed() {
			return errLedgerFull
		}
		return err
	})
}

func (l *ledger) amend(ctx context.Context, a mete.Amendment) {
	l.enter(account{a.Key, a.Limit, a.Room}, false, a.Change, func(key mete.Key, limit mete.Limit) error {
		a.Key = key
		a.Limit = limit
		// Their receipts name an instant, which the book's may not share.
		if limit.Algorithm() == mete.AlgSlidingLog || limit.Algorithm() == mete.AlgTokenBucket {
			a.Receipt = 0
		}
		return l.memory.Amend(ctx, []mete.Amendment{a}, make([]mete.Decision, 1))
	})
}

func (l *ledger) settle(ctx context.Context, s mete.Settlement) {
	whole := account{key: s.Key, limit: s.Limit}
	l.enter(whole, false, s.Cost, func(key mete.Key, limit mete.Limit) error {
		s.Key = key
		s.Limit = limit
		s.Ban = 0
		return l.settleInBook(ctx, whole, s)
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

// A debt is usage that has left the ledger.
type debt struct {
	account
	units int64
	until time.Time // when it stops counting
}

func (d debt) amendment() mete.Amendment {
	return mete.Amendment{Key: d.key, Limit: d.limit, Change: d.units, Room: d.room}
}

// stillCounts is false for usage that is about to lapse, and could land in the next window.
func (s *Store) stillCounts(d debt) bool { return d.units > 0 && time.Until(d.until) > s.Timeout }

// withdraw closes the account, and returns what it held.
func (l *ledger) withdraw(ctx context.Context, a account) debt {
	key, limit, ok := a.book()
	if !ok {
		return debt{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	held := make([]mete.Decision, 1)
	err := l.memory.Take(ctx, []mete.Charge{{Key: key, Limit: limit, Peek: true}}, held)
	l.close(key.Under(limit))
	if err != nil { // a full table, which has no such book
		return debt{}
	}
	_ = l.memory.Reset(ctx, key, limit) // fails only for a bad limit, as the peek would have
	return debt{account: a, units: limit.Capacity() - held[0].Remaining, until: now.Add(held[0].ResetAfter)}
}
