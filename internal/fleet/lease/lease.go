package lease

import (
	"sync"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
	"github.com/mete/mete/internal/fleet/refusal"
)

const (
	// A block is sized to last this long, and a refusal is remembered no longer.
	horizon = refusal.Horizon
	// Unused units go back within blockLife plus tidyEvery: one second.
	blockLife = 750 * time.Millisecond
	tidyEvery = 250 * time.Millisecond
	// A key is busy once its blocks are this large.
	busy = 16
	// A block is at most so many times the last.
	maxGrowth = 4
)

// lease is what a node knows and holds of one key's budget. Times are on the
// store's monotonic clock. Its shard's lock guards it.
type lease struct {
	*sync.Mutex
	key   mete.Key
	limit mete.Limit
	label mete.Label // of the last charge that went to the remote

	// The block: units that the remote has been paid for. The oldest are spent
	// first, and a refill does not prolong them: at expires, only the newer stay.
	units, newer          int64
	expires, newerExpires time.Duration
	lapsed                int64 // expired, and yet to go back
	receipt               int64
	// late gives back what was held of recorded periods that have closed.
	late []mete.Amendment

	// What the remote last said.
	remaining int64
	used      int64 // what the node holds included
	granted   int64
	moreAt    time.Duration
	resetAt   time.Duration

	// Until refuseUntil, costs of refuseFrom and over that the block cannot cover
	// are refused without asking. retryAt is the retry time of refuseFrom.
	refuseFrom           int64
	refuseUntil, retryAt time.Duration
	// That ends once the counter has gone beyond so many corrections.
	counter     *refusal.Counter
	corrections uint32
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

func (l *lease) isBucket() bool { return l.limit.Algorithm() == mete.AlgTokenBucket }

// timeFor is how long a bucket takes to earn so many units.
func (l *lease) timeFor(units int64) time.Duration {
	return time.Duration(float64(units) / float64(l.limit.Count()) * float64(l.limit.Period()))
}

// span is the horizon, or less for a limit that turns over quickly: blocks must
// not tie up much of it, nor a bucket overflow while nodes stay away.
func (l *lease) span() time.Duration { return min(horizon, l.timeFor(l.limit.Capacity())/20) }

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
	l.units = kept
	l.expires = l.newerExpires
}

// add puts units that last until expires in the block.
func (l *lease) add(units int64, expires time.Duration) {
	if l.units == 0 {
		l.expires = expires
	} else if l.units <= l.newer {
		l.expires = l.newerExpires
	}
	l.units += units
	l.newer = units
	l.newerExpires = expires
}

// held is what the node has paid for, and neither spent nor given back.
func (l *lease) held() int64 { return l.units + l.lapsed }

