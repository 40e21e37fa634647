package engine

import (
	"cmp"
	"context"
	"sync"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet"
	"github.com/mete/mete/internal/observe/loss"
)

// A batch is the room for corrections that are sent together: amendments of plain
// charges, and settlements of held ones. Each has the place of its entry or hold as
// its Index, and gets its answer as its Decision.
type batch struct {
	amendments  []fleet.Amendment
	settlements []fleet.Settlement
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func newBatch() *batch { return batches.Get().(*batch) }

func (b *batch) release() {
	b.amendments = b.amendments[:0]
	b.settlements = b.settlements[:0]
	batches.Put(b)
}

// amend adds an amendment of the i-th entry, to be filled in before the next.
func (b *batch) amend(i int, e *entry) *fleet.Amendment {
	b.amendments = append(b.amendments, fleet.Amendment{
		Key: e.Key, Limit: e.Limit, Tenant: e.Tenant, Room: e.Room, Overflow: e.Overflow,
		OnNode: e.OnNode, Index: i,
	})
	return &b.amendments[len(b.amendments)-1]
}

// settle adds a settlement that keeps the cost, to be filled in before the next.
func (b *batch) settle(i int, key mete.Key, limit *mete.Limit, holder mete.Key, onNode bool) *fleet.Settlement {
	b.settlements = append(b.settlements, fleet.Settlement{})
	s := &b.settlements[len(b.settlements)-1]
	s.Index = i
	s.Key = key
	s.Limit = *limit
	s.Holder = holder
	s.OnNode = onNode
	s.Cost = mete.KeepCost
	return s
}

// send reaches the stores even if ctx has ended. The error says why any answer is
// [mete.Unavailable].
func (b *batch) send(ctx context.Context, stores *fleet.Coordinator) error {
	var amendErr, settleErr error
	if len(b.amendments) > 0 {
		amendErr = stores.Amend(ctx, b.amendments)
	}
	if len(b.settlements) > 0 {
		settleErr = stores.Settle(ctx, b.settlements)
	}
	b.countUnrecorded(stores.Lost())
	return cmp.Or(amendErr, settleErr)
}

func (b *batch) countUnrecorded(lost *loss.Log) {
	for i := range b.amendments {
		if a := &b.amendments[i]; a.Decision.Unrecorded {
			lost.AddNoRecord(a.Change)
		}
	}
	for i := range b.settlements {
		if s := &b.settlements[i]; s.Decision.Unrecorded {
			lost.AddNoRecord(s.Cost)
		}
	}
}

// answers yields each correction's Index and Decision.
func (b *batch) answers(yield func(int, *mete.Decision) bool) {
	for i := range b.amendments {
		if a := &b.amendments[i]; !yield(a.Index, &a.Decision) {
			return
		}
	}
	for i := range b.settlements {
		if s := &b.settlements[i]; !yield(s.Index, &s.Decision) {
			return
		}
	}
}
