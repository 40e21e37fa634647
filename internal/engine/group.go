package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/observe/loss"
	"github.com/mete/mete/internal/text/notation"
)

// A Group is one request that is described in several parts, as Envoy's are by
// their descriptors. It comes from [Engine.NewGroup], and is not safe for
// concurrent use.
type Group struct {
	engine *Engine
	policy *policy.Policy
	parts  []*Part // those beyond its length are kept for reuse
	// takes and refunds gather the parts' entries, each budget once.
	takes, refunds bill
	places         map[budget]int
	result         Result
	identified     []bool // by rule; see leaveToIdentified
}

// A budget is what the entries that are merged have in common.
type budget struct {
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
	// is ignored, and so is one that its record cannot.
	Count  int64
	Period time.Duration
}

// NewGroup returns a group with no parts. Call [Group.Release] when done, and
// steady use allocates nothing.
func (e *Engine) NewGroup(via policy.Via) *Group {
	g, _ := e.groups.Get().(*Group)
	if g == nil {
		g = &Group{engine: e, places: map[budget]int{}}
	}
	g.policy = e.Policy()
	g.result.Via = via
	return g
}

// Add returns a new part, with no attribute but via.
func (g *Group) Add() *Part {
	n := len(g.parts)
	if n < cap(g.parts) {
		g.parts = g.parts[:n+1]
	} else {
		g.parts = append(g.parts, nil)
	}
	if g.parts[n] == nil {
		g.parts[n] = &Part{engine: g.engine, inGroup: true}
	}
	p := g.parts[n]
	p.Refund = false
	p.Count = 0
	p.Period = 0
	p.begin(g.policy, g.result.Via)
	return p
}

// Parts returns the parts, in the order in which they were added.
func (g *Group) Parts() []*Part { return g.parts }

// Release gives the group back for reuse. Neither it, its parts nor their
// results may be used afterwards.
func (g *Group) Release() {
	for _, p := range g.parts {
		p.forget()
	}
	g.parts = g.parts[:0]
	g.engine.groups.Put(g)
}

// Result returns the part's own verdict, after [Engine.TakeGroup].
func (p *Part) Result() *Result { return &p.result }

// TakeGroup charges all the parts or none, in one call to the store. A rule and
// key that several parts reach is charged once: the largest of their costs,
// under the lowest of their limits and the largest of their headrooms, to the tenant
// of the costliest part that names one. The result lists limits in the order of the
// parts, without refunds.
//
// A part that [Engine.Take] would call a bad request refuses the group. It is
// [mete.Never], with the cause as [Result.Err], and the other parts' postpaid
// costs are still recorded.
func (e *Engine) TakeGroup(ctx context.Context, g *Group) *Result {
	timing := e.startTiming()

	badPart := g.gather(ctx)
	anyOutage := slices.ContainsFunc(g.parts, func(p *Part) bool { return p.verified.outage != nil })
	if badPart != nil || anyOutage {
		g.takes.refuse()
	}
	badCharge := g.takes.decide(ctx)
	g.takes.noteThresholds()
	res := &g.result
	g.takes.answer(res)
	for _, p := range g.parts {
		if p.verified.outage != nil {
			p.verified.markOutage(res)
		}
	}
	if bad := cmp.Or(badPart, badCharge); bad != nil {
		res.Decision = mete.Decision{Outcome: mete.Never}
		res.Err = bad
	}
	if res.Allowed() && len(g.refunds.entries) > 0 {
		g.refunds.refund(ctx)
	}
	for _, p := range g.parts {
		p.answer(g.billOf(p))
	}

	timing.tell(ctx, res)
	return res
}

// gather fills the group's bills. The error is that of the first bad part.
func (g *Group) gather(ctx context.Context) (bad error) {
	g.takes.restart(g.engine, g.policy)
	g.refunds.restart(g.engine, g.policy)
	g.takes.peeks = true
	clear(g.places)
	for _, p := range g.parts {
		p.matching, p.result.Err = p.matchVerified(ctx)
	}
	g.leaveToIdentified()
	for _, p := range g.parts {
		if !p.Peek {
			g.takes.peeks = false
		}
		if p.result.Err == nil {
			p.result.Err = p.prepare()
		}
		if p.result.Err != nil {
			p.bill.restart(g.engine, g.policy)
			bad = cmp.Or(bad, p.result.Err)
		}
		for i := range p.bill.entries {
			g.merge(&p.bill.entries[i], g.billOf(p))
		}
	}
	return bad
}

// leaveToIdentified takes a rule from the parts that do not say who is calling, if
// another does. They are one request, which must not be counted as anonymous too.
func (g *Group) leaveToIdentified() {
	if len(g.parts) == 1 || len(g.policy.Verifiers) == 0 && !g.policy.AnyRequires {
		return
	}
	g.identified = resized(g.identified, len(g.policy.Rules))
	clear(g.identified)
	for _, p := range g.parts {
		for _, number := range p.matching {
			rule := &g.policy.Rules[number]
			isAboutIdentity := rule.Require || rule.Needs != 0
			if isAboutIdentity && p.firstLacking(rule) == policy.NoAttr {
				g.identified[number] = true
			}
		}
	}
	for _, p := range g.parts {
		p.matching = slices.DeleteFunc(p.matching, func(number int32) bool {
			return g.identified[number] && p.firstLacking(&g.policy.Rules[number]) != policy.NoAttr
		})
	}
}

