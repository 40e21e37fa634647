package rules

import (
	"fmt"
	"slices"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/notation"
)

func (c compiler) rule(r *policy.Rule, src *Rule, at site) error {
	*r = policy.Rule{
		Name:      src.Name,
		Ban:       src.Ban,
		Statuses:  slices.Compact(slices.Sorted(slices.Values(src.CountStatus))),
		OnFailure: src.OnFailure,
		Lease:     src.Lease,
		Postpaid:  src.Postpaid,
		Shadow:    src.Shadow,
		Require:   src.Require,
	}
	if src.Require && len(src.Key) == 0 {
		return at.Field("require").Fault("require is about the key, and the rule has none",
			"add what is required, such as key: [tenant]")
	}
	key, err := c.parts("the key", src.Key, at.Field("key"))
	if err != nil {
		return err
	}
	r.Key = key
	if err := c.ownTerms(r, src, at); err != nil {
		return err
	}
	algorithm, err := c.overrides(r, src.Overrides, at.Field("overrides"))
	if err != nil {
		return err
	}
	if err := c.llmCosts(r, src, at); err != nil {
		return err
	}
	if err := c.from(r, src.From, at.Field("from")); err != nil {
		return err
	}

	// A controller sees only this node's requests, so its rule is counted here.
	r.OnNode = src.Scope == ScopeNode || anyLimit(r, isAdaptive)
	hasSlots := algorithm == mete.AlgConcurrency
	r.Held = hasSlots || len(r.Statuses) > 0
	if hasSlots && r.Cost.Source == policy.CostOfRequest {
		r.Cost.Source = policy.CostFixed
		r.Cost.Units = 1
	}

	if err := holdForResponse(r, hasSlots, at); err != nil {
		return err
	}
	if err := checkHolds(src, hasSlots, at); err != nil {
		return err
	}
	if err := c.fair(r, src.Fair, algorithm, at.Field("fair")); err != nil {
		return err
	}
	if err := checkHeadrooms(r, algorithm, at); err != nil {
		return err
	}
	if err := checkLease(r, algorithm, at.Field("lease")); err != nil {
		return err
	}
	if err := c.usage(r, src, at); err != nil {
		return err
	}
	return checkPostpaid(r, algorithm, at.Field("postpaid"))
}

// parts returns the attributes of a list that names a budget or a tenant.
func (c compiler) parts(list string, names []string, at site) (attrs []int, err error) {
	if len(names) > policy.MaxKeyParts {
		return nil, at.Fault(fmt.Sprintf("%s has at most %d attributes", list, policy.MaxKeyParts), "use fewer")
	}
	for i, name := range names {
		attr, err := c.use(name, at.Item(i))
		if err != nil {
			return nil, err
		}
		if slices.Contains(attrs, attr) {
			return nil, at.Item(i).Fault(fmt.Sprintf("%s names %.64q twice", list, name), "remove one of them")
		}
		attrs = append(attrs, attr)
	}
	return attrs, nil
}

func (c compiler) ownTerms(r *policy.Rule, src *Rule, at site) (err error) {
	own := Override{Match: src.Match, Limit: src.Limit, Unlimited: src.Unlimited, Cost: src.Cost, Headroom: src.Headroom}
	r.Terms, err = c.terms(r, &own, at)
	switch {
	case err != nil:
		return err
	case !r.Limited && !r.Unlimited:
		return at.Field("limit").Fault("the limit is missing", "add one, such as limit: 100/min or limit: unlimited")
	case src.OnFailure > mete.FailRefuse:
		return at.Field("on_failure").Fault("on_failure is not a known policy", "use local, allow or refuse")
	case src.Scope > ScopeNode:
		return at.Field("scope").Fault("the scope is not a known one", "use shared or node")
	}
	return nil
}

// overrides returns the one algorithm of the rule's limits, or "" if it has none.
func (c compiler) overrides(r *policy.Rule, list []Override, listAt site) (mete.Algorithm, error) {
	algorithm := r.Limit.Algorithm()
	r.Overrides = make([]policy.Override, len(list))
	for i := range list {
		o := &r.Overrides[i]
		at := listAt.Item(i)
		if err := c.override(r, o, &list[i], at); err != nil {
			return "", err
		}
		if !o.Limited {
			continue
		}
		if algorithm != "" && o.Limit.Algorithm() != algorithm {
			const format = "an override shares its rule's usage, so it cannot change %s to %s"
			return "", at.Field("limit").Fault(fmt.Sprintf(format, algorithm, o.Limit.Algorithm()),
				"use the same algorithm, or write a rule of its own")
		}
		algorithm = o.Limit.Algorithm()
		o.Limit = notation.Inherit(o.Limit, r.Limit)
		if err := o.Limit.Err(); err != nil {
			return "", at.Field("limit").Fault(err.Error(), "correct the limit")
		}
	}
	return algorithm, nil
}