// answer decides without the remote, if it can.
func (l *lease) answer(c *mete.Charge, d *mete.Decision, now time.Duration) bool {
	l.expire(now)
	if now < l.refuseUntil && l.counter.Corrections() != l.corrections {
		l.refuseUntil = 0
	}
	covered := l.units >= max(c.Cost, 1)
	knownRefused := now < l.refuseUntil && c.Cost >= l.refuseFrom && c.MaxDelay <= 0
	switch {
	case covered:
		*d = mete.Decision{}
		d.Outcome = mete.Allowed
		if !c.Peek && c.Cost > 0 {
			l.units -= c.Cost
			d.Receipt = l.receipt
		}
		d.Remaining = l.remaining + l.units
	case knownRefused:
		*d = mete.Decision{}
		d.Outcome = mete.Limited
		d.Remaining = min(l.remaining, l.refuseFrom-1)
		d.RetryAfter = max(l.retryAt, l.refuseUntil) - now
		if l.isBucket() {
			d.RetryAfter += l.timeFor(c.Cost - l.refuseFrom)
		}
	default:
		return false
	}
	d.Shadow = c.Shadow
	d.Limit = c.Limit.Count()
	d.Used = max(l.used-l.held(), 0)
	d.Granted = l.granted
	d.ResetAfter = max(l.resetAt-now, d.RetryAfter)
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
// stretch's demand would use in a span. It starts at none, and grows by
// steps, so that a brief burst cannot corner the budget.
func (l *lease) nextSize(cost int64, now time.Duration) int64 {
	var size int64
	if l.askedAt > 0 {
		demand := float64(l.asked) * float64(l.span()) / float64(max(now-l.askedAt, 1))
		ceiling := float64(maxGrowth*l.size + cost)
		size = max(int64(min(demand-float64(cost), ceiling, mete.MaxUnits)), 0)
	}
	l.asked = 0
	l.askedAt = now
	l.size = size
	return size
}

// An exchange is one call to the remote.
type exchange struct {
	extra, given   int64 // the block that was asked for, and given
	sent, answered time.Duration
	corrections    uint32 // of the key, before it was sent
}

// learn takes in the remote's answer. Counting from when the request was sent, a
// block never outlasts its window, whatever the delay or the clocks.
func (l *lease) learn(c *mete.Charge, d *mete.Decision, x exchange) {
	if d.Degraded || d.Outcome == mete.Unavailable {
		l.directUntil = x.answered + horizon
		return
	}
	if l.label != c.Label {
		l.label = entry.KeepLabel(c.Label)
	}
	l.remaining = d.Remaining
	l.used = d.Used
	l.granted = d.Granted
	l.resetAt = x.sent + d.ResetAfter
	l.moreAt = x.answered + d.MoreAfter // not from sent, which would promise it early
	l.lastUse = x.answered
	anotherWindow := !l.isBucket() && d.Receipt != 0 && d.Receipt != l.receipt
	if anotherWindow {
		l.closeWindow()
	}
	if x.given > 0 {
		l.receive(d.Receipt, x)
	}
	l.refillAt = 0
	if x.extra >= busy && x.given == x.extra {
		l.refillAt = x.extra / 2
	}

	// A flooded bucket always has a few tokens for the next caller, so asking
	// would never stop. The node stays away for a span, and then gets a block.
	fellShort := x.extra >= busy && x.given < x.extra/2
	flooded := l.isBucket() && fellShort && l.timeFor(d.Remaining) < l.span()
	switch {
	case d.Outcome == mete.Limited && c.Cost > 0 && c.MaxDelay <= 0:
		l.corrections = x.corrections
		l.refuseFrom = c.Cost
		l.retryAt = x.answered + d.RetryAfter
		l.refuseUntil = x.sent + min(d.RetryAfter, horizon)
		if flooded {
			l.refuseUntil = max(l.refuseUntil, x.sent+l.span())
		}
	case flooded:
		l.corrections = x.corrections
		l.refuseFrom = 1
		l.retryAt = 0
		l.refuseUntil = x.sent + l.span()
	}
}

// receive adds the given units to the block.
func (l *lease) receive(receipt int64, x exchange) {
	expires := x.sent + blockLife
	if !l.isBucket() {
		expires = min(expires, l.resetAt)
	}
	l.expire(x.answered)
	l.add(x.given, expires)
	l.receipt = receipt
}

// closeWindow empties the block of a window that has ended. Only a record has any
// use for its units.
func (l *lease) closeWindow() {
	if l.label.Book != "" && l.held() > 0 {
		l.late = append(l.late, mete.Amendment{Key: l.key, Limit: l.limit, Change: -l.held(), Receipt: l.receipt})
	}
	l.units = 0
	l.lapsed = 0
}

// abandon makes the whole block lapse now.
func (l *lease) abandon() {
	l.lapsed += l.units
	l.units = 0
	l.refillAt = 0
}

// surrender returns the amendment that gives back the lapsed units.
func (l *lease) surrender() mete.Amendment {
	a := mete.Amendment{Key: l.key, Limit: l.limit, Change: -l.lapsed, Receipt: l.receipt}
	l.used -= l.lapsed
	l.lapsed = 0
	return a
}

// takeOff notes that a block is being asked for.
func (l *lease) takeOff() {
	l.flight = make(chan struct{})
	l.promised = 0
}

// land wakes those who wait for the block.
func (l *lease) land() {
	close(l.flight)
	l.flight = nil
}
