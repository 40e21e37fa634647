package policy

import "github.com/mete/mete"

// isPlain reports whether every charge of the rule is the same but for its key and cost,
// and is over once it is decided.
func (r *Rule) isPlain() bool {
	takesFromCaller := r.From.SetsRate() || r.From.SetsCalendar()
	hasOneLimit := r.Limited && len(r.Overrides) == 0 && !takesFromCaller
	knowsCost := r.Cost.Source == CostOfRequest || r.Cost.Source == CostFixed
	onlyJudges := !r.Shadow && !r.Postpaid && !r.Require && r.Ban == 0
	yields := r.IsFair() || r.Headroom != 0
	lingers := r.Held || r.Limit.Algorithm() == mete.AlgLeakyBucket
	reports := r.Record || len(r.Notify) > 0
	return hasOneLimit && knowsCost && onlyJudges && !yields && !lingers && !reports
}
