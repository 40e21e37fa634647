package engine

import (
	"slices"
	"strconv"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

// A fair rule's charge names a tenant beside its key. Nothing stands in for a value that
// is absent, as it does in a key: leaving out a header must not earn a share of its own.

// tenant returns whose share of the rule's budget the request takes. An error means a
// bad request.
func (r *Request) tenant(rule *policy.Rule) (mete.Key, error) {
	if err := r.checkOneValue(rule.Fair.By); err != nil {
		return mete.Key{}, err
	}
	// Arrays keep all this off the heap.
	var parts [policy.MaxKeyParts]string
	var client [16]byte
	for i, attr := range rule.Fair.By {
		parts[i] = r.partText(&r.values[attr], &client)
	}
	return rule.BaseKey.With(parts[:len(rule.Fair.By)]...), nil
}

// weight returns the tenant's, which is 1 if the request gives no valid one.
func (r *Request) weight(rule *policy.Rule) int {
	if !r.gives(rule.Fair.Weight) {
		return 1
	}
	n, err := strconv.Atoi(r.values[rule.Fair.Weight].Text)
	if err != nil || n < 1 || n > mete.MaxWeight {
		return 1
	}
	return n
}

// isBlank reports whether the attribute is absent or empty, which is the same to a tenant.
func (r *Request) isBlank(attr int) bool {
	v := &r.values[attr]
	return v.Text == "" && !v.Addr.IsValid()
}

// namesTenant reports whether the entry's request says anything of who its tenant is.
func (e *entry) namesTenant() bool {
	return slices.ContainsFunc(e.rule.Fair.By, func(attr int) bool { return !e.request.isBlank(attr) })
}

// shareWith makes the entry of a group yield as another on the same budget does, where
// that is stricter. The parts are one request, so they have one tenant: the entry's own,
// unless only the other names any.
func (e *entry) shareWith(other *entry) {
	e.Headroom = max(e.Headroom, other.Headroom)
	switch {
	case e.Tenant == other.Tenant:
		e.Weight = min(e.Weight, other.Weight)
	case !e.namesTenant():
		e.Tenant = other.Tenant
		e.Weight = other.Weight
		e.request = other.request // which has the tenant's text
	}
}

// ShownTenant returns the attributes that name the tenant of a fair rule, and nil under any
// other. Their values are safe to show and to keep, as those of [Applied.ShownKey] are.
// One that the request lacks is "(absent)".
func (a *Applied) ShownTenant() []KeyPart {
	if !a.rule.IsFair() {
		return nil
	}
	return a.show(a.rule.Fair.By, a.Tenant, a.request.showTenantPart)
}

func (r *Request) showTenantPart(attr int) (text string, whole bool) {
	if r.isBlank(attr) {
		return absent, true
	}
	if r.values[attr].Text == absent { // it must not pass for those who are
		return excerpt(absent), false
	}
	return r.showPart(attr)
}