func (c compiler) override(r *policy.Rule, o *policy.Override, src *Override, at site) (err error) {
	o.Until = src.Until
	o.Terms, err = c.terms(r, src, at)
	if err != nil {
		return err
	}
	if !o.Limited && !o.Unlimited && o.Cost.Source == policy.CostOfRequest && o.Headroom == 0 {
		return at.Fault("an override changes nothing", "give it a limit, a cost or a headroom")
	}
	for _, condition := range o.Match {
		attr := condition.Attr
		name := c.Attributes[attr].Name
		isBuiltIn := attr < policy.BuiltIns || name == AttrLLMModel
		if o.Limited && isBuiltIn && !slices.Contains(r.Key, attr) {
			return at.Field("match", name).Fault(
				"an override that matches "+name+", which is not in the key, cannot set a limit, "+
					"since a client could drain the slow limit at the fast one's rate",
				"add "+name+" to the key, set only cost or limit: unlimited, or write a rule of its own")
		}
	}
	return nil
}

func (c compiler) terms(r *policy.Rule, src *Override, at site) (t policy.Terms, err error) {
	t = policy.Terms{Limit: src.Limit, Limited: src.Limit != mete.Limit{}, Unlimited: src.Unlimited}
	t.Headroom = src.Headroom
	t.Match, err = c.matcher(src.Match, at.Field("match"))
	if err != nil {
		return t, err
	}
	_, hasInitial := t.Limit.Initial()
	switch {
	case t.Limited && t.Unlimited:
		return t, at.Field("limit").Fault("a limit is set together with unlimited", "keep one of the two")
	case t.Limited && t.Limit.Err() != nil:
		return t, at.Field("limit").Fault(t.Limit.Err().Error(), "correct the limit")
	case hasInitial && len(r.Key) > 0:
		return t, at.Field("initial").Fault("initial is only for a rule without a key", "remove initial or key")
	}
	t.Cost, err = c.cost(src.Cost, at.Field("cost"))
	return t, err
}

func (c compiler) cost(src Cost, at site) (policy.Cost, error) {
	cost := policy.Cost{Source: src.source, Units: src.units, Attr: policy.NoAttr}
	if src.units < 0 || src.units > mete.MaxUnits {
		return cost, at.Fault(fmt.Sprintf("a cost of %d is out of range", src.units), "use 0 or more, below 10^15")
	}
	if src.source == policy.CostOfResponse {
		cost.Header = src.header
		return cost, c.responseCost(src.header, at)
	}
	if src.source != policy.CostOfAttribute {
		return cost, nil
	}
	attr, err := c.number(src.attribute, at)
	if err != nil {
		return cost, err
	}
	if attr < policy.BuiltIns || src.attribute == AttrLLMModel {
		return cost, at.Fault(src.attribute+" is not a number", "use a number or a declared attribute")
	}
	cost.Attr = attr
	return cost, nil
}

func (c compiler) from(r *policy.Rule, src From, at site) error {
	for _, field := range []struct {
		name, attribute string
		into            *int
	}{
		{"limit", src.Limit, &r.From.Limit},
		{"timezone", src.Timezone, &r.From.Timezone},
		{"reset_day", src.ResetDay, &r.From.ResetDay},
		{"burst", src.Burst, &r.From.Burst},
	} {
		*field.into = policy.NoAttr
		if field.attribute == "" {
			continue
		}
		at := at.Field(field.name)
		attr, err := c.trusted(field.attribute, field.name, at)
		if err != nil {
			return err
		}
		if err := checkFrom(r, field.name, at); err != nil {
			return err
		}
		*field.into = attr
	}
	return nil
}

// trusted returns the number of an attribute that gives what a client must not choose.
func (c compiler) trusted(name, gives string, at site) (int, error) {
	attr, err := c.use(name, at)
	if err != nil {
		return policy.NoAttr, err
	}
	if !c.IsTrusted(attr) || name == AttrLLMModel {
		return policy.NoAttr, at.Fault(fmt.Sprintf("with %.64q a client could choose its own %s", name, gives),
			"use an attribute that is declared from: caller, or comes from a lookup or a jwt")
	}
	return attr, nil
}

const fixAlgorithm = "remove it, or change the algorithm"

