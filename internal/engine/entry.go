package engine

import (
	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/fleet"
)

// An entry is the record of one charge: what is asked of which budget, and what the
// store answered.
type entry struct {
	request *Request
	rule    *policy.Rule
	role    role
	key     mete.Key
	price
	// ticket is set if the charge is held, and heldAt is its place among the holds.
	ticket *Ticket
	heldAt int
	// owner is, for a tally, the place in the bill of its rule's own entry.
	owner int
	// mergedAt is, for an entry of a group's part, its place in the group's bill.
	mergedAt int

	decision mete.Decision
	// counted is whether the decision has figures beyond its limit.
	counted bool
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
)

// peeks reports whether the charge is only judged. A postpaid rule with nothing to
// record just asks whether anything is left, unless a ticket needs its hold.
func (e *entry) peeks() bool {
	return e.request.Peek || e.rule.Postpaid && e.cost == 0 && e.request.Hold == 0
}

// isCounted reports whether the store or the node's share gave the decision, and
// not a failure policy that knows no usage.
func (e *entry) isCounted() bool { return e.decision.Counted() }

// writeCharge puts the entry in the store's terms. Charges are large, so it is
// written where it will stay.
func (e *entry) writeCharge(c *fleet.Entry) {
	*c = fleet.Entry{}
	c.OnNode = e.rule.OnNode
	c.Key = e.key
	c.Limit = e.limit
	c.Peek = e.peeks()
	c.Shadow = e.rule.Shadow
	c.OnFailure = e.rule.OnFailure
	if e.ticket != nil {
		c.Holder = e.ticket.holder
		c.Hold = e.ticket.length
	}
	switch {
	case e.role == asAnchor:
	case e.role == asTally:
		c.Ban = e.rule.Ban
	case e.rule.Postpaid: // one unit tells whether anything is left; see recordDebts
		c.Cost = 1
		c.MaxDelay = mete.NoDelay
	default:
		c.Cost = e.cost
		c.MaxDelay = e.request.MaxDelay
		c.Lease = e.rule.Lease
		if !e.rule.HasTally() {
			c.Ban = e.rule.Ban
			c.StartsBan = !c.Peek
		}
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
	// refused says that the request is already known to be refused.
	refused bool
	// cause is why the stores could not decide, if they could not.
	cause error

	// The arguments of a call to a store, kept for reuse.
	charges   []fleet.Entry
	pointers  []*fleet.Entry
	decisions []mete.Decision
}

// restart empties the bill.
func (b *bill) restart(e *Engine, p *policy.Policy) {
	b.engine = e
	b.policy = p
	b.entries = b.entries[:0]
	b.refused = false
	b.cause = nil
}

// add appends an empty entry, which is valid until the next is added.
func (b *bill) add() *entry {
	b.entries = append(b.entries, entry{})
	return &b.entries[len(b.entries)-1]
}

// dropLast takes back the last add.
func (b *bill) dropLast() { b.entries = b.entries[:len(b.entries)-1] }
