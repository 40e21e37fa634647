package engine

import (
	"context"
	"slices"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

// A Sequence is one request whose door has chosen the rules itself, as a descriptor
// tree does. Its steps are counted in order, so a budget that is named twice is charged
// twice. Only a rule's name, key, limit, shadow and failure policy apply.
//
// It comes from [Engine.NewSequence], and is not safe for concurrent use.
type Sequence struct {
	// CountsRefused charges every cost, whatever the verdicts. Otherwise a request that
	// is refused charges nothing.
	CountsRefused bool
	// Shadow admits the request whatever its steps say. They are counted as ever.
	Shadow bool

	engine *Engine
	policy *policy.Policy
	steps  []*Step // those beyond its length are kept for reuse
	result Result
	// noChoiceLeft says that there are choices, and that all have failed.
	noChoiceLeft bool

	// Working memory.
	runs      []run
	latest    map[mete.Key]int // each budget's place in runs
	bill      bill
	decisions []mete.Decision
	failed    []bool // by Step.Choice
}

// MaxSteps is how many charges a shared store decides in one call.
const MaxSteps = 1000

// MaxStepCost keeps the sum of a sequence's costs in range.
const MaxStepCost = mete.MaxUnits / MaxSteps

// A Step is one cost in a [Sequence].
type Step struct {
	// Limit starts as the rule's. Limits that differ in their counts share their usage.
	Limit mete.Limit
	// Cost is from 0 to [MaxStepCost].
	Cost int64
	// Refund gives the cost back, whatever the verdict. It is never refused.
	Refund bool
	// Overdraws admits a cost that the whole limit could hold while any unit is left. It
	// is then charged whole, as debt, and so is a larger one, which is refused.
	Overdraws bool
	// Choice, if set, is the number of one of several ways to serve the request, from 1
	// to [MaxSteps]. Such steps refuse it only if some step of every choice is refused.
	Choice int
	// Shadow starts as the rule's.
	Shadow bool

	// Decision is the limit's verdict, with its figures as they were after this step.
	Decision mete.Decision
	// Before is the usage that the step found.
	Before int64

	request Request // has the key's values, for observers
	rule    *policy.Rule
	key     mete.Key
	run     int   // its place in runs
	upTo    int64 // the cost of its run, up to and including this step
}

// NewSequence returns a sequence with no steps, under a policy that is or was in force.
// Call [Sequence.Release] when done, and steady use allocates nothing.
func (e *Engine) NewSequence(p *policy.Policy, via policy.Via) *Sequence {
	s, _ := e.sequences.Get().(*Sequence)
	if s == nil {
		s = &Sequence{engine: e, latest: map[mete.Key]int{}}
	}
	s.CountsRefused = false
	s.Shadow = false
	s.policy = p
	s.result.Via = via
	return s
}

// Add returns a new step, under the rule with that number. It takes a value for each
// attribute of the rule's key.
func (s *Sequence) Add(number int, values []string) *Step {
	n := len(s.steps)
	s.steps = slices.Grow(s.steps, 1)[:n+1]
	if s.steps[n] == nil {
		s.steps[n] = &Step{request: Request{engine: s.engine}}
	}
	step := s.steps[n]
	step.rule = &s.policy.Rules[number]
	step.key = step.rule.BaseKey.With(values...)
	step.Limit = step.rule.Limit
	step.Shadow = step.rule.Shadow
	step.Cost = 1
	step.Refund = false
	step.Overdraws = false
	step.Choice = 0
	step.request.begin(s.policy, s.result.Via)
	for i, attr := range step.rule.Key {
		step.request.put(attr, values[i])
	}
	return step
}

// Release gives the sequence back for reuse. Neither it, its steps nor its result may
// be used afterwards.
func (s *Sequence) Release() {
	for _, step := range s.steps {
		step.request.forget()
	}
	s.steps = s.steps[:0]
	s.engine.sequences.Put(s)
}

// TakeSequence gives each step its decision, in one call to the store unless both
// charges and refunds are among them. The result lists the limits without the refunds.
// An error means that a step was invalid.
func (e *Engine) TakeSequence(ctx context.Context, s *Sequence) (*Result, error) {
	timing := e.startTiming()

	res := &s.result
	res.Unrecorded = false
	res.Err = nil
	lastRound := s.gather()
	for round := range lastRound + 1 {
		if err := s.send(ctx, round); err != nil {
			return nil, err
		}
	}
	s.judge()
	s.noChoiceLeft = s.failChoices()
	if s.noChoiceLeft && !s.CountsRefused {
		s.takeBack(ctx)
		s.judge()
	}
	s.answer()

	timing.tell(ctx, res)
	return res, nil
}

// Refuses reports whether the step, once decided, stands in the way of its request or
// its choice.
func (step *Step) Refuses() bool { return step.Decision.Outcome >= mete.Limited && !step.Shadow }

// Refused reports whether the decided steps refuse the request, even if it is a Shadow.
func (s *Sequence) Refused() bool {
	refusesAlone := func(step *Step) bool { return step.Choice == 0 && step.Refuses() }
	return s.noChoiceLeft || slices.ContainsFunc(s.steps, refusesAlone)
}

// ChoiceFailed reports whether any step of the choice refuses.
func (s *Sequence) ChoiceFailed(choice int) bool { return choice != 0 && s.failed[choice] }

// failChoices notes which choices have failed, and reports whether all have.
func (s *Sequence) failChoices() bool {
	highest := 0
	for _, step := range s.steps {
		highest = max(highest, step.Choice)
	}
	s.failed = resized(s.failed, highest+1)
	clear(s.failed)
	for _, step := range s.steps {
		s.failed[step.Choice] = s.failed[step.Choice] || step.Refuses()
	}
	for _, step := range s.steps {
		if step.Choice != 0 && !s.failed[step.Choice] {
			return false
		}
	}
	return highest > 0
}

// answer fills the result from the decided steps.
func (s *Sequence) answer() {
	res := &s.result
	res.Limits = res.Limits[:0]
	for _, step := range s.steps {
		if step.Refund {
			continue
		}
		hasNoSay := s.Shadow || step.Shadow || step.Choice != 0 && !s.noChoiceLeft
		res.Limits = append(res.Limits, Applied{
			Rule: step.rule.Name, Index: step.rule.Number, Limit: step.Limit, Cost: step.Cost, Key: step.key,
			Decision: step.Decision, Counted: step.Decision.Counted(), Shadow: hasNoSay,
			request: &step.request, rule: step.rule,
		})
	}
	s.decisions = s.decisions[:0]
	for i := range res.Limits {
		a := &res.Limits[i]
		a.Decision.Shadow = a.Shadow
		s.decisions = append(s.decisions, a.Decision)
	}
	res.Decision = mete.Combine(s.decisions)
	if res.Allowed() {
		res.Err = nil
	}
}
