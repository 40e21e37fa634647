package engine

import (
	"context"

	"github.com/mete/mete/internal/count/adaptive"
)

// probe learns how full the ticket's adaptive limits are as it finishes.
// A renewal finds only open holds, so a repeated or forged ticket learns
// nothing, and is not observed.
func (t *Ticket) probe(ctx context.Context) {
	probes := newBatch()
	defer probes.release()
	for i := range t.holds {
		if h := &t.holds[i]; h.isAdaptive() && h.onNode && !h.done {
			a := probes.addHold(t, i)
			a.Renew = t.length
			a.Limit = h.limit.WithCount(h.ceiling)
		}
	}
	if err := probes.send(ctx, t.engine.stores); err != nil {
		t.engine.warnings.Warn("an adaptive limit could not read its load", err)
	}
	for i, answer := range probes.answers {
		if answer.Allowed() {
			t.holds[i].inFlight = answer.Limit - answer.Remaining
		}
	}
}

// observe tells the hold's controller of a finished request.
func (t *Ticket) observe(h *hold, failed bool) {
	floor, _ := h.limit.Adaptive()
	controller := t.engine.Policy().Controller(h.rule, floor, h.ceiling)
	if controller == nil {
		return
	}
	took := max(t.engine.now().Sub(t.start), 0)
	controller.Observe(took, failed, adaptive.Pressure(h.inFlight, h.headroom, h.hasTenant()))
}
