package engine

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/hint"
)

// ErrNoRule means that no rule in force has the name. Errors that wrap it also
// wrap [mete.ErrInvalid].
var ErrNoRule = errors.New("there is no rule of that name")

// Key returns the [Applied.Key] that the attributes have under a rule, whatever
// its match. Each attribute of the rule's key must be given: its real value, or
// what [Applied.ShownKey] gave in any engine with the same [WithDigestSecret].
// The error wraps [mete.ErrInvalid].
func (e *Engine) Key(rule string, attributes map[string]string) (mete.Key, error) {
	r := e.NewRequest(policy.ViaAPI)
	defer r.Release()
	_, key, err := r.lookUp(rule, attributes)
	return key, err
}

// ruleNamed does not quote the name, which may be a misplaced secret.
func (r *Request) ruleNamed(name string) (*policy.Rule, error) {
	names := make([]string, len(r.policy.Rules))
	for i := range names {
		names[i] = r.policy.Rules[i].Name
	}
	i := slices.Index(names, name)
	if i < 0 {
		return nil, fmt.Errorf("%w; %w", ErrNoRule, policy.Invalid(hint.Choose(name, names)))
	}
	return &r.policy.Rules[i], nil
}

// lookUp fills the request from the attributes. Its errors quote no declared
// attribute's value, which may be a secret.
func (r *Request) lookUp(name string, attributes map[string]string) (*policy.Rule, mete.Key, error) {
	rule, err := r.ruleNamed(name)
	if err != nil {
		return nil, mete.Key{}, err
	}
	others := maps.Clone(attributes)
	for _, attr := range rule.Key {
		delete(others, r.policy.Attributes[attr].Name)
	}
	for _, other := range slices.Sorted(maps.Keys(others)) {
		if _, declared := r.policy.Numbers[other]; !declared {
			err := policy.Invalidf("the attribute %.64q is not declared; %s", other, r.describeKey(rule))
			return nil, mete.Key{}, err
		}
		if err := r.setNamed(other, others[other]); err != nil {
			return nil, mete.Key{}, err
		}
	}
	key, err := r.readKey(rule, attributes)
	return rule, key, err
}

// setNamed is [Request.Set] for an operator, who may give verified attributes too.
func (r *Request) setNamed(name, text string) error {
	attr, err := r.policy.Settable(name)
	if err != nil {
		return err
	}
	return r.set(attr, text)
}

func (r *Request) describeKey(rule *policy.Rule) string {
	if len(rule.Key) == 0 {
		return fmt.Sprintf("rule %q has no key, and needs no attributes", rule.Name)
	}
	names := make([]string, len(rule.Key))
	for i, attr := range rule.Key {
		names[i] = r.policy.Attributes[attr].Name
	}
	return fmt.Sprintf("the key of rule %q needs a value for %s", rule.Name, strings.Join(names, " and "))
}

// readKey is the reverse of [Applied.ShownKey].
func (r *Request) readKey(rule *policy.Rule, attributes map[string]string) (mete.Key, error) {
	r.fromClient = true // an attribute is left absent only for a stand-in
	var digests, clients []string
	whole := make([]string, len(rule.Key))
	for i, attr := range rule.Key {
		a := &r.policy.Attributes[attr]
		text, given := attributes[a.Name]
		if !given {
			return mete.Key{}, policy.Invalidf("the attribute %q is missing; %s", a.Name, r.describeKey(rule))
		}
		if _, digest, found := strings.CutLast(" "+text, " "+digestMark); found {
			digests = append(digests, digest)
			continue
		}
		var err error
		client, standIn := strings.CutPrefix(text, absentMark)
		switch {
		case standIn && a.OrClient, !standIn && attr == policy.AttrIP:
			err = r.readClient(client)
			shown, _ := r.showPart(policy.AttrIP)
			clients = append(clients, shown)
		case attr == policy.AttrVia:
			r.put(attr, text)
		default:
			err = r.set(attr, text)
			r.restoreScheme(attr)
		}
		if err != nil {
			return mete.Key{}, err
		}
		if shown, ok := r.showPart(attr); ok {
			whole[i] = shown
		}
	}
	if len(slices.Compact(clients)) > 1 {
		return mete.Key{}, policy.Invalid("the attributes name two clients, and a key has one")
	}
	if len(digests) == 0 {
		key, _ := r.key(rule) // no part is absent
		return key, nil
	}
	if len(slices.Compact(digests)) > 1 {
		return mete.Key{}, errAltered
	}
	return r.undigest(rule, digests[0], whole)
}

// readClient sets ip from an address, the range of an IPv6 client, or a name.
func (r *Request) readClient(text string) error {
	network, err := netip.ParsePrefix(text)
	if err == nil && network.Addr().Is6() && network.Bits() == r.policy.Client.IPv6Prefix {
		r.setAddress(network.Addr())
		return nil
	}
	r.setClient(text)
	if !r.values[policy.AttrIP].Addr.IsValid() && meantAsAddress(text) {
		const format = "%.64q is not one client; give an IP address, or an IPv6 range of /%d"
		return policy.Invalidf(format, text, r.policy.Client.IPv6Prefix)
	}
	return nil
}
