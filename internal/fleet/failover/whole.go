package failover

import (
	"context"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
)

// shareRetry is the longest wait that a share alone may ask for. The remote may
// be back by then, with room.
const shareRetry = 5 * time.Second

// judgeAlone returns the whole limit's verdict on the charge, counting only what
// this node's share has used. It charges nothing.
func (s *Store) judgeAlone(c *mete.Charge) mete.Decision {
	peek := [1]mete.Charge{{Key: c.Key, Limit: c.Limit, Cost: c.Cost, MaxDelay: c.MaxDelay, Peek: true}}
	var answer [1]mete.Decision
	err := s.shares.Take(context.Background(), peek[:], answer[:])
	if err != nil { // a full table, which has no state for the key
		return mete.Decision{Outcome: mete.Allowed, Remaining: c.Limit.Capacity()}
	}
	return answer[0]
}

// usedAlone returns how much of the key's limit this node's share has used.
func (s *Store) usedAlone(key mete.Key, l *mete.Limit) int64 {
	return s.judgeAlone(&mete.Charge{Key: key, Limit: *l}).Used
}

// wholeWait returns how long the whole limit is known to refuse the charge, which
// is not positive if the remote might admit it.
func (s *Store) wholeWait(c *mete.Charge) (wait time.Duration) {
	rest, known := s.remainderOf(c.Key, &c.Limit)
	whole := *raised(&c.Limit, rest.granted)
	if c.Postpaid { // its verdict is that of one unit
		c = &mete.Charge{Key: c.Key, Limit: whole, Cost: 1}
	} else {
		c = &mete.Charge{Key: c.Key, Limit: whole, Cost: c.Cost, MaxDelay: c.MaxDelay}
	}
	alone := s.judgeAlone(c)
	if alone.Outcome == mete.Limited {
		wait = max(alone.RetryAfter, time.Microsecond)
	}
	usedSince := c.Limit.Capacity() - alone.Remaining - rest.usedHere
	if known && usedSince+c.Cost > rest.left {
		wait = max(wait, rest.firmFor)
	}
	return wait
}

// restate makes a share's decision on the entry true of the whole limit. Only that
// can ask for a long wait, or start a ban.
func (s *Store) restate(e *entry.Entry) {
	d := &e.Decision
	whole := s.withGrants(e.Key, &e.Limit)
	fitsOnlyTheWhole := d.Outcome == mete.Never && canFit(e.Charge, whole)
	if fitsOnlyTheWhole {
		d.Outcome = mete.Limited
		d.RetryAfter = shareRetry
	}
	s.markShare(d, e.Key, &e.Limit)
	if d.Outcome != mete.Limited {
		s.restateEmpty(e.Key, &e.Limit, d)
		return
	}
	asked := e.Charge
	if asked.Postpaid {
		asked.Cost = 1
	}
	wait := s.wholeWait(&asked)
	shorten(d, wait)
	if wait > 0 {
		d.RetryAfter = max(d.RetryAfter, wait)
		d.ResetAfter = max(d.ResetAfter, wait)
		s.earnBan(e)
	}
}

// canFit reports whether the limit admits the charge when nothing is used.
func canFit(c mete.Charge, l *mete.Limit) bool {
	c.Limit = *l
	return c.Cost <= l.Capacity() && mete.FailAllow.Decide(&c).Outcome != mete.Never
}

// restateEmpty shortens the waits of an admission that left the share nothing,
// since clients pace themselves by them. It reports whether the whole limit is used.
func (s *Store) restateEmpty(key mete.Key, l *mete.Limit, d *mete.Decision) (usedUp bool) {
	if !d.Allowed() || d.Remaining > 0 {
		return false
	}
	wait := s.wholeWait(&mete.Charge{Key: key, Limit: *l, Cost: 1})
	shorten(d, wait)
	return wait > 0
}

// shorten cuts a share's waits to shareRetry, or to the whole limit's if that is longer.
func shorten(d *mete.Decision, wholeWait time.Duration) {
	longest := max(wholeWait, shareRetry)
	d.RetryAfter = min(d.RetryAfter, longest)
	d.MoreAfter = min(d.MoreAfter, longest)
	if wholeWait <= 0 {
		d.ResetAfter = min(d.ResetAfter, longest)
	}
}
