package rulefile

import (
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/text/clean"
	"github.com/mete/mete/internal/text/hint"
	"github.com/mete/mete/internal/text/notation"
	"github.com/mete/mete/rules"
)

var setFields = table[rules.Set]{
	"client":     func(s *rules.Set, e entry) error { return into(&s.Client, clientFields.read, e) },
	"attributes": func(s *rules.Set, e entry) error { return into(&s.Attributes, attributes, e) },
	"rules":      func(s *rules.Set, e entry) error { return into(&s.Rules, listOf(rule), e) },
}

var clientFields = table[rules.Client]{
	"trusted_proxies": trustedProxies,
	"header":          func(c *rules.Client, e entry) error { return into(&c.Header, name, e) },
	"cors_origins":    func(c *rules.Client, e entry) error { return into(&c.CORSOrigins, oneOrMore(name), e) },
	"ipv6_prefix":     func(c *rules.Client, e entry) error { return into(&c.IPv6Prefix, prefixLength, e) },
}

var attributeFields = table[rules.Attribute]{
	"header": func(a *rules.Attribute, e entry) error { a.From = rules.FromHeader; return into(&a.Field, name, e) },
	"query":  func(a *rules.Attribute, e entry) error { a.From = rules.FromQuery; return into(&a.Field, name, e) },
	"cookie": func(a *rules.Attribute, e entry) error { a.From = rules.FromCookie; return into(&a.Field, name, e) },
	"from":   func(a *rules.Attribute, e entry) error { return into(&a.From, caller, e) },
	"show":   func(a *rules.Attribute, e entry) error { return show(a, e) },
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
	"name":         func(r *ruleDraft, e entry) error { return into(&r.Name, name, e) },
	"match":        func(r *ruleDraft, e entry) error { return into(&r.Match, match, e) },
	"key":          func(r *ruleDraft, e entry) error { return into(&r.Key, oneOrMore(name), e) },
	"algorithm":    func(r *ruleDraft, e entry) error { return into(&r.limit.algorithm, algorithm, e) },
	"limit":        func(r *ruleDraft, e entry) error { return r.limit.setRate(e) },
	"burst":        func(r *ruleDraft, e entry) error { return r.limit.add(option(e, count, mete.Limit.WithBurst)) },
	"initial":      func(r *ruleDraft, e entry) error { return r.limit.add(option(e, count, mete.Limit.WithInitial)) },
	"queue":        func(r *ruleDraft, e entry) error { return r.limit.add(option(e, count, mete.Limit.WithQueue)) },
	"buckets":      func(r *ruleDraft, e entry) error { return r.limit.add(option(e, smallCount, mete.Limit.WithBuckets)) },
	"warmup":       func(r *ruleDraft, e entry) error { return r.limit.add(option(e, duration, mete.Limit.WithWarmup)) },
	"adaptive":     func(r *ruleDraft, e entry) error { return r.limit.add(option(e, adaptiveMin, mete.Limit.WithAdaptive)) },
	"timezone":     func(r *ruleDraft, e entry) error { return r.calendar.setZone(e) },
	"reset_day":    func(r *ruleDraft, e entry) error { return r.calendar.setResetDay(e) },
	"count_status": func(r *ruleDraft, e entry) error { return into(&r.CountStatus, statuses, e) },
	"ban":          func(r *ruleDraft, e entry) error { return into(&r.Ban, duration, e) },
	"cost":         func(r *ruleDraft, e entry) error { return into(&r.Cost, cost, e) },
	"from":         func(r *ruleDraft, e entry) error { return into(&r.From, fromFields.read, e) },
	"on_failure":   func(r *ruleDraft, e entry) error { return into(&r.OnFailure, failurePolicy, e) },
	"scope":        func(r *ruleDraft, e entry) error { return into(&r.Scope, scope, e) },
	"lease":        func(r *ruleDraft, e entry) error { return into(&r.Lease, boolean, e) },
	"postpaid":     func(r *ruleDraft, e entry) error { return into(&r.Postpaid, boolean, e) },
	"shadow":       func(r *ruleDraft, e entry) error { return into(&r.Shadow, boolean, e) },
	"overrides":    func(r *ruleDraft, e entry) error { return into(&r.overrides, listOf(override), e) },
}

var fromFields = table[rules.From]{
	"limit":     func(f *rules.From, e entry) error { return into(&f.Limit, name, e) },
	"burst":     func(f *rules.From, e entry) error { return into(&f.Burst, name, e) },
	"timezone":  func(f *rules.From, e entry) error { return into(&f.Timezone, name, e) },
	"reset_day": func(f *rules.From, e entry) error { return into(&f.ResetDay, name, e) },
}

var adaptiveFields = table[int64]{
	"min": func(floor *int64, e entry) error { return into(floor, count, e) },
}

type overrideDraft struct {
	rules.Override
	limit limitDraft
}

var overrideFields = table[overrideDraft]{
	"match": func(o *overrideDraft, e entry) error { return into(&o.Match, match, e) },
	"limit": func(o *overrideDraft, e entry) error { return o.limit.setRate(e) },
	"burst": func(o *overrideDraft, e entry) error { return o.limit.add(option(e, count, mete.Limit.WithBurst)) },
	"queue": func(o *overrideDraft, e entry) error { return o.limit.add(option(e, count, mete.Limit.WithQueue)) },
	"cost":  func(o *overrideDraft, e entry) error { return into(&o.Cost, cost, e) },
	"until": func(o *overrideDraft, e entry) error { return into(&o.Until, moment, e) },
}

