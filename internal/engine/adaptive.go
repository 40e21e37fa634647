package engine

import (
	"context"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/adaptive"
)

// A span names an adaptive limit in a way that a ticket can carry.
type span struct {
	rule           string
	floor, ceiling int64
}

// adapt gives an adaptive limit its controller. That sees only this node's
// requests, so the rule is counted here.
func (p *policy) adapt(r *rule, t *terms) {
	floor, ok := t.limit.Adaptive()
	if !ok {
		return
	}
	s := span{r.name, floor, t.limit.Count()}
	if p.controllers[s] == nil {
		p.controllers[s] = adaptive.New(s.floor, s.ceiling)
	}
	t.controller, r.scope = p.controllers[s], ScopeNode
}

// observe tells the hold's controller of a finished request.
func (t *Ticket) observe(h *hold, failed bool) {
	floor, _ := h.limit.Adaptive()
	if c := t.engine.policy.Load().controllers[span{h.rule, floor, h.ceiling}]; c != nil {
		c.Observe(max(t.engine.now().Sub(t.start), 0), failed, h.inFlight)
	}
}

// probe learns how full the ticket's adaptive limits are as it finishes.
// A renewal finds only open holds, so a repeated or forged ticket learns
// nothing, and is not observed.
func (t *Ticket) probe(ctx context.Context) {
	_, _, _ = t.amend(ctx, func(h *hold, a *mete.Amendment) bool {
		a.Renew, a.Limit = t.length, h.limit.WithCount(h.ceiling)
		return h.ceiling > 0 && h.node
	}, func(h *hold, d *mete.Decision) {
		if d.Allowed() {
			h.inFlight = d.Limit - d.Remaining
		}
	})
}
