package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/clean"
)

// Which keys a profile's attributes make.

// ProfileAttributes returns the names that a profile can use. First come those in keys,
// the commonest first, then what verifiers are asked about, then what limits depend on.
func (e *Engine) ProfileAttributes() []string {
	p := e.Policy()
	inKeys := make([]int, len(p.Attributes))
	var others []int
	for _, v := range p.Verifiers {
		others = append(others, v.By)
	}
	var attrs []int
	for i := range p.Rules {
		rule := &p.Rules[i]
		for _, attr := range rule.Key {
			inKeys[attr]++
		}
		attrs = append(attrs, rule.Key...)
		others = append(others, limitAttributes(rule, func(*policy.Override) bool { return true })...)
	}
	slices.SortStableFunc(attrs, func(a, b int) int { return inKeys[b] - inKeys[a] })

	var names []string
	listed := make([]bool, len(p.Attributes))
	for _, attr := range slices.Concat(attrs, others) {
		name := p.Attributes[attr].Name
		_, err := p.Settable(name)
		canGive := err == nil || inKeys[attr] > 0
		if canGive && !listed[attr] {
			names = append(names, name)
		}
		listed[attr] = true
	}
	return names
}

// isReal tells a value that a request could have from one that only a key can.
func isReal(name, text string) bool {
	if name == "ip" {
		_, isAddress := clean.ParseAddress(text)
		return isAddress
	}
	return name != "via" && !hasDigest(KeyPart{name, text}) && !strings.HasPrefix(text, absentMark)
}

// identify learns what verifiers say of the query's values, such as an API key's tenant.
func (s *profiler) identify(ctx context.Context) error {
	s.known = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(s.query.Attributes)) {
		text := s.query.Attributes[name]
		s.known[name] = text
		_, declared := s.policy.Numbers[name]
		if declared && !isReal(name, text) {
			continue
		}
		if err := s.setNamed(name, text); err != nil {
			return err
		}
	}
	s.askAll(ctx)
	for i := range s.policy.Verifiers {
		v := &s.policy.Verifiers[i]
		switch this := policy.Only(i); {
		case s.verified.knew&this != 0:
			s.keepFields(v)
		case s.verified.undecided&this != 0:
			s.found.Silent = append(s.found.Silent, describeVerifier(v))
		case s.asGiven(v.By).Present:
			s.found.Strangers = append(s.found.Strangers, describeVerifier(v))
		}
	}
	return nil
}

func (s *profiler) keepFields(v *policy.Verifier) {
	for _, attr := range v.Fields {
		if value := &s.values[attr]; value.Present {
			s.known[s.policy.Attributes[attr].Name] = strings.Clone(value.Text)
		}
	}
}

// groupRules returns the rules whose whole key is known, in groups with the same key.
// A rule with no key is everyone's, so it is there only if the query names it.
func (s *profiler) groupRules() ([][]*policy.Rule, error) {
	digested, err := s.digestedKey()
	if err != nil {
		return nil, err
	}
	groups := map[string][]*policy.Rule{}
	lacking := map[string]bool{}
	for i := range s.policy.Rules {
		rule := &s.policy.Rules[i]
		absent := s.lacks(rule, slices.Equal(rule.Key, digested))
		switch {
		case len(absent) == 0 && (len(rule.Key) > 0 || rule.Name == s.query.Rule):
			id := fmt.Sprint(rule.Key)
			groups[id] = append(groups[id], rule)
		case slices.ContainsFunc(rule.Key, s.isKnown):
			for _, name := range absent {
				lacking[name] = true
			}
		}
	}
	s.found.Lacking = slices.Sorted(maps.Keys(lacking))
	return slices.Collect(maps.Values(groups)), nil
}

func (s *profiler) isKnown(attr int) bool {
	_, known := s.known[s.policy.Attributes[attr].Name]
	return known
}

func (s *profiler) isDigest(attr int) bool {
	return hasDigest(KeyPart{Value: s.known[s.policy.Attributes[attr].Name]})
}

// lacks returns the attributes of the rule's key that have no value that will do.
func (s *profiler) lacks(rule *policy.Rule, takesDigests bool) (names []string) {
	for _, attr := range rule.Key {
		if !s.isKnown(attr) || s.isDigest(attr) && !takesDigests {
			names = append(names, s.policy.Attributes[attr].Name)
		}
	}
	return names
}

// digestedKey returns the attributes that a digest was made of. It stands for the whole
// key, so under another it would name nobody. Unless the query has a rule, that key is
// taken to be the longest that fits.
func (s *profiler) digestedKey() (key []int, err error) {
	if s.query.Rule != "" {
		rule, err := s.ruleNamed(s.query.Rule)
		if err != nil {
			return nil, err
		}
		return rule.Key, nil
	}
	for i := range s.policy.Rules {
		rule := &s.policy.Rules[i]
		fits := slices.ContainsFunc(rule.Key, s.isDigest) && len(s.lacks(rule, true)) == 0
		if fits && len(rule.Key) > len(key) {
			key = rule.Key
		}
	}
	return key, nil
}

// attributesFor returns what names the rule's key and chooses its limit, and which of
// those are the query's own.
func (s *profiler) attributesFor(rule *policy.Rule) (attributes map[string]string, given []string) {
	attributes = map[string]string{}
	for name, text := range s.known {
		inKey := slices.Contains(rule.Key, s.policy.Numbers[name])
		_, isOwn := s.query.Attributes[name]
		isUseful := inKey || isOwn && isReal(name, text)
		if !isUseful {
			continue
		}
		attributes[name] = text
		if isOwn {
			given = append(given, name)
		}
	}
	slices.Sort(given)
	return attributes, given
}
