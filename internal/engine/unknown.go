package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/mete/mete"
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
	// Index is the rule's place in [Set.Rules], and Needs is as given to
	// [Request.SetUnknown].
	Index int
	Needs string
}

// unknowns says what a request's record leaves open.
type unknowns struct{ any, duration, status bool }

// SetUnknown says that a record of the request, such as a log's line, does not
// tell an attribute's value, nor whether it had one. Rules whose verdict could
// depend on it are left out, and listed in [Result.Gaps].
func (r *Request) SetUnknown(name string) {
	switch name {
	case UnknownDuration:
		r.unknown.duration = true
	case UnknownStatus:
		r.unknown.status = true
	default:
		attr, ok := r.policy.numbers[name]
		if !ok {
			return
		}
		r.values[attr] = value{unknown: true}
		r.dropDoubt(attr)
	}
	r.unknown.any = true
}

func (r *Request) findGaps(readings int, now *time.Time) {
	for i := range r.policy.rules {
		needs := ""
		for n := readings - 1; n >= 0; n-- {
			r.assume(n)
			needs = cmp.Or(r.needs(&r.policy.rules[i], now), needs)
		}
		if needs != "" {
			r.gaps = append(r.gaps, Gap{i, needs})
		}
	}
}

func (r *Request) isGap(rule int) bool {
	_, found := slices.BinarySearchFunc(r.gaps, rule, func(g Gap, rule int) int { return g.Index - rule })
	return found
}

// needs returns the first unknown thing that the rule would read, or "".
func (r *Request) needs(rule *rule, now *time.Time) string {
	if may, needs := r.mayHold(rule.match); !may || needs != "" {
		return needs
	}
	limit, cost := &rule.terms, &rule.terms
	chosen := r.override(rule, now)
	for i := range rule.overrides {
		o := &rule.overrides[i]
		if o == chosen {
			limit, cost = o.over(rule)
			break
		}
		if _, needs := r.mayHold(o.match); needs != "" && (o.until.IsZero() || r.engine.now().Before(o.until)) {
			return needs
		}
	}
	if limit.unlimited {
		return ""
	}
	needs := cmp.Or(r.firstUnknown(rule.key...), r.firstUnknown(rule.fromZone, rule.fromResetDay))
	if cost.cost.set {
		needs = cmp.Or(needs, r.firstUnknown(cost.costAttr))
	}
	if limit == &rule.terms {
		needs = cmp.Or(needs, r.firstUnknown(rule.fromLimit, rule.fromBurst))
	}
	switch {
	case needs != "":
	case r.unknown.duration && limit.limit.Algorithm() == mete.AlgConcurrency:
		return UnknownDuration
	case r.unknown.status && len(rule.statuses) > 0:
		return UnknownStatus
	}
	return needs
}

// mayHold reports whether all that is known fits the match, and if so names an
// unknown attribute that it also tests.
func (r *Request) mayHold(m matcher) (may bool, needs string) {
	for i := range m {
		if v := &r.values[m[i].attr]; v.unknown {
			needs = cmp.Or(needs, r.policy.attrs[m[i].attr].Name)
		} else if !v.present || !m[i].fits(v, &r.buckets) {
			return false, ""
		}
	}
	return true, needs
}

func (r *Request) firstUnknown(attrs ...int) string {
	for _, attr := range attrs {
		if attr != noAttr && r.values[attr].unknown {
			return r.policy.attrs[attr].Name
		}
	}
	return ""
}

// Gaps returns the rules that the last take left out.
func (r *Request) Gaps() []Gap { return r.gaps }
