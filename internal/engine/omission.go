package engine

import (
	"github.com/mete/mete/internal/engine/match"
	"github.com/mete/mete/internal/engine/policy"
)

// An Omission says why a rule is not among a result's limits.
type Omission struct {
	Cause Cause
	// Attribute is the one that the cause is about, and Input the one from which a
	// lookup or a token derives it, or else itself.
	Attribute, Input string
	Override         int   // its place in the rule, from 0
	Err              error // for [BadForShadow]
}

// A Cause is the kind of an [Omission].
type Cause uint8

// The causes.
const (
	// Mismatch: the attribute's value does not fit the rule's match.
	Mismatch Cause = iota
	// MatchLacksValue: the match tests an attribute whose input was not given.
	MatchLacksValue
	// MatchUnverified: the input was given, and no verifier had the attribute for it.
	MatchUnverified
	// VerifierFailed: one that the rule needs gave no answer.
	VerifierFailed
	// Unlimited: the rule is, as it was written.
	Unlimited
	// UnlimitedByOverride: the override lifts the limit.
	UnlimitedByOverride
	// UnlimitedByAttribute: the attribute gives the limit, and lifts it.
	UnlimitedByAttribute
	// BadForShadow: the request is a bad one to a shadow rule, which refuses nothing.
	BadForShadow
	// KeyLacksValue: a part of the key is absent, and nothing stands in for it.
	KeyLacksValue
)

// Policy returns the policy by which the request is decided, whatever has been loaded since.
func (r *Request) Policy() *policy.Policy { return r.policy }

// WhyOmitted retraces the last take, which must have been a peek, for a rule that its
// result does not list. The rule is given by its place in the policy.
func (r *Request) WhyOmitted(number int) Omission {
	rule := &r.policy.Rules[number]
	if omission, found := r.whyNoMatch(rule); found {
		return omission
	}
	if r.verified.failureOf(rule.Needs) != nil {
		return Omission{Cause: VerifierFailed}
	}
	var e entry
	if err := r.strictestPrice(&e, rule); err == nil && e.unlimited {
		return r.whyUnlimited(rule, e.terms)
	}
	if _, err := r.fillEntry(new(entry), rule); err != nil {
		return Omission{Cause: BadForShadow, Err: err}
	}
	for _, attr := range rule.Key {
		if v, _ := r.keyPart(attr); !v.Present {
			return r.omissionOn(attr, KeyLacksValue)
		}
	}
	return Omission{Cause: VerifierFailed} // nothing else keeps a rule from a request that it fits
}

// whyNoMatch names a value that does not fit before one that is absent, since
// giving the absent one would not help.
func (r *Request) whyNoMatch(rule *policy.Rule) (Omission, bool) {
	absent := policy.NoAttr
	for i := range rule.Match {
		attr := rule.Match[i].Attr
		if !r.isSettled(attr) || r.holdsInAnyReading(rule.Match[i:i+1]) {
			continue
		}
		if r.values[attr].Present {
			return r.omissionOn(attr, Mismatch), true
		}
		if absent == policy.NoAttr {
			absent = attr
		}
	}
	if absent == policy.NoAttr {
		return Omission{}, false
	}
	isVerified := r.policy.Needs(absent) != 0
	if isVerified && r.asGiven(r.policy.Root(absent)).Present {
		return r.omissionOn(absent, MatchUnverified), true
	}
	return r.omissionOn(absent, MatchLacksValue), true
}

// isSettled reports whether every verifier with a say in the attribute has had it.
func (r *Request) isSettled(attr int) bool {
	answered := r.verified.asked &^ r.verified.undecided
	return r.policy.Needs(attr)&^answered == 0
}

func (r *Request) holdsInAnyReading(m match.Matcher) bool {
	holds := false
	for n := r.readings - 1; n >= 0; n-- {
		r.assume(n)
		holds = holds || m.Holds(r.values, &r.scratch)
	}
	return holds
}

func (r *Request) whyUnlimited(rule *policy.Rule, terms *policy.Terms) Omission {
	for i := range rule.Overrides {
		if terms == &rule.Overrides[i].Terms {
			return Omission{Cause: UnlimitedByOverride, Override: i}
		}
	}
	if rule.Unlimited {
		return Omission{Cause: Unlimited}
	}
	return r.omissionOn(rule.From.Limit, UnlimitedByAttribute)
}

func (r *Request) omissionOn(attr int, cause Cause) Omission {
	attributes := r.policy.Attributes
	return Omission{Cause: cause, Attribute: attributes[attr].Name, Input: attributes[r.policy.Root(attr)].Name}
}
