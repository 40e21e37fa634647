package engine

import (
	"context"
	"net/http"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

var (
	credentialKey = mete.NewLocalKey("credential")
	addressKey    = mete.NewLocalKey("address")
)

// Sender returns a key for whoever sent hr, by which a door can divide what it has
// of its own. It is never one that a client can invent. It is the first there is of:
// the verified key of a rule with Require, such as a tenant with many API keys; a
// verified credential; the client's address.
func (r *Request) Sender(ctx context.Context, hr *http.Request) mete.Key {
	for i := range r.policy.Rules {
		rule := &r.policy.Rules[i]
		if !rule.Require {
			continue
		}
		key, isVerified := r.verifiedKey(ctx, rule)
		if isVerified {
			return key
		}
	}
	for i := range r.policy.Verifiers {
		v := &r.policy.Verifiers[i]
		if r.policy.Root(v.By) < policy.BuiltIns { // a path or a host is no credential
			continue
		}
		r.ask(ctx, policy.Only(i))
		if r.verified.knew&policy.Only(i) != 0 {
			return credentialKey.With(v.Name, r.credential(v.By, r.asGiven(v.By)))
		}
	}
	client, _ := r.ClientAddr(hr.RemoteAddr, hr.Header[r.policy.Client.Header])
	if client.Is6() {
		client = r.policy.Client.Network(client).Addr()
	}
	return addressKey.With(client.String())
}

// verifiedKey returns a key of those parts of the rule's that a verifier vouches for.
func (r *Request) verifiedKey(ctx context.Context, rule *policy.Rule) (key mete.Key, found bool) {
	var parts []string
	for _, attr := range rule.Key {
		a := &r.policy.Attributes[attr]
		if a.GivenBy|a.CheckedBy == 0 || r.policy.Root(attr) < policy.BuiltIns {
			continue
		}
		needs := r.policy.Needs(attr)
		r.ask(ctx, needs)
		if !r.values[attr].Present || r.verified.failureOf(needs) != nil {
			return key, false
		}
		parts = append(parts, r.values[attr].Text)
	}
	return rule.BaseKey.With(parts...), len(parts) > 0
}
