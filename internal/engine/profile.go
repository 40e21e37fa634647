package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/match"
	"github.com/mete/mete/internal/engine/policy"
)

// A ProfileQuery names a customer.
type ProfileQuery struct {
	// Attributes have real values, or those of [Applied.ShownKey].
	Attributes map[string]string
	// Rule, if it is set, is the one under which the values were shown.
	Rule string
	// LastRefusal returns the limit under which a rule refused a key, if it lately has.
	LastRefusal func(rule string, key mete.Key) (mete.Limit, bool)
}

// A Profile is how a customer stands under every rule that can key on it.
type Profile struct {
	Keys []ProfiledKey
	// Unmatched counts the rules that are left out, since their match excludes the
	// customer and it has no usage under them.
	Unmatched int
	// Lacking has the attributes whose real values would complete other rules' keys.
	Lacking []string
	// Strangers are the verifiers that do not know a value, and Silent those that gave no answer.
	Strangers, Silent []string
	// Outage is why some keys are not Counted.
	Outage error
}

// A ProfiledKey is one key under one rule.
type ProfiledKey struct {
	Standing
	// Key is as [Applied.ShownKey] gives it. With the query's values of the attributes
	// in Given laid over it, it names the key to [Engine.Reset] and [Engine.Grant].
	Key   []KeyPart
	Given []string
	// Terms is the limit in force, unless the key is Unlimited or has a Fault.
	Terms mete.Limit
	// Overridden reports that Terms are an override's.
	Overridden bool
	// Basis has the attributes that chose Terms. Missing names those that could change
	// them, and are not known; Terms are then those of a late refusal, if there was one.
	Basis   []KeyPart
	Missing []string

	Dollars, Recorded bool
	// Spent reports that the cheapest request would be refused now.
	Spent, Banned, RefusedLately bool
	// RetryAfter is how long a ban or a debt has yet to last.
	RetryAfter time.Duration
	// Fault is why the key has no limit, such as a plan that is malformed.
	Fault error

	key       mete.Key
	rule      *policy.Rule
	unmatched bool
}

// profileBatch is how many rules one call to the store reads, so that none holds Redis for long.
const profileBatch = 100

// Profile charges nothing. Its error wraps [mete.ErrInvalid].
func (e *Engine) Profile(ctx context.Context, q ProfileQuery) (Profile, error) {
	r := e.NewRequest(policy.ViaAPI)
	defer r.Release()
	s := profiler{Request: r, query: q}
	if err := s.identify(ctx); err != nil {
		return Profile{}, err
	}
	groups, err := s.groupRules()
	if err != nil {
		return Profile{}, err
	}
	for _, group := range groups {
		if err := s.readGroup(ctx, group); err != nil {
			return Profile{}, err
		}
	}
	found := s.found
	all := len(found.Keys)
	found.Keys = slices.DeleteFunc(found.Keys, func(k ProfiledKey) bool {
		return k.unmatched && k.Used == 0 && k.Granted == 0 && !k.Banned && k.Rule != q.Rule
	})
	found.Unmatched = all - len(found.Keys)
	slices.SortFunc(found.Keys, func(a, b ProfiledKey) int { return a.rule.Number - b.rule.Number })
	return found, nil
}

// A profiler has the state of one profile.
type profiler struct {
	*Request
	query ProfileQuery
	// known has the query's attributes, and those that verifiers gave for them.
	known map[string]string
	found Profile
}

// readGroup reads rules that have the same key, and so need the verifiers only once.
func (s *profiler) readGroup(ctx context.Context, rules []*policy.Rule) error {
	s.forget()
	s.begin(s.policy, policy.ViaAPI)
	attributes, given := s.attributesFor(rules[0])
	_, first, err := s.lookUp(rules[0].Name, attributes)
	if err != nil {
		return err
	}
	shown := s.showNamed(rules[0], first, attributes)

	// Keys come before the verifiers, which drop a value that they do not know.
	keys := make([]ProfiledKey, len(rules))
	var needs policy.Verifiers
	for i, rule := range rules {
		key, err := s.readKey(rule, attributes)
		if err != nil {
			return err
		}
		keys[i] = ProfiledKey{Key: shown, Given: given, key: key, rule: rule}
		needs |= rule.Needs
	}
	_ = s.askForNamed(ctx, rules[0], needs) // what a failure leaves unknown is Missing

	for batch := range slices.Chunk(keys, profileBatch) {
		if err := s.readBatch(ctx, batch); err != nil {
			return err
		}
	}
	s.found.Keys = append(s.found.Keys, keys...)
	return nil
}

