package explain

import (
	"maps"
	"slices"

	"github.com/mete/mete/rules"
)

// Secrets are the attributes whose values are never shown, since explanations
// end up on pages and in the logs of CI.
type Secrets map[string]bool

// SecretsOf returns the set's secret attributes.
func SecretsOf(set rules.Set) Secrets {
	secret := Secrets{}
	for _, a := range set.Attributes {
		secret[a.Name] = a.Secret()
	}
	return secret
}

// Hide returns a copy of the match without its secret values.
func (s Secrets) Hide(m rules.Match) rules.Match {
	shown := maps.Clone(m)
	for name, values := range m {
		if s[name] && !slices.Equal(values, []string{"*"}) {
			shown[name] = []string{"(hidden)"}
		}
	}
	return shown
}