// checkFrom refuses to take from the caller what the rule's limits do not have.
func checkFrom(r *policy.Rule, field string, at site) error {
	setsRate := field == "limit" || field == "burst"
	switch {
	case field == "timezone" && !anyLimit(r, hasCalendar):
		return at.Fault("timezone is only for a calendar day, week or month",
			"remove it, or use a limit such as 1000/day")
	case field == "reset_day" && !anyLimit(r, isMonthly):
		return at.Fault("reset_day is only for a calendar month", "remove it, or use a limit such as 1000/month")
	case field == "limit" && isAdaptive(r.Limit):
		return at.Fault("an adaptive limit cannot come from the caller", "remove it or adaptive")
	case setsRate && r.Unlimited:
		return at.Fault("an unlimited rule has no "+field+" to replace",
			"give the rule a limit, for requests that bring none")
	case field == "burst" && r.Limit.Algorithm() != mete.AlgTokenBucket:
		return at.Fault("burst is only for token-bucket", fixAlgorithm)
	}
	return nil
}

func checkHolds(src *Rule, hasSlots bool, at site) error {
	for i, status := range src.CountStatus {
		if !policy.IsStatus(status) {
			problem := fmt.Sprintf("%d is not an HTTP status", status)
			return at.Field("count_status").Item(i).Fault(problem, "use 100 to 599, such as 401")
		}
	}
	switch {
	case src.Ban != 0 && (src.Ban < time.Millisecond || src.Ban > policy.MaxBan):
		problem := fmt.Sprintf("a ban of %v is out of range", src.Ban)
		return at.Field("ban").Fault(problem, "use 1 ms to 400 days, such as 1h")
	case hasSlots && len(src.CountStatus) > 0:
		const problem = "count_status is not for concurrency, whose slots are always given back"
		return at.Field("count_status").Fault(problem, fixAlgorithm)
	}
	return nil
}

// checkLease refuses a lease that the store would ignore.
func checkLease(r *policy.Rule, algorithm mete.Algorithm, at site) error {
	switch {
	case !r.Lease:
		return nil
	case algorithm == "":
		return at.Fault("lease means nothing when the limit is unlimited", "remove it, or give a limit such as 100/s")
	case algorithm != mete.AlgTokenBucket && algorithm != mete.AlgFixedWindow:
		return at.Fault("lease is only for token-bucket and fixed-window, not "+string(algorithm), fixAlgorithm)
	case r.OnNode:
		return at.Fault("a rule with scope: node is already decided in this process, and has nothing to lease",
			"remove lease or scope")
	case r.Ban > 0:
		return at.Fault("a lease cannot go with ban, since nodes that hold units would not see the ban",
			"remove lease or ban")
	case len(r.Statuses) > 0:
		return at.Fault("a lease cannot go with count_status, which holds each request in the store",
			"remove lease or count_status")
	case anyLimit(r, warmsUp):
		return at.Fault("a lease cannot go with warmup, since a cold key has no units to hand out ahead",
			"remove lease or warmup")
	}
	return nil
}

// checkPostpaid refuses what cannot work when refused requests are charged.
func checkPostpaid(r *policy.Rule, algorithm mete.Algorithm, at site) error {
	switch {
	case !r.Postpaid:
		return nil
	case algorithm == "":
		return at.Fault("postpaid means nothing when the limit is unlimited",
			"remove it, or give a limit such as 1000/day")
	case algorithm == mete.AlgConcurrency:
		return at.Fault("postpaid is not for concurrency, whose slots are always given back", fixAlgorithm)
	case algorithm == mete.AlgLeakyBucket:
		return at.Fault("postpaid is not for leaky-bucket, which needs a cost beforehand to give a turn",
			"use token-bucket")
	case algorithm == mete.AlgSlidingLog:
		return at.Fault("postpaid is not for sliding-log, which refused requests would grow without bound",
			"use sliding-window")
	case r.Lease:
		return at.Fault("postpaid cannot go with lease, since nodes that hold units would not see the debt",
			"remove postpaid or lease")
	case r.Ban > 0:
		return at.Fault("postpaid cannot go with ban, since a report of usage would start one",
			"remove postpaid or ban")
	case len(r.Statuses) > 0:
		return at.Fault("postpaid cannot go with count_status, which gives costs back",
			"remove postpaid or count_status")
	}
	return nil
}

// anyLimit reports whether the rule or an override has a limit that fits.
func anyLimit(r *policy.Rule, fits func(mete.Limit) bool) bool {
	for t := range r.AllTerms {
		if fits(t.Limit) {
			return true
		}
	}
	return false
}

func hasCalendar(l mete.Limit) bool { return l.Calendar() != 0 }
func isMonthly(l mete.Limit) bool   { return l.Calendar() == mete.Month }
func warmsUp(l mete.Limit) bool     { return l.Warmup() > 0 }

func isAdaptive(l mete.Limit) bool {
	_, adaptive := l.Adaptive()
	return adaptive
}
