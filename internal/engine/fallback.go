package engine

import (
	"slices"

	"github.com/mete/mete/internal/engine/policy"
)

// placeLimit decides which rules enforce the limit that a part brings. A fallback rule,
// see [policy.Rule.Fallback], applies only if no other does.
func (p *Part) placeLimit() error {
	isFallback := func(number int32) bool { return p.policy.Rules[number].Fallback }
	if !slices.ContainsFunc(p.matching, isFallback) {
		return nil
	}
	isEnforced := slices.ContainsFunc(p.matching, func(number int32) bool {
		return isFallback(number) && !p.policy.Rules[number].Shadow
	})
	isTaken := slices.ContainsFunc(p.matching, func(number int32) bool {
		rule := &p.policy.Rules[number]
		wouldLift := rule.Shadow && isEnforced // trying a rule must lift no limit
		return !rule.Fallback && !wouldLift && p.hasKey(rule)
	})
	switch {
	case isTaken:
		p.matching = slices.DeleteFunc(p.matching, isFallback)
	case isEnforced && p.Period == 0:
		return policy.Invalid("a descriptor's limit has no known unit; give it one, such as MINUTE")
	}
	return nil
}

func (r *Request) hasKey(rule *policy.Rule) bool {
	return !slices.ContainsFunc(rule.Key, func(attr int) bool {
		v, _ := r.keyPart(attr)
		return !v.Present
	})
}
