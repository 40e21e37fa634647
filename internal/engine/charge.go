package engine

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/text/notation"
)

// appendCharges adds a charge, and its line of the result, for each rule that
// applies to the request's attributes.
func (r *Request) appendCharges() error {
	if r.Cost < 0 || r.Cost > mete.MaxUnits {
		return invalid(fmt.Sprintf("the cost must be 0 or more, and below 10^15, not %d", r.Cost))
	}
	if err := checkHold(r.Hold); err != nil {
		return err
	}
	readings, err := r.countReadings()
	if err != nil {
		return err
	}
	var now time.Time
	if r.unknown.any {
		r.findGaps(readings, &now)
	}
	for _, i := range r.matchingRules(readings) {
		if r.unknown.any && r.isGap(int(i)) {
			continue
		}
		rule := &r.policy.rules[i]
		err := r.appendCharge(int(i), readings, &now)
		if err != nil && !rule.shadow {
			return err
		}
		if err != nil {
			r.skip(rule)
		}
	}
	return nil
}

// A price is what one rule asks of a request.
type price struct {
	unlimited bool
	limit     mete.Limit
	cost      int64
	// limitFrom and costFrom are the rule's own terms, or an override's.
	limitFrom, costFrom *terms
}

// appendCharge adds the charge of a rule that matches, unless it has none.
func (r *Request) appendCharge(index, readings int, now *time.Time) error {
	rule := &r.policy.rules[index]
	var p price
	err := r.strictestPrice(&p, rule, readings, now)
	if p.unlimited && err == nil {
		return nil
	}
	if len(r.doubts) > 0 {
		if err := r.checkKey(rule); err != nil {
			return err
		}
	}
	key, ok := r.key(rule)
	if !ok || rule.shadow && rule.held && r.inGroup {
		r.skip(rule)
		return nil
	}
	if err != nil {
		return err
	}
	// Charges and results are large, so they are built where they will stay.
	c := grow(&r.charges)
	c.Key, c.Limit, c.Cost, c.Peek, c.MaxDelay = key, p.limit, p.cost, r.Peek, r.MaxDelay
	c.Ban, c.Lease, c.Shadow, c.OnFailure = rule.ban, rule.lease, rule.shadow, rule.onFailure
	if rule.held || r.Hold > 0 {
		r.noteHold(rule, p.limitFrom, p.costFrom)
	}
	a := grow(&r.result.Limits)
	a.Rule, a.Index, a.Limit, a.Cost, a.Key, a.request = rule.name, index, c.Limit, c.Cost, key, r
	a.Shadow = rule.shadow
	if rule.postpaid {
		r.postpone(c, a)
	}
	return nil
}

// setPrice fills p for the request as it is now read.
func (r *Request) setPrice(p *price, rule *rule, now *time.Time) (err error) {
	p.limitFrom, p.costFrom = &rule.terms, &rule.terms
	if o := r.override(rule, now); o != nil {
		p.limitFrom, p.costFrom = o.over(rule)
	}
	p.unlimited = p.limitFrom.unlimited
	if p.unlimited {
		return nil
	}
	p.limit = p.limitFrom.limit
	if controller := p.limitFrom.controller; controller != nil {
		p.limit = p.limit.WithCount(controller.Limit())
	}
	if p.limitFrom == &rule.terms && (rule.fromLimit != noAttr || rule.fromBurst != noAttr) {
		limited, err := r.callersLimit(rule, &p.limit)
		p.unlimited = !limited
		if !limited {
			return err
		}
	}
	if rule.fromZone != noAttr || rule.fromResetDay != noAttr {
		if err := r.callersCalendar(rule, &p.limit); err != nil {
			return err
		}
	}
	p.cost, err = r.cost(rule, p.costFrom)
	return err
}

// over returns whose limit and whose cost hold under the override.
func (o *override) over(rule *rule) (limit, cost *terms) {
	limit, cost = &rule.terms, &rule.terms
	if o.limited || o.unlimited {
		limit = &o.terms
	}
	if o.cost.set {
		cost = &o.terms
	}
	return limit, cost
}

func (r *Request) skip(rule *rule) {
	if !r.Peek {
		rule.counts.skipped.Add(1)
	}
}

// grow appends a zero element, and returns it.
func grow[T any](list *[]T) *T {
	*list = append(*list, make([]T, 1)...)
	return &(*list)[len(*list)-1]
}

// override returns the first that matches and has not ended. It reads the
// clock into now only if it must, and once for the whole request.
func (r *Request) override(rule *rule, now *time.Time) *override {
	for _, i := range rule.index.candidates(r, &r.overrides) {
		o := &rule.overrides[i]
		if !o.match.holds(r) {
			continue
		}
		if o.until.IsZero() {
			return o
		}
		if now.IsZero() {
			*now = r.engine.now()
		}
		if now.Before(o.until) {
			return o
		}
	}
	return nil
}

