package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/match"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/observe/loss"
)

// A verifier is asked once a take, and only if a rule that could apply needs it.
// Those that matches need are asked before matching, and the rest after it.

// ErrIdentity is wrapped by the cause of an unavailable outcome when a lookup or
// the JWT's keys could not tell who is calling.
var ErrIdentity = errors.New("the caller could not be identified")

// A verification is what a request's verifiers have said.
type verification struct {
	// Of those that were asked, some knew the value, and some gave no answer.
	asked, knew, undecided policy.Verifiers
	// failures says why, for the undecided ones that could be asked.
	failures []failure
	// spent says that a take has used the answers, so the next must ask again.
	spent bool
	// replaced has the door's values that the answers took the place of.
	replaced []replacement

	// outage is the failure that makes the request unavailable, and unrecorded
	// whether it kept a postpaid cost from its rule.
	outage     error
	unrecorded bool

	// Working memory.
	row        []string
	text       []byte
	candidates []int32
}

type failure struct {
	of  policy.Verifiers
	err error
}

type replacement struct {
	attr int
	was  match.Value
}

// reset drops the answers, and keeps the memory.
func (v *verification) reset() {
	clear(v.replaced)
	clear(v.row[:cap(v.row)])
	*v = verification{
		failures: v.failures[:0], replaced: v.replaced[:0], row: v.row, text: v.text[:0], candidates: v.candidates,
	}
}

// failureOf returns why any of the verifiers gave no answer, or nil.
func (v *verification) failureOf(set policy.Verifiers) error {
	for _, f := range v.failures {
		if f.of&set != 0 {
			return f.err
		}
	}
	return nil
}

// replace sets an attribute in a way that [Request.unverify] undoes.
func (r *Request) replace(attr int, with match.Value) {
	r.verified.replaced = append(r.verified.replaced, replacement{attr, r.values[attr]})
	r.values[attr] = with
}

// unverify leaves the request as its door made it.
func (r *Request) unverify() {
	if r.verified.asked == 0 {
		return
	}
	for _, change := range slices.Backward(r.verified.replaced) {
		r.values[change.attr] = change.was
	}
	r.verified.reset()
}

// willSet must precede a door's change of an attribute, which may outdate the answers.
func (r *Request) willSet(attr int) {
	if r.verified.asked != 0 && r.policy.Attributes[attr].IsAskedAbout {
		r.unverify()
	}
}

// Identify asks all the lookups and the JWT now, for a door that serves only known
// callers. It reports whether any vouched for a credential that the request brought;
// an address or another built-in attribute is none. The next take uses the same
// answers, and attributes can be set until then.
//
// The error wraps [ErrIdentity], or [mete.ErrInvalid] for a bad request.
func (r *Request) Identify(ctx context.Context) (verified bool, err error) {
	r.unverify()
	r.askAll(ctx)
	for i, v := range r.policy.Verifiers {
		knew := r.verified.knew&policy.Only(i) != 0
		verified = verified || knew && r.policy.Root(v.By) >= policy.BuiltIns
	}
	if !verified {
		return false, r.verified.failureOf(r.verified.asked)
	}
	return true, nil
}

func (r *Request) askAll(ctx context.Context) { r.ask(ctx, policy.Only(len(r.policy.Verifiers))-1) }

// matchVerified is [Request.match] for a policy that may have verifiers. It leaves out
// the rules whose verifier failed, and notes the outage if any of those is enforced.
func (r *Request) matchVerified(ctx context.Context) ([]int32, error) {
	if len(r.policy.Verifiers) == 0 {
		return r.match()
	}
	if r.verified.spent {
		r.unverify()
	}
	if r.unknown.any || r.engine.filesOnly { // gaps are found while matching
		r.askAll(ctx)
	}
	defer func() { r.verified.spent = r.verified.asked != 0 }()
	if err := r.openGates(ctx); err != nil {
		return nil, err
	}
	matching, err := r.match()
	if err != nil {
		return nil, err
	}
	kept := matching[:0]
	for _, number := range matching {
		rule := &r.policy.Rules[number]
		r.ask(ctx, rule.Needs)
		cause := r.verified.failureOf(rule.Needs)
		if cause == nil {
			kept = append(kept, number)
			continue
		}
		if r.hasFailedGate(rule) { // it has been dealt with
			continue
		}
		if err := r.goWithout(rule, cause); err != nil {
			return nil, err
		}
	}
	return kept, nil
}

// openGates asks what it takes to test the matches that could hold.
func (r *Request) openGates(ctx context.Context) error {
	p := r.policy
	if len(p.Gates) == 0 {
		return nil
	}
	r.readPendingHeader()
	if err := r.countReadings(); err != nil {
		return err
	}
	open := r.matching[:0]
	for n := r.readings - 1; n >= 0; n-- {
		r.assume(n)
		for _, i := range p.GateIndex.Candidates(r.values, &r.scratch, &r.verified.candidates) {
			if p.Gates[i].Rest.Holds(r.values, &r.scratch) {
				open = append(open, i)
			}
		}
	}
	r.matching = open
	slices.Sort(open)
	for _, i := range slices.Compact(open) {
		gate := &p.Gates[i]
		r.ask(ctx, gate.Needs)
		cause := r.verified.failureOf(gate.Needs)
		if cause == nil {
			continue
		}
		if err := r.goWithout(gate.Rule, cause); err != nil {
			return err
		}
	}
	return nil
}

func (r *Request) hasFailedGate(rule *policy.Rule) bool {
	return slices.ContainsFunc(rule.Match, func(c match.Condition) bool {
		return r.verified.failureOf(r.policy.Needs(c.Attr)) != nil
	})
}

