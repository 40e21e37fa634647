package wire

import (
	"errors"

	"github.com/mete/mete/rules"
)

// Usage is the answer to POST /v1/usage.
type Usage struct {
	Limits []Standing `json:"limits"`
	// Degraded says that a store or a lookup failed, so something is missing.
	Degraded bool `json:"degraded,omitzero"`
}

// Standing is how a key stands under one rule. A figure that does not apply,
// or is not known, is nil: 0 would be believed.
type Standing struct {
	Rule         string `json:"rule"`
	Limit        *int64 `json:"limit,omitzero"`
	Used         *int64 `json:"used,omitzero"`
	Granted      *int64 `json:"granted,omitzero"`
	Remaining    *int64 `json:"remaining,omitzero"`
	ResetAfterMS *int64 `json:"reset_after_ms,omitzero"`
	Shadow       bool   `json:"shadow,omitzero"`
}

// StandingOf returns a standing as the API gives it.
func StandingOf(s rules.Standing) Standing {
	out := Standing{Rule: s.Rule, Shadow: s.Shadow}
	if !s.Unlimited {
		out.Limit = &s.Limit
	}
	if s.Counted {
		out.Used = &s.Used
		out.Granted = &s.Granted
		out.ResetAfterMS = new(millis(s.ResetAfter))
	}
	if s.Counted && !s.Unlimited {
		out.Remaining = &s.Remaining
	}
	return out
}

// ParseUsage reads the body of a question about usage.
func (p *Parser) ParseUsage(body []byte) ([]Attribute, error) {
	hasAttributes := false
	err := p.document(body, func(name string) error {
		if name != "attributes" {
			return unknownField(name, `"attributes"`)
		}
		hasAttributes = true
		return p.object(`"attributes"`, p.attribute)
	})
	if err == nil && !hasAttributes {
		err = errNoAttributes
	}
	return p.take.Attributes, err
}

var errNoAttributes = errors.New(`"attributes" is missing; give {} if there are none`)
