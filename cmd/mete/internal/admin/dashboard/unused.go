package dashboard

import (
	"cmp"
	"fmt"

	"github.com/mete/mete/cmd/mete/internal/admin/paging"
	"github.com/mete/mete/cmd/mete/internal/explain"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

type unusedRule struct {
	Rule string `json:"rule"`
	Why  string `json:"why"`
}

// rulesOf returns the rules that decide a request, which a reload may have replaced.
func rulesOf(request *core.Request) rules.Set { return request.Policy().Written.(rules.Set) }

// unusedRules lists the rules that did not apply to a trial, in their order.
func unusedRules(request *core.Request, result *rules.Result, window paging.Window) paging.List[unusedRule] {
	set := rulesOf(request)
	applied := make([]bool, len(set.Rules))
	for i := range result.Limits {
		applied[result.Limits[i].Index] = true
	}
	var unused []int
	for i := range set.Rules {
		if !applied[i] {
			unused = append(unused, i)
		}
	}
	v := view{secret: explain.SecretsOf(set)}
	return paging.Map(paging.Cut(unused, window), func(i int) unusedRule {
		rule := &set.Rules[i]
		return unusedRule{Rule: rule.Name, Why: v.why(rule, request.WhyOmitted(i))}
	})
}

// why puts an omission in words.
func (v view) why(rule *rules.Rule, o core.Omission) string {
	input := cmp.Or(o.Input, tokenField)
	switch o.Cause {
	case core.Mismatch:
		condition := rules.Match{o.Attribute: rule.Match[o.Attribute]}
		return "It is only for " + explain.Requests(v.shown(condition)) + "."
	case core.MatchLacksValue:
		if input != o.Attribute {
			return fmt.Sprintf("It matches on %s, which comes from %s, and that is not given.", o.Attribute, input)
		}
		return fmt.Sprintf("It matches on %s, which is not given.", o.Attribute)
	case core.MatchUnverified:
		if input != o.Attribute {
			return fmt.Sprintf("It matches on %s, and none is known for this %s.", o.Attribute, input)
		}
		return fmt.Sprintf("It matches on %s, and this one could not be verified.", o.Attribute)
	case core.VerifierFailed:
		return "A lookup or the keys for tokens, which it needs, gave no answer."
	case core.UnlimitedByOverride:
		return fmt.Sprintf("Override %d makes it unlimited for this request.", o.Override+1)
	case core.UnlimitedByAttribute:
		return fmt.Sprintf("It takes its limit from %s, which is unlimited.", o.Attribute)
	case core.BadForShadow:
		return fmt.Sprintf("If it were enforced, this would be a bad request: %v.", o.Err)
	case core.KeyLacksValue:
		return fmt.Sprintf("Its key needs %s, which is not given.", o.Attribute)
	default:
		return "It is unlimited."
	}
}
