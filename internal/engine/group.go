package engine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/text/notation"
)

// A Group is one request that is described in several parts, as Envoy's are by
// their descriptors. It comes from [Engine.NewGroup], and is not safe for
// concurrent use.
type Group struct {
	via   Via
	parts []*Part // those beyond its length are kept for reuse
	// takes and refunds gather the parts' charges, each state once.
	takes, refunds Request
	places         map[mergeKey]int
}

type mergeKey struct {
	state  mete.Key
	refund bool
}

// A Part is one set of attributes in a [Group]. It cannot hold anything, and is
// taken and released only with its group.
type Part struct {
	Request
	// Refund gives the cost back, from the latest charges, if the group is
	// admitted. It stops at the limit.
	Refund bool
	// Count per Period, if that is set, replaces the limit of one rule: the first
	// of those with the longest key that apply. To a fixed window, 1 and 30 days
	// are a calendar day and month. A rate that the rule's algorithm cannot have
	// is ignored.
	Count  int64
	Period time.Duration

	merged []int // where each charge is among the group's
}

// NewGroup returns a group with no parts. Call [Group.Release] when done, and
// steady use allocates nothing.
func (e *Engine) NewGroup(via Via) *Group {
	g, _ := e.groups.Get().(*Group)
	if g == nil {
		g = &Group{takes: Request{engine: e}, refunds: Request{engine: e}, places: map[mergeKey]int{}}
	}
	g.via, g.takes.policy = via, e.policy.Load()
	g.refunds.policy = g.takes.policy
	return g
}

// Add returns a new part, with no attribute but via.
func (g *Group) Add() *Part {
	n := len(g.parts)
	if n == cap(g.parts) {
		g.parts = append(g.parts, nil)
	}
	if g.parts = g.parts[:n+1]; g.parts[n] == nil {
		g.parts[n] = &Part{engine: g.takes.engine, inGroup: true}
	}
	p := g.parts[n]
	p.Refund, p.Count, p.Period = false, 0, 0
	p.begin(g.takes.policy, g.via)
	return p
}

// Parts returns the parts, in the order in which they were added.
func (g *Group) Parts() []*Part { return g.parts }

// Release gives the group back for reuse. Neither it, its parts nor their
// results may be used afterwards.
func (g *Group) Release() {
	for _, p := range g.parts {
		clear(p.values)
		clear(p.doubts)
	}
	g.parts = g.parts[:0]
	g.takes.engine.groups.Put(g)
}

// Result returns the part's own verdict, after [Engine.TakeGroup].
func (p *Part) Result() *Result { return &p.result }

// TakeGroup charges all the parts or none, in one call to the store. A rule and
// key that several parts reach is charged once: the largest of their costs,
// under the lowest of their limits. The result lists limits in the order of the
// parts, without refunds.
//
// A part that [Engine.Take] would call a bad request refuses the group. It is
// [mete.Never], with the cause as [Result.Err], and the other parts' postpaid
// costs are still recorded.
func (e *Engine) TakeGroup(ctx context.Context, g *Group) *Result {
	takes, res, start := &g.takes, &g.takes.result, e.startTiming()
	res.Via, res.Peek = g.via, true
	takes.restart()
	g.refunds.restart()
	clear(g.places)
	var bad error
	for _, p := range g.parts {
		if p.result.Err = p.prepare(); p.result.Err != nil {
			bad, p.result.Limits = cmp.Or(bad, p.result.Err), p.result.Limits[:0]
		}
		res.Peek = res.Peek && p.Peek
		g.merge(p)
	}
	for i := 0; bad != nil && i < len(takes.charges); i++ {
		takes.charges[i].Refused = true
	}
	if bad = cmp.Or(bad, takes.decide(ctx)); bad != nil {
		res.Decision, res.Err = mete.Decision{Outcome: mete.Never}, bad
	}
	if res.Allowed() && len(g.refunds.charges) > 0 {
		g.refunds.refund(ctx)
	}
	for _, p := range g.parts {
		p.conclude(g.listOf(p))
	}
	e.tell(ctx, res, start)
	return res
}

func (g *Group) listOf(p *Part) *Request {
	if p.Refund && !p.Peek {
		return &g.refunds
	}
	return &g.takes
}

