package failover

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
)

// bans has the ends of the bans that were earned on this node, until the remote
// has them.
type bans struct {
	mu    sync.Mutex
	until map[mete.Key]time.Time
}

// start bans the key, unless it is banned or there is no room, and reports whether it did.
func (b *bans) start(key mete.Key, length time.Duration, shadow bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	until, listed := b.until[key]
	if time.Until(until) > 0 || !listed && len(b.until) >= mostKeys(shadow) {
		return false
	}
	if b.until == nil {
		b.until = map[mete.Key]time.Time{}
	}
	b.until[key] = time.Now().Add(length)
	return true
}

// left is not positive if the key has no ban.
func (b *bans) left(key mete.Key) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.Until(b.until[key])
}

func (b *bans) lift(key mete.Key) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.until, key)
}

// current drops the bans that have ended, and returns a copy of the rest.
func (b *bans) current() map[mete.Key]time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(b.until, func(_ mete.Key, until time.Time) bool { return !until.After(now) })
	if len(b.until) == 0 {
		b.until = nil // a map never shrinks
	}
	return maps.Clone(b.until)
}

// earnBan starts the ban of an entry that the whole limit refuses.
func (s *Store) earnBan(e *entry.Entry) {
	if !e.StartsBan || e.Ban <= 0 {
		return
	}
	started := s.bans.start(e.Key, e.Ban, e.Shadow)
	if !started {
		return
	}
	d := &e.Decision
	d.Banned = true
	d.Remaining = 0
	d.RetryAfter = max(d.RetryAfter, e.Ban)
	d.MoreAfter = max(d.MoreAfter, e.Ban)
	d.ResetAfter = max(d.ResetAfter, e.Ban)
}

// knownRefusal returns what stands in the charge's way, whatever its share has left.
func (s *Store) knownRefusal(c *mete.Charge) refusal {
	known := s.exhausted.refusalOf(c)
	if c.Ban <= 0 {
		return known
	}
	left := s.bans.left(c.Key)
	if left <= 0 {
		return known
	}
	return refusal{retry: max(left, known.retry, s.wholeWait(c)), banned: true}
}

// A store starts a ban only by refusing, and a ban belongs to the key under any
// limit. So a ban is written by overrunning this one, whose odd period keeps it
// apart from the key's own.
var tripwire = mete.FixedWindow(1, 10_007*time.Millisecond)

// writeBans gives the remote the bans of the keys that keep accepts. Writing one
// again changes nothing, so each stays until the remote has confirmed it.
func (s *Store) writeBans(ctx context.Context, keep func(mete.Key) bool) {
	for key, until := range s.bans.current() {
		left := time.Until(until).Truncate(time.Millisecond)
		if !keep(key) || left <= 0 {
			continue
		}
		trip := []mete.Charge{{Key: key, Limit: tripwire, Cost: 1, Ban: left, StartsBan: true}}
		answer := make([]mete.Decision, 1)
		err := s.Remote.Take(ctx, trip, answer)
		if err == nil && !answer[0].Banned {
			err = s.Remote.Take(ctx, trip, answer)
		}
		if err != nil && !errors.Is(err, ErrOneKey) { // the heartbeat reports a remote that fails
			return
		}
		if answer[0].Banned {
			s.exhausted.noteBan(key, left)
			s.bans.lift(key)
		}
	}
}
