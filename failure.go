package mete

// FailurePolicy says what becomes of a charge that the store cannot count.
type FailurePolicy uint8

const (
	// FailLocal counts in this process, against its share of the limit. Where
	// that cannot be done, it is FailRefuse.
	FailLocal FailurePolicy = iota
	// FailAllow admits the charge uncounted, as [Decision.Degraded].
	FailAllow
	// FailRefuse makes the charge [Unavailable].
	FailRefuse
)

// Decide returns the decision on a charge that cannot be counted anywhere.
func (p FailurePolicy) Decide(c *Charge) Decision {
	spec := &c.Limit.spec
	d := Decision{Shadow: c.Shadow, Limit: spec.Count}
	switch {
	case spec.Count == 0 || c.needs() > spec.Capacity: // true whatever the usage
		d.Outcome = Never
	case c.needs() > spec.Capacity-spec.Headroom(c.Headroom):
		d.Outcome = Never
		d.Reason = ForHeadroom
	case p == FailAllow:
		d.Outcome = Allowed
		d.Basis = Uncounted
		d.Degraded = true
	default:
		d.Outcome = Unavailable
		d.Basis = Uncounted
	}
	return d
}

// Overrules reports whether [FailurePolicy.Decide] must replace a decision that
// a [Store] gave. Stores are not told the policy.
func (p FailurePolicy) Overrules(d *Decision) bool {
	switch d.Outcome {
	case 0:
		return true
	case Unavailable:
		return p == FailAllow
	default:
		return d.Basis == FromShare && p != FailLocal
	}
}
