package engine

import (
	"context"
	"errors"
	"sync"

	"github.com/mete/mete"
)

// A correction is one amendment of an earlier charge, and its answer.
type correction struct {
	of        int // the place of the entry or hold that it corrects
	to        *destination
	amendment mete.Amendment

	answer mete.Decision
	cause  error // that of the call in which it was sent
}

// A batch is the only way in which the engine amends a charge: add to it, send it,
// read the answers, and release it.
type batch struct {
	corrections []correction

	// The arguments of a call to a store, kept for reuse.
	amendments []mete.Amendment
	answers    []mete.Decision
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func newBatch() *batch { return batches.Get().(*batch) }

func (b *batch) release() {
	b.corrections = b.corrections[:0]
	batches.Put(b)
}

// add returns an amendment to fill in, which is valid until the next is added.
func (b *batch) add(of int, to *destination, key mete.Key, limit *mete.Limit) *mete.Amendment {
	b.corrections = append(b.corrections, correction{})
	c := &b.corrections[len(b.corrections)-1]
	c.of = of
	c.to = to
	c.amendment.Key = key
	c.amendment.Limit = *limit
	return &c.amendment
}

// addEntry is add for a bill's i-th entry.
func (b *batch) addEntry(bill *bill, i int) *mete.Amendment {
	e := &bill.entries[i]
	return b.add(i, bill.engine.destination(e.rule.OnNode), e.key, &e.limit)
}

// addUndo adds the amendment that takes back a bill's i-th entry.
func (b *batch) addUndo(bill *bill, i int) *mete.Amendment {
	e := &bill.entries[i]
	var c mete.Charge
	e.writeCharge(&c)
	a := b.addEntry(bill, i)
	*a = c.Undo(e.decision)
	e.decision.Receipt = 0 // so that it is not taken back twice
	return a
}

// send makes one call to each store that has corrections, even if ctx has ended.
func (b *batch) send(ctx context.Context, e *Engine) error {
	err := b.sendTo(ctx, e.node)
	if e.shared != e.node {
		err = errors.Join(err, b.sendTo(ctx, e.shared))
	}
	return err
}

func (b *batch) sendTo(ctx context.Context, to *destination) error {
	b.amendments = b.amendments[:0]
	for i := range b.corrections {
		if c := &b.corrections[i]; c.to == to {
			b.amendments = append(b.amendments, c.amendment)
		}
	}
	if len(b.amendments) == 0 {
		return nil
	}
	if !to.inProcess {
		ctx = context.WithoutCancel(ctx)
	}
	b.answers = resized(b.answers, len(b.amendments))
	clear(b.answers)
	err := to.store.Amend(ctx, b.amendments, b.answers)

	next := 0
	for i := range b.corrections {
		if c := &b.corrections[i]; c.to == to {
			c.answer = b.answers[next]
			c.cause = err
			next++
		}
	}
	return err
}
