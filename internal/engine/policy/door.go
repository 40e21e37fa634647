package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mete/mete/internal/engine/match"
)

// A Via names a door. It is the value of the via attribute.
type Via string

// The doors that a rule can match on.
const (
	ViaHTTP        Via = "http"
	ViaGRPC        Via = "grpc"
	ViaAPI         Via = "api"
	ViaEnvoy       Via = "envoy"
	ViaForwardAuth Via = "forward-auth"
)

// A Door is a way by which requests come, and the attributes that its user supplies.
type Door struct {
	Via   Via
	Given []string
	// ReadsCosts is whether it takes costs from a response's headers.
	ReadsCosts bool
}

// Equal reports whether the doors are alike.
func (d Door) Equal(other Door) bool {
	return d.Via == other.Via && d.ReadsCosts == other.ReadsCosts && slices.Equal(d.Given, other.Given)
}

// CheckDoor returns an [*Error] if a rule that requests through the door can
// reach needs an attribute that the door never has. Such a rule would limit
// nothing, silently. Envoy and the API can give them all. Through Envoy and
// forward-auth, a rule that must see the response is a fault.
func (p *Policy) CheckDoor(door Door) error {
	for _, name := range door.Given {
		if IsLLMName(name) { // a door may have them before any rule does
			continue
		}
		if _, err := p.Settable(name); err != nil {
			return err
		}
	}
	check := doorCheck{p, door}
	for i := range p.Rules {
		r := &p.Rules[i]
		if !check.reaches(r.Match) {
			continue
		}
		if err := check.rule(r, RuleSite(i, r.Name)); err != nil {
			return err
		}
	}
	return nil
}

type doorCheck struct {
	policy *Policy
	Door
}

const fixOtherDoor = "keep the rule to another door with match: {via: api}"

func (d doorCheck) rule(r *Rule, at Site) error {
	err := cmp.Or(
		d.attributes(r.Key, at.Field("key")),
		d.attributes(r.Fair.By, at.Field("fair", "by")),
		d.attribute(r.Fair.Weight, at.Field("fair", "weight")),
		d.terms(&r.Terms, at),
		d.attribute(r.From.Limit, at.Field("from", "limit")),
		d.attribute(r.From.Burst, at.Field("from", "burst")),
		d.attribute(r.From.Timezone, at.Field("from", "timezone")),
		d.attribute(r.From.ResetDay, at.Field("from", "reset_day")),
	)
	if err != nil {
		return err
	}
	for i := range r.Overrides {
		o := &r.Overrides[i]
		if !d.reaches(o.Match) {
			continue
		}
		if err := d.terms(&o.Terms, at.Field("overrides").Item(i)); err != nil {
			return err
		}
	}
	seesResponse := d.Via != ViaEnvoy && d.Via != ViaForwardAuth
	if r.Held && !seesResponse {
		problem := fmt.Sprintf("concurrency and count_status cannot work via %s, which never sees the response", d.Via)
		return at.Fault(problem, fixOtherDoor)
	}
	return nil
}

func (d doorCheck) terms(t *Terms, at Site) error {
	if t.Cost.Source == CostOfResponse && !d.ReadsCosts {
		return at.Field("cost").Fault("only mete proxy reads a cost from a response's header",
			"use that, or keep the rule to it with match: {via: http}")
	}
	for _, c := range t.Match {
		if err := d.attribute(c.Attr, at.Field("match", d.policy.Attributes[c.Attr].Name)); err != nil {
			return err
		}
	}
	return d.attribute(t.Cost.Attr, at.Field("cost"))
}

func (d doorCheck) attributes(list []int, at Site) error {
	for i, attr := range list {
		if err := d.attribute(attr, at.Item(i)); err != nil {
			return err
		}
	}
	return nil
}

func (d doorCheck) attribute(attr int, at Site) error {
	if !d.lacks(attr) {
		return nil
	}
	name := d.policy.Attributes[d.policy.Root(attr)].Name
	problem := fmt.Sprintf("requests via %s never have the attribute %.64q", d.Via, name)
	if d.policy.IsLLM(attr) {
		return at.Fault(problem+", which mete proxy fills and callers of mete serve give",
			"use one of those, supply it from Go, or "+fixOtherDoor)
	}
	return at.Fault(problem, "supply it from Go, read it from a header, query or cookie, or "+fixOtherDoor)
}

func (d doorCheck) lacks(attr int) bool {
	attr = d.policy.Root(attr)
	mustBeGiven := d.policy.IsCallers(attr) || attr == AttrDomain
	canGiveAny := d.Via == ViaEnvoy || d.Via == ViaAPI
	return mustBeGiven && !canGiveAny && !slices.Contains(d.Given, d.policy.Attributes[attr].Name)
}

// reaches reports whether the match is meant for this door. One on domain is
// meant for Envoy.
func (d doorCheck) reaches(m match.Matcher) bool {
	via := m.On(AttrVia)
	if via != nil && !via.Fits(&match.Value{Text: string(d.Via)}, new(match.Scratch)) {
		return false
	}
	return m.On(AttrDomain) == nil || !d.lacks(AttrDomain)
}
