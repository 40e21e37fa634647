package rulefile

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/text/hint"
	"github.com/mete/mete/rules"
)

var setFields = table[rules.Set]{
	"client":     func(s *rules.Set, e entry) error { return into(&s.Client, clientFields.read, e) },
	"jwt":        func(s *rules.Set, e entry) error { return into(&s.JWT, jwt, e) },
	"lookups":    func(s *rules.Set, e entry) error { return into(&s.Lookups, lookups, e) },
	"attributes": func(s *rules.Set, e entry) error { return into(&s.Attributes, attributes, e) },
	"llm":        func(s *rules.Set, e entry) error { return into(&s.LLM, llmFields.read, e) },
	"rules":      func(s *rules.Set, e entry) error { return into(&s.Rules, listOf(rule), e) },
}

var clientFields = table[rules.Client]{
	"trusted_proxies": trustedProxies,
	"header":          func(c *rules.Client, e entry) error { return into(&c.Header, name, e) },
	"cors_origins":    func(c *rules.Client, e entry) error { return into(&c.CORSOrigins, oneOrMore(name), e) },
	"ipv6_prefix":     func(c *rules.Client, e entry) error { return into(&c.IPv6Prefix, prefixLength, e) },
}

var attributeFields = table[rules.Attribute]{
	"header": headers,
	"query":  source(rules.FromQuery),
	"cookie": source(rules.FromCookie),
	"jwt":    source(rules.FromJWT),
	"lookup": source(rules.FromLookup),
	"from":   func(a *rules.Attribute, e entry) error { return into(&a.From, caller, e) },
	"show":   show,
}

// source reads a field that says where an attribute is found, and under what name.
func source(from rules.Source) func(*rules.Attribute, entry) error {
	return func(a *rules.Attribute, e entry) error {
		a.From = from
		return into(&a.Field, name, e)
	}
}

// show tells show: false from no show at all, which leaves it to the attribute.
func show(a *rules.Attribute, e entry) (err error) {
	a.Show, err = boolean(e)
	a.Hide = !a.Show
	return err
}

type ruleDraft struct {
	rules.Rule
	limit     limitDraft
	calendar  calendarDraft
	overrides []overrideDraft
}

var ruleFields = table[ruleDraft]{
	"name":      func(r *ruleDraft, e entry) error { return into(&r.Name, name, e) },
	"match":     func(r *ruleDraft, e entry) error { return into(&r.Match, match, e) },
	"key":       func(r *ruleDraft, e entry) error { return into(&r.Key, oneOrMore(name), e) },
	"algorithm": func(r *ruleDraft, e entry) error { return into(&r.limit.algorithm, algorithm, e) },
	"limit":     func(r *ruleDraft, e entry) error { return r.limit.setRate(e) },
	"burst":     func(r *ruleDraft, e entry) error { return r.limit.addAmount(e, mete.Limit.WithBurst) },
	"initial":   func(r *ruleDraft, e entry) error { return r.limit.addAmount(e, mete.Limit.WithInitial) },
	"queue":     func(r *ruleDraft, e entry) error { return r.limit.addAmount(e, mete.Limit.WithQueue) },
	"buckets": func(r *ruleDraft, e entry) error {
		return addOption(&r.limit, e, smallCount, mete.Limit.WithBuckets)
	},
	"warmup": func(r *ruleDraft, e entry) error {
		return addOption(&r.limit, e, duration, mete.Limit.WithWarmup)
	},
	"adaptive": func(r *ruleDraft, e entry) error {
		return addOption(&r.limit, e, adaptiveMin, mete.Limit.WithAdaptive)
	},
	"timezone":     func(r *ruleDraft, e entry) error { return r.calendar.setZone(e) },
	"reset_day":    func(r *ruleDraft, e entry) error { return r.calendar.setResetDay(e) },
	"count_status": func(r *ruleDraft, e entry) error { return into(&r.CountStatus, statuses, e) },
	"ban":          func(r *ruleDraft, e entry) error { return into(&r.Ban, duration, e) },
	"cost":         func(r *ruleDraft, e entry) error { return r.limit.setCost(&r.Cost, e) },
	"from":         func(r *ruleDraft, e entry) error { return into(&r.From, fromFields.read, e) },
	"on_failure":   func(r *ruleDraft, e entry) error { return into(&r.OnFailure, failurePolicy, e) },
	"scope":        func(r *ruleDraft, e entry) error { return into(&r.Scope, scope, e) },
	"lease":        func(r *ruleDraft, e entry) error { return into(&r.Lease, boolean, e) },
	"postpaid":     func(r *ruleDraft, e entry) error { return into(&r.Postpaid, boolean, e) },
	"record":       func(r *ruleDraft, e entry) error { return into(&r.Record, boolean, e) },
	"notify":       func(r *ruleDraft, e entry) error { return into(&r.Notify, oneOrMore(percent), e) },
	"fair":         func(r *ruleDraft, e entry) error { return into(&r.Fair, fair, e) },
	"headroom":     func(r *ruleDraft, e entry) error { return into(&r.Headroom, percent, e) },
	"require":      func(r *ruleDraft, e entry) error { return into(&r.Require, boolean, e) },
	"shadow":       func(r *ruleDraft, e entry) error { return into(&r.Shadow, boolean, e) },
	"overrides":    func(r *ruleDraft, e entry) error { return into(&r.overrides, listOf(override), e) },
}

