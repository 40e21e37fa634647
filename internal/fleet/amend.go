package fleet

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/detach"
	"github.com/mete/mete/internal/observe/loss"
)

// An Amendment is a correction, where it goes, and its answer.
type Amendment struct {
	mete.Amendment
	OnNode bool
	// Index is the caller's own, to find what the answer belongs to.
	Index    int
	Decision mete.Decision
}

// A Settlement is the end or renewal of a hold, where it goes, and its answer.
type Settlement struct {
	mete.Settlement
	OnNode bool
	// Index is the caller's own, to find what the answer belongs to.
	Index    int
	Decision mete.Decision
}

// Amend sends the amendments, even if ctx has ended, and gives each its decision.
// The error says why any is [mete.Unavailable].
func (c *Coordinator) Amend(ctx context.Context, amendments []Amendment) error {
	box := amendmentBoxes.Get().(*outbox[mete.Amendment])
	defer amendmentBoxes.Put(box)
	for i := range amendments {
		a := &amendments[i]
		box.add(&a.Amendment, &a.Decision, a.OnNode || c.inProcess)
	}
	return box.send(ctx, c, mete.Store.Amend)
}

// Settle is [Coordinator.Amend] for holds.
func (c *Coordinator) Settle(ctx context.Context, settlements []Settlement) error {
	box := settlementBoxes.Get().(*outbox[mete.Settlement])
	defer settlementBoxes.Put(box)
	for i := range settlements {
		s := &settlements[i]
		box.add(&s.Settlement, &s.Decision, s.OnNode || c.inProcess)
	}
	return box.send(ctx, c, mete.Store.Settle)
}

// An outbox sorts amendments, or settlements, by the store that they go to.
type outbox[T any] struct{ memory, store batch[T] }

// A batch is one call to a store.
type batch[T any] struct {
	items     []T
	decisions []mete.Decision
	answers   []*mete.Decision // where the callers want them
}

// A method is [mete.Store.Amend] or [mete.Store.Settle].
type method[T any] func(mete.Store, context.Context, []T, []mete.Decision) error

var (
	amendmentBoxes  = sync.Pool{New: func() any { return new(outbox[mete.Amendment]) }}
	settlementBoxes = sync.Pool{New: func() any { return new(outbox[mete.Settlement]) }}
)

func (o *outbox[T]) add(item *T, answer *mete.Decision, toMemory bool) {
	b := &o.store
	if toMemory {
		b = &o.memory
	}
	b.items = append(b.items, *item)
	b.decisions = append(b.decisions, mete.Decision{})
	b.answers = append(b.answers, answer)
}

// send empties the outbox.
func (o *outbox[T]) send(ctx context.Context, c *Coordinator, call method[T]) error {
	var memoryErr, storeErr error
	if len(o.memory.items) > 0 {
		memoryErr = o.memory.send(ctx, c.memory, call)
	}
	if len(o.store.items) > 0 {
		storeErr = o.store.send(context.WithoutCancel(ctx), c.store, call)
	}
	return errors.Join(memoryErr, storeErr)
}

func (b *batch[T]) send(ctx context.Context, store mete.Store, call method[T]) error {
	err := call(store, ctx, b.items, b.decisions)
	for i, answer := range b.answers {
		*answer = b.decisions[i]
		if answer.Outcome != 0 {
			continue
		}
		*answer = mete.Decision{Outcome: mete.Unavailable, Basis: mete.Uncounted}
		if err == nil {
			err = errUnanswered
		}
	}
	clear(b.answers)
	b.items = b.items[:0]
	b.decisions = b.decisions[:0]
	b.answers = b.answers[:0]
	return err
}

// Undo takes back the charges that the entries made, and brings their figures up
// to date. It goes on when the caller gives up, and does not hold it past ctx's
// deadline. What it cannot take back stays charged, and goes to [Coordinator.Lost].
func (c *Coordinator) Undo(ctx context.Context, entries []*Entry) {
	c.takeBack(ctx, entries, (*Entry).Refundable, false)
}

// Cancel is [Coordinator.Undo] for a waiter who gave up its turn; see
// [mete.Amendment.Cancel].
func (c *Coordinator) Cancel(ctx context.Context, entries []*Entry) {
	c.takeBack(ctx, entries, (*Entry).Refundable, true)
}

func (c *Coordinator) takeBack(ctx context.Context, entries []*Entry, due func(*Entry) bool, cancel bool) {
	if !slices.ContainsFunc(entries, due) {
		return
	}
	r := &refunds{coordinator: c}
	for i, e := range entries {
		if due(e) {
			r.add(e, i, cancel)
			e.Decision.Receipt = 0
		}
	}
	finished := true
	if r.mayBlock {
		finished = detach.Run(ctx, r.send)
	} else {
		r.send(ctx)
	}
	if !finished {
		return
	}
	for i := range r.amendments {
		a := &r.amendments[i]
		refresh(entries[a.Index], &a.Decision)
	}
	for i := range r.settlements {
		s := &r.settlements[i]
		refresh(entries[s.Index], &s.Decision)
	}
}

// refunds has copies, since it may outlive the entries.
type refunds struct {
	coordinator *Coordinator
	amendments  []Amendment
	settlements []Settlement
	heldCosts   []int64 // one for each settlement
	mayBlock    bool
}

func (r *refunds) add(e *Entry, index int, cancel bool) {
	if !e.OnNode && !r.coordinator.inProcess {
		r.mayBlock = true
	}
	if e.Hold > 0 {
		s := mete.Settlement{Key: e.Key, Limit: e.Limit, Holder: e.Holder, Tenant: e.Tenant, Forget: true, Cancel: cancel}
		r.heldCosts = append(r.heldCosts, e.Cost)
		r.settlements = append(r.settlements, Settlement{Settlement: s, OnNode: e.OnNode, Index: index})
		return
	}
	a := mete.Amendment{
		Key: e.Key, Limit: e.Limit, Tenant: e.Tenant, Change: -e.Cost, Room: e.Room,
		Receipt: e.Decision.Receipt, Basis: e.Decision.Basis, Cancel: cancel,
	}
	r.amendments = append(r.amendments, Amendment{Amendment: a, OnNode: e.OnNode, Index: index})
}

func (r *refunds) send(ctx context.Context) {
	c := r.coordinator
	err := errors.Join(c.Amend(ctx, r.amendments), c.Settle(ctx, r.settlements))
	for i := range r.amendments {
		if a := &r.amendments[i]; a.Decision.Outcome == mete.Unavailable {
			c.lost.Add(loss.NotRefunded, -a.Change, err)
		}
	}
	for i := range r.settlements {
		if r.settlements[i].Decision.Outcome == mete.Unavailable {
			c.lost.Add(loss.NotRefunded, r.heldCosts[i], err)
		}
	}
}

// refresh gives a verdict the figures that its refund left.
func refresh(e *Entry, refund *mete.Decision) {
	if !refund.Allowed() || !refund.Counted() {
		return
	}
	verdict := &e.Decision
	remaining := refund.Remaining
	if e.Yields() { // a refund shows what the budget has, and this caller may have less
		remaining = min(remaining, verdict.Remaining+e.Cost)
	}
	verdict.Used = refund.Used
	verdict.Remaining = remaining
	verdict.MoreAfter = refund.MoreAfter
	verdict.ResetAfter = refund.ResetAfter
}
