package rules

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

// longPeriod is the shortest period whose usage a change must not discard.
const longPeriod = time.Hour

// CheckChange returns an [*Error] about next if putting it in place of s would
// discard the usage of a period of an hour or more. A rule that is renamed or
// removed is taken to be meant. Both sets must be valid.
//
// [Engine.SetRules] does not ask, but rulefile.Watch does.
func (s Set) CheckChange(next Set) error {
	byName := make(map[string]*Rule, len(s.Rules))
	for i := range s.Rules {
		byName[s.Rules[i].Name] = &s.Rules[i]
	}
	now := time.Now()
	for i := range next.Rules {
		rule := &next.Rules[i]
		old := byName[rule.Name]
		if old == nil {
			continue
		}
		c := change{old: newVersion(&s, old, now), next: newVersion(&next, rule, now), at: policy.RuleSite(i, rule.Name)}
		if err := c.check(); err != nil {
			return err
		}
	}
	return nil
}

// A version is a rule before a change, or after it.
type version struct {
	*Rule
	set   *Set
	tiers []tier
}

func newVersion(set *Set, rule *Rule, now time.Time) version {
	return version{Rule: rule, set: set, tiers: tiersOf(rule, now)}
}

// A change is what becomes of one rule.
type change struct {
	old, next version
	at        site
}

func (c change) check() error {
	stopsCounting := c.next.algorithm() == ""
	if stopsCounting || !c.old.mayBeLong() {
		return nil
	}
	if err := c.checkKey(); err != nil {
		return err
	}
	hasCalendar := slices.ContainsFunc(c.old.tiers, func(t tier) bool { return t.limit.Calendar() != 0 })
	switch {
	case c.old.CountsDollars() != c.next.CountsDollars():
		return c.at.Field("cost").Fault(
			"changing cost to or from dollars would read the usage of a period of an hour or more in the wrong unit",
			"undo that or, if you mean it, rename the rule")
	case c.old.Scope != c.next.Scope:
		return discards(c.at.Field("scope"), "scope")
	case c.old.algorithm() != c.next.algorithm():
		return discards(c.at.Field("algorithm"), "algorithm")
	case hasCalendar && c.old.From.Timezone != c.next.From.Timezone:
		return discards(c.at.Field("from", "timezone"), "from.timezone")
	case hasCalendar && c.old.From.ResetDay != c.next.From.ResetDay:
		return discards(c.at.Field("from", "reset_day"), "from.reset_day")
	}
	return c.checkWindows()
}

// checkKey compares what goes into the key's digest, which has no attribute's name.
func (c change) checkKey() error {
	if len(c.old.Key) != len(c.next.Key) {
		return discards(c.at.Field("key"), "key")
	}
	usesAddress := false
	for i, name := range c.next.Key {
		before := c.old.attribute(c.old.Key[i])
		moved := !keepsValues(before, c.next.attribute(name))
		if moved && name != before.Name {
			return discards(c.at.Field("key"), "key")
		}
		if moved {
			return discards(site{Rule: c.next.Name}.Field("attributes", name), "the source of the attribute "+name)
		}
		addressStandsIn := before.OrClient || before.From != FromCaller
		usesAddress = usesAddress || name == AttrIP || addressStandsIn
	}
	if usesAddress && c.old.set.Client.prefixBits() != c.next.set.Client.prefixBits() {
		return discards(site{Rule: c.next.Name}.Field("client", "ipv6_prefix"), "ipv6_prefix")
	}
	return nil
}

func discards(at site, what string) error {
	return at.Fault("changing "+what+" would discard the usage of a period of an hour or more",
		"undo that or, if you mean it, rename the rule")
}

// algorithm returns the one algorithm of the rule's limits, or "" if it has none.
func (v version) algorithm() mete.Algorithm {
	for _, t := range v.tiers {
		if t.limit.Algorithm() != "" {
			return t.limit.Algorithm()
		}
	}
	return ""
}

func (v version) mayBeLong() bool {
	callersGivePeriod := v.From.Limit != "" && v.algorithm() != mete.AlgConcurrency
	return callersGivePeriod || slices.ContainsFunc(v.tiers, tier.isLong)
}

// attribute returns a declared attribute, or one that stands for a built-in.
func (v version) attribute(name string) Attribute {
	for _, a := range v.set.Attributes {
		if a.Name == name {
			return a
		}
	}
	return Attribute{Name: name}
}

// keepsValues reports whether callers have the same values under both declarations.
func keepsValues(old, next Attribute) bool {
	switch {
	case old.From == FromHeader && next.From == FromHeader:
		return keepsHeaders(old.fields(), next.fields())
	case old.From == next.From && old.From != FromLookup:
		return cmp.Or(old.Field, old.Name) == cmp.Or(next.Field, next.Name)
	}
	// A tenant stays the same when its name moves from code to a lookup or a token.
	return old.trusted() && next.trusted() && old.Name == next.Name
}

// keepsHeaders allows headers to be added, unless that takes "Bearer " off the values.
func keepsHeaders(old, next []string) bool {
	losesScheme := len(old) == 1 && len(next) > 1 && strings.HasSuffix(old[0], "Authorization")
	anyDropped := slices.ContainsFunc(old, func(name string) bool { return !slices.Contains(next, name) })
	return !losesScheme && !anyDropped
}
