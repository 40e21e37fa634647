package engine

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/mete/mete"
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
	r := e.NewRequest(ViaAPI)
	defer r.Release()
	_, key, err := r.lookUp(rule, attributes)
	return key, err
}

// lookUp fills the request from the attributes. Its errors quote neither the
// rule's name nor a declared attribute's value, which may be misplaced secrets.
func (r *Request) lookUp(name string, attributes map[string]string) (*rule, mete.Key, error) {
	names := make([]string, len(r.policy.rules))
	for i := range names {
		names[i] = r.policy.rules[i].name
	}
	i := slices.Index(names, name)
	if i < 0 {
		return nil, mete.Key{}, fmt.Errorf("%w; %w", ErrNoRule, invalid(hint.Choose(name, names)))
	}
	rule, others := &r.policy.rules[i], maps.Clone(attributes)
	for _, attr := range rule.key {
		delete(others, r.policy.attrs[attr].Name)
	}
	for _, other := range slices.Sorted(maps.Keys(others)) {
		if _, declared := r.policy.numbers[other]; !declared {
			return nil, mete.Key{}, invalid(fmt.Sprintf("the attribute %.64q is not declared; %s", other, r.policy.describeKey(rule)))
		}
		if err := r.Set(other, others[other]); err != nil {
			return nil, mete.Key{}, err
		}
	}
	key, err := r.readKey(rule, attributes)
	return rule, key, err
}

func (p *policy) describeKey(rule *rule) string {
	if len(rule.key) == 0 {
		return fmt.Sprintf("rule %q has no key, and needs no attributes", rule.name)
	}
	names := make([]string, len(rule.key))
	for i, attr := range rule.key {
		names[i] = p.attrs[attr].Name
	}
	return fmt.Sprintf("the key of rule %q needs a value for %s", rule.name, strings.Join(names, " and "))
}

// readKey is the reverse of [Applied.ShownKey].
func (r *Request) readKey(rule *rule, attributes map[string]string) (mete.Key, error) {
	r.direct = true // an attribute is left absent only for a stand-in
	var digests, clients []string
	whole := make([]string, len(rule.key))
	for i, attr := range rule.key {
		a := &r.policy.attrs[attr]
		text, given := attributes[a.Name]
		if !given {
			return mete.Key{}, invalid(fmt.Sprintf("the attribute %q is missing; %s", a.Name, r.policy.describeKey(rule)))
		}
		if at := strings.LastIndex(" "+text, " "+digestMark); at >= 0 {
			digests = append(digests, text[at+len(digestMark):])
			continue
		}
		var err error
		switch client, standIn := strings.CutPrefix(text, absentMark); {
		case standIn && a.OrClient, !standIn && attr == attrIP:
			err = r.readClient(client)
			shown, _ := r.showPart(attrIP)
			clients = append(clients, shown)
		case attr == attrVia:
			r.put(attr, text)
		default:
			err = r.Set(a.Name, text)
		}
		if err != nil {
			return mete.Key{}, err
		}
		if shown, ok := r.showPart(attr); ok {
			whole[i] = shown
		}
	}
	if len(slices.Compact(clients)) > 1 {
		return mete.Key{}, invalid("the attributes name two clients, and a key has one")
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
	if network, err := netip.ParsePrefix(text); err == nil && network.Addr().Is6() && network.Bits() == r.policy.ipv6Prefix {
		r.values[attrIP] = value{addr: network.Addr(), present: true}
		return nil
	}
	if r.setClient(text); !r.values[attrIP].addr.IsValid() && meantAsAddress(text) {
		return invalid(fmt.Sprintf("%.64q is not one client; give an IP address, or an IPv6 range of /%d", text, r.policy.ipv6Prefix))
	}
	return nil
}