// keyPart returns the value that stands for an attribute in a key. Leaving out
// a header must not lift a limit, so the client's address stands in for it.
func (r *Request) keyPart(attr int) (v *value, standIn bool) {
	if v = &r.values[attr]; !v.present && r.direct && r.policy.attrs[attr].OrClient {
		return &r.values[attrIP], true
	}
	return v, false
}

// network returns the range of addresses that count as one client with addr.
func (p *policy) network(addr netip.Addr) netip.Prefix {
	network, _ := addr.Prefix(p.ipv6Prefix) // validated when compiled
	return network
}

// key returns the rule's key for this request, or false if a part is absent.
func (r *Request) key(rule *rule) (mete.Key, bool) {
	ip := &r.values[attrIP]
	if ip.unparsed && slices.ContainsFunc(rule.key, func(attr int) bool { return attr == attrIP || !r.values[attr].present }) {
		r.setClient(ip.text)
	}
	addr := ip.addr
	if addr.Is6() {
		addr = r.policy.network(addr).Addr()
	}
	octets := addr.As16()
	client := string(octets[:])

	// Arrays keep all this off the heap.
	var parts [maxKey + 1]string
	var standIns [maxKey]byte
	n := len(rule.key)
	for i, attr := range rule.key {
		v, standIn := r.keyPart(attr)
		if !v.present {
			return mete.Key{}, false
		}
		if parts[i] = v.text; v.addr.IsValid() {
			parts[i] = client
		}
		if standIn { // with one part more, the key is apart from all real values
			standIns[i], n = 1, len(rule.key)+1
		}
	}
	parts[len(rule.key)] = string(standIns[:len(rule.key)])
	return rule.base.With(parts[:n]...), true
}

func (r *Request) cost(rule *rule, t *terms) (int64, error) {
	switch {
	case !t.cost.set:
		return r.Cost, nil
	case t.costAttr == noAttr:
		return t.cost.units, nil
	case !r.values[t.costAttr].present:
		return 0, r.badAttribute(rule, t.costAttr, "cost", "it is absent")
	}
	return r.units(rule, t.costAttr, "cost")
}

func (r *Request) units(rule *rule, attr int, role string) (int64, error) {
	n, err := strconv.ParseUint(r.values[attr].text, 10, 64)
	if err != nil || n > mete.MaxUnits {
		return 0, r.badAttribute(rule, attr, role, "it is not a whole number from 0 to below 10^15")
	}
	return int64(n), nil
}

func (r *Request) badAttribute(rule *rule, attr int, role, problem string) error {
	err := invalid(fmt.Sprintf("rule %q takes its %s from the attribute %q, but %s", rule.name, role, r.policy.attrs[attr].Name, problem))
	if r.policy.callers(attr) {
		return callersError{err}
	}
	return err
}

// ErrCaller is wrapped by the error of a bad request when the fault is in what
// the caller supplied, and not in what the client sent.
var ErrCaller = errors.New("an attribute from the caller is bad")

type callersError struct{ error }

func (e callersError) Unwrap() []error { return []error{e.error, ErrCaller} }

// callersLimit applies the rule's From to limit. It returns false for
// "unlimited".
func (r *Request) callersLimit(rule *rule, limit *mete.Limit) (bool, error) {
	initial, hasInitial := limit.Initial()
	if hasInitial {
		*limit = limit.WithInitial(0)
	}
	if attr := rule.fromLimit; attr != noAttr && r.values[attr].present {
		given, err := notation.ParseLimit(r.values[attr].text)
		if err == nil && given.Unlimited {
			return false, nil
		}
		if err == nil {
			*limit, err = withRate(rule.limit, given)
		}
		if err != nil {
			return false, r.badAttribute(rule, attr, "limit", "it is no limit: "+err.Error())
		}
	}
	// Limit 0 shuts a caller out, whatever burst its plan has.
	if attr := rule.fromBurst; attr != noAttr && r.values[attr].present && limit.Count() > 0 {
		burst, err := r.units(rule, attr, "burst")
		if err != nil {
			return false, err
		}
		if *limit = limit.WithBurst(burst); limit.Err() != nil {
			return false, r.badAttribute(rule, attr, "burst", limit.Err().Error())
		}
	}
	if hasInitial {
		*limit = limit.WithInitial(min(initial, limit.Capacity()))
	}
	return true, nil
}

// withRate returns the rule's limit at a caller's rate. As with an override, it
// loses its burst or queue, which was sized for another rate.
func withRate(rule mete.Limit, given notation.Rate) (mete.Limit, error) {
	if given.Period == 0 && rule.Algorithm() != mete.AlgConcurrency {
		given.Period, given.Calendar = rule.Period(), rule.Calendar() != 0
	}
	limit, err := given.Limit(rule.Algorithm())
	limit = notation.Inherit(limit, rule)
	return limit, cmp.Or(err, limit.Err())
}
