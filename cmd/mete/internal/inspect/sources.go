package inspect

import (
	"slices"
	"strings"

	"github.com/mete/mete/rules"
)

// Attribute returns the declaration of a name, or the zero value.
func Attribute(set rules.Set, name string) rules.Attribute {
	for _, a := range set.Attributes {
		if a.Name == name {
			return a
		}
	}
	return rules.Attribute{}
}

// LookupOf returns the lookup that gives an attribute, or the zero value.
func LookupOf(set rules.Set, a rules.Attribute) rules.Lookup {
	for _, l := range set.Lookups {
		if a.From == rules.FromLookup && l.Name == a.Field {
			return l
		}
	}
	return rules.Lookup{}
}

// IsDerived reports whether a lookup or a token gives the attribute, so that no request can.
func IsDerived(a rules.Attribute) bool { return a.From == rules.FromLookup || a.From == rules.FromJWT }

// Input returns the attribute from which a lookup or a token derives this one, or "".
func Input(set rules.Set, a rules.Attribute) string {
	if a.From != rules.FromJWT {
		return LookupOf(set, a).By
	}
	if set.JWT.Token != "" {
		return set.JWT.Token
	}
	for _, other := range set.Attributes {
		if strings.EqualFold(strings.Join(Headers(other), ","), "Authorization") {
			return other.Name
		}
	}
	return ""
}

// Chain returns a valid set's attribute, then its [Input], and so on.
func Chain(set rules.Set, name string) (chain []rules.Attribute) {
	for a := Attribute(set, name); a.Name != ""; a = Attribute(set, Input(set, a)) {
		chain = append(chain, a)
	}
	return chain
}

// NeedsLiveSource reports whether the attribute depends on a token or a service,
// which commands that read logs never ask.
func NeedsLiveSource(set rules.Set, name string) bool {
	return slices.ContainsFunc(Chain(set, name), func(a rules.Attribute) bool {
		return IsDerived(a) && LookupOf(set, a).File == ""
	})
}

// Headers returns the headers that an attribute reads, in order.
func Headers(a rules.Attribute) []string {
	if a.From != rules.FromHeader {
		return nil
	}
	return slices.Concat([]string{a.Field}, a.OrHeaders)
}
