package engine

import (
	"iter"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/quota"
)

// A Result is the answer to a [Request], and is valid until that is released
// or taken again.
type Result struct {
	// Decision is the verdict over all the enforced limits.
	mete.Decision
	// Limits has the rules that applied, in the order of the set. Unlimited
	// ones are left out.
	Limits []Applied
	// Err is the cause of an [mete.Unavailable] outcome.
	Err error
	// Unrecorded reports that a postpaid cost was not recorded, or may not have been.
	Unrecorded bool
	// Ticket is set if the request was admitted and holds something; see
	// [Request.Hold]. It stays valid when the Result no longer is.
	Ticket *Ticket
	// Via and Peek are the request's.
	Via  policy.Via
	Peek bool
	// Took is how long the decision took. It is measured only for observers.
	Took time.Duration
}

// Applied is one rule's part in a [Result].
type Applied struct {
	// Rule is the rule's name, and Index its place in the set.
	Rule  string
	Index int
	// Limit and Cost are as overrides and the caller's attributes left them.
	Limit mete.Limit
	Cost  int64
	Key   mete.Key
	// Tenant and Weight are set under a fair rule. Headroom is in percent.
	Tenant   mete.Key
	Weight   int
	Headroom int
	// Decision is this rule's own verdict. It was charged only if it and all
	// enforced rules allowed.
	Decision mete.Decision
	// Counted reports whether Decision has figures beyond Limit. If it is also
	// degraded, they are those of this node's share.
	Counted bool
	// Shadow reports that Decision had no part in the verdict.
	Shadow bool

	request *Request
	rule    *policy.Rule
	// advertised is the limit's item of RateLimit-Policy, if that was made with the rule.
	advertised string
}

// answer fills the result from the decided entries.
func (b *bill) answer(res *Result) {
	b.list(res)
	res.Decision = b.verdict()
	res.Peek = b.peeks
	res.Unrecorded = b.unrecorded
	res.Ticket = nil
	res.Err = nil
	if !res.Allowed() { // or else only shadows went undecided
		res.Err = b.cause
	}
	b.countFailures()
}

// list fills the result's Limits.
func (b *bill) list(res *Result) {
	res.Limits = resized(res.Limits, len(b.entries))
	listed := 0
	for i := range b.entries {
		if e := &b.entries[i]; e.role == asRule {
			e.writeApplied(&res.Limits[listed])
			listed++
		}
	}
	res.Limits = res.Limits[:listed]
}

func (e *entry) writeApplied(a *Applied) {
	a.Decision = e.Decision
	a.describe(e.request, e.rule, &e.Charge)
	a.Cost = e.fullCost
	if !e.adjusted {
		a.advertise(e.terms)
	}
}

// describe fills in what was asked of the store, once a has its decision.
func (a *Applied) describe(r *Request, rule *policy.Rule, c *mete.Charge) {
	a.Rule = rule.Name
	a.Index = rule.Number
	a.Limit = c.Limit
	a.Key = c.Key
	a.Tenant = c.Tenant
	a.Weight = c.Weight
	a.Headroom = c.Headroom
	a.Counted = a.Decision.Counted()
	a.Shadow = c.Shadow
	a.Decision.Shadow = c.Shadow
	a.request = r
	a.rule = rule
	a.advertised = ""
}

// advertise uses the text that was made with the terms, unless the count has changed.
func (a *Applied) advertise(terms *policy.Terms) {
	if !a.Decision.Degraded && a.Decision.Granted == 0 {
		a.advertised = terms.Advertised
	}
}

// verdict combines the decisions of the enforced rules.
func (b *bill) verdict() mete.Decision {
	if len(b.entries) == 1 && b.entries[0].role == asRule && !b.entries[0].Shadow { // the usual case
		return mete.Combine([]mete.Decision{b.entries[0].Decision})
	}
	b.decisions = b.decisions[:0]
	for i := range b.entries {
		e := &b.entries[i]
		// An unlimited plan has no say, unless the store has turned its request away.
		hasSay := e.role == asRule || e.role == asRecord && !e.Decision.Allowed()
		if hasSay && !e.Shadow {
			b.decisions = append(b.decisions, e.Decision)
		}
	}
	return mete.Combine(b.decisions)
}

