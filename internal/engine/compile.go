package engine

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/text/clean"
	"github.com/mete/mete/internal/text/notation"
)

const fixRange = "write an address or a range, such as 192.0.2.7 or 10.0.0.0/8"

var doors = []Via{ViaHTTP, ViaGRPC, ViaAPI, ViaEnvoy, ViaForwardAuth}

func (p *policy) compileRule(r *rule, src *Rule, at site) (err error) {
	r.name, r.onFailure, r.scope, r.shadow = src.Name, src.OnFailure, src.Scope, src.Shadow
	if len(src.Key) > maxKey {
		return at.field("key").fault("use fewer", "a key has at most %d attributes", maxKey)
	}
	for i, name := range src.Key {
		attr, err := p.use(name, at.field("key").item(i))
		if err != nil {
			return err
		}
		if slices.Contains(r.key, attr) {
			return at.field("key").item(i).fault("remove one of them", "the key names %.64q twice", name)
		}
		r.key = append(r.key, attr)
	}
	if r.terms, err = p.compileTerms(r, &Override{Match: src.Match, Limit: src.Limit, Unlimited: src.Unlimited, Cost: src.Cost}, at); err != nil {
		return err
	}
	switch {
	case !r.limited && !r.unlimited:
		return at.field("limit").fault("add one, such as limit: 100/min or limit: unlimited", "the limit is missing")
	case src.OnFailure > mete.FailRefuse:
		return at.field("on_failure").fault("use local, allow or refuse", "on_failure is not a known policy")
	case src.Scope > ScopeNode:
		return at.field("scope").fault("use shared or node", "the scope is not a known one")
	}
	p.adapt(r, &r.terms)

	algorithm := r.limit.Algorithm()
	r.overrides = make([]override, len(src.Overrides))
	for i := range src.Overrides {
		o, at := &r.overrides[i], at.field("overrides").item(i)
		if err := p.compileOverride(r, o, &src.Overrides[i], at); err != nil {
			return err
		}
		if !o.limited {
			continue
		}
		if algorithm != "" && o.limit.Algorithm() != algorithm {
			return at.field("limit").fault("use the same algorithm, or write a rule of its own",
				"an override shares its rule's usage, so it cannot change %s to %s", algorithm, o.limit.Algorithm())
		}
		algorithm = o.limit.Algorithm()
		if o.limit = notation.Inherit(o.limit, r.limit); o.limit.Err() != nil {
			return at.field("limit").fault("correct the limit", "%v", o.limit.Err())
		}
		p.adapt(r, &o.terms)
	}
	if err := p.compileFrom(r, src.From, at.field("from")); err != nil {
		return err
	}
	if err := r.compileHolds(src, algorithm == mete.AlgConcurrency, at); err != nil {
		return err
	}
	if src.Lease {
		err = r.compileLease(algorithm, at.field("lease"))
	}
	if src.Postpaid && err == nil {
		err = r.compilePostpaid(algorithm, at.field("postpaid"))
	}
	return err
}

// compileLease refuses a lease that the store would ignore.
func (r *rule) compileLease(algorithm mete.Algorithm, at site) error {
	switch {
	case algorithm == "":
		return at.fault("remove it, or give a limit such as 100/s", "lease means nothing when the limit is unlimited")
	case algorithm != mete.AlgTokenBucket && algorithm != mete.AlgFixedWindow:
		return at.fault("remove it, or change the algorithm", "lease is only for token-bucket and fixed-window, not %s", algorithm)
	case r.scope == ScopeNode:
		return at.fault("remove lease or scope", "a rule with scope: node is already decided in this process, and has nothing to lease")
	case r.ban > 0:
		return at.fault("remove lease or ban", "a lease cannot go with ban, since nodes that hold units would not see the ban")
	case len(r.statuses) > 0:
		return at.fault("remove lease or count_status", "a lease cannot go with count_status, which holds each request in the store")
	case r.anyLimit(func(l mete.Limit) bool { return l.Warmup() > 0 }):
		return at.fault("remove lease or warmup", "a lease cannot go with warmup, since a cold key has no units to hand out ahead")
	}
	r.lease = true
	return nil
}

