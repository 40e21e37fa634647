package engine

import (
	"cmp"
	"slices"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/match"
	"github.com/mete/mete/internal/engine/policy"
)

// What [Request.SetUnknown] takes besides attributes: how long the request
// will last, and the status of its response.
const (
	UnknownDuration = "(duration)"
	UnknownStatus   = "(status)"
)

// A Gap is a rule that may apply to a request, but was left out because it
// needs something unknown.
type Gap struct {
	// Index is the rule's place in the set, and Needs is as given to
	// [Request.SetUnknown].
	Index int
	Needs string
}

// unknowns says what a request's record leaves open.
type unknowns struct{ any, duration, status bool }

// SetUnknown says that a record of the request, such as a log's line, does not
// tell an attribute's value, nor whether it had one. Rules whose verdict could
// depend on it are left out, and listed in [Request.Gaps].
func (r *Request) SetUnknown(name string) {
	switch name {
	case UnknownDuration:
		r.unknown.duration = true
	case UnknownStatus:
		r.unknown.status = true
	default:
		attr, ok := r.policy.Numbers[name]
		if !ok {
			return
		}
		r.values[attr] = match.Value{Unknown: true}
		r.dropDoubt(attr)
	}
	r.unknown.any = true
}

func (r *Request) findGaps() {
	for i := range r.policy.Rules {
		needs := ""
		for n := r.readings - 1; n >= 0; n-- {
			r.assume(n)
			needs = cmp.Or(r.needs(&r.policy.Rules[i]), needs)
		}
		if needs != "" {
			r.gaps = append(r.gaps, Gap{i, needs})
		}
	}
}

func (r *Request) isGap(number int32) bool {
	_, found := slices.BinarySearchFunc(r.gaps, int(number), func(g Gap, number int) int { return g.Index - number })
	return found
}

// needs returns the first unknown thing that the rule would read, or "".
func (r *Request) needs(rule *policy.Rule) string {
	if may, needs := r.mayHold(rule.Match); !may || needs != "" {
		return needs
	}
	terms, cost := &rule.Terms, &rule.Cost
	chosen := r.override(rule)
	for i := range rule.Overrides {
		o := &rule.Overrides[i]
		if o == chosen {
			terms, cost = o.Over(rule)
			break
		}
		if _, needs := r.mayHold(o.Match); needs != "" && r.isInForce(o) {
			return needs
		}
	}
	if terms.Unlimited && !rule.Record {
		return ""
	}
	needs := cmp.Or(r.firstUnknown(rule.Key...), r.firstUnknown(rule.From.Timezone, rule.From.ResetDay, cost.Attr))
	needs = cmp.Or(needs, r.firstUnknown(rule.Fair.By...), r.firstUnknown(rule.Fair.Weight))
	if terms == &rule.Terms {
		needs = cmp.Or(needs, r.firstUnknown(rule.From.Limit, rule.From.Burst))
	}
	switch {
	case needs != "":
		return needs
	case r.unknown.duration && terms.Limit.Algorithm() == mete.AlgConcurrency:
		return UnknownDuration
	case r.unknown.status && len(rule.Statuses) > 0:
		return UnknownStatus
	}
	return ""
}

// mayHold reports whether all that is known fits the match, and if so names an
// unknown attribute that it also tests.
func (r *Request) mayHold(m match.Matcher) (may bool, needs string) {
	for i := range m {
		v := &r.values[m[i].Attr]
		switch {
		case v.Unknown:
			needs = cmp.Or(needs, r.policy.Attributes[m[i].Attr].Name)
		case !v.Present || !m[i].Fits(v, &r.scratch):
			return false, ""
		}
	}
	return true, needs
}

func (r *Request) firstUnknown(attrs ...int) string {
	for _, attr := range attrs {
		if attr != policy.NoAttr && r.values[attr].Unknown {
			return r.policy.Attributes[attr].Name
		}
	}
	return ""
}

// Gaps returns the rules that the last take left out.
func (r *Request) Gaps() []Gap { return r.gaps }
