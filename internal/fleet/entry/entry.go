// Package entry is the record of one charge on its way to a store and back.
package entry

import (
	"context"
	"strings"
	"sync"

	"github.com/mete/mete"
)

// An Entry is a charge, how its caller wants it counted, and its decision.
type Entry struct {
	mete.Charge
	Policy
	// Refused says that the charge is a Peek only because its request is refused.
	Refused  bool
	Decision mete.Decision
	// Apart is set, during one take, once a full remote has had no room for the entry.
	Apart bool
	// Unconfirmed is why nobody knows whether the store has a cost that is owed.
	Unconfirmed error
}

// A Policy is what a caller wants of a charge that no store acts on.
type Policy struct {
	// Lease lets this process decide, from units that it has paid for ahead.
	Lease bool
	// OnFailure decides when the store cannot.
	OnFailure mete.FailurePolicy
	// OnNode counts in this process, whatever the store.
	OnNode bool
}

// Leased reports whether the entry asks for a lease and can have one.
func (e *Entry) Leased() bool { return e.Lease && e.Leasable() }

// Refuse makes the entry ask only for its verdict, which can still start a ban.
// A cost that is owed is still charged.
func (e *Entry) Refuse() {
	if !e.Peek && !e.Owed() {
		e.Peek = true
		e.Refused = true
	}
}

// Charged reports whether the entry has made a charge.
func (e *Entry) Charged() bool { return e.Decision.Receipt != 0 }

// Refundable reports whether the entry has made a charge that can be taken back.
func (e *Entry) Refundable() bool { return e.Charged() && !e.Owed() }

// KeepLabel returns a copy that may outlive the call: a label's text can be in a
// buffer that its caller uses again.
func KeepLabel(label mete.Label) mete.Label {
	return mete.Label{Book: label.Book, Text: strings.Clone(label.Text)}
}

// Outcome returns the request's outcome; see [mete.Combine].
func Outcome(entries []*Entry) mete.Outcome {
	outcome := mete.Allowed
	for _, e := range entries {
		if !e.Shadow {
			outcome = max(outcome, e.Decision.Outcome)
		}
	}
	return outcome
}

// call is entries in the form that a [mete.Store] takes. It is pooled, since
// what is passed to an interface goes on the heap.
type call struct {
	charges   []mete.Charge
	decisions []mete.Decision
}

var calls = sync.Pool{New: func() any { return new(call) }}

func gather(entries []*Entry) *call {
	c := calls.Get().(*call)
	c.charges = c.charges[:0]
	c.decisions = c.decisions[:0]
	for _, e := range entries {
		c.charges = append(c.charges, e.Charge)
		c.decisions = append(c.decisions, mete.Decision{})
	}
	return c
}

// Check is [mete.CheckCharges] for entries.
func Check(entries []*Entry) error {
	c := gather(entries)
	defer calls.Put(c)
	return mete.CheckCharges(c.charges)
}

// Take puts the charges to the store, and gives each entry what it answers.
func Take(ctx context.Context, store mete.Store, entries []*Entry) error {
	c := gather(entries)
	defer calls.Put(c)
	err := store.Take(ctx, c.charges, c.decisions)
	for i, e := range entries {
		e.Decision = c.decisions[i]
	}
	return err
}
