package service

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/rules"
)

const (
	// overrideRule counts the descriptors that bring a limit and share no node's counter.
	// It follows the leaves' rules, whose names all have a colon.
	overrideRule = "limit-override"

	// attrRule selects a rule by its name. The tree has no need of it, but the dashboard has.
	attrRule    = "rule"
	attrUnit    = "unit"
	attrEntries = "entries"
)

// Rules returns a rule for each of the tree's leaves, in order, and then one for
// descriptors that bring their own limit. The tree may be nil, for none.
func Rules(t *tree.Tree, o Options) rules.Set {
	names := namer{declared: []string{attrRule, attrUnit, attrEntries}}
	var set rules.Set
	if t != nil {
		for _, leaf := range t.Leaves() {
			set.Rules = append(set.Rules, leafRule(leaf, names.ofKey(leaf), &o))
		}
	}
	set.Rules = append(set.Rules, ruleOfOverrides(&o))
	for _, name := range names.declared {
		hide := name == attrEntries // they may hold anything, such as an API key
		set.Attributes = append(set.Attributes, rules.Attribute{Name: name, Hide: hide})
	}
	return set
}

func leafRule(leaf *tree.Leaf, key []string, o *Options) rules.Rule {
	rule := rules.Rule{Name: leaf.Path, Match: rules.Match{attrRule: {leaf.Path}}, Key: key, Shadow: leaf.Shadow}
	if leaf.Limit.Unlimited {
		rule.Unlimited = true
	} else {
		rule.Limit = o.limit(leaf.Limit.Count, leaf.Limit.Unit)
	}
	return rule
}

// ruleOfOverrides has a limit for each unit, by which a reset finds the usage.
// Requests replace the count.
func ruleOfOverrides(o *Options) rules.Rule {
	rule := rules.Rule{
		Name: overrideRule, Match: rules.Match{attrRule: {overrideRule}},
		Key: []string{rules.AttrDomain, attrUnit, attrEntries}, Limit: o.limit(1, tree.Second),
	}
	for unit := tree.Minute; unit.Valid(); unit++ {
		match := rules.Match{attrUnit: {unit.String()}}
		rule.Overrides = append(rule.Overrides, rules.Override{Match: match, Limit: o.limit(1, unit)})
	}
	return rule
}

// keyOfOverride appends the values of the key of [overrideRule].
func keyOfOverride(values []string, domain string, d *descriptor) []string {
	return append(values, domain, d.unit.String(), spell(d.entries))
}

// keyOfLeaf appends the values that tell the leaf's counters apart, as [namer.ofKey]
// names them.
func keyOfLeaf(values []string, leaf *tree.Leaf, entries []tree.Entry) []string {
	for i := range leaf.Levels {
		if leaf.Levels[i].KeyVaries {
			values = append(values, entries[i].Key)
		}
		if leaf.Levels[i].ValueVaries {
			values = append(values, entries[i].Value)
		}
	}
	if len(values) > policy.MaxKeyParts { // the last part stands for all the rest
		const last = policy.MaxKeyParts - 1
		return append(values[:last], fmt.Sprintf("%q", slices.Clone(values[last:]))) // so values stay on the stack
	}
	return values
}

var separators = strings.NewReplacer("%", "%25", ",", "%2C", "=", "%3D")

// spell writes entries as in "plan=free,user=ann". No two lists are spelt alike.
func spell(entries []tree.Entry) string {
	var b strings.Builder
	for i, e := range entries {
		if i > 0 {
			b.WriteByte(',')
		}
		b.WriteString(separators.Replace(e.Key))
		b.WriteByte('=')
		b.WriteString(separators.Replace(e.Value))
	}
	return b.String()
}
