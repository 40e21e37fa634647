package engine

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/clean"
)

// A RequiredError says that a request lacks a part of the key of a rule that requires
// it. It does not say whether a credential was missing or unknown. It wraps
// [mete.ErrInvalid].
type RequiredError struct{ Rule, Attribute string }

func (e *RequiredError) Error() string {
	return fmt.Sprintf("rule %q requires %s, which is missing or could not be verified", e.Rule, e.Attribute)
}

// Unwrap returns [mete.ErrInvalid].
func (e *RequiredError) Unwrap() error { return mete.ErrInvalid }

// checkRequired refuses a request that lacks a part of the rule's key.
func (r *Request) checkRequired(rule *policy.Rule) error {
	attr := r.firstLacking(rule)
	if attr == policy.NoAttr || r.isPreflight() {
		return nil
	}
	return &RequiredError{Rule: rule.Name, Attribute: r.policy.Attributes[attr].Name}
}

// firstLacking returns the first attribute of the rule's key that has no value, or NoAttr.
func (r *Request) firstLacking(rule *policy.Rule) int {
	for _, attr := range rule.Key {
		if r.lacks(attr) {
			return attr
		}
	}
	return policy.NoAttr
}

func (r *Request) lacks(attr int) bool {
	v := &r.values[attr]
	isBlank := attr >= policy.BuiltIns && v.Text == ""
	return !v.Present || isBlank
}

// isPreflight reports whether a browser sent the request, without credentials, to ask
// if it may send the real one. A door that shows no headers is believed on the method.
func (r *Request) isPreflight() bool {
	if r.fromClient {
		return r.preflight
	}
	return r.values[policy.AttrMethod].Text == http.MethodOptions && r.doubtOn(policy.AttrMethod) == nil
}

// looksLikePreflight is false for a request that asks to be served as another method.
func looksLikePreflight(m *Message, headers Headers) bool {
	if m.Method != http.MethodOptions {
		return false
	}
	has := func(name string) bool { return len(headers(name)) > 0 }
	overridden := slices.ContainsFunc(clean.MethodHeaders[:], has) ||
		len(clean.AppendParameter(nil, m.Query, "_method")) > 0
	return has("Origin") && has("Access-Control-Request-Method") && !overridden
}
