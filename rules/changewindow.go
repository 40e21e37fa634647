package rules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/text/notation"
)

// A tier is an override in force, or a rule's own limit, which comes last and
// matches everything. A request is counted under the first tier that it matches.
type tier struct {
	match    Match
	limit    mete.Limit // zero if unlimited
	override int        // its place among the rule's overrides, or ownTier
}

const ownTier = -1

func tiersOf(r *Rule, now time.Time) []tier {
	tiers := make([]tier, 0, len(r.Overrides)+1)
	for i := range r.Overrides {
		o := &r.Overrides[i]
		hasEnded := !o.Until.IsZero() && !now.Before(o.Until)
		if hasEnded {
			continue
		}
		t := tier{match: o.Match, override: i}
		switch {
		case o.Limit != mete.Limit{}:
			t.limit = notation.Inherit(o.Limit, r.Limit)
		case !o.Unlimited:
			t.limit = r.Limit
		}
		tiers = append(tiers, t)
	}
	return append(tiers, tier{limit: r.Limit, override: ownTier})
}

func (t tier) isLong() bool { return t.limit.Period() >= longPeriod }

// counts is false for a tier that admits everything, or nothing.
func (t tier) counts() bool { return t.limit.Count() > 0 }

// mostPairs bounds the work of comparing two long lists of overrides.
const mostPairs = 20_000_000

// checkWindows looks for requests that would move from a long window to one with
// other boundaries, where their usage starts afresh.
func (c change) checkWindows() error {
	if !algo.Named(string(c.next.algorithm())).IsAligned() {
		return nil
	}
	rulesBucketsChange := c.old.Limit.Buckets() != c.next.Limit.Buckets()
	if c.old.From.Limit != "" && rulesBucketsChange { // the callers' limits inherit them
		return discards(c.at.Field("buckets"), "buckets")
	}
	if haveOneWindow(c.old.tiers, c.next.tiers) {
		return nil
	}

	// The requests of an old tier can go to the new tier with the same match, or to
	// any before that one, except those whose match came before it already.
	waiting := reachable(c.next.tiers)
	pairs := 0
	for _, from := range reachable(c.old.tiers) {
		for i, to := range waiting {
			if err := c.checkMove(from.tier, to.tier); err != nil {
				return err
			}
			pairs++
			if to.matchText == from.matchText {
				copy(waiting[1:], waiting[:i]) // closes the gap from the front, which is short
				waiting = waiting[1:]
				break
			}
		}
		if pairs > mostPairs {
			return c.at.Field("overrides").Fault("too many overrides change to tell whether usage would be discarded",
				"keep their order and change fewer at a time or, to start afresh, rename the rule")
		}
	}
	return nil
}

func (c change) checkMove(from, to *tier) error {
	if !from.isLong() || !from.counts() || !to.counts() {
		return nil
	}
	field := boundaryField(&from.limit, &to.limit)
	if field == "" || areApart(from.match, to.match) {
		return nil
	}
	if field != "limit" { // in a file, overrides take these from their rule
		return discards(c.at.Field(field), field)
	}
	if from.override == ownTier && to.override == ownTier {
		return discards(c.at.Field("limit"), "the period of limit")
	}
	at := c.at.Field("overrides")
	if to.override != ownTier {
		at = at.Item(to.override)
	}
	return at.Fault("changing overrides would move requests to a limit with another period, "+
		"and discard their usage of a period of an hour or more",
		"keep their period or, if you mean it, first give them limit: unlimited, or rename the rule")
}

// boundaryField names what gives two windows of one algorithm different
// boundaries, or returns "" if they share their usage.
func boundaryField(a, b *mete.Limit) string {
	switch {
	case a.Period() != b.Period() || a.Calendar() != b.Calendar():
		return "limit"
	case a.Buckets() != b.Buckets():
		return "buckets"
	case a.Timezone().String() != b.Timezone().String():
		return "timezone"
	case a.ResetDay() != b.ResetDay():
		return "reset_day"
	}
	return ""
}

func haveOneWindow(lists ...[]tier) bool {
	var first *mete.Limit
	for _, tiers := range lists {
		for i := range tiers {
			if !tiers[i].counts() {
				continue
			}
			if first == nil {
				first = &tiers[i].limit
			}
			if boundaryField(first, &tiers[i].limit) != "" {
				return false
			}
		}
	}
	return true
}

// A namedTier can be found again in another version of its rule.
type namedTier struct {
	*tier
	matchText string
}

// reachable leaves out the tiers that repeat an earlier one's match.
func reachable(tiers []tier) []namedTier {
	var list []namedTier
	seen := make(map[string]bool, len(tiers))
	for i := range tiers {
		var parts []string
		for name, values := range tiers[i].match {
			parts = append(parts, fmt.Sprintf("%q%q", name, slices.Sorted(slices.Values(values))))
		}
		slices.Sort(parts)
		text := strings.Join(parts, "")
		if !seen[text] {
			list = append(list, namedTier{&tiers[i], text})
		}
		seen[text] = true
	}
	return list
}

// areApart reports whether it is certain that no request fits both matches.
func areApart(a, b Match) bool {
	for name, values := range a {
		others, inBoth := b[name]
		if inBoth && !mayMeet(name, values, others) {
			return true
		}
	}
	return false
}

func mayMeet(attribute string, values, others []string) bool {
	wildcards := "*{"
	if attribute == AttrIP {
		wildcards = "/:" // a range, or an address that has many spellings
	}
	for _, v := range values {
		for _, other := range others {
			isPattern := strings.ContainsAny(v, wildcards) || strings.ContainsAny(other, wildcards)
			if isPattern || strings.EqualFold(strings.TrimSuffix(v, "/"), strings.TrimSuffix(other, "/")) {
				return true
			}
		}
	}
	return false
}
