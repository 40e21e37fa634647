package dashboard

import (
	"cmp"
	"slices"
	"time"

	"github.com/mete/mete/cmd/mete/internal/admin/paging"
	"github.com/mete/mete/rules"
)

// A ruleQuery says which rules the page wants.
type ruleQuery struct {
	filter paging.Filter
	window paging.Window
	open   []string // a rule that is being read stays, even if busier ones pass it
}

type ruleState struct {
	Name      string `json:"name"`
	Terms     string `json:"terms"`
	Shadow    bool   `json:"shadow"`
	Overrides int    `json:"overrides"`
	Temporary int    `json:"temporary"`
	Series    series `json:"series"`
}

// addTraffic adds the history of all requests, and of the rules that are asked for.
func (d *Dashboard) addTraffic(s *state, set rules.Set, q ruleQuery) {
	h := &d.history
	h.mu.Lock()
	defer h.mu.Unlock()
	s.Requests = h.series(&h.requests)
	s.Store.Degraded = h.failing > 0

	describe := func(r busyRule) ruleState { return h.describe(r.Rule, s.Now) }
	found := h.busiest(set, q.filter)
	listed := paging.Cut(found, q.window)
	s.Rules = paging.Map(listed, describe)
	open := q.open[:min(len(q.open), paging.Most)]
	for _, r := range found {
		if slices.Contains(open, r.Name) && !slices.Contains(listed.Items, r) {
			s.Open = append(s.Open, describe(r))
		}
	}
}

type busyRule struct {
	*rules.Rule
	busyness float32
}

// busiest ranks the rules whose names pass the filter.
func (h *history) busiest(set rules.Set, filter paging.Filter) []busyRule {
	var found []busyRule
	for i := range set.Rules {
		if r := &set.Rules[i]; filter.Passes(r.Name) {
			found = append(found, busyRule{r, h.busyness(h.rules[r.Name])})
		}
	}
	slices.SortStableFunc(found, func(a, b busyRule) int { return cmp.Compare(b.busyness, a.busyness) })
	return found
}

func (h *history) describe(r *rules.Rule, now time.Time) ruleState {
	shown := ruleState{
		Name:      r.Name,
		Terms:     ruleTerms(r),
		Shadow:    r.Shadow,
		Overrides: len(r.Overrides),
		Series:    h.series(h.rules[r.Name]),
	}
	for i := range r.Overrides {
		if now.Before(r.Overrides[i].Until) {
			shown.Temporary++
		}
	}
	return shown
}
