package engine

import (
	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

// Most requests meet one rule that has only a key and a limit. In memory, such a request
// needs no bill, no ticket and no coordinator, which were a fifth of the middleware's time.

// plainRule returns the request's one rule if [Request.takePlain] can decide it, or nil.
func (r *Request) plainRule(matching []int32) *policy.Rule {
	if len(matching) != 1 || !r.engine.stores.InProcess() {
		return nil
	}
	rule := &r.policy.Rules[matching[0]]
	onlyTakes := r.Hold == 0 && r.MaxDelay <= 0 && !r.Peek
	isCertain := len(r.doubts) == 0 && r.verified.outage == nil
	if !rule.Plain || !onlyTakes || !isCertain {
		return nil
	}
	return rule
}

// takePlain fills the result, as the steps from charge to answer would. If it reports
// false it has charged nothing, and those steps must follow.
func (r *Request) takePlain(rule *policy.Rule) (decided bool) {
	key, hasKey := r.key(rule)
	if !hasKey {
		return false
	}
	charge := &r.plainCharge
	charge.Key = key
	charge.Limit = rule.Limit
	charge.Cost = r.Cost
	if rule.Cost.Source == policy.CostFixed {
		charge.Cost = rule.Cost.Units
	}
	charge.Room = rule.Room
	charge.Overflow = rule.OnFailure == mete.FailLocal

	res := &r.result
	res.Limits = resized(res.Limits, 1)
	a := &res.Limits[0]
	pairs := []mete.Pair{{Charge: charge, Decision: &a.Decision}}
	if err := r.engine.stores.Memory().TakePairs(pairs); err != nil {
		return false
	}
	if a.Decision.Degraded {
		rule.Counts.Local.Add(1)
	}
	a.describe(r, rule, charge)
	a.Cost = charge.Cost
	a.advertise(&rule.Terms)

	res.Decision = mete.Combine([]mete.Decision{a.Decision})
	res.Peek = false
	res.Unrecorded = false
	res.Ticket = nil
	res.Err = nil
	return true
}
