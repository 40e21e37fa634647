package engine

import (
	"cmp"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/keytext"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/observe/loss"
)

// A rule with Record puts a label on its charges, and the store does the rest.

const noCalendar = "it is not for a calendar day, week or month, which record needs"

// checkBooks refuses a policy whose records the store cannot keep.
func (e *Engine) checkBooks(p *policy.Policy) error {
	for i := range p.Rules {
		if rule := &p.Rules[i]; rule.Record && !e.stores.KeepsBooks() {
			return policy.RuleSite(i, rule.Name).Field("record").Fault(
				"record needs a store that is a mete.Bookkeeper", "use mete.Memory or redisstore, or remove record")
		}
	}
	return nil
}

// isRecorded reports whether the request's usage under the rule goes on record. That
// of an address which stands in for a value does not.
func (r *Request) isRecorded(rule *policy.Rule) bool {
	if !rule.Record {
		return false
	}
	for _, attr := range rule.Key {
		if !r.values[attr].Present {
			return false
		}
	}
	return true
}

// label returns that of a key that is recorded. It lasts until the next take.
func (r *Request) label(rule *policy.Rule) mete.Label {
	if len(rule.Key) == 1 { // the usual case, which copies nothing
		if value := r.values[rule.Key[0]].Text; keytext.IsOwn(value) {
			return mete.Label{Book: rule.Name, Text: value}
		}
	}
	var values [policy.MaxKeyParts]string
	for i, attr := range rule.Key {
		values[i] = r.values[attr].Text
	}
	start := len(r.labels)
	r.labels = keytext.Append(r.labels, values[:len(rule.Key)])
	return mete.Label{Book: rule.Name, Text: asText(r.labels[start:])}
}

// priceUnlimited gives an unlimited plan a limit that it will not reach, in the window
// that it would have under the rule's own. So its usage outlasts a change of plan.
func (r *Request) priceUnlimited(e *entry, rule *policy.Rule) (err error) {
	e.Limit = rule.Boundless
	if err := r.callersCalendar(rule, &e.Limit); err != nil {
		return err
	}
	e.fullCost, err = r.cost(rule, e.costTerms, &e.Limit)
	return err
}

// onlyCount makes the entry of an unlimited plan refuse nothing; see asRecord.
func (e *entry) onlyCount() {
	e.role = asRecord
	e.Ban = 0
	e.StartsBan = false
	// A node's share is written back after an outage. Other stores have none.
	hasShare := e.request.engine.stores.Remote()
	e.Overflow = hasShare && !e.Shadow
	e.OnFailure = mete.FailAllow
	if hasShare {
		e.OnFailure = mete.FailLocal
	}
}

// noteUncounted tells of an unlimited plan's cost that was admitted and not counted,
// since no answer will. One that is owed has been noted already.
func (b *bill) noteUncounted(e *entry) {
	admitted := e.Decision.Allowed() && !e.Peek && !e.Shadow
	if admitted && !e.Decision.Counted() && !e.Owed() {
		b.engine.Lost().Add(loss.Unrecorded, e.Cost, cmp.Or(b.cause, errNotCharged))
	}
}