func (r *rule) compileHolds(src *Rule, slots bool, at site) error {
	for i, status := range src.CountStatus {
		if !isStatus(status) {
			return at.field("count_status").item(i).fault("use 100 to 599, such as 401", "%d is not an HTTP status", status)
		}
	}
	switch {
	case src.Ban != 0 && (src.Ban < time.Millisecond || src.Ban > maxBan):
		return at.field("ban").fault("use 1 ms to 400 days, such as 1h", "a ban of %v is out of range", src.Ban)
	case slots && len(src.CountStatus) > 0:
		return at.field("count_status").fault("remove it, or change the algorithm", "count_status is not for concurrency, whose slots are always given back")
	}
	r.ban, r.statuses = src.Ban, slices.Compact(slices.Sorted(slices.Values(src.CountStatus)))
	r.held = slots || len(r.statuses) > 0
	if slots && !r.cost.set {
		r.cost = FixedCost(1)
	}
	return nil
}

// anyLimit reports whether the rule or an override has a limit that fits.
func (r *rule) anyLimit(fits func(mete.Limit) bool) bool {
	return fits(r.limit) || slices.ContainsFunc(r.overrides, func(o override) bool { return fits(o.limit) })
}

func (p *policy) compileOverride(r *rule, o *override, src *Override, at site) (err error) {
	o.until = src.Until
	if o.terms, err = p.compileTerms(r, src, at); err != nil {
		return err
	}
	if !o.limited && !o.unlimited && !o.cost.set {
		return at.fault("give it a limit or a cost", "an override changes nothing")
	}
	for _, c := range o.match {
		if o.limited && c.attr < builtIns && !slices.Contains(r.key, c.attr) {
			name := builtInNames[c.attr]
			return at.field("match", name).fault("add "+name+" to the key, set only cost or limit: unlimited, or write a rule of its own",
				"an override that matches %s, which is not in the key, cannot set a limit, since a client could drain the slow limit at the fast one's rate", name)
		}
	}
	return nil
}

func (p *policy) compileTerms(r *rule, src *Override, at site) (t terms, err error) {
	t = terms{limit: src.Limit, limited: src.Limit != mete.Limit{}, unlimited: src.Unlimited, cost: src.Cost, costAttr: noAttr}
	if t.match, err = p.compileMatch(src.Match, at.field("match")); err != nil {
		return t, err
	}
	_, initial := t.limit.Initial()
	switch {
	case t.limited && t.unlimited:
		return t, at.field("limit").fault("keep one of the two", "a limit is set together with unlimited")
	case t.limited && t.limit.Err() != nil:
		return t, at.field("limit").fault("correct the limit", "%v", t.limit.Err())
	case initial && len(r.key) > 0:
		return t, at.field("initial").fault("remove initial or key", "initial is only for a rule without a key")
	case t.cost.units < 0 || t.cost.units > mete.MaxUnits:
		return t, at.field("cost").fault("use 0 or more, below 10^15", "a cost of %d is out of range", t.cost.units)
	case !t.cost.from:
		return t, nil
	}
	if t.costAttr, err = p.use(t.cost.attribute, at.field("cost")); err == nil && t.costAttr < builtIns {
		err = at.field("cost").fault("use a number or a declared attribute", "%s is not a number", t.cost.attribute)
	}
	return t, err
}

