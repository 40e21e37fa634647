package engine

import (
	"cmp"
	"errors"
	"strconv"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/zones"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/notation"
)

// A price is what one rule asks of a request, beside the limit in its entry.
type price struct {
	unlimited bool
	// fullCost is the entry's Cost, unless a postpaid rule only asks for one unit.
	fullCost int64
	// terms and costTerms are the rule's own, or an override's.
	terms     *policy.Terms
	costTerms *policy.Cost
	// adjusted is whether the limit may differ from that of terms.
	adjusted bool
}

// setPrice gives an empty entry its limit and price, for the request as it is now read.
func (r *Request) setPrice(e *entry, rule *policy.Rule) (err error) {
	e.terms, e.costTerms = &rule.Terms, &rule.Cost
	e.Headroom = rule.Headroom
	if rule.IsFair() {
		e.Weight = r.weight(rule)
	}
	if len(rule.Overrides) > 0 {
		if o := r.override(rule); o != nil {
			e.terms, e.costTerms = o.Over(rule)
			e.Headroom = o.Headroom
		}
	}
	if e.terms.Unlimited {
		e.unlimited = true
		return nil
	}
	e.Limit = e.terms.Limit
	e.adjusted = e.terms.Controller != nil || rule.From.SetsRate() || rule.From.SetsCalendar()
	if e.adjusted {
		err := r.adjust(e, rule)
		if err != nil || e.unlimited {
			return err
		}
	}
	e.fullCost, err = r.cost(rule, e.costTerms, &e.Limit)
	return err
}

// adjust applies what an adaptive limit has learnt, and what the caller gave.
func (r *Request) adjust(e *entry, rule *policy.Rule) (err error) {
	if controller := e.terms.Controller; controller != nil {
		e.Limit = e.Limit.WithCount(controller.Limit())
	}
	overridden := e.terms != &rule.Terms
	if rule.From.SetsRate() && !overridden {
		e.unlimited, err = r.callersRate(rule, &e.Limit)
		if err != nil || e.unlimited {
			return err
		}
	}
	return r.callersCalendar(rule, &e.Limit)
}

// override returns the first that matches and has not ended, or nil.
func (r *Request) override(rule *policy.Rule) *policy.Override {
	for _, i := range rule.OverrideIndex.Candidates(r.values, &r.scratch, &r.candidateOverrides) {
		o := &rule.Overrides[i]
		if o.Match.Holds(r.values, &r.scratch) && r.isInForce(o) {
			return o
		}
	}
	return nil
}

// isInForce reads the clock only if it must, and once for the whole request.
func (r *Request) isInForce(o *policy.Override) bool {
	if o.Until.IsZero() {
		return true
	}
	if r.now.IsZero() {
		r.now = r.engine.now()
	}
	return r.now.Before(o.Until)
}

func (r *Request) cost(rule *policy.Rule, cost *policy.Cost, limit *mete.Limit) (int64, error) {
	if r.costless {
		return 0, nil
	}
	switch cost.Source {
	case policy.CostOfRequest:
		return r.Cost, nil
	case policy.CostFixed:
		return cost.Units, nil
	case policy.CostOfResponse: // an estimate
		return 1, nil
	}
	switch a := &r.policy.Attributes[cost.Attr]; {
	case a.IsLLM && r.metering.free:
		return 0, nil
	case a.IsLLM && r.metering.estimated:
		return r.estimateLLM(rule, a.Name, limit.Capacity())
	case !r.values[cost.Attr].Present:
		return 0, r.badAttribute(rule, cost.Attr, "cost", "it is absent")
	}
	return r.units(rule, cost.Attr, "cost")
}

// units reads an attribute that the rule uses as its cost or its burst.
func (r *Request) units(rule *policy.Rule, attr int, use string) (int64, error) {
	n, err := strconv.ParseUint(r.values[attr].Text, 10, 64)
	if err != nil || n > mete.MaxUnits {
		return 0, r.badAttribute(rule, attr, use, "it is not a whole number from 0 to below 10^15")
	}
	return int64(n), nil
}

func (r *Request) givenBurst(rule *policy.Rule, attr int) (int64, error) {
	text := r.values[attr].Text
	if !rule.Dollars && !notation.IsDollars(text) {
		return r.units(rule, attr, "burst")
	}
	burst, err := notation.ParseUnits(text, rule.Dollars)
	if err != nil {
		return 0, r.badAttribute(rule, attr, "burst", "it is no burst: "+err.Error())
	}
	return burst, nil
}

