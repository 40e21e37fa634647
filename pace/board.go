package pace

import (
	"context"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/detach"
	"github.com/mete/mete/internal/fleet"
)

// board is where the transports that share a store tell each other of pauses.
//
// A pause is a slot that is held for as long. Slots lapse each by itself, so the
// time until all are free is that of the longest pause, in whatever order they came.
//
// While the store fails, each transport has only its own pauses. The failure is
// reported by the wait on the limit, which uses the same store and has a policy.
type board struct {
	store  *fleet.Coordinator
	pauses mete.Key
	shuts  mete.Key // pauses that were cut to the longest wait
}

var boardLimit = mete.Concurrency(mete.MaxUnits)

func newBoard(store mete.Store, name string) (*board, error) {
	coordinator, err := fleet.NewCoordinator(store, nil)
	if err != nil {
		return nil, err
	}
	base := mete.NewKey(name)
	return &board{store: coordinator, pauses: base.With("pause"), shuts: base.With("shut")}, nil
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
	_, _ = detach.Run(ctx, func(ctx context.Context) error {
		return b.store.Take(ctx, []*fleet.Entry{charge})
	})
}

// read pauses the host for as long as any transport has posted.
func (b *board) read(ctx context.Context, h *host) {
	charges := []*fleet.Entry{
		{Key: b.pauses.With(h.name), Limit: boardLimit, Peek: true, OnFailure: mete.FailAllow},
		{Key: b.shuts.With(h.name), Limit: boardLimit, Peek: true, OnFailure: mete.FailAllow},
	}
	_ = b.store.Take(ctx, charges)
	h.overhear(charges[0].Decision.ResetAfter, charges[1].Decision.ResetAfter)
}