func (p *Part) prepare() error {
	p.restart()
	if err := p.appendCharges(); err != nil {
		return err
	}
	if len(p.holds) > 0 {
		return invalid(fmt.Sprintf("rule %q must hear when the request ends, which a group cannot tell it", p.holds[0].rule))
	}
	if p.Period != 0 && len(p.charges) > 0 {
		p.replaceLimit()
	}
	return nil
}

// replaceLimit spares the broader rules: one tenant's rate must not become that
// of the budget for all. A shadow rule that would be chosen gets the rate too,
// and does not take it from an enforced one.
func (p *Part) replaceLimit() {
	first, enforced := p.narrowest(true), p.narrowest(false)
	p.setRate(first)
	if enforced >= 0 && enforced != first {
		p.setRate(enforced)
	}
}

// narrowest returns the first listed rule of those with the longest key, or -1.
func (p *Part) narrowest(shadows bool) int {
	chosen, longest := -1, -1
	for i := range p.result.Limits {
		if rule := &p.policy.rules[p.result.Limits[i].Index]; len(rule.key) > longest && (shadows || !rule.shadow) {
			chosen, longest = i, len(rule.key)
		}
	}
	return chosen
}

func (p *Part) setRate(chosen int) {
	c := &p.charges[chosen]
	calendar := c.Limit.Algorithm() == mete.AlgFixedWindow && (p.Period == notation.Day || p.Period == notation.Month)
	if limit, err := withRate(c.Limit, notation.Rate{Count: p.Count, Period: p.Period, Calendar: calendar}); err == nil {
		c.Limit, p.result.Limits[chosen].Limit = limit, limit
	}
}

func (g *Group) merge(p *Part) {
	all := g.listOf(p)
	all.owes, p.merged = all.owes || p.owes, p.merged[:0]
	for i := range p.result.Limits {
		c, a := &p.charges[i], &p.result.Limits[i]
		at := len(all.charges)
		if len(g.parts) > 1 {
			id := mergeKey{c.Key.Under(c.Limit), all == &g.refunds}
			if earlier, ok := g.places[id]; ok {
				at = earlier
			}
			g.places[id] = at
		}
		if p.merged = append(p.merged, at); at == len(all.charges) {
			all.charges, all.result.Limits = append(all.charges, *c), append(all.result.Limits, *a)
			continue
		}
		first, listed := &all.charges[at], &all.result.Limits[at]
		limit := first.Limit
		if lower(&c.Limit, &limit) {
			limit = c.Limit
		}
		if first.Peek && !c.Peek || first.Peek == c.Peek && a.Cost > listed.Cost {
			*first, *listed = *c, *a
		}
		first.Limit, listed.Limit = limit, limit
	}
}

// lower compares rates, and then capacities.
func lower(a, b *mete.Limit) bool {
	return cmp.Or(cmp.Compare(float64(a.Count())*float64(b.Period()), float64(b.Count())*float64(a.Period())),
		cmp.Compare(a.Capacity(), b.Capacity())) < 0
}

// refund gives back each listed cost. One that the store cannot take back stays,
// which errs on the strict side.
func (r *Request) refund(ctx context.Context) {
	listed := r.result.Limits
	r.amend(ctx, func(i int, a *mete.Amendment) bool {
		a.Change = -listed[i].Cost
		return true
	}, func(i int, d *mete.Decision) {
		d.Shadow = listed[i].Shadow
		listed[i].Decision, listed[i].Counted = *d, d.Allowed()
	})
}

// conclude copies the verdicts on the part's charges from those of all parts.
func (p *Part) conclude(all *Request) {
	res := &p.result
	p.decisions = p.decisions[:0]
	for i, at := range p.merged {
		a, whole := &res.Limits[i], &all.result.Limits[at]
		if a.Limit, a.Decision, a.Counted = whole.Limit, whole.Decision, whole.Counted; a.Counted || !p.Refund {
			p.decisions = append(p.decisions, a.Decision)
		}
	}
	if res.Decision = mete.Combine(p.decisions); res.Err != nil {
		res.Outcome = mete.Never
	} else if res.Degraded {
		res.keepRealFigures()
	}
}
