package engine

import (
	"fmt"
	"slices"
	"time"
)

// The application may read a request otherwise than mete does: a path with %2F
// or dots in it, a method that a header overrides, a parameter that is repeated.
// So a request has readings, one for each choice among the values in doubt.
//
// A rule applies if any reading matches it, at the largest cost and the lowest
// limit of all readings. Keys come from the first reading, which is mete's own.

// A doubt has the other values that one attribute may be taken to have.
type doubt struct {
	attr   int
	own    value // the first reading's; see countReadings
	others []string
}

// maxReadings bounds the work of one request. Only a crafted one comes near it.
const maxReadings = 256

var errTooManyReadings = invalid(fmt.Sprintf("the request can be read in more than %d ways", maxReadings))

// addReading notes another value that the attribute may be taken to have.
func (r *Request) addReading(attr int, text string) {
	if text == r.values[attr].text {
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
func (r *Request) countReadings() (int, error) {
	readings := 1
	for i := range r.doubts {
		d := &r.doubts[i]
		d.own = r.values[d.attr]
		readings *= 1 + len(d.others)
		if readings > maxReadings {
			return 0, errTooManyReadings
		}
	}
	return readings, r.fault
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
			r.values[d.attr] = value{text: text, present: text != ""}
		}
		n /= choices
	}
}

// matchingRules returns, in order, the rules that any reading matches.
func (r *Request) matchingRules(readings int) []int32 {
	matching := r.matching[:0]
	for n := readings - 1; n >= 0; n-- {
		r.assume(n)
		for _, i := range r.policy.index.candidates(r, &r.rules) {
			if r.policy.rules[i].match.holds(r) {
				matching = append(matching, i)
			}
		}
	}
	if readings > 1 {
		slices.Sort(matching)
		matching = slices.Compact(matching)
	}
	r.matching = matching
	return matching
}

// strictestPrice fills p with the largest cost and the lowest limit of all readings.
func (r *Request) strictestPrice(p *price, rule *rule, readings int, now *time.Time) error {
	err := r.setPrice(p, rule, now)
	if readings == 1 {
		return err
	}
	defer r.assume(0)
	for n := 1; n < readings && err == nil; n++ {
		r.assume(n)
		var other price
		err = r.setPrice(&other, rule, now)
		p.tighten(&other)
	}
	return err
}

func (p *price) tighten(other *price) {
	switch {
	case other.unlimited:
	case p.unlimited:
		*p = *other
	default:
		if other.cost > p.cost {
			p.cost, p.costFrom = other.cost, other.costFrom
		}
		if lower(&other.limit, &p.limit) {
			p.limit, p.limitFrom = other.limit, other.limitFrom
		}
	}
}

// checkKey refuses a key whose header or parameter is in doubt, since either
// value could be the one that the application serves.
func (r *Request) checkKey(rule *rule) error {
	for _, attr := range rule.key {
		if attr >= builtIns && r.doubtOn(attr) != nil {
			a := &r.policy.attrs[attr]
			return invalid(fmt.Sprintf("the %s gives %s several values; send one", describeSource(a.From), a.Field))
		}
	}
	return nil
}

func describeSource(from Source) string {
	if from == FromQuery {
		return "query"
	}
	return "request's header"
}
