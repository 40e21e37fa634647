package failover

import (
	"cmp"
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
// have none: their shares refilled as they went. For fixed windows, see windows.go.
type ledger struct {
	memory  *mete.Memory
	lost    *loss.Log
	now     func() time.Time
	writing sync.Mutex // held while usage is on its way out

	mu        sync.Mutex
	accounts  map[accountID]*account
	inRoom    map[mete.Room]int // how many accounts each rule has, if any
	tenants   int               // in all the accounts
	estimates map[mete.Key]estimate
	sweepAt   int // the number of estimates at which the expired ones are dropped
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
	// tenants has what each put into the book. It is read and written with the ledger locked.
	tenants map[mete.Key]int64

	// These are for a fixed window.
	label mete.Label
	end   int64 // its receipt
	sum   int64
}

// An accountID tells apart a calendar's periods, since each may have a record.
type accountID struct {
	state mete.Key
	end   int64
}

func (a *account) id() accountID {
	id := accountID{state: a.key.Under(a.limit)}
	if a.limit.Calendar() != 0 {
		id.end = a.end
	}
	return id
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
func (l *ledger) enter(a account, tenant mete.Key, shadow bool, units int64, f func(mete.Key, mete.Limit) error) {
	key, limit, ok := a.book()
	if !ok {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	open := l.open(a, shadow, units)
	if open == nil {
		return
	}
	err := l.attribute(open, tenant, func() error { return f(key, limit) })
	if err != nil {
		l.lost.Add(loss.NotWrittenBack, units, err)
	}
}

// open returns the open account like a. If there is no room for one it returns nil,
// and so many units are lost. It needs the ledger locked.
func (l *ledger) open(a account, shadow bool, units int64) *account {
	id := a.id()
	if open := l.accounts[id]; open != nil {
		return open
	}
	if !l.hasRoom(a.room, shadow) {
		lose(l.lost, units, errLedgerFull)
		return nil
	}
	if l.accounts == nil {
		l.accounts = map[accountID]*account{}
		l.inRoom = map[mete.Room]int{}
	}
	opened := a
	opened.label = mete.Label{}
	opened.sum = 0
	opened.tenants = nil
	l.accounts[id] = &opened
	l.inRoom[a.room]++
	return &opened
}

// lose counts usage that the remote will never hear of, or a refund if it is negative.
func lose(lost *loss.Log, units int64, cause error) {
	if units < 0 {
		lost.Add(loss.NotRefunded, -units, cause)
	} else {
		lost.Add(loss.NotWrittenBack, units, cause)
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
func (l *ledger) close(id accountID) {
	a, open := l.accounts[id]
	if !open {
		return
	}
	delete(l.accounts, id)
	l.tenants -= len(a.tenants)
	l.inRoom[a.room]--
	if l.inRoom[a.room] == 0 {
		delete(l.inRoom, a.room)
	}
	if len(l.accounts) == 0 {
		l.accounts = nil // a map never shrinks
	}
}

// charge enters what a share was charged, with the receipt.
func (l *ledger) charge(ctx context.Context, c *mete.Charge, receipt int64) {
	if isWindow(&c.Limit) {
		l.chargeWindow(c, receipt)
		return
	}
	whole := account{key: c.Key, limit: c.Limit, room: c.Room}
	l.enter(whole, c.Tenant, c.Shadow, c.Cost, func(key mete.Key, limit mete.Limit) error {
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
	whole := account{key: a.Key, limit: a.Limit, room: a.Room}
	if isWindow(&a.Limit) {
		whole.label = a.Label
		whole.end = cmp.Or(a.Receipt, l.windowNow(&a.Limit))
		l.addToWindow(whole, false, a.Change)
		return
	}
	l.enter(whole, a.Tenant, false, a.Change, func(key mete.Key, limit mete.Limit) error {
		a.Key = key
		a.Limit = limit
		a.Tenant = mete.Key{}
		// Their receipts name an instant, which the book's may not share.
		if limit.Algorithm() == mete.AlgSlidingLog || limit.Algorithm() == mete.AlgTokenBucket {
			a.Receipt = 0
		}
		return l.memory.Amend(ctx, []mete.Amendment{a}, make([]mete.Decision, 1))
	})
}

func (l *ledger) settle(ctx context.Context, s mete.Settlement) {
	if isWindow(&s.Limit) {
		l.settleWindow(&s)
		return
	}
	whole := account{key: s.Key, limit: s.Limit}
	l.enter(whole, s.Tenant, false, s.Cost, func(key mete.Key, limit mete.Limit) error {
		s.Key = key
		s.Limit = limit
		s.Ban = 0
		s.Tenant = mete.Key{}
		return l.memory.Settle(ctx, []mete.Settlement{s}, make([]mete.Decision, 1))
	})
}

// accountsWhere returns the open accounts whose keys keep accepts.
func (l *ledger) accountsWhere(keep func(mete.Key) bool) (accounts []account) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.accounts {
		if keep(a.key) {
			accounts = append(accounts, *a)
		}
	}
	return accounts
}

// A debt is usage that has left the ledger, or a refund if it is negative.
type debt struct {
	account
	tenant mete.Key // whose it is, if anyone's
	units  int64
	until  time.Time // when it stops counting
}

func (d debt) amendment() mete.Amendment {
	return mete.Amendment{
		Key: d.key, Limit: d.limit, Tenant: d.tenant, Change: d.units, Room: d.room, Label: d.label, Receipt: d.end,
	}
}

// mayBeRecorded reports whether a record may depend on the debt. Refunds have no label.
func (d debt) mayBeRecorded() bool {
	return d.label.Book != "" || d.units < 0 && d.limit.Calendar() != 0
}

// stillCounts is false for usage that is about to lapse, and could land in the next
// window. A record outlasts its window, and a refund names its own.
func (s *Store) stillCounts(d debt) bool {
	return d.units != 0 && (d.mayBeRecorded() || s.timeLeft(d) > s.Timeout)
}

func (s *Store) timeLeft(d debt) time.Duration { return d.until.Sub(s.Clock()) }

// withdraw closes the account, and returns what it held.
func (l *ledger) withdraw(ctx context.Context, a account) debt {
	if isWindow(&a.limit) {
		return l.withdrawWindow(a.id())
	}
	key, limit, ok := a.book()
	if !ok {
		return debt{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	held := make([]mete.Decision, 1)
	err := l.memory.Take(ctx, []mete.Charge{{Key: key, Limit: limit, Peek: true}}, held)
	a.tenants = nil
	if open := l.accounts[a.id()]; open != nil {
		a.tenants = open.tenants
	}
	l.close(a.id())
	if err != nil { // a full table, which has no such book
		return debt{}
	}
	_ = l.memory.Reset(ctx, key, limit) // fails only for a bad limit, as the peek would have
	return debt{account: a, units: limit.Capacity() - held[0].Remaining, until: now.Add(held[0].ResetAfter)}
}
