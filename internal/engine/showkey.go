package engine

import (
	"slices"
	"strings"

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
	parts := make([]KeyPart, len(found.Key))
	for i, attr := range found.Key {
		name := r.policy.Attributes[attr].Name
		parts[i] = KeyPart{name, attributes[name]}
	}
	if !slices.ContainsFunc(parts, hasDigest) {
		applied := Applied{Key: key, request: r, rule: found}
		return applied.ShownKey(), nil
	}
	// The digest that was given already names the whole key.
	for i, attr := range found.Key {
		if !hasDigest(parts[i]) {
			parts[i].Value, _ = r.showPart(attr)
		}
	}
	return parts, nil
}

func hasDigest(part KeyPart) bool { return strings.Contains(" "+part.Value, " "+digestMark) }
