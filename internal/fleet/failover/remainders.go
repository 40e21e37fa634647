package failover

import (
	"encoding/binary"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/table"
)

// IsLong reports whether a node's share of the limit is of what it last saw left.
// A fresh share of a shorter one is soon over, and not worth a record for each key.
func IsLong(l *mete.Limit) bool { return l.Period() >= time.Hour || l.Calendar() != 0 }

// remainders remembers how much of each long limit the remote last showed used.
// Past half its memory budget it takes only keys that have used a quarter of their
// limit, so that a flood of new keys leaves room for those that matter.
type remainders struct {
	table *table.Table[sighting, struct{}]
	now   func() int64
	clock func() time.Time // by which windows end
}

// A sighting expires when the whole limit is free again.
type sighting struct {
	used      int64
	granted   int64
	firmUntil int64 // none of it comes back before then
	// usedHere is the part that the node's share counts too, from earlier outages.
	// It is unmeasured until the share is next used.
	usedHere int64
}

const unmeasured = -1

// A remainder is what a sighting means now.
type remainder struct {
	left     int64
	used     int64
	granted  int64
	firmFor  time.Duration
	usedHere int64
}

func newRemainders(maxBytes int64, clock func() time.Time) *remainders {
	epoch := time.Now()
	r := &remainders{
		table: table.New[sighting, struct{}](maxBytes, nil),
		clock: clock,
		now:   func() int64 { return time.Since(epoch).Microseconds() },
	}
	r.table.SweepInBackground(r.now)
	return r
}

// withSlots calls f on the map that has the state's slot, locked.
func withSlots[V any](t *table.Table[V, struct{}], state mete.Key, f func(*table.Map[V], table.Hash)) {
	b, _ := state.AppendBinary(make([]byte, 0, 16))
	h := t.Hash(table.ID{Hi: binary.BigEndian.Uint64(b), Lo: binary.BigEndian.Uint32(b[8:])})
	shard := t.Shard(t.Index(h))
	shard.Lock()
	defer shard.Unlock()
	f(&shard.Narrow, h)
}

// note takes in the figures of one of the remote's decisions.
func (r *remainders) note(key mete.Key, l *mete.Limit, d *mete.Decision, shadow bool) {
	hasFigures := !d.Banned && d.Outcome != mete.Never
	if !IsLong(l) || !hasFigures {
		return
	}
	used := l.Capacity() - d.Remaining
	if isWindow(l) { // it may have grants, or debt that a larger plan would not clear
		used = max(used, d.Used)
	}
	if used <= 0 && d.Granted == 0 {
		r.forget(key.Under(*l))
		return
	}
	matters := !shadow && (used > l.Capacity()/4 || d.Granted > 0)
	lasts := d.ResetAfter
	if used <= 0 { // the grants alone last to the window's end
		lasts = l.WindowEnd(r.clock()).Sub(r.clock())
	}
	now := r.now()
	withSlots(r.table, key.Under(*l), func(m *table.Map[sighting], h table.Hash) {
		slot := m.Find(h)
		if slot == nil {
			mayGrow := matters || !r.table.HalfFull()
			if !mayGrow || !m.Reserve(true, 0, now) {
				return
			}
		}
		slot = m.Put(h, now)
		slot.Expiry = now + lasts.Microseconds()
		slot.Value = sighting{
			used: used, granted: d.Granted, firmUntil: now + d.MoreAfter.Microseconds(), usedHere: unmeasured,
		}
	})
}

func (r *remainders) forget(state mete.Key) {
	if r.table.Bytes() > 0 {
		withSlots(r.table, state, (*table.Map[sighting]).Delete)
	}
}

// remainderOf returns what was last seen left of the key's limit, if that is known.
func (s *Store) remainderOf(key mete.Key, l *mete.Limit) (rest remainder, known bool) {
	if !IsLong(l) {
		return rest, false
	}
	now := s.remainders.now()
	withSlots(s.remainders.table, key.Under(*l), func(m *table.Map[sighting], h table.Hash) {
		slot := m.Find(h)
		if slot == nil || slot.Expiry <= now {
			return
		}
		seen := &slot.Value
		if seen.usedHere == unmeasured {
			seen.usedHere = s.usedAlone(key, raised(l, seen.granted))
			seen.used = min(seen.used, mostUsed(l, slot.Expiry-now))
		}
		known = true
		rest = remainder{
			left:     max(l.Capacity()+seen.granted-seen.used, 0),
			used:     seen.used,
			granted:  seen.granted,
			firmFor:  time.Duration(seen.firmUntil-now) * time.Microsecond,
			usedHere: seen.usedHere,
		}
	})
	return rest, known
}

// mostUsed bounds the usage of a limit that is free again in so many microseconds.
// A bucket has refilled since it was seen; of a window nothing more is known.
func mostUsed(l *mete.Limit, resetIn int64) int64 {
	if !isBucket(l.Algorithm()) {
		return mete.MaxUnits
	}
	periods := float64(resetIn) / float64(l.Period().Microseconds())
	return int64(min(periods*float64(l.Count()), mete.MaxUnits)) + 1
}

// shareFor returns the limit by which this node judges the key: its share, cut
// down to its part of the remainder. It must be called before the share changes.
func (s *Store) shareFor(key mete.Key, l *mete.Limit) *mete.Limit {
	rest, known := s.remainderOf(key, l)
	share := s.shareOf(raised(l, rest.granted))
	if !known {
		return share
	}
	capacity := rest.usedHere + max(rest.left/s.fleet.nodes.Load(), 1)
	if capacity >= share.Capacity() {
		return share
	}
	smaller := withCapacity(*share, capacity)
	return &smaller
}

// withCapacity returns l with less room, and a bucket's rate as it was.
func withCapacity(l mete.Limit, capacity int64) mete.Limit {
	switch l.Algorithm() {
	case mete.AlgLeakyBucket:
		return l.WithQueue(capacity - 1)
	case mete.AlgTokenBucket:
		if initial, ok := l.Initial(); ok {
			l = l.WithInitial(min(initial, capacity))
		}
		return l.WithBurst(capacity)
	}
	return l.WithCount(capacity)
}
