package refusal

import (
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
)

// A refusal is the remote's answer to one request. It does not change once it is shared.
type refusal struct {
	verdicts []verdict
	// The remote decided at some time between these two. Counting its life from the
	// first and its waits from the second, it neither lasts too long nor promises too early.
	sent, answered instant
	life           time.Duration
}

// A verdict is one limit's part in a refusal.
type verdict struct {
	charge   mete.Charge
	decision mete.Decision
	counter  *Counter
	changes  uint32 // as counted before the request was sent
}

// An instant is a reading of the process's monotonic clock, and of the one that
// the remote decides by. They differ only if that is the caller's.
type instant struct{ real, deciding time.Duration }

// isRepeatable reports whether the remote refused the request, and would do
// nothing if it were asked again.
func isRepeatable(entries []*entry.Entry) bool {
	if entry.Outcome(entries) == mete.Allowed {
		return false
	}
	for _, e := range entries {
		d := &e.Decision
		byRemote := d.Counted() && !d.Degraded
		// Other nodes free slots all the time, and no retry time tells when.
		forSlots := d.Outcome == mete.Limited && !d.Banned && e.Limit.Algorithm() == mete.AlgConcurrency
		if !byRemote || forSlots || e.Owed() {
			return false
		}
	}
	return true
}

// finish takes in the decisions. The refusal lives until a limit that refused has
// more to give.
func (r *refusal) finish(entries []*entry.Entry, now instant) {
	r.answered = now
	r.life = Horizon
	for i, e := range entries {
		d := &e.Decision
		r.verdicts[i].decision = *d
		if d.Outcome == mete.Limited {
			r.life = min(r.life, d.RetryAfter)
		}
		if !d.Allowed() && d.MoreAfter > 0 {
			r.life = min(r.life, d.MoreAfter)
		}
	}
}

// answers reports whether the refusal is of the same request, and still stands.
func (r *refusal) answers(entries []*entry.Entry, now instant) bool {
	recent := now.real-r.sent.real < Horizon
	inLife := now.deciding >= r.answered.deciding && now.deciding-r.sent.deciding < r.life
	if !recent || !inLife || len(entries) != len(r.verdicts) {
		return false
	}
	for i, e := range entries {
		v := &r.verdicts[i]
		if !v.isOf(&e.Charge) || v.isOutdated() {
			return false
		}
	}
	return true
}

// isOf reports whether the charge is the same but for its holder, which is always new.
func (v *verdict) isOf(c *mete.Charge) bool {
	same := *c
	if c.Holder != (mete.Key{}) && c.Hold != 0 {
		same.Holder = v.charge.Holder
	}
	return same == v.charge
}

// isOutdated overlooks changes to a limit that admitted, unless they could start a
// ban: a limit that everyone shares changes all the time.
func (v *verdict) isOutdated() bool {
	matters := !v.decision.Allowed() || v.charge.StartsBan
	return matters && v.counter.all() != v.changes
}

// repeat gives the entries their decisions, with the waits counted down.
func (r *refusal) repeat(entries []*entry.Entry, now instant) {
	passed := (now.deciding - r.answered.deciding).Truncate(time.Microsecond)
	for i, e := range entries {
		d := &e.Decision
		*d = r.verdicts[i].decision
		d.RetryAfter = max(d.RetryAfter-passed, 0)
		d.MoreAfter = max(d.MoreAfter-passed, 0)
		d.ResetAfter = max(d.ResetAfter-passed, 0)
		d.Delay = max(d.Delay-passed, 0)
	}
}