var fromFields = table[rules.From]{
	"limit":     func(f *rules.From, e entry) error { return into(&f.Limit, name, e) },
	"burst":     func(f *rules.From, e entry) error { return into(&f.Burst, name, e) },
	"timezone":  func(f *rules.From, e entry) error { return into(&f.Timezone, name, e) },
	"reset_day": func(f *rules.From, e entry) error { return into(&f.ResetDay, name, e) },
}

var fairFields = table[rules.Fair]{
	"by":     func(f *rules.Fair, e entry) error { return into(&f.By, oneOrMore(name), e) },
	"weight": func(f *rules.Fair, e entry) error { return into(&f.Weight, name, e) },
}

var adaptiveFields = table[int64]{
	"min": func(floor *int64, e entry) error { return into(floor, count, e) },
}

type overrideDraft struct {
	rules.Override
	limit limitDraft
}

var overrideFields = table[overrideDraft]{
	"match":    func(o *overrideDraft, e entry) error { return into(&o.Match, match, e) },
	"limit":    func(o *overrideDraft, e entry) error { return o.limit.setRate(e) },
	"burst":    func(o *overrideDraft, e entry) error { return o.limit.addAmount(e, mete.Limit.WithBurst) },
	"queue":    func(o *overrideDraft, e entry) error { return o.limit.addAmount(e, mete.Limit.WithQueue) },
	"cost":     func(o *overrideDraft, e entry) error { return o.limit.setCost(&o.Cost, e) },
	"headroom": func(o *overrideDraft, e entry) error { return into(&o.Headroom, percent, e) },
	"until":    func(o *overrideDraft, e entry) error { return into(&o.Until, moment, e) },
}

func trustedProxies(c *rules.Client, e entry) error {
	for _, item := range itemsOf(e) {
		if strings.EqualFold(strings.TrimSuffix(item.value.Value, ":"), "unix") {
			c.TrustUnix = true
			continue
		}
		proxies, err := addressRange(item)
		if err != nil {
			return err
		}
		c.TrustedProxies = append(c.TrustedProxies, proxies)
	}
	return nil
}

