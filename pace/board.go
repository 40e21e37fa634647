package pace

import (
	"context"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/detach"
	"github.com/mete/mete/internal/fleet"
	"github.com/mete/mete/internal/observe/warn"
)

// board is where the transports that share a store tell each other of pauses.
//
// A pause is a slot that is held for as long. Slots lapse each by itself, so the
// time until all are free is that of the longest pause, in whatever order they came.
//
// While the store fails, each transport has only its own pauses. The failure is
// reported by the wait on the limit, which uses the same store and has a policy.
type board struct {
	store    *fleet.Coordinator
	warnings *warn.Log
	pauses   mete.Key
	shuts    mete.Key // pauses that were cut to the longest wait
}

var boardLimit = mete.Concurrency(mete.MaxUnits)

func newBoard(store mete.Store, name string) (*board, error) {
	coordinator, err := fleet.NewCoordinator(store, nil)
	if err != nil {
		return nil, err
	}
	base := mete.NewKey(name)
	return &board{store: coordinator, warnings: warn.New(nil), pauses: base.With("pause"), shuts: base.With("shut")}, nil
}

// post tells of a pause that the host asked for.
func (b *board) post(ctx context.Context, h *host, pause time.Duration) {
	key := b.pauses
	if pause > h.maxWait {
		key = b.shuts
	}
	charge := &fleet.Entry{
		Key: key.With(h.name), Limit: boardLimit, Cost: 1, OnFailure: mete.FailAllow,
		Holder: mete.NewHolder(), Hold: max(min(pause, h.maxWait), time.Millisecond),
	}
	detach.Run(ctx, func(ctx context.Context) { b.take(ctx, charge) })
}

// read pauses the host for as long as any transport has posted.
func (b *board) read(ctx context.Context, h *host) {
	charges := []*fleet.Entry{
		{Key: b.pauses.With(h.name), Limit: boardLimit, Peek: true, OnFailure: mete.FailAllow},
		{Key: b.shuts.With(h.name), Limit: boardLimit, Peek: true, OnFailure: mete.FailAllow},
	}
	b.take(ctx, charges...)
	h.overhear(charges[0].Decision.ResetAfter, charges[1].Decision.ResetAfter)
}

func (b *board) take(ctx context.Context, charges ...*fleet.Entry) {
	err := b.store.Take(ctx, charges)
	if err != nil && ctx.Err() == nil {
		b.warnings.Warn("a host's pauses could not be shared", err)
	}
}