// gives reports whether the request has an attribute, which may be NoAttr.
func (r *Request) gives(attr int) bool { return attr != policy.NoAttr && r.values[attr].Present }

// callersRate applies the limit and the burst of the rule's From.
func (r *Request) callersRate(rule *policy.Rule, limit *mete.Limit) (unlimited bool, err error) {
	initial, hasInitial := limit.Initial()
	if hasInitial { // it might not fit the new capacity
		*limit = limit.WithInitial(0)
	}
	if attr := rule.From.Limit; r.gives(attr) {
		*limit, unlimited, err = r.givenLimit(rule, attr)
		if unlimited {
			return true, nil
		}
		if err != nil {
			return false, r.badAttribute(rule, attr, "limit", "it is no limit: "+err.Error())
		}
		if rule.Record && limit.Calendar() == 0 {
			return false, r.badAttribute(rule, attr, "limit", noCalendar)
		}
	}
	// Limit 0 shuts a caller out, whatever burst its plan has.
	if attr := rule.From.Burst; r.gives(attr) && limit.Count() > 0 {
		burst, err := r.givenBurst(rule, attr)
		if err != nil {
			return false, err
		}
		*limit = limit.WithBurst(burst)
		if err := limit.Err(); err != nil {
			return false, r.badAttribute(rule, attr, "burst", err.Error())
		}
	}
	if hasInitial {
		*limit = limit.WithInitial(min(initial, limit.Capacity()))
	}
	return false, nil
}

// withRate returns the rule's limit at a caller's rate. A burst or queue that the
// rule states is scaled with it.
func withRate(rule mete.Limit, given notation.Rate) (mete.Limit, error) {
	if given.Period == 0 && rule.Algorithm() != mete.AlgConcurrency {
		given.Period = rule.Period()
		given.Calendar = rule.Calendar() != 0
	}
	limit, err := given.Limit(rule.Algorithm())
	limit = notation.Inherit(limit, rule)
	if err := cmp.Or(err, limit.Err()); err != nil {
		return limit, err
	}
	limit = notation.Scale(limit, rule)
	return limit, limit.Err()
}

// callersCalendar applies the time zone and reset day of the rule's From.
func (r *Request) callersCalendar(rule *policy.Rule, limit *mete.Limit) error {
	if attr := rule.From.Timezone; r.gives(attr) && limit.Calendar() != 0 {
		zone, err := zones.Parse(r.values[attr].Text)
		if err != nil {
			return r.badAttribute(rule, attr, "timezone", err.Error())
		}
		*limit = limit.WithTimezone(zone)
	}
	if attr := rule.From.ResetDay; r.gives(attr) && limit.Calendar() == mete.Month {
		day, err := strconv.Atoi(r.values[attr].Text)
		if err != nil || day < 1 || day > 31 {
			return r.badAttribute(rule, attr, "reset_day", "it is not a day from 1 to 31")
		}
		*limit = limit.WithResetDay(day)
	}
	return nil
}

// lower compares rates, and then capacities.
func lower(a, b *mete.Limit) bool {
	rateA := float64(a.Count()) * float64(b.Period())
	rateB := float64(b.Count()) * float64(a.Period())
	if rateA != rateB {
		return rateA < rateB
	}
	return a.Capacity() < b.Capacity()
}

// ErrCaller is wrapped by the error of a bad request when the fault is in what
// the caller supplied, and not in what the client sent.
var ErrCaller = errors.New("an attribute from the caller is bad")

type callersError struct{ error }

func (e callersError) Unwrap() []error { return []error{e.error, ErrCaller} }

func (r *Request) badAttribute(rule *policy.Rule, attr int, use, problem string) error {
	name := r.policy.Attributes[attr].Name
	err := policy.Invalidf("rule %q takes its %s from the attribute %q, but %s", rule.Name, use, name, problem)
	if r.policy.IsTrusted(attr) {
		return callersError{err}
	}
	return err
}

func isCost(n int64) bool { return 0 <= n && n <= mete.MaxUnits }

func badCost(n int64) error {
	return policy.Invalidf("the cost must be 0 or more, and below 10^15, not %d", n)
}

func isHold(d time.Duration) bool { return d == 0 || time.Millisecond <= d && d <= MaxHold }

func badHold(d time.Duration) error {
	return policy.Invalidf("a hold must be from 1 ms to 400 days, not %v", d)
}
