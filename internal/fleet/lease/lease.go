package lease

import (
	"sync"
	"time"

	"github.com/mete/mete"
)

const (
	// A block is sized to last this long, and a refusal is remembered no longer.
	horizon = 100 * time.Millisecond
	// Unused units go back within blockLife plus tidyEvery: one second.
	blockLife = 750 * time.Millisecond
	tidyEvery = 250 * time.Millisecond
	// A key is busy once its blocks are this large.
	busy = 16
)

// lease is what a node knows and holds of one key's budget. Times are on the
// store's monotonic clock. Its shard's lock guards it.
type lease struct {
	*sync.Mutex
	charge mete.Charge // the key and limit

	// The block: units that the remote has been paid for. The oldest are spent
	// first, and a refill does not prolong them: at expires, only the newer stay.
	units, newer          int64
	expires, newerExpires time.Duration
	lapsed                int64 // expired, and yet to go back
	receipt               int64

	// What the remote last said.
	remaining int64
	moreAt    time.Duration
	resetAt   time.Duration

	// Until refuseUntil, costs of refuseFrom and over that the block cannot cover
	// are refused without asking. retryAt is the retry time of refuseFrom.
	refuseFrom           int64
	refuseUntil, retryAt time.Duration
	// Until then the remote is down, and calls go straight to its failover.
	directUntil time.Duration

	// Demand: asked counts units since askedAt, and size is the last block asked for.
	asked, size int64
	askedAt     time.Duration
	lastUse     time.Duration
	refillAt    int64 // ask ahead once units fall below this; 0 for never

	flight   chan struct{} // closed when the request for a block is answered
	promised int64         // of that block, to callers who wait for it
}

func (l *lease) isBucket() bool { return l.charge.Limit.Algorithm() == mete.AlgTokenBucket }

// timeFor is how long a bucket takes to earn so many units.
func (l *lease) timeFor(units int64) time.Duration {
	return time.Duration(float64(units) / float64(l.charge.Limit.Count()) * float64(l.charge.Limit.Period()))
}

// span is the horizon, or less for a limit that turns over quickly: blocks must
// not tie up much of it, nor a bucket overflow while nodes stay away.
func (l *lease) span() time.Duration { return min(horizon, l.timeFor(l.charge.Limit.Capacity())/20) }

// expire sets aside the units whose time is up.
func (l *lease) expire(now time.Duration) {
	if now < l.expires {
		return
	}
	var kept int64
	if now < l.newerExpires {
		kept = min(l.units, l.newer)
	}
	l.lapsed += l.units - kept
	l.units, l.expires = kept, l.newerExpires
}

// add puts units that last until expires in the block.
func (l *lease) add(units int64, expires time.Duration) {
	if l.units == 0 {
		l.expires = expires
	} else if l.units <= l.newer {
		l.expires = l.newerExpires
	}
	l.units, l.newer, l.newerExpires = l.units+units, units, expires
}

// held is what the node has paid for, and neither spent nor given back.
func (l *lease) held() int64 { return l.units + l.lapsed }

// answer decides without the remote, if it can.
func (l *lease) answer(c *mete.Charge, d *mete.Decision, now time.Duration) bool {
	if l.expire(now); l.units >= max(c.Cost, 1) {
		*d = mete.Decision{}
		d.Outcome = mete.Allowed
		if !c.Peek && !c.Refused && c.Cost > 0 {
			l.units, d.Receipt = l.units-c.Cost, l.receipt
		}
		d.Remaining = l.remaining + l.units
	} else if now < l.refuseUntil && c.Cost >= l.refuseFrom && c.MaxDelay <= 0 {
		*d = mete.Decision{Outcome: mete.Limited, Remaining: min(l.remaining, l.refuseFrom-1), RetryAfter: max(l.retryAt, l.refuseUntil) - now}
		if l.isBucket() {
			d.RetryAfter += l.timeFor(c.Cost - l.refuseFrom)
		}
	} else {
		return false
	}
	d.Shadow, d.Limit, d.ResetAfter = c.Shadow, c.Limit.Count(), max(l.resetAt-now, d.RetryAfter)
	d.MoreAfter = l.untilMore(now)
	return true
}

// untilMore is how long until the node can get more than it knows of. It errs on
// the late side.
func (l *lease) untilMore(now time.Duration) time.Duration {
	wait := l.moreAt - now
	if wait <= 0 && l.isBucket() { // that token has come, and the next is at most so far off
		wait = max(l.timeFor(1), time.Microsecond)
	}
	return max(wait, l.refuseUntil-now, 0)
}

// nextSize returns how many units to ask for beyond the cost: what the last
// stretch's demand would use in a span. It starts at none, and grows fourfold at
// most, so that a brief burst cannot corner the budget.
func (l *lease) nextSize(cost int64, now time.Duration) int64 {
	var size int64
	if l.askedAt > 0 {
		demand := float64(l.asked) * float64(l.span()) / float64(max(now-l.askedAt, 1))
		size = max(int64(min(demand-float64(cost), float64(4*l.size+cost), mete.MaxUnits)), 0)
	}
	l.asked, l.askedAt, l.size = 0, now, size
	return size
}

// learn takes in the remote's answer to a request that was sent at the given
// time. Counting from then, a block never outlasts its window, whatever the
// delay or the clocks.
func (l *lease) learn(c *mete.Charge, d *mete.Decision, sent, now time.Duration) {
	if d.Degraded || d.Outcome == mete.Unavailable {
		l.directUntil = now + horizon
		return
	}
	l.remaining, l.resetAt, l.lastUse = d.Remaining, sent+d.ResetAfter, now
	l.moreAt = now + d.MoreAfter // not from sent, which would promise it early
	if d.Extra > 0 {
		expires := sent + blockLife
		if !l.isBucket() {
			if expires = min(expires, l.resetAt); d.Receipt != l.receipt {
				l.units, l.lapsed = 0, 0 // of a window that has ended
			}
		}
		l.expire(now)
		l.add(d.Extra, expires)
		l.receipt = d.Receipt
	}
	if l.refillAt = 0; c.Extra >= busy && d.Extra == c.Extra {
		l.refillAt = c.Extra / 2
	}

	// A flooded bucket always has a few tokens for the next caller, so asking
	// would never stop. The node stays away for a span, and then gets a block.
	flooded := l.isBucket() && c.Extra >= busy && d.Extra < c.Extra/2 && l.timeFor(d.Remaining) < l.span()
	switch {
	case d.Outcome == mete.Limited && c.Cost > 0 && c.MaxDelay <= 0:
		l.refuseFrom, l.retryAt, l.refuseUntil = c.Cost, now+d.RetryAfter, sent+min(d.RetryAfter, horizon)
		if flooded {
			l.refuseUntil = max(l.refuseUntil, sent+l.span())
		}
	case flooded:
		l.refuseFrom, l.retryAt, l.refuseUntil = 1, 0, sent+l.span()
	}
}

// abandon makes the whole block lapse now.
func (l *lease) abandon() { l.units, l.lapsed, l.refillAt = 0, l.held(), 0 }

// surrender returns the amendment that gives back the lapsed units.
func (l *lease) surrender() mete.Amendment {
	a := mete.Amendment{Key: l.charge.Key, Limit: l.charge.Limit, Change: -l.lapsed, Receipt: l.receipt}
	l.lapsed = 0
	return a
}
