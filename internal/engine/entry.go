package engine

import (
	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/fleet"
)

// An entry is the record of one charge: what is asked of which budget, and what the
// store answered.
type entry struct {
	fleet.Entry

	request *Request
	rule    *policy.Rule
	role    role
	price
	// heldAt is, for a charge that is held, its place among the ticket's holds.
	heldAt int
	// owner is, for a tally, the place in the bill of its rule's own entry.
	owner int
	// mergedAt is, for an entry of a group's part, its place in the group's bill.
	mergedAt int
}

// A role says why a charge is made.
type role uint8

const (
	// asRule is a rule's own charge. Only these are listed in a result.
	asRule role = iota
	// asTally carries the ban of a rule with CountStatus. It is a charge of 0 on a
	// key of its own, and is settled with the cost only if the response counts. The
	// rule's own usage would not do, as it includes requests that may yet be refunded.
	asTally
	// asAnchor is a charge of 0 that makes a portable ticket known to the store, when
	// no enforced rule applied.
	asAnchor
	// asEstimate holds a slot for each unit of an estimate that is open; see estimate.go.
	asEstimate
	// asRecord counts an unlimited plan, for a rule with Record. It is held as the rule's
	// own charge would be, and no caller hears of it.
	asRecord
)

// ask completes the charge of a rule, once its price is known.
func (e *entry) ask(r *Request, rule *policy.Rule, key mete.Key) {
	e.request = r
	e.rule = rule
	e.Key = key
	e.Cost = e.fullCost
	e.Peek = r.Peek
	e.MaxDelay = r.MaxDelay
	e.Shadow = rule.Shadow
	e.Lease = rule.Lease
	e.OnFailure = rule.OnFailure
	e.OnNode = rule.OnNode
	e.Room = rule.Room
	e.Overflow = rule.OnFailure == mete.FailLocal && !rule.Shadow
	if rule.Ban > 0 && !rule.HasTally() {
		e.Ban = rule.Ban
		e.StartsBan = !r.Peek
	}
	if rule.Postpaid {
		e.postpone()
	}
	if e.unlimited {
		e.onlyCount()
	}
}

// A bill is the entries that are decided together, all or nothing: those of one
// request, or of all the parts of a group.
type bill struct {
	engine  *Engine
	policy  *policy.Policy
	entries []entry
	// peeks says that the whole request only asks.
	peeks bool
	// cause is why the stores could not decide, if they could not.
	cause error
	// unrecorded says that a postpaid cost may not have been recorded.
	unrecorded bool

	// pointers is working memory, for calls to package fleet.
	pointers []*fleet.Entry
	// decisions is working memory, for the verdict.
	decisions []mete.Decision
}

// restart empties the bill.
func (b *bill) restart(e *Engine, p *policy.Policy) {
	b.engine = e
	b.policy = p
	b.entries = b.entries[:0]
	b.cause = nil
	b.unrecorded = false
}

// add appends an empty entry, which is valid until the next is added.
func (b *bill) add() *entry {
	b.entries = append(b.entries, entry{})
	return &b.entries[len(b.entries)-1]
}

// refuse has the entries charge nothing but the costs that are owed.
func (b *bill) refuse() {
	for i := range b.entries {
		b.entries[i].Refuse()
	}
}

// dropLast takes back the last add.
func (b *bill) dropLast() { b.entries = b.entries[:len(b.entries)-1] }

// all returns the entries as package fleet takes them, until the next such call.
func (b *bill) all() []*fleet.Entry {
	b.pointers = b.pointers[:0]
	for i := range b.entries {
		b.pointers = append(b.pointers, &b.entries[i].Entry)
	}
	return b.pointers
}