// goWithout accounts for a rule whose verifier gave no answer. An error means a bad request.
func (r *Request) goWithout(rule *policy.Rule, cause error) error {
	if rule.Shadow {
		r.skip(rule)
		return nil
	}
	if !errors.Is(cause, ErrIdentity) {
		return cause
	}
	r.verified.outage = cause
	if r.Peek {
		return nil
	}
	rule.Counts.Undecided.Add(1)
	if rule.Postpaid {
		r.verified.unrecorded = true
		cost, _ := r.cost(rule, &rule.Cost, &rule.Limit) // 0 if it too is unknown
		r.engine.Lost().Add(loss.Unrecorded, cost, cause)
	}
	return nil
}

// markOutage makes a result unavailable, whatever the other rules said.
func (v *verification) markOutage(res *Result) {
	res.Decision = mete.Decision{Outcome: mete.Unavailable}
	res.Err = v.outage
	res.Unrecorded = res.Unrecorded || v.unrecorded
}

// ask consults those of the verifiers that have not been yet.
func (r *Request) ask(ctx context.Context, set policy.Verifiers) {
	for set&^r.verified.asked != 0 {
		r.askOne(ctx, (set &^ r.verified.asked).First())
	}
}

func (r *Request) askOne(ctx context.Context, i int) {
	v, this, state := &r.policy.Verifiers[i], policy.Only(i), &r.verified
	by := &r.policy.Attributes[v.By]
	r.ask(ctx, by.GivenBy)
	state.asked |= this

	known, err := false, state.failureOf(by.GivenBy)
	given := r.asGiven(v.By)
	cannotAsk := v.Source == nil && v.Calls == nil
	switch {
	case err != nil:
	case given.Unknown, given.Present && cannotAsk:
		state.undecided |= this
		r.unknown.any = true
		for _, attr := range v.Fields {
			r.replace(attr, match.Value{Unknown: true})
		}
	case v.By >= policy.BuiltIns && r.doubtOn(v.By) != nil:
		err = severalValues(by)
	case given.Present:
		known, err = r.find(ctx, v, r.credential(v.By, given))
	}
	if known {
		state.knew |= this
	}
	if err != nil {
		state.undecided |= this
		state.failures = append(state.failures, failure{this, err})
	}
	if by.CheckedBy&this != 0 {
		r.judge(v.By)
	}
}

// asGiven returns the value of an attribute before any verifier judged it.
func (r *Request) asGiven(attr int) match.Value {
	if r.policy.Attributes[attr].CheckedBy != 0 {
		for _, change := range r.verified.replaced {
			if change.attr == attr {
				return change.was
			}
		}
	}
	return r.values[attr]
}

// judge drops a value that the client chose, once all who could know it have said that
// they do not.
func (r *Request) judge(attr int) {
	judges, state := r.policy.Attributes[attr].CheckedBy, &r.verified
	switch {
	case judges&state.knew != 0:
		r.restoreScheme(attr)
	case judges&^state.asked == 0 && judges&state.undecided == 0:
		r.replace(attr, match.Value{})
	}
}

// find gives the verifier's fields their values, and reports whether it knew this one.
func (r *Request) find(ctx context.Context, v *policy.Verifier, value string) (known bool, err error) {
	switch {
	case value == "":
		return false, nil
	case v.Func != nil:
		known, err = r.call(ctx, v, value)
	default:
		known, err = r.readRow(ctx, v, value)
	}
	if err != nil {
		return false, fmt.Errorf("%w: %s: %w", ErrIdentity, describeVerifier(v), outageCause{err})
	}
	return known, nil
}

// An outageCause hides that a user's error wraps [mete.ErrInvalid], since doors would
// take it for a bad request.
type outageCause struct{ error }

func (c outageCause) Is(target error) bool {
	return target != mete.ErrInvalid && errors.Is(c.error, target)
}
func (c outageCause) As(target any) bool { return errors.As(c.error, target) }

func describeVerifier(v *policy.Verifier) string {
	if v.Kind == policy.KindJWT {
		return "jwt"
	}
	return fmt.Sprintf("lookup %q", v.Name)
}

func (r *Request) readRow(ctx context.Context, v *policy.Verifier, value string) (known bool, err error) {
	ip := &r.values[policy.AttrIP]
	if ip.Unparsed && v.Kind == policy.KindURL { // no other kind asks who sent the value
		r.setClient(ip.Text)
	}
	r.verified.row = resized(r.verified.row, len(v.Fields))
	row, known, err := v.Source.Find(ctx, value, ip.Addr, r.verified.row[:0])
	if err != nil || !known {
		return false, err
	}
	for i, attr := range v.Fields {
		r.give(attr, row[i])
	}
	return true, nil
}

func (r *Request) call(ctx context.Context, v *policy.Verifier, value string) (known bool, err error) {
	record, err := v.Func(ctx, value)
	if err != nil {
		v.Calls.Errors.Add(1)
		return false, err
	}
	if record == nil {
		v.Calls.Misses.Add(1)
		return false, nil
	}
	v.Calls.Hits.Add(1)
	for _, attr := range v.Fields {
		name := r.policy.Attributes[attr].Name
		if limit := record.Limits[name]; limit != (mete.Limit{}) && !r.values[attr].Present {
			r.replace(attr, r.keepLimit(attr, limit))
		}
		r.give(attr, record.Fields[name])
	}
	return true, nil
}

// give leaves a value that is there already, as one is that a reset names.
func (r *Request) give(attr int, text string) {
	if text != "" && !r.values[attr].Present {
		r.replace(attr, match.Value{Text: text, Present: true})
	}
}
