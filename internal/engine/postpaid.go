package engine

import (
	"context"
	"slices"

	"github.com/mete/mete"
)

// compilePostpaid refuses what cannot work when refused requests are charged.
func (r *rule) compilePostpaid(algorithm mete.Algorithm, at site) error {
	switch {
	case algorithm == "":
		return at.fault("remove it, or give a limit such as 1000/day", "postpaid means nothing when the limit is unlimited")
	case algorithm == mete.AlgConcurrency:
		return at.fault("remove it, or change the algorithm", "postpaid is not for concurrency, whose slots are always given back")
	case algorithm == mete.AlgLeakyBucket:
		return at.fault("use token-bucket", "postpaid is not for leaky-bucket, which needs a cost beforehand to give a turn")
	case algorithm == mete.AlgSlidingLog:
		return at.fault("use sliding-window", "postpaid is not for sliding-log, which refused requests would grow without bound")
	case r.lease:
		return at.fault("remove postpaid or lease", "postpaid cannot go with lease, since nodes that hold units would not see the debt")
	case r.ban > 0:
		return at.fault("remove postpaid or ban", "postpaid cannot go with ban, since a report of usage would start one")
	case len(r.statuses) > 0:
		return at.fault("remove postpaid or count_status", "postpaid cannot go with count_status, which gives costs back")
	}
	r.postpaid = true
	return nil
}

// postpone makes a postpaid charge ask for one unit, to learn whether anything
// is left. [Request.record] charges the rest.
func (r *Request) postpone(c *mete.Charge, a *Applied) {
	if !r.Peek && c.Cost > 0 {
		a.owed, r.owes = c.Cost, true
	}
	// A peek leaves no hold for a ticket to settle.
	c.Peek = r.Peek || c.Cost == 0 && r.Hold == 0
	c.Cost, c.MaxDelay = 1, mete.NoDelay
}

// record charges what the store's verdict left of the postpaid costs.
func (r *Request) record(ctx context.Context) {
	r.amend(ctx, func(i int, a *mete.Amendment) bool {
		c, d, owed := &r.charges[i], &r.decisions[i], r.result.Limits[i].owed
		if owed == 0 || c.Shadow && !counted(c, d) { // a debt would take the room that it was denied
			return false
		}
		receipt := d.Receipt
		d.Receipt = 0 // not even a cancelled sleep gives it back
		switch {
		case receipt == 0:
			a.Change = owed
			return true
		case c.Hold > 0:
			a.Holder, a.Renew, a.Cost = c.Holder, c.Hold, owed
		default:
			a.Change, a.Receipt = owed-1, receipt
		}
		return owed > 1
	}, func(i int, after *mete.Decision) {
		if d := &r.decisions[i]; after.Allowed() && after.Degraded == d.Degraded && counted(&r.charges[i], d) {
			d.Remaining, d.MoreAfter, d.ResetAfter = after.Remaining, after.MoreAfter, after.ResetAfter
		}
	})
	r.renewWaits(ctx)
}

// renewWaits keeps a refusal's retry time true, now that its cost is recorded.
func (r *Request) renewWaits(ctx context.Context) {
	limited := mete.Combine(r.decisions).Outcome == mete.Limited
	for i := range r.result.Limits {
		c, d := &r.charges[i], &r.decisions[i]
		if !limited && (!c.Shadow || d.Outcome != mete.Limited) || r.result.Limits[i].owed == 0 || d.Remaining > 0 || !counted(c, d) {
			continue
		}
		_, store := r.route(i)
		c.Peek, r.answers = true, append(r.answers[:0], mete.Decision{})
		if _ = store.Take(ctx, r.charges[i:i+1], r.answers); r.answers[0].Outcome == mete.Limited {
			*d = r.answers[0]
		}
	}
}

// amend sends an amendment for each listed charge that prepare accepts, and
// passes on each answer. It reaches the stores even if ctx has ended.
func (r *Request) amend(ctx context.Context, prepare func(i int, a *mete.Amendment) bool, answered func(i int, d *mete.Decision)) {
	for group, node := range [...]bool{true, false} {
		r.amended, r.amendments = r.amended[:0], r.amendments[:0]
		for i := range r.result.Limits {
			if own, _ := r.route(i); own != group {
				continue
			}
			a := grow(&r.amendments)
			if a.Key, a.Limit = r.charges[i].Key, r.charges[i].Limit; prepare(i, a) {
				r.amended = append(r.amended, i)
			}
			r.amendments = r.amendments[:len(r.amended)]
		}
		if len(r.amended) == 0 {
			continue
		}
		store := r.engine.storeOf(node)
		if _, inProcess := store.(*mete.Memory); !inProcess {
			ctx = context.WithoutCancel(ctx)
		}
		r.answers = slices.Grow(r.answers[:0], len(r.amended))[:len(r.amended)]
		clear(r.answers)
		_ = store.Amend(ctx, r.amendments, r.answers) // each answer tells
		for j, i := range r.amended {
			answered(i, &r.answers[j])
		}
	}
}
