package policy

import (
	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/adaptive"
	"github.com/mete/mete/internal/engine/match"
	"github.com/mete/mete/internal/text/quota"
)

// Prepare adds what only a running policy needs. newKey makes the key of a name.
func (p *Policy) Prepare(newKey func(name string) mete.Key) {
	matchers := make([]match.Matcher, len(p.Rules))
	for i := range p.Rules {
		r := &p.Rules[i]
		r.Number = i
		r.BaseKey = newKey(r.Name)
		r.Room = mete.NewRoom(r.Name)
		r.Fallback = r.From.Limit != NoAttr && p.Attributes[r.From.Limit].Name == FallbackLimit
		r.Plain = r.isPlain()
		r.Plans = new(Plans)
		r.prepare()
		matchers[i] = r.Match
	}
	p.prepareVerifiers()
	p.Index = match.NewIndex(matchers)
	p.MethodCanWait = !p.Index.Files(AttrMethod) && !p.anyOverrideTests(AttrMethod)
}

func (p *Policy) anyOverrideTests(attr int) bool {
	for i := range p.Rules {
		overrides := p.Rules[i].Overrides
		for j := range overrides {
			if overrides[j].Match.On(attr) != nil {
				return true
			}
		}
	}
	return false
}

func (r *Rule) prepare() {
	r.QuotedName = quota.Name(r.Name)
	for t := range r.AllTerms {
		if t.Limited {
			t.Advertised = string(quota.AppendPolicy(nil, r.QuotedName, &t.Limit, t.Limit.Count(), r.Dollars))
		}
	}
	matchers := make([]match.Matcher, len(r.Overrides))
	for i := range r.Overrides {
		matchers[i] = r.Overrides[i].Match
	}
	r.OverrideIndex = match.NewIndex(matchers)
}

// AllTerms yields the rule's own terms, and then its overrides'.
func (r *Rule) AllTerms(yield func(*Terms) bool) {
	if !yield(&r.Terms) {
		return
	}
	for i := range r.Overrides {
		if !yield(&r.Overrides[i].Terms) {
			return
		}
	}
}

// Succeed gives the rules and prices their counts, and adaptive limits their controllers.
// Those that the old policy had too carry on from there.
func (p *Policy) Succeed(old *Policy) {
	counts := make(map[string]*Counts, len(old.Rules))
	for i := range old.Rules {
		counts[old.Rules[i].Name] = old.Rules[i].Counts
	}
	p.LLM.succeed(&old.LLM)
	p.controllers = map[adaptiveID]*adaptive.Controller{}
	for i := range p.Rules {
		r := &p.Rules[i]
		r.Counts = counts[r.Name]
		if r.Counts == nil {
			r.Counts = new(Counts)
		}
		for t := range r.AllTerms {
			t.Controller = p.adopt(r.Name, &t.Limit, old)
		}
	}
}

// An adaptiveID names an adaptive limit in a way that a ticket can carry.
type adaptiveID struct {
	rule           string
	floor, ceiling int64
}

// adopt returns the limit's controller, or nil if it is not adaptive.
func (p *Policy) adopt(rule string, limit *mete.Limit, old *Policy) *adaptive.Controller {
	floor, isAdaptive := limit.Adaptive()
	if !isAdaptive {
		return nil
	}
	id := adaptiveID{rule, floor, limit.Count()}
	if p.controllers[id] == nil {
		p.controllers[id] = old.controllers[id]
	}
	if p.controllers[id] == nil {
		p.controllers[id] = adaptive.New(id.floor, id.ceiling)
	}
	return p.controllers[id]
}

// Controller returns that of a rule's adaptive limit, or nil if it has gone.
func (p *Policy) Controller(rule string, floor, ceiling int64) *adaptive.Controller {
	return p.controllers[adaptiveID{rule, floor, ceiling}]
}