func (g *Group) billOf(p *Part) *bill {
	if p.Refund && !p.Peek {
		return &g.refunds
	}
	return &g.takes
}

// prepare fills the part's own bill.
func (p *Part) prepare() error {
	if err := p.placeLimit(); err != nil {
		return err
	}
	if err := p.charge(p.matching); err != nil {
		return err
	}
	for i := range p.bill.entries {
		if e := &p.bill.entries[i]; e.isHeld() {
			return policy.Invalidf("rule %q must hear when the request ends, which a group cannot tell it", e.rule.Name)
		}
	}
	if p.Period != 0 {
		p.replaceLimit()
	}
	return nil
}

// replaceLimit spares the broader rules: one tenant's rate must not become that
// of the budget for all. A shadow rule that would be chosen gets the rate too,
// and does not take it from an enforced one.
func (p *Part) replaceLimit() {
	var ofAll, ofEnforced *entry
	for i := range p.bill.entries {
		e := &p.bill.entries[i]
		if e.unlimited {
			continue
		}
		ofAll = narrower(ofAll, e)
		if !e.Shadow {
			ofEnforced = narrower(ofEnforced, e)
		}
	}
	if ofAll != nil {
		p.setRate(ofAll)
	}
	if ofEnforced != nil && ofEnforced != ofAll {
		p.setRate(ofEnforced)
	}
}

// narrower returns the entry with the longer key, or of equals the earlier.
func narrower(earlier, later *entry) *entry {
	if earlier == nil || len(later.rule.Key) > len(earlier.rule.Key) {
		return later
	}
	return earlier
}

func (p *Part) setRate(e *entry) {
	calendarPeriod := p.Period == notation.Day || p.Period == notation.Month
	calendar := calendarPeriod && e.Limit.Algorithm() == mete.AlgFixedWindow
	limit, err := withRate(e.Limit, notation.Rate{Count: p.Count, Period: p.Period, Calendar: calendar})
	leavesRecord := e.rule.Record && limit.Calendar() == 0
	if err == nil && !leavesRecord {
		e.Limit = limit
		e.adjusted = true
	}
}

// merge puts a part's entry in one of the group's bills.
func (g *Group) merge(e *entry, into *bill) {
	e.mergedAt = len(into.entries)
	if len(g.parts) > 1 {
		id := budget{state: e.Key.Under(e.Limit), refund: into == &g.refunds}
		if earlier, found := g.places[id]; found {
			e.mergedAt = earlier
			into.entries[earlier].absorb(e)
			return
		}
		g.places[id] = e.mergedAt
	}
	into.entries = append(into.entries, *e)
}

// absorb makes e stand for another entry on the same budget too.
func (e *entry) absorb(other *entry) {
	if e.unlimited != other.unlimited { // the one with a limit stands for both
		if e.unlimited {
			*e = *other
		}
		return
	}
	limit := e.Limit
	if lower(&other.Limit, &limit) {
		limit = other.Limit
	}
	asksMore := other.fullCost > e.fullCost
	if e.Peek != other.Peek {
		asksMore = e.Peek
	}
	lesser := other
	if asksMore {
		replaced := *e
		lesser = &replaced
		*e = *other
	}
	e.shareWith(lesser)
	if limit != e.Limit {
		e.Limit = limit
		e.adjusted = true
	}
}

// refund gives back each entry's cost. One that the store cannot take back stays,
// which errs on the strict side.
func (b *bill) refund(ctx context.Context) {
	refunds := newBatch()
	defer refunds.release()
	for i := range b.entries {
		e := &b.entries[i]
		refunds.amend(i, e).Change = -e.fullCost
	}
	err := refunds.send(ctx, b.engine.stores)
	for i, answer := range refunds.answers {
		b.entries[i].Decision = *answer
		if answer.Outcome == mete.Unavailable {
			b.engine.Lost().Add(loss.NotRefunded, b.entries[i].fullCost, err)
		}
	}
}

// answer fills the part's result from the bill that its entries were merged into.
func (p *Part) answer(whole *bill) {
	for i := range p.bill.entries {
		e := &p.bill.entries[i]
		merged := &whole.entries[e.mergedAt]
		e.Limit = merged.Limit
		e.Headroom = merged.Headroom
		e.terms = merged.terms
		e.adjusted = merged.adjusted
		e.Decision = merged.Decision
	}
	res := &p.result
	p.bill.list(res)
	if p.Refund { // a refund that was not made refuses nothing
		p.bill.entries = slices.DeleteFunc(p.bill.entries, func(e entry) bool { return !e.Decision.Counted() })
	}
	res.Decision = p.bill.verdict()
	if res.Err != nil {
		res.Outcome = mete.Never
	} else if p.verified.outage != nil {
		p.verified.markOutage(res)
	}
}
