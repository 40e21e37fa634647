package engine

import (
	"cmp"
	"context"

	"github.com/mete/mete"
)

// A store takes a budget once in a call. So the steps of a sequence that follow one
// another on one budget are a run, which is charged their sum. Each step's figures are
// then worked out from the usage that the store reports.

// A run is one budget's consecutive charges, or one refund.
type run struct {
	// round is the call that it goes in. Even ones are for refunds.
	round int
	cost  int64
	// tightest is the step that is refused first as usage grows.
	tightest *Step
	decision mete.Decision
}

// gather puts the steps in runs, and returns the last round.
func (s *Sequence) gather() (lastRound int) {
	s.runs = s.runs[:0]
	clear(s.latest)
	for _, step := range s.steps {
		step.run = s.runFor(step)
		r := &s.runs[step.run]
		r.cost += step.Cost
		step.upTo = r.cost
		if r.tightest == nil || step.tighter(r.tightest) {
			r.tightest = step
		}
		lastRound = max(lastRound, r.round)
	}
	return lastRound
}

// runFor returns the place of the run that the step joins or begins. Refunds are not
// added up: one call may have several, and each stops at zero.
func (s *Sequence) runFor(step *Step) int {
	round := 1
	if step.Refund {
		round = 0
	}
	// Charges that stand or fall together must share a round, so refunds go before them all.
	goesFirst := step.Refund && !s.CountsRefused
	if len(s.steps) > 1 && !goesFirst {
		budget := step.key.Under(step.Limit)
		latest, found := s.latest[budget]
		if found {
			sameKind := s.runs[latest].round%2 == round
			if sameKind && !step.Refund {
				return latest
			}
			round = s.runs[latest].round
			if !sameKind {
				round++
			}
		}
		s.latest[budget] = len(s.runs)
	}
	s.runs = append(s.runs, run{round: round})
	return len(s.runs) - 1
}

// binds reports whether the step alone can refuse the request.
func (step *Step) binds() bool { return !step.Shadow && step.Choice == 0 }

// slack is the most usage before its run with which the step fits.
func (step *Step) slack() int64 { return step.Limit.Count() - step.upTo }

func (step *Step) tighter(other *Step) bool {
	if step.binds() != other.binds() {
		return step.binds()
	}
	return step.slack() < other.slack()
}

// send puts one round's runs to the stores.
func (s *Sequence) send(ctx context.Context, round int) error {
	b := &s.bill
	b.restart(s.engine, s.policy)
	for i := range s.runs {
		if s.runs[i].round == round {
			s.ask(b.add(), i)
		}
	}
	switch {
	case len(b.entries) == 0:
		return nil
	case round%2 == 0:
		b.refund(ctx)
	default:
		if err := s.take(ctx); err != nil {
			return err
		}
	}
	s.keepDecisions()
	return nil
}

// ask fills in the entry of the i-th run.
func (s *Sequence) ask(e *entry, i int) {
	r := &s.runs[i]
	step := r.tightest
	e.mergedAt = i
	e.fullCost = r.cost
	e.Limit = s.limitOf(r)
	e.ask(&step.request, step.rule, step.key)
	e.MaxDelay = mete.NoDelay
	e.Peek = r.cost == 0
	e.Postpaid = !e.Peek && (s.CountsRefused || step.Overdraws)
	e.IfAdmitted = e.Postpaid && !s.CountsRefused
	e.Shadow = step.Shadow || !s.CountsRefused && !step.binds()
}

// limitOf returns the limit that the run's sum fits just when its tightest step does.
func (s *Sequence) limitOf(r *run) mete.Limit {
	limit := r.tightest.Limit
	count := limit.Count() + r.cost - r.tightest.upTo
	if s.CountsRefused || r.cost == 0 { // under a limit of 0, a store keeps no count
		count = max(count, 1)
	}
	if count == limit.Count() {
		return limit
	}
	raised := limit.WithCount(count)
	if raised.Err() != nil {
		return limit
	}
	return raised
}

func (s *Sequence) take(ctx context.Context) error {
	b := &s.bill
	take := b.take // not decide, since each step's verdict is its own limit's alone
	if b.hasReports() {
		take = b.takeReports
	}
	if err := take(ctx); err != nil {
		return err
	}
	b.countFailures()
	s.result.Unrecorded = s.result.Unrecorded || b.unrecorded
	s.result.Err = cmp.Or(s.result.Err, b.cause)
	return nil
}

// takeBack undoes the charges of a request that no store knew to be refused.
func (s *Sequence) takeBack(ctx context.Context) {
	s.engine.stores.Undo(ctx, s.bill.all())
	s.keepDecisions()
}

// keepDecisions gives the bill's decisions to their runs.
func (s *Sequence) keepDecisions() {
	for i := range s.bill.entries {
		e := &s.bill.entries[i]
		s.runs[e.mergedAt].decision = e.Decision
	}
}

// judge gives each step its decision, from that of its run.
func (s *Sequence) judge() {
	for _, step := range s.steps {
		r := &s.runs[step.run]
		step.Before = 0
		step.Decision = r.decision
		step.Decision.Limit = step.Limit.Count()
		if step.Refund {
			step.judgeRefund(r)
		} else {
			step.judgeCharge(r)
		}
	}
}

func (step *Step) judgeCharge(r *run) {
	d := &step.Decision
	if !d.Counted() {
		return
	}
	before := d.Used
	if d.Receipt != 0 {
		before = max(d.Used-r.cost, 0)
		d.Used = before + step.upTo
	}
	step.Before = before + step.upTo - step.Cost
	most := d.Limit + d.Granted
	d.Remaining = step.remainder(&r.decision)

	// A node's share refuses sooner than the figures say.
	refusedByStore := !r.decision.Allowed() && step == r.tightest
	overdrew := r.tightest.Overdraws && r.decision.Allowed()
	fits := before+step.upTo <= most || overdrew
	switch {
	case step.Cost > most:
		d.Outcome = mete.Never
		d.RetryAfter = 0
		d.Remaining = 0
	case fits && !refusedByStore:
		d.Outcome = mete.Allowed
		d.RetryAfter = 0
	default:
		d.Outcome = mete.Limited
		d.RetryAfter = cmp.Or(d.RetryAfter, d.MoreAfter)
		d.Remaining = 0
	}
}

func (step *Step) judgeRefund(r *run) {
	d := &step.Decision
	if !d.Counted() {
		d.Outcome = mete.Allowed
		d.Basis = mete.Uncounted
		return
	}
	d.Remaining = step.remainder(&r.decision)
}

// remainder returns what the step's own limit has left, given the store's decision.
func (step *Step) remainder(ofRun *mete.Decision) int64 {
	d := &step.Decision
	left := max(d.Limit+d.Granted-d.Used, 0)
	if ofRun.Degraded { // the share may have less
		return min(left, ofRun.Remaining+ofRun.Used-d.Used)
	}
	return left
}
