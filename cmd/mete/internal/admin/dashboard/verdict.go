package dashboard

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/mete/mete/cmd/mete/internal/admin/paging"
	"github.com/mete/mete/cmd/mete/internal/words"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

type verdict struct {
	Outcome      string                   `json:"outcome"`
	RetryMillis  float64                  `json:"retry_after_ms"`
	DelayMillis  float64                  `json:"delay_ms"`
	Unidentified bool                     `json:"unidentified"`
	Limits       paging.List[ruleVerdict] `json:"limits"`
	Unused       paging.List[unusedRule]  `json:"unused"`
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

func (t *trial) verdict(request *core.Request, result *rules.Result) verdict {
	// Refusals come first, so that a list that is cut short keeps them.
	limits := slices.Clone(result.Limits)
	slices.SortStableFunc(limits, func(a, b rules.Applied) int {
		return cmp.Compare(core.VerdictOf(&b), core.VerdictOf(&a))
	})
	return verdict{
		Outcome:      result.Outcome.String(),
		RetryMillis:  millis(result.RetryAfter),
		DelayMillis:  millis(result.Delay),
		Unidentified: errors.Is(result.Err, rules.ErrIdentity),
		Limits:       paging.Map(paging.Cut(limits, t.Limits), newRuleVerdict),
		Unused:       unusedRules(request, result, t.Unused),
	}
}

func newRuleVerdict(a rules.Applied) ruleVerdict {
	dollars := core.CountsDollars(&a)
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

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
