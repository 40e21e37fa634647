package watch

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/rules"
)

// crowdedOdds is how many requests of unknown tenants it takes to list one, once the
// list has been cut. So a flood of tenants costs little, and a busy one is soon listed.
const crowdedOdds = 32

// Tenants counts what this node gave each tenant of the fair rules, in this minute and the last.
type Tenants struct {
	mu       sync.Mutex
	budgets  map[mete.Key]*budget
	tenants  map[tenantID]*tenant
	began    [2]time.Time // each minute
	cut      [2]bool
	arrivals int
}

// counts has this minute's, and then the last's.
type counts [2]int64

func (c *counts) add(n int64) { c[0] = min(c[0]+n, 1000*mete.MaxUnits) } // short of overflow
func (c *counts) sum() int64  { return c[0] + c[1] }
func (c *counts) turn()       { *c = counts{0, c[0]} }

type budget struct {
	rule     *policy.Rule
	shown    []rules.KeyPart
	admitted counts // units, of unlisted tenants too
}

type tenantID struct{ budget, tenant mete.Key }

type tenant struct {
	id       tenantID
	budget   *budget
	shown    []rules.KeyPart
	order    int // of arrival, which settles ties
	weight   int
	admitted counts // units
	requests counts
	refused  counts // requests
}

// A Share is one tenant's part of one budget.
type Share struct {
	Rule        *policy.Rule
	Key, Tenant []rules.KeyPart
	Weight      int
	// Admitted is the tenant's units, Of the budget's.
	Admitted, Of int64
	// Refused is how many of its Requests the rule refused.
	Requests, Refused int64
}

func (t *Tenants) restart(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.budgets = map[mete.Key]*budget{}
	t.tenants = map[tenantID]*tenant{}
	t.began = [2]time.Time{now, now}
	t.cut = [2]bool{}
}

// add counts a rule's verdict. The request may have been refused by another rule.
func (t *Tenants) add(rule *policy.Rule, a *rules.Applied, requestAllowed bool) {
	var units int64
	if requestAllowed && a.Decision.Allowed() {
		units = a.Cost
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.find(rule, a)
	if found == nil {
		if b := t.budgets[a.Key]; b != nil {
			b.admitted.add(units)
		}
		return
	}
	found.weight = a.Weight
	found.budget.admitted.add(units)
	found.admitted.add(units)
	found.requests.add(1)
	if !a.Decision.Allowed() {
		found.refused.add(1)
	}
	if len(t.tenants) >= 2*Kept {
		t.trim()
	}
}

// find returns the tenant, or nil for one that must wait for a place.
func (t *Tenants) find(rule *policy.Rule, a *rules.Applied) *tenant {
	id := tenantID{a.Key, a.Tenant}
	if known := t.tenants[id]; known != nil {
		return known
	}
	t.arrivals++
	isCrowded := t.cut[0] || t.cut[1]
	if isCrowded && rand.N(crowdedOdds) != 0 {
		t.cut[0] = true
		return nil
	}
	if t.budgets[a.Key] == nil {
		t.budgets[a.Key] = &budget{rule: rule, shown: a.ShownKey()}
	}
	t.tenants[id] = &tenant{id: id, budget: t.budgets[a.Key], shown: a.ShownTenant(), order: t.arrivals}
	return t.tenants[id]
}

// trim keeps the tenants that ask most often.
func (t *Tenants) trim() {
	all := slices.SortedFunc(maps.Values(t.tenants), func(a, b *tenant) int {
		return cmp.Compare(b.requests.sum(), a.requests.sum())
	})
	for _, quiet := range all[Kept:] {
		delete(t.tenants, quiet.id)
	}
	t.cut[0] = true
	t.dropEmptyBudgets()
}

func (t *Tenants) dropEmptyBudgets() {
	clear(t.budgets)
	for id, kept := range t.tenants {
		t.budgets[id.budget] = kept.budget
	}
}

// turn begins a new minute. Readers call it, which spares requests the clock.
func (t *Tenants) turn(now time.Time) {
	t.began = [2]time.Time{now, t.began[0]}
	t.cut = [2]bool{false, t.cut[0]}
	for id, each := range t.tenants {
		each.admitted.turn()
		each.requests.turn()
		each.refused.turn()
		if each.requests.sum() == 0 {
			delete(t.tenants, id)
		}
	}
	t.dropEmptyBudgets()
	for _, b := range t.budgets {
		b.admitted.turn()
	}
}

// List returns the shares by rule, the largest first, and since when they were counted.
// If the list is cut, quiet tenants are missing and counts can be too low.
func (t *Tenants) List() (shares []Share, since time.Time, cut bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now := time.Now(); now.Sub(t.began[0]) >= time.Minute {
		t.turn(now)
	}
	all := slices.SortedFunc(maps.Values(t.tenants), func(a, b *tenant) int {
		return cmp.Or(
			cmp.Compare(a.budget.rule.Number, b.budget.rule.Number),
			cmp.Compare(b.admitted.sum(), a.admitted.sum()),
			cmp.Compare(a.order, b.order))
	})
	shares = make([]Share, len(all))
	for i, each := range all {
		shares[i] = Share{
			Rule: each.budget.rule, Key: each.budget.shown, Tenant: each.shown, Weight: each.weight,
			Admitted: each.admitted.sum(), Of: each.budget.admitted.sum(),
			Requests: each.requests.sum(), Refused: each.refused.sum(),
		}
	}
	return shares, t.began[1], t.cut[0] || t.cut[1]
}
