package engine

import (
	"unsafe"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/match"
	"github.com/mete/mete/internal/engine/policy"
)

// charge fills the bill with an entry for each matching rule that has a limit for
// the request. An error means a bad request.
func (r *Request) charge(matching []int32) error {
	r.bill.restart(r.engine, r.policy)
	r.bill.peeks = r.Peek
	r.labels = r.labels[:0]
	for _, number := range matching {
		rule := &r.policy.Rules[number]
		applies, err := r.fillEntry(r.bill.add(), rule)
		if applies {
			continue
		}
		r.bill.dropLast()
		if err == nil {
			continue
		}
		if !rule.Shadow {
			return err
		}
		r.skip(rule)
	}
	return nil
}

// fillEntry reports whether the rule has a charge to make.
func (r *Request) fillEntry(e *entry, rule *policy.Rule) (applies bool, err error) {
	if rule.Require {
		if err := r.checkRequired(rule); err != nil {
			return false, err
		}
	}
	// A bad price matters only if the request turns out to have the rule's key.
	priceErr := r.strictestPrice(e, rule)
	recorded := r.isRecorded(rule)
	if e.unlimited && priceErr == nil {
		if !recorded {
			return false, nil
		}
		priceErr = r.priceUnlimited(e, rule)
	}
	if len(r.doubts) > 0 {
		if err := r.checkOneValue(rule.Key); err != nil {
			return false, err
		}
	}
	key, hasKey := r.key(rule)
	// A group holds nothing, and a shadow rule must not make it a bad request.
	cannotHold := r.inGroup && rule.Held && rule.Shadow
	if !hasKey || cannotHold {
		r.skip(rule)
		return false, nil
	}
	if priceErr != nil {
		return false, priceErr
	}
	if rule.IsFair() {
		e.Tenant, err = r.tenant(rule)
		if err != nil {
			return false, err
		}
	}
	e.ask(r, rule, key)
	if recorded && !r.Peek {
		e.Label = r.label(rule)
	}
	return true, nil
}

func (r *Request) skip(rule *policy.Rule) {
	if !r.Peek {
		rule.Counts.Skipped.Add(1)
	}
}

// key returns the rule's key for this request, or false if a part is absent.
func (r *Request) key(rule *policy.Rule) (mete.Key, bool) {
	// Arrays keep all this off the heap.
	var parts [policy.MaxKeyParts + 1]string
	var standIns [policy.MaxKeyParts]byte
	var client [16]byte
	anyStandIn := false
	for i, attr := range rule.Key {
		v, standIn := r.keyPart(attr)
		if !v.Present {
			return mete.Key{}, false
		}
		parts[i] = r.partText(v, &client)
		if standIn {
			standIns[i] = 1
			anyStandIn = true
		}
	}
	n := len(rule.Key)
	if anyStandIn { // with one part more, the key is apart from all real values
		parts[n] = string(standIns[:n])
		n++
	}
	return rule.BaseKey.With(parts[:n]...), true
}

// partText returns what a value adds to a digest. That of an address is kept in client.
func (r *Request) partText(v *match.Value, client *[16]byte) string {
	if v.Unparsed {
		r.setClient(v.Text)
	}
	if !v.Addr.IsValid() {
		return v.Text
	}
	*client = r.clientBytes(v)
	return asText(client[:])
}

// asText saves a copy, of bytes that do not change while it is in use.
func asText(b []byte) string { return unsafe.String(&b[0], len(b)) }

// clientBytes returns what stands for an address in a key.
func (r *Request) clientBytes(ip *match.Value) [16]byte {
	if ip.Addr.Is6() {
		return r.policy.Client.Network(ip.Addr).Addr().As16()
	}
	return ip.Addr.As16()
}

// keyPart returns the value that stands for an attribute in a key. Leaving out
// a header must not lift a limit, so the client's address stands in for it.
func (r *Request) keyPart(attr int) (v *match.Value, standIn bool) {
	v = &r.values[attr]
	if v.Present {
		return v, false
	}
	a, ip := &r.policy.Attributes[attr], &r.values[policy.AttrIP]
	isVerified := a.GivenBy|a.CheckedBy != 0
	switch {
	case isVerified && !ip.Present:
		return &anyone, true
	case isVerified, r.fromClient && a.OrClient:
		return ip, true
	}
	return v, false
}

// anyone is the client of all unidentified requests that have no address.
var anyone = match.Value{Text: "anyone", Present: true}
