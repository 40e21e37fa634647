package dashboard

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/mete/mete/cmd/mete/internal/admin/paging"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/engine/policy"
)

// A spending is what one rule or model has cost, in millionths of a dollar.
type spending struct {
	Name string `json:"name"`
	// Metered and Tokens are of the calls that this node metered since it started.
	Metered uint64 `json:"metered"`
	Tokens  uint64 `json:"tokens"`
	// Recorded is whether the rule's dollars are on record. Once they have been read, from
	// Read on, Used is their sum over the current periods of so many Keys.
	Recorded bool      `json:"recorded"`
	Read     time.Time `json:"read,omitzero"`
	Used     int64     `json:"used"`
	Keys     int       `json:"keys"`
	OnNode   bool      `json:"on_node"`
}

func meteredSpending(name string, s *policy.Spend) spending {
	tokens := s.UncachedInput.Load() + s.CachedInput.Load() + s.CacheWrite.Load() + s.Output.Load()
	return spending{Name: name, Metered: s.Microdollars.Load(), Tokens: tokens}
}

func (s spending) dollars() uint64 {
	if s.Recorded {
		return uint64(max(s.Used, 0))
	}
	return s.Metered
}

func (d *Dashboard) spendByKey(r *http.Request, window paging.Window) any {
	view, since := d.watcher.Look()
	page := ranking{Coverage: view.Features.Dollars, Scan: view.Scan.Progress(), Since: since}
	return page.withKeys(r, window, view.Spenders)
}

func (d *Dashboard) spendByRule(r *http.Request, window paging.Window) any {
	view, _ := d.watcher.Look()
	p := (*core.Engine)(d.node.Engine).Policy()
	var all []spending
	for i := range p.Rules {
		rule := &p.Rules[i]
		if !rule.HasLLMCost {
			continue
		}
		s := meteredSpending(rule.Name, &rule.Counts.Spend)
		s.Recorded = rule.Dollars && rule.Record
		s.OnNode = rule.OnNode
		if s.Recorded {
			total := view.Scan.Total(rule.Name)
			s.Read = total.Began
			s.Used = total.Used
			s.Keys = total.Keys
		}
		all = append(all, s)
	}
	return dearestFirst(all, filterOf(r), window)
}

func (d *Dashboard) spendByModel(r *http.Request, window paging.Window) any {
	var all []spending
	for _, price := range (*core.Engine)(d.node.Engine).Policy().LLM.Prices {
		all = append(all, meteredSpending(price.Model, price.Spend))
	}
	return dearestFirst(all, filterOf(r), window)
}

func dearestFirst(all []spending, wanted paging.Filter, window paging.Window) paging.List[spending] {
	found := slices.DeleteFunc(all, func(s spending) bool { return !wanted.Passes(s.Name) })
	slices.SortStableFunc(found, func(a, b spending) int { return cmp.Compare(b.dollars(), a.dollars()) })
	return paging.Cut(found, window)
}