// countFailures counts, for [Engine.Stats], the charges that the store did not.
func (b *bill) countFailures() {
	if b.peeks {
		return
	}
	for i := range b.entries {
		e := &b.entries[i]
		if e.Decision.Unrecorded {
			b.engine.Lost().AddNoRecord(e.Cost)
		}
		switch {
		case e.role == asRecord:
			b.noteUncounted(e)
		case e.role != asRule:
		case !e.Decision.Counted():
			e.rule.Counts.Undecided.Add(1)
		case e.Decision.Degraded:
			e.rule.Counts.Local.Add(1)
		}
	}
}

// Enforced yields the limits that a client may hear of: all but the shadows.
func Enforced(res *Result) iter.Seq[*Applied] {
	return func(yield func(*Applied) bool) {
		for i := range res.Limits {
			if a := &res.Limits[i]; !a.Shadow && !yield(a) {
				return
			}
		}
	}
}

// A Verdict says what one rule made of a request, for observers. The greater
// explains more of a result.
type Verdict uint8

const (
	// Admits means that the rule allowed the request, though another may not have.
	Admits Verdict = iota
	// Abstains means that the store could not decide a shadow rule.
	Abstains
	// WouldRefuse means that a shadow rule would have refused the request.
	WouldRefuse
	// Refuses means that an enforced rule refused it, or could not be decided.
	Refuses
)

// VerdictOf returns the verdict of one rule.
func VerdictOf(a *Applied) Verdict {
	switch {
	case a.Decision.Allowed():
		return Admits
	case !a.Shadow:
		return Refuses
	case a.Decision.Outcome == mete.Unavailable:
		return Abstains
	}
	return WouldRefuse
}

// Tightest returns the enforced limit that refused longest, or else has the least
// left. It is nil if none has figures.
func Tightest(res *Result) *Applied {
	var tightest *Applied
	for a := range Enforced(res) {
		if a.Counted && (tightest == nil || mete.Tighter(&a.Decision, &tightest.Decision)) {
			tightest = a
		}
	}
	return tightest
}

// Weightiest returns the limit that best explains the result to an operator. It
// ranks as [Tightest] does, but shadows and uncounted limits too. It is nil if no
// rule applied.
func Weightiest(res *Result) *Applied {
	var weightiest *Applied
	for i := range res.Limits {
		if a := &res.Limits[i]; weightiest == nil || weightier(a, weightiest) {
			weightiest = a
		}
	}
	return weightiest
}

func weightier(a, b *Applied) bool {
	if VerdictOf(a) != VerdictOf(b) {
		return VerdictOf(a) > VerdictOf(b)
	}
	return mete.Tighter(&a.Decision, &b.Decision)
}

// QuotedName returns the rule's name as response headers give it.
func QuotedName(a *Applied) string { return a.rule.QuotedName }

// Advertised returns what [AppendPolicy] would append if that was made with the rule, or "".
func Advertised(a *Applied) string { return a.advertised }

// AppendPolicy appends the limit's item of RateLimit-Policy. Mostly that was made
// with the rule.
func AppendPolicy(b []byte, a *Applied) []byte {
	if a.advertised != "" {
		return append(b, a.advertised...)
	}
	return quota.AppendPolicy(b, a.rule.QuotedName, &a.Limit, Quota(a), a.rule.Dollars)
}

// CountsDollars reports whether the limit's figures are millionths of a dollar.
func CountsDollars(a *Applied) bool { return a.rule.Dollars }

// Quota returns the count that a client is told of. It has the window's grants, as
// what remains does.
func Quota(a *Applied) int64 { return min(a.Decision.Limit+a.Decision.Granted, mete.MaxUnits) }