func trustedProxies(c *rules.Client, e entry) error {
	_, err := oneOrMore(func(item entry) (struct{}, error) {
		if strings.EqualFold(strings.TrimSuffix(item.value.Value, ":"), "unix") {
			c.TrustUnix = true
			return struct{}{}, nil
		}
		proxies, err := addressRange(item)
		c.TrustedProxies = append(c.TrustedProxies, proxies)
		return struct{}{}, err
	})(e)
	return err
}

func rule(e entry) (rules.Rule, error) {
	var r ruleDraft
	if err := ruleFields.decode(&r, e.value, "a rule"); err != nil {
		return rules.Rule{}, err
	}
	if r.limit.at == nil {
		return rules.Rule{}, errorAt(e.value, "rule %s has no limit; add one, like limit: 100/min, or limit: unlimited", hint.Quote(r.Name))
	}
	r.limit.chooseAlgorithm(r.overrides)
	var err error
	if r.Limit, err = r.limit.build(r.limit.algorithm, mete.Limit{}); err != nil {
		return rules.Rule{}, err
	}
	r.Limit, r.Unlimited = r.calendar.apply(r.Limit), r.limit.rate.Unlimited
	r.Overrides = slices.Grow(r.Overrides, len(r.overrides))
	for _, o := range r.overrides {
		if o.Limit, err = o.limit.build(r.limit.algorithm, r.Limit); err != nil {
			return rules.Rule{}, err
		}
		o.Limit, o.Unlimited = r.calendar.apply(o.Limit), o.limit.rate.Unlimited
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

func statuses(e entry) ([]int, error) {
	list, err := oneOrMore(status)(e)
	if err == nil && len(list) == 0 {
		return nil, errorAt(e.key, "count_status is empty; list the statuses that count, like [401, 403], or remove it to count all")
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
		fields, _ := entries(d.value, what)
		sources := slices.DeleteFunc(fields, func(f entry) bool { return f.key.Value == "show" })
		if len(sources) != 1 {
			return nil, errorAt(d.key, "%s needs one source; write {header: NAME}, {query: NAME}, {cookie: NAME} or {from: caller}", what)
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
			return nil, errorAt(e.key, "%s has no value to match; give one after a colon and a space, or alternatives as a list, like method: [GET, POST]", fieldName(e, builtIn))
		}
		if m[e.key.Value], err = oneOrMore(text)(e); err != nil {
			return nil, err
		}
	}
	return m, nil
}

var (
	count  = scalar(notation.ParseCount)
	caller = oneOf(map[string]rules.Source{"caller": rules.FromCaller})
	scope  = oneOf(map[string]rules.Scope{"shared": rules.ScopeShared, "node": rules.ScopeNode})

	failurePolicy = oneOf(map[string]mete.FailurePolicy{
		"local": mete.FailLocal, "allow": mete.FailAllow, "refuse": mete.FailRefuse,
	})

	algorithm = oneOf(func() map[string]mete.Algorithm {
		names := map[string]mete.Algorithm{}
		for _, a := range mete.Algorithms() {
			names[string(a)] = a
		}
		return names
	}())

	// smallCount saturates, so that no count wraps into range where int has 32 bits.
	smallCount = scalar(func(s string) (int, error) {
		n, err := notation.ParseCount(s)
		return int(min(n, 1<<30)), err
	})

	boolean = scalar(func(s string) (bool, error) {
		switch strings.ToLower(s) {
		case "true", "yes", "on":
			return true, nil
		case "false", "no", "off":
			return false, nil
		}
		return false, errors.New("write true or false")
	})

	duration = scalar(notation.ParseDuration)

	status = scalar(func(s string) (int, error) {
		n, err := strconv.Atoi(s)
		if err != nil || n < 100 || n > 599 {
			return 0, errors.New("not an HTTP status; write each one out, like [401, 403]")
		}
		return n, nil
	})

	addressRange = scalar(func(s string) (netip.Prefix, error) {
		p, err := clean.ParseRange(s)
		if err != nil {
			return p, errors.New("not an address or a range; write it like 10.0.0.0/8, and several as a list in brackets")
		}
		return p, nil
	})

	prefixLength = scalar(func(s string) (int, error) {
		n, err := notation.ParseCount(strings.TrimPrefix(s, "/"))
		if err != nil || n < 1 || n > 128 {
			return 0, errors.New("not a prefix length; use 1 to 128, usually 64")
		}
		return int(n), nil
	})

	cost = scalar(func(s string) (rules.Cost, error) {
		if s != "" && (s[0] == '_' || unicode.IsLetter(rune(s[0]))) {
			return rules.CostFrom(s), nil
		}
		n, err := notation.ParseCount(s)
		return rules.FixedCost(n), err
	})

	moment = scalar(parseMoment)
)

// parseMoment reads RFC 3339, and what date, databases and spreadsheets write
// for it: a space for the T or before the zone, no seconds, +0100, +01 or UTC.
func parseMoment(s string) (time.Time, error) {
	s = strings.ToUpper(s)
	if !strings.Contains(strings.TrimSuffix(s, "UTC"), "T") {
		s = strings.Replace(s, " ", "T", 1)
	}
	for _, clock := range []string{"15:04:05", "15:04"} {
		for _, zone := range []string{"Z07:00", "Z0700", "Z07", "UTC", " Z07:00", " Z0700", " Z07", " UTC"} {
			t, err := time.Parse("2006-01-02T"+clock+zone, s)
			if err == nil && !t.IsZero() {
				return t, nil
			}
		}
	}
	return time.Time{}, errors.New("not a date, time and zone; write it like 2027-03-01T18:00:00Z or 2027-03-01T18:00:00+01:00")
}
