package engine

import (
	"strings"

	"github.com/mete/mete/internal/engine/match"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/clean"
)

// credential returns what a verifier is asked about, or "" if none could know it.
func (r *Request) credential(attr int, v match.Value) string {
	if attr == policy.AttrIP {
		return addressText(v)
	}
	a := &r.policy.Attributes[attr]
	hasSchemes := a.ReadsAuthorization()
	if !hasSchemes && a.From != policy.FromCaller {
		return v.Text
	}
	text := strings.TrimPrefix(v.Text, policy.Bearer)
	if hasSchemes && strings.Contains(text, " ") {
		return ""
	}
	return text
}

func addressText(ip match.Value) string {
	if ip.Unparsed {
		ip.Addr, _ = clean.ParseAddress(ip.Text)
	}
	if ip.Addr.IsValid() {
		return ip.Addr.String()
	}
	return ip.Text
}

// restoreScheme makes k into "Bearer k". A verifier takes them for one value, so they
// must not have a budget each.
func (r *Request) restoreScheme(attr int) {
	a, text := &r.policy.Attributes[attr], r.values[attr].Text
	keepsScheme := a.CheckedBy != 0 && a.ReadsAuthorization() && len(a.OrHeaders) == 0
	if !keepsScheme || strings.Contains(text, " ") {
		return
	}
	start := len(r.verified.text)
	r.verified.text = append(append(r.verified.text, policy.Bearer...), text...)
	r.replace(attr, match.Value{Text: asText(r.verified.text[start:]), Present: true})
}

// firstHeader returns the lines of the first of an attribute's headers that has a value.
func firstHeader(a *policy.Attribute, headers Headers) []string {
	lines := headers(a.Field)
	for _, name := range a.OrHeaders {
		for _, line := range lines {
			if line != "" {
				return lines
			}
		}
		lines = headers(name)
	}
	return lines
}