func rule(e entry) (rules.Rule, error) {
	var r ruleDraft
	if err := ruleFields.decode(&r, e.value, "a rule"); err != nil {
		return rules.Rule{}, err
	}
	if r.limit.at == nil {
		return rules.Rule{}, errorAt(e.value, "rule %s has no limit; "+
			"add one, like limit: 100/min, or limit: unlimited", hint.Quote(r.Name))
	}
	if err := r.checkUnits(); err != nil {
		return rules.Rule{}, err
	}
	r.limit.chooseAlgorithm(r.overrides)
	limit, err := r.limit.build(r.limit.algorithm, mete.Limit{})
	if err != nil {
		return rules.Rule{}, err
	}
	r.Limit = r.calendar.apply(limit)
	r.Unlimited = r.limit.rate.Unlimited
	r.Overrides = slices.Grow(r.Overrides, len(r.overrides))
	for _, o := range r.overrides {
		own, err := o.limit.build(r.limit.algorithm, r.Limit)
		if err != nil {
			return rules.Rule{}, err
		}
		o.Limit = r.calendar.apply(own)
		o.Unlimited = o.limit.rate.Unlimited
		r.Overrides = append(r.Overrides, o.Override)
	}
	return r.Rule, r.calendar.unused()
}

func override(e entry) (o overrideDraft, err error) {
	err = overrideFields.decode(&o, e.value, "an override")
	return o, err
}

func adaptiveMin(e entry) (int64, error) {
	if e.value.Kind != yaml.MappingNode || len(e.value.Content) == 0 {
		return 0, errorAt(e.key, "adaptive needs the lowest that the limit may go; write it like adaptive: {min: 10}")
	}
	return adaptiveFields.read(e)
}

func fair(e entry) (rules.Fair, error) {
	noTenant := errorAt(e.key, "fair needs the attributes that name a tenant; write it like fair: {by: [tenant]}")
	if e.value.Kind != yaml.MappingNode {
		return rules.Fair{}, noTenant
	}
	f, err := fairFields.read(e)
	if err == nil && len(f.By) == 0 {
		return f, noTenant
	}
	return f, err
}

func statuses(e entry) ([]int, error) {
	list, err := oneOrMore(status)(e)
	if err == nil && len(list) == 0 {
		return nil, errorAt(e.key, "count_status is empty; "+
			"list the statuses that count, like [401, 403], or remove it to count all")
	}
	return list, err
}

func attributes(e entry) ([]rules.Attribute, error) {
	if isNull(e.value) {
		return nil, nil
	}
	declared, err := entries(e.value, "attributes")
	if err != nil {
		return nil, err
	}
	list := make([]rules.Attribute, len(declared))
	for i, d := range declared {
		list[i].Name = d.key.Value
		what := "attribute " + hint.Quote(d.key.Value)
		fields, _ := entries(d.value, what) // what is not a mapping has no source
		sources := slices.DeleteFunc(fields, func(f entry) bool { return f.key.Value == "show" })
		if len(sources) != 1 {
			return nil, errorAt(d.key, "%s needs one source; "+
				"write {header: NAME}, {query: NAME}, {cookie: NAME}, {jwt: CLAIM}, {lookup: NAME} or {from: caller}", what)
		}
		if err := attributeFields.decode(&list[i], d.value, what); err != nil {
			return nil, err
		}
	}
	return list, nil
}

var builtIn = []string{rules.AttrIP, rules.AttrMethod, rules.AttrHost, rules.AttrPath, rules.AttrDomain, rules.AttrVia}

func match(e entry) (rules.Match, error) {
	list, err := entries(e.value, "match")
	if err != nil {
		return nil, err
	}
	m := make(rules.Match, len(list))
	for _, e := range list {
		if isNull(e.value) && e.value.Value == "" {
			return nil, errorAt(e.key, "%s has no value to match; "+
				"give one after a colon and a space, or alternatives as a list, like method: [GET, POST]",
				fieldName(e, builtIn))
		}
		m[e.key.Value], err = oneOrMore(text)(e)
		if err != nil {
			return nil, err
		}
	}
	return m, nil
}