func (s *profiler) readBatch(ctx context.Context, keys []ProfiledKey) error {
	s.startReading()
	var billed []*ProfiledKey
	for i := range keys {
		k := &keys[i]
		hasUsage := s.price(k, s.bill.add())
		if hasUsage {
			billed = append(billed, k)
		} else {
			s.bill.dropLast()
		}
	}
	err := s.bill.read(ctx)
	if errors.Is(err, mete.ErrInvalid) {
		return fmt.Errorf("reading the key: %w", err)
	}
	if err != nil {
		s.found.Outage = err
	}
	for i, k := range billed {
		k.takeFigures(&s.bill.entries[i])
	}
	return nil
}

// price finds the key's limit, and reports whether the store counts anything under it.
func (s *profiler) price(k *ProfiledKey, e *entry) (hasUsage bool) {
	rule := k.rule
	k.Standing = Standing{Rule: rule.Name, Shadow: rule.Shadow}
	k.Dollars = rule.Dollars
	k.Recorded = rule.Record
	k.unmatched = slices.ContainsFunc(rule.Match, s.rulesOut)
	k.Basis, k.Missing = s.basisOf(rule)
	refusedUnder, wasRefused := s.query.LastRefusal(rule.Name, k.key)
	k.RefusedLately = wasRefused

	k.Fault = s.priceNamed(e, rule)
	if k.Fault != nil {
		return false
	}
	k.Overridden = e.terms != &rule.Terms
	if len(k.Missing) > 0 && k.RefusedLately {
		e.Limit = refusedUnder
		e.unlimited = false
	}
	k.Unlimited = e.unlimited
	k.Terms = e.Limit
	e.ask(s.Request, rule, k.key)
	return !e.unlimited || rule.Record
}

func (k *ProfiledKey) takeFigures(e *entry) {
	k.Standing = e.standing()
	if !k.Counted || k.Unlimited {
		return
	}
	cheapest := int64(1)
	if e.costTerms.Source == policy.CostFixed && !k.rule.Postpaid {
		cheapest = e.costTerms.Units
	}
	k.Spent = !e.Decision.Allowed() || k.Remaining < cheapest
	k.Banned = e.Decision.Banned
	k.RetryAfter = e.Decision.RetryAfter
}

// knows reports whether the attribute's value is known, if only to be absent. The door
// is not, since a profile comes through none.
func (s *profiler) knows(attr int) bool {
	wasLookedUp := s.policy.Attributes[attr].GivenBy&s.verified.knew != 0
	return attr != policy.AttrVia && (s.values[attr].Present || wasLookedUp)
}

func (s *profiler) rulesOut(c match.Condition) bool {
	return s.knows(c.Attr) && !c.Fits(&s.values[c.Attr], &s.scratch)
}

// basisOf returns the attributes on which the rule's limit depends: those with values,
// apart from the key's own, and those that are not known.
func (s *profiler) basisOf(rule *policy.Rule) (basis []KeyPart, missing []string) {
	for _, attr := range limitAttributes(rule, s.couldSetLimit) {
		name := s.policy.Attributes[attr].Name
		switch {
		case !s.knows(attr):
			missing = append(missing, name)
		case s.values[attr].Present && !slices.Contains(rule.Key, attr):
			if text, isWhole := s.showPart(attr); isWhole {
				basis = append(basis, KeyPart{name, text})
			}
		}
	}
	return basis, missing
}

// couldSetLimit leaves out an override that has ended, or that is another customer's.
func (s *profiler) couldSetLimit(o *policy.Override) bool {
	return s.isInForce(o) && !slices.ContainsFunc(o.Match, s.rulesOut)
}

// limitAttributes returns, in order, those of the rule's From and of the overrides that
// set a limit and are wanted.
func limitAttributes(rule *policy.Rule, wanted func(*policy.Override) bool) []int {
	attrs := []int{rule.From.Limit, rule.From.Burst, rule.From.Timezone, rule.From.ResetDay}
	for i := range rule.Overrides {
		o := &rule.Overrides[i]
		setsLimit := o.Limited || o.Unlimited
		if !setsLimit || !wanted(o) {
			continue
		}
		for _, c := range o.Match {
			attrs = append(attrs, c.Attr)
		}
	}
	slices.Sort(attrs)
	return slices.DeleteFunc(slices.Compact(attrs), func(attr int) bool { return attr == policy.NoAttr })
}
