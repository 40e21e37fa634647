package engine

import (
	"slices"
	"strings"
	"time"

	"github.com/mete/mete/internal/engine/match"
	"github.com/mete/mete/internal/engine/policy"
)

// The application may read a request otherwise than mete does: a path with %2F
// or dots in it, a method that a header overrides, a parameter that is repeated.
// So a request has readings, one for each choice among the values in doubt.
//
// A rule applies if any reading matches it, at the largest cost and headroom, and the
// lowest limit and weight, of all readings. Keys and tenants come from the first
// reading, which is mete's own.

// A doubt has the other values that one attribute may be taken to have.
type doubt struct {
	attr   int
	own    match.Value // the first reading's; see countReadings
	others []string
}

// maxReadings bounds the work of one request. Only a crafted one comes near it.
const maxReadings = 256

var errTooManyReadings = policy.Invalidf("the request can be read in more than %d ways", maxReadings)

// addReading notes another value that the attribute may be taken to have.
func (r *Request) addReading(attr int, text string) {
	if text == r.values[attr].Text {
		return
	}
	d := r.doubtOn(attr)
	if d == nil {
		r.doubts = append(r.doubts, doubt{attr: attr})
		d = &r.doubts[len(r.doubts)-1]
	}
	if len(d.others) < maxReadings && !slices.Contains(d.others, text) {
		d.others = append(d.others, text)
	}
}

func (r *Request) doubtOn(attr int) *doubt {
	for i := range r.doubts {
		if r.doubts[i].attr == attr {
			return &r.doubts[i]
		}
	}
	return nil
}

func (r *Request) dropDoubt(attr int) {
	if len(r.doubts) > 0 {
		r.doubts = slices.DeleteFunc(r.doubts, func(d doubt) bool { return d.attr == attr })
	}
}

// countReadings readies the request for [Request.assume].
func (r *Request) countReadings() error {
	r.readings = 1
	for i := range r.doubts {
		d := &r.doubts[i]
		d.own = r.values[d.attr]
		r.readings *= 1 + len(d.others)
		if r.readings > maxReadings {
			return errTooManyReadings
		}
	}
	return r.fault
}

// assume gives the attributes the values of reading n. A loop over readings
// counts down, so that it leaves the first in place.
func (r *Request) assume(n int) {
	for i := range r.doubts {
		d := &r.doubts[i]
		choices := 1 + len(d.others)
		if choice := n % choices; choice == 0 {
			r.values[d.attr] = d.own
		} else {
			text := d.others[choice-1]
			r.values[d.attr] = match.Value{Text: text, Present: text != ""}
		}
		n /= choices
	}
}

// match returns, in order, the rules that any reading of the request matches, but
// for its gaps. An error means a bad request.
func (r *Request) match() ([]int32, error) {
	r.now = time.Time{}
	r.gaps = r.gaps[:0]
	r.result.Delay = 0 // nothing to sleep out, if this take fails
	switch {
	case !isCost(r.Cost):
		return nil, badCost(r.Cost)
	case !isHold(r.Hold):
		return nil, badHold(r.Hold)
	}
	if r.unreadHeader != nil && r.matchOwnMethod() {
		return r.matching, nil
	}
	r.readPendingHeader()
	if err := r.countReadings(); err != nil {
		return nil, err
	}
	r.matching = r.matching[:0]
	for n := r.readings - 1; n >= 0; n-- {
		r.assume(n)
		for _, i := range r.policy.Index.Candidates(r.values, &r.scratch, &r.candidateRules) {
			if r.policy.Rules[i].Match.Holds(r.values, &r.scratch) {
				r.matching = append(r.matching, i)
			}
		}
	}
	if r.readings > 1 {
		slices.Sort(r.matching)
		r.matching = slices.Compact(r.matching)
	}
	if r.unknown.any {
		r.findGaps()
		r.matching = slices.DeleteFunc(r.matching, r.isGap)
	}
	return r.matching, nil
}

// matchOwnMethod saves most requests the search for headers that override the method,
// which is a twentieth of the middleware's time. It matches a request that is in no
// other doubt, and reports false if another method could change the outcome.
func (r *Request) matchOwnMethod() bool {
	inDoubt := len(r.doubts) > 0 || r.unknown.any || r.fault != nil
	if inDoubt || !r.policy.MethodCanWait {
		return false
	}
	r.readings = 1
	r.matching = r.matching[:0]
	for _, i := range r.policy.Index.Candidates(r.values, &r.scratch, &r.candidateRules) {
		rest, all := r.policy.Rules[i].Match.HoldsBut(policy.AttrMethod, r.values, &r.scratch)
		switch {
		case all:
			r.matching = append(r.matching, i)
		case rest:
			return false
		}
	}
	return true
}

// strictestPrice gives the entry the strictest terms of all readings.
func (r *Request) strictestPrice(e *entry, rule *policy.Rule) error {
	err := r.setPrice(e, rule)
	if r.readings == 1 {
		return err
	}
	for n := 1; n < r.readings && err == nil; n++ {
		r.assume(n)
		var other entry
		err = r.setPrice(&other, rule)
		e.tighten(&other)
	}
	r.assume(0)
	return err
}

func (e *entry) tighten(other *entry) {
	switch {
	case other.unlimited:
	case e.unlimited:
		*e = *other
	default:
		e.Headroom = max(e.Headroom, other.Headroom)
		e.Weight = min(e.Weight, other.Weight)
		if other.fullCost > e.fullCost {
			e.fullCost = other.fullCost
			e.costTerms = other.costTerms
		}
		if lower(&other.Limit, &e.Limit) {
			e.Limit = other.Limit
			e.terms = other.terms
			e.adjusted = other.adjusted
		}
	}
}

// checkOneValue refuses a key or a tenant whose header or parameter is in doubt, since either
// value could be the one that the application serves.
func (r *Request) checkOneValue(attrs []int) error {
	for _, attr := range attrs {
		if attr >= policy.BuiltIns && r.doubtOn(attr) != nil {
			return severalValues(&r.policy.Attributes[attr])
		}
	}
	return nil
}

func severalValues(a *policy.Attribute) error {
	field := strings.Join(append([]string{a.Field}, a.OrHeaders...), " or ")
	return policy.Invalidf("the %s gives %s several values; send one", describeSource(a.From), field)
}

func describeSource(from policy.Source) string {
	if from == policy.FromQuery {
		return "query"
	}
	return "request's header"
}
