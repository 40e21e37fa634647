package engine

import (
	"slices"
	"strings"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

// ShowKey is [Applied.ShownKey] for the key that the attributes name, as for
// [Engine.Key].
func (e *Engine) ShowKey(rule string, attributes map[string]string) ([]KeyPart, error) {
	r := e.NewRequest(policy.ViaAPI)
	defer r.Release()
	found, key, err := r.lookUp(rule, attributes)
	if err != nil {
		return nil, err
	}
	return r.showNamed(found, key, attributes), nil
}

// showNamed shows the key that [Request.readKey] made of the attributes.
func (r *Request) showNamed(rule *policy.Rule, key mete.Key, attributes map[string]string) []KeyPart {
	parts := make([]KeyPart, len(rule.Key))
	for i, attr := range rule.Key {
		name := r.policy.Attributes[attr].Name
		parts[i] = KeyPart{name, attributes[name]}
	}
	if !slices.ContainsFunc(parts, hasDigest) {
		applied := Applied{Key: key, request: r, rule: rule}
		return applied.ShownKey()
	}
	// The digest that was given already names the whole key.
	for i, attr := range rule.Key {
		if !hasDigest(parts[i]) {
			parts[i].Value, _ = r.showPart(attr)
		}
	}
	return parts
}

func hasDigest(part KeyPart) bool { return strings.Contains(" "+part.Value, " "+digestMark) }
