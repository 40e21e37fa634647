package engine

import (
	"context"
	"slices"

	"github.com/mete/mete"
)

// WithShadow makes every rule a shadow, those of [Engine.SetRules] included;
// see [Rule.Shadow].
func WithShadow() Option { return func(e *Engine) { e.shadow = true } }

func (s Set) shadowed() Set {
	s.Rules = slices.Clone(s.Rules)
	for i := range s.Rules {
		s.Rules[i].Shadow = true
	}
	return s
}

// undoHalves is for an admitted request. A store decides each shadow charge
// alone, so it may have made a rule's charge and refused its tally, or the
// reverse. A rule that refuses must hold neither.
func (r *Request) undoHalves(ctx context.Context) {
	for i, listed := range r.tallies {
		own, tally := &r.decisions[listed], &r.decisions[len(r.result.Limits)+i]
		if own.Allowed() {
			continue
		}
		made := listed
		if tally.Allowed() {
			made, tally.Outcome = len(r.result.Limits)+i, own.Outcome
		} else if own.Receipt == 0 {
			continue
		}
		_, store := r.route(made)
		r.amendments = append(r.amendments[:0], r.charges[made].Undo(r.decisions[made]))
		r.answers, own.Receipt = append(r.answers[:0], mete.Decision{}), 0
		_ = store.Amend(context.WithoutCancel(ctx), r.amendments, r.answers) // what stays only makes the shadow stricter
	}
}