func (p *policy) compileFrom(r *rule, from From, at site) (err error) {
	source := func(name, field string) (int, error) {
		if name == "" {
			return noAttr, nil
		}
		attr, err := p.use(name, at.field(field))
		switch {
		case err != nil:
		case !p.callers(attr):
			err = at.field(field).fault("use an attribute that is declared from: caller", "with %.64q a client could choose its own %s", name, field)
		case field == "timezone":
			if !r.anyLimit(func(l mete.Limit) bool { return l.Calendar() != 0 }) {
				err = at.field(field).fault("remove it, or use a limit such as 1000/day", "timezone is only for a calendar day, week or month")
			}
		case field == "reset_day":
			if !r.anyLimit(func(l mete.Limit) bool { return l.Calendar() == mete.Month }) {
				err = at.field(field).fault("remove it, or use a limit such as 1000/month", "reset_day is only for a calendar month")
			}
		case field == "limit" && r.controller != nil:
			err = at.field(field).fault("remove it or adaptive", "an adaptive limit cannot come from the caller")
		case r.unlimited:
			err = at.field(field).fault("give the rule a limit, for requests that bring none", "an unlimited rule has no %s to replace", field)
		case field == "burst" && r.limit.Algorithm() != mete.AlgTokenBucket:
			err = at.field(field).fault("remove it, or change the algorithm", "burst is only for token-bucket")
		}
		return attr, err
	}
	if r.fromLimit, err = source(from.Limit, "limit"); err != nil {
		return err
	}
	if r.fromZone, err = source(from.Timezone, "timezone"); err != nil {
		return err
	}
	if r.fromResetDay, err = source(from.ResetDay, "reset_day"); err != nil {
		return err
	}
	r.fromBurst, err = source(from.Burst, "burst")
	return err
}

func (p *policy) compileMatch(match Match, at site) (matcher, error) {
	var m matcher
	for _, name := range slices.Sorted(maps.Keys(match)) {
		at := at.field(name)
		attr, err := p.use(name, at)
		if err != nil {
			return nil, err
		}
		if len(match[name]) == 0 {
			return nil, at.fault(`give a value, or "*" for any`, "%.64q is matched against an empty list", name)
		}
		p.matched[attr] = true
		var patterns []pattern
		for i, text := range match[name] {
			if attr >= builtIns {
				text = p.canonical(attr, text)
			}
			more, problem, fix := patternsOf(attr, text)
			if problem != "" {
				return nil, at.item(i).fault(fix, "value %d of %s %s", i+1, name, problem) // its text may be a secret
			}
			patterns = append(patterns, more...)
		}
		m = append(m, newCondition(attr, patterns))
	}
	return m, nil
}

// patternsOf gives an alternative the form of the values that it is to fit,
// or says why it could fit none.
func patternsOf(attr int, text string) (patterns []pattern, problem, fix string) {
	switch attr {
	case attrIP:
		if text != "*" {
			addrs, err := clean.ParseRange(text)
			if err != nil {
				return nil, "is not an address or a range", fixRange
			}
			return []pattern{{addrs: addrs}}, "", ""
		}
	case attrMethod:
		if text == "" || !isToken(text) || strings.Contains(text, "|") {
			return nil, "is not a method", "write one method, or a list such as [GET, POST]"
		}
		if text = strings.ToUpper(text); text == "GET" {
			patterns = append(patterns, glob("HEAD"))
		}
	case attrHost:
		if strings.ContainsAny(text, "/, ") || clean.WithoutPort(text) != strings.Trim(text, "[]") {
			return nil, "is not a host name", "write the name alone, without scheme, port or path"
		}
		text = clean.Host(text)
	case attrPath:
		if !strings.HasPrefix(text, "/") && !strings.HasPrefix(text, "*") {
			return nil, "cannot match a path", "start it with / or *"
		}
		if strings.ContainsAny(text, "?#") {
			return nil, "cannot match, since a path has no query", "declare the parameter as an attribute with query, and match that"
		}
		return pathPatterns(text), "", ""
	case attrVia:
		p := glob(text)
		if !slices.ContainsFunc(doors, func(via Via) bool { return p.fits(&value{text: string(via)}) }) {
			return nil, "is not a door", "use http, grpc, api, envoy or forward-auth"
		}
	}
	return append(patterns, glob(text)), "", ""
}
