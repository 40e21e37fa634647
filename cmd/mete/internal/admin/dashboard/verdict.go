package dashboard

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mete/mete/cmd/mete/internal/inspect"
	"github.com/mete/mete/cmd/mete/internal/words"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

type verdict struct {
	Outcome      string        `json:"outcome"`
	RetryMillis  float64       `json:"retry_after_ms"`
	DelayMillis  float64       `json:"delay_ms"`
	Unidentified bool          `json:"unidentified"`
	Applied      int           `json:"applied"`
	Limits       []ruleVerdict `json:"limits"`
	UnusedTotal  int           `json:"unused_total"`
	Unused       []unusedRule  `json:"unused"`
}

type ruleVerdict struct {
	Rule        string  `json:"rule"`
	Terms       string  `json:"terms"`
	Outcome     string  `json:"outcome"`
	Cost        int64   `json:"cost"`
	Remaining   int64   `json:"remaining"`
	RetryMillis float64 `json:"retry_after_ms"`
	Counted     bool    `json:"counted"`
	Degraded    bool    `json:"degraded"`
	Banned      bool    `json:"banned"`
	Shadow      bool    `json:"shadow"`
	Dollars     bool    `json:"dollars"` // Cost and Remaining are millionths of one
}

type unusedRule struct {
	Rule string `json:"rule"`
	Why  string `json:"why"`
}

func (t *trial) verdict(result *rules.Result, set rules.Set) verdict {
	v := verdict{
		Outcome:      result.Outcome.String(),
		RetryMillis:  millis(result.RetryAfter),
		DelayMillis:  millis(result.Delay),
		Unidentified: errors.Is(result.Err, rules.ErrIdentity),
		Applied:      len(result.Limits),
		Limits:       []ruleVerdict{},
	}
	applied := map[string]bool{}
	for _, a := range result.Limits {
		applied[a.Rule] = true
	}
	// Refusals come first, so that a list that is cut short keeps them.
	limits := slices.Clone(result.Limits)
	slices.SortStableFunc(limits, func(a, b rules.Applied) int {
		return cmp.Compare(core.VerdictOf(&b), core.VerdictOf(&a))
	})
	for _, a := range limits[:min(len(limits), mostShown)] {
		v.Limits = append(v.Limits, newRuleVerdict(&a))
	}
	for i := range set.Rules {
		r := &set.Rules[i]
		if applied[r.Name] {
			continue
		}
		v.UnusedTotal++
		if len(v.Unused) < mostShown {
			v.Unused = append(v.Unused, unusedRule{Rule: r.Name, Why: t.whyUnused(r, set, result)})
		}
	}
	return v
}

func newRuleVerdict(a *rules.Applied) ruleVerdict {
	dollars := core.CountsDollars(a)
	return ruleVerdict{
		Rule:        a.Rule,
		Terms:       words.Limit(a.Limit, dollars),
		Outcome:     a.Decision.Outcome.String(),
		Cost:        a.Cost,
		Remaining:   a.Decision.Remaining,
		RetryMillis: millis(a.Decision.RetryAfter),
		Counted:     a.Counted,
		Degraded:    a.Decision.Degraded,
		Banned:      a.Decision.Banned,
		Shadow:      a.Shadow,
		Dollars:     dollars,
	}
}

// whyUnused names what the trial left out. Beyond that, only the engine knows.
func (t *trial) whyUnused(r *rules.Rule, set rules.Set, result *rules.Result) string {
	if errors.Is(result.Err, rules.ErrIdentity) {
		return "It was not tried."
	}
	absent := func(name string) bool {
		_, given := t.Attributes[name]
		return !given && name != rules.AttrVia && !inspect.IsDerived(inspect.Attribute(set, name))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Match)) {
		if absent(name) {
			return "It matches on " + name + ", which is not given."
		}
	}
	for _, name := range r.Key {
		if absent(name) && !t.addressStandsIn(name, set) {
			return "Its key needs " + name + ", which is not given."
		}
	}
	if len(r.Match) == 0 {
		return "It is unlimited for this request."
	}
	return "It does not match this request, or is unlimited for it."
}

// addressStandsIn reports whether the client's address takes an absent attribute's place in a key.
func (t *trial) addressStandsIn(name string, set rules.Set) bool {
	hasClient := t.Via != rules.ViaAPI && t.Via != rules.ViaEnvoy && t.Attributes[rules.AttrIP] != ""
	return hasClient && slices.ContainsFunc(set.Attributes, func(a rules.Attribute) bool {
		return a.Name == name && (a.OrClient || a.From != rules.FromCaller)
	})
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
