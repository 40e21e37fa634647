package envoy

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/envoy/wire"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/notation"
	"github.com/mete/mete/rules"
)

// The attributes of a descriptor that has a limit. Its values are apart from their
// names, since any of them may be a secret.
const (
	attrLimit   = policy.FallbackLimit
	attrEntries = "envoy.entries"
	attrValues  = "envoy.values"
)

var limitAttributes = []rules.Attribute{{Name: attrLimit}, {Name: attrEntries}, {Name: attrValues, Hide: true}}

// limitRule counts the descriptors whose limit no other rule takes. Being a rule, it has
// metrics, a list in top, room in memory and a share in an outage.
var limitRule = rules.Rule{
	Name:  "envoy.limit",
	Match: rules.Match{rules.AttrVia: {string(rules.ViaEnvoy)}, attrLimit: {"*"}},
	Key:   []string{rules.AttrDomain, attrEntries, attrValues},
	Limit: mete.FixedWindow(1, time.Second), // each descriptor replaces the rate
	From:  rules.From{Limit: attrLimit},
}

// WithLimitRule returns the set with what enforces a descriptor's limit when no rule
// applies to it. A rule or an attribute of the same name in the set stands.
func WithLimitRule(set rules.Set) rules.Set {
	for _, added := range limitAttributes {
		if !slices.ContainsFunc(set.Attributes, func(a rules.Attribute) bool { return a.Name == added.Name }) {
			set.Attributes = append(slices.Clip(set.Attributes), added)
		}
	}
	if !slices.ContainsFunc(set.Rules, func(r rules.Rule) bool { return r.Name == limitRule.Name }) {
		set.Rules = append(slices.Clip(set.Rules), limitRule)
	}
	return set
}

// isLimitAttribute finds the names that only the door may give.
func isLimitAttribute(name string) bool {
	return name == attrLimit || name == attrEntries || name == attrValues
}

// offerLimit gives the part of a descriptor with a limit what [limitRule] reads.
func offerLimit(r *wire.Reader, descriptor wire.Message, part *core.Part) {
	var names, values []string
	for tag, f := range r.Fields(descriptor) {
		if tag == wire.DescriptorEntry {
			name, value := r.Entry(f.Message)
			names = append(names, escapes.Replace(name))
			values = append(values, escapes.Replace(value))
		}
	}
	part.Offer(attrLimit, strconv.FormatInt(part.Count, 10)+"/"+periodText(part.Period))
	part.Offer(attrEntries, strings.Join(names, ","))
	part.Offer(attrValues, strings.Join(values, ","))
}

func periodText(period time.Duration) string {
	switch period {
	case notation.Day:
		return "day"
	case notation.Month:
		return "month"
	}
	return strconv.Itoa(int(period.Seconds())) + "s"
}

// escapes keep lists apart. A space is among them, since an attribute's value that
// begins with "bearer " is brought to one spelling.
var escapes = strings.NewReplacer("%", "%25", ",", "%2C", " ", "%20")
