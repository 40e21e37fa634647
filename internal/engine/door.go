package engine

import (
	"fmt"
	"slices"
)

// CheckDoor returns an [*Error] if a rule that requests through the door can
// reach needs an attribute that the door never has. Such a rule would limit
// nothing, silently. given names the attributes that the door's user supplies.
//
// Envoy, like the JSON API, can give them all. Through it and forward-auth, a
// rule that must see the response is a fault.
func (e *Engine) CheckDoor(via Via, given ...string) error {
	return door{via: via, given: given}.check(e.policy.Load())
}

// AddDoor holds the rules to [Engine.CheckDoor], now and whenever they change.
func (e *Engine) AddDoor(via Via, given ...string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.CheckDoor(via, given...); err != nil {
		return err
	}
	if !slices.ContainsFunc(e.doors, func(o door) bool { return o.via == via && slices.Equal(o.given, given) }) {
		e.doors = append(e.doors, door{via: via, given: slices.Clone(given)})
	}
	return nil
}

func (d door) check(p *policy) error {
	d.policy = p
	via := d.via
	for _, name := range d.given {
		if _, err := d.settable(name); err != nil {
			return err
		}
	}
	for i := range d.rules {
		r := &d.rules[i]
		if !d.reaches(r.match) {
			continue
		}
		at := site{rule: r.name}.field("rules").item(i)
		for j, attr := range r.key {
			d.need(attr, at.field("key").item(j))
		}
		d.needTerms(&r.terms, at)
		d.need(r.fromLimit, at.field("from", "limit"))
		d.need(r.fromBurst, at.field("from", "burst"))
		d.need(r.fromZone, at.field("from", "timezone"))
		d.need(r.fromResetDay, at.field("from", "reset_day"))
		if r.held && d.err == nil && (via == ViaEnvoy || via == ViaForwardAuth) {
			d.err = at.fault(fmt.Sprintf("keep the rule to another door with match: {via: %s}", ViaAPI),
				"concurrency and count_status cannot work via %s, which never sees the response", via)
		}
		for j := range r.overrides {
			if o := &r.overrides[j]; d.reaches(o.match) {
				d.needTerms(&o.terms, at.field("overrides").item(j))
			}
		}
	}
	return d.err
}

type door struct {
	*policy
	via   Via
	given []string
	err   error // the first fault
}

func (d *door) lacks(attr int) bool {
	return d.via != ViaEnvoy && (d.callers(attr) || attr == attrDomain) && !slices.Contains(d.given, d.attrs[attr].Name)
}

// reaches reports whether the match is meant for this door. One on domain is
// meant for Envoy.
func (d *door) reaches(m matcher) bool {
	if c := m.on(attrVia); c != nil && !c.fits(&value{text: string(d.via)}, new([]int32)) {
		return false
	}
	return m.on(attrDomain) == nil || !d.lacks(attrDomain)
}

func (d *door) needTerms(t *terms, at site) {
	for _, c := range t.match {
		d.need(c.attr, at.field("match", d.attrs[c.attr].Name))
	}
	d.need(t.costAttr, at.field("cost"))
}

func (d *door) need(attr int, at site) {
	if d.err == nil && d.lacks(attr) {
		d.err = at.fault(fmt.Sprintf("supply it from Go, read it from a header, query or cookie, or keep the rule to another door with match: {via: %s}", ViaAPI),
			"requests via %s never have the attribute %.64q", d.via, d.attrs[attr].Name)
	}
}
