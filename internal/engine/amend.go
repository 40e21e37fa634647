package engine

import (
	"context"
	"errors"
	"sync"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet"
)

// A correction is the answer to one amendment or settlement.
type correction struct {
	of     int // the place of the entry or hold that it corrects
	answer mete.Decision
	cause  error // that of the call in which it was sent
}

// A batch is the only way in which the engine amends a charge: add to it, send it,
// read the corrections, and release it.
type batch struct {
	amendments  []fleet.Amendment
	settlements []fleet.Settlement
	corrections []correction
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func newBatch() *batch { return batches.Get().(*batch) }

func (b *batch) release() {
	b.amendments = b.amendments[:0]
	b.settlements = b.settlements[:0]
	b.corrections = b.corrections[:0]
	batches.Put(b)
}

// addEntry returns an amendment of a bill's i-th entry to fill in, which is valid
// until the next is added.
func (b *batch) addEntry(bill *bill, i int) *mete.Amendment {
	e := &bill.entries[i]
	b.amendments = append(b.amendments, fleet.Amendment{Key: e.key, Limit: e.limit, OnNode: e.rule.OnNode, Index: i})
	return &b.amendments[len(b.amendments)-1].Amendment
}

// addSettlement is addEntry for a hold.
func (b *batch) addSettlement(of int, onNode bool, key mete.Key, limit *mete.Limit) *mete.Settlement {
	b.settlements = append(b.settlements, fleet.Settlement{Key: key, Limit: *limit, OnNode: onNode, Index: of})
	return &b.settlements[len(b.settlements)-1].Settlement
}

// addUndo adds the settlement that takes back a bill's i-th entry, which is held.
func (b *batch) addUndo(bill *bill, i int) {
	e := &bill.entries[i]
	s := b.addSettlement(i, e.rule.OnNode, e.key, &e.limit)
	s.Holder = e.ticket.holder
	s.Forget = true
	e.decision.Receipt = 0 // so that it is not taken back twice
}

// send reaches the stores even if ctx has ended.
func (b *batch) send(ctx context.Context, e *Engine) error {
	var amendErr, settleErr error
	if len(b.amendments) > 0 {
		amendErr = e.stores.Amend(ctx, b.amendments)
	}
	if len(b.settlements) > 0 {
		settleErr = e.stores.Settle(ctx, b.settlements)
	}
	for i := range b.amendments {
		a := &b.amendments[i]
		b.corrections = append(b.corrections, correction{a.Index, a.Decision, amendErr})
	}
	for i := range b.settlements {
		s := &b.settlements[i]
		b.corrections = append(b.corrections, correction{s.Index, s.Decision, settleErr})
	}
	return errors.Join(amendErr, settleErr)
}
