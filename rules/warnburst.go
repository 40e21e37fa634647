package rules

import (
	"cmp"
	"fmt"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

var fixSmallBurst = fmt.Sprintf("give the burst room for %d requests for each unit of the busy tenants' weight, "+
	"or %d at the least", policy.EvenBurst, policy.RoughBurst)

// smallBurst warns, once a rule, of a fair bucket whose burst is too small to divide.
func (l *linter) smallBurst(r *Rule, at site) {
	if len(r.Fair.By) == 0 {
		return
	}
	const problem = "shares will be uneven, as the burst has room for only %d of the tenants' requests"
	if room, small := tooSmallToShare(r.Limit, r.Cost, r.Headroom); small {
		l.warn(at.Field("fair"), fixSmallBurst, problem, room)
		return
	}
	for i, o := range r.Overrides {
		room, small := tooSmallToShare(cmp.Or(o.Limit, r.Limit), cmp.Or(o.Cost, r.Cost), cmp.Or(o.Headroom, r.Headroom))
		if small && !o.Unlimited {
			l.warn(at.Field("overrides").Item(i), fixSmallBurst, problem, room)
			return
		}
	}
}

// tooSmallToShare counts a cost that varies as 1. Terms that admit nothing have no shares.
func tooSmallToShare(limit mete.Limit, cost Cost, headroom int) (requests int64, small bool) {
	if limit.Algorithm() != mete.AlgTokenBucket || limit.Count() == 0 {
		return 0, false
	}
	units, _ := cost.Fixed()
	usable := limit.Capacity() * int64(100-headroom) / 100
	requests = usable / max(units, 1)
	return requests, requests > 0 && requests < policy.LeastFairBurst
}
